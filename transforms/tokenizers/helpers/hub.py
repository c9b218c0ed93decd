"""A Hugging Face repository, read as if it were a folder."""

from contextlib import suppress
from pathlib import Path

from corpusmill.schemas.errors import CorpusmillError


class HubFiles:
    """A cached file is used as it is: a rerun needs no network, and gives the same ids."""

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, path: str) -> bytes:
        """Raises FileNotFoundError only where the hub says so, never where it is silent."""
        from huggingface_hub import errors, try_to_load_from_cache

        file = path.removeprefix(f"{self.name}/")
        try:
            cached = try_to_load_from_cache(self.name, file) or self._download(file)
        except errors.HFValidationError:
            raise FileNotFoundError(path) from None
        except Exception as error:  # the client lets its HTTP library's own errors through
            if _status(error) in (401, 403, 404):
                raise FileNotFoundError(path) from None
            raise CorpusmillError(
                f"could not fetch {path} from Hugging Face: {_reason(error)}",
                "Check the network, or download the tokenizer's files and give their folder.",
            ) from None
        if not isinstance(cached, str):
            raise FileNotFoundError(path)
        return Path(cached).read_bytes()

    def _download(self, file: str) -> str:
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

        # A download would try a dead hub again and again for half a minute, so ask once first.
        # It goes on where the file is missing, since it caches that too.
        with suppress(errors.EntryNotFoundError):
            get_hf_file_metadata(hf_hub_url(self.name, file))
        return hf_hub_download(self.name, file)


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _status(error: BaseException | None) -> int | None:
    while error is not None:
        if (response := getattr(error, "response", None)) is not None:
            return response.status_code
        error = error.__cause__
    return None
