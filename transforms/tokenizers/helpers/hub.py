"""A Hugging Face repository, read as if it were a folder."""

import os
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from corpusmill.schemas.errors import CorpusmillError

_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./-]*)?", re.ASCII)
_FILE_SUFFIXES = (".json", ".model", ".txt", ".spm", ".vocab", ".subwords", ".voc")


def is_repository(name: str, taken: Container[str]) -> bool:
    """Whether it can only be a Hugging Face name, and not a path, even a mistyped one."""
    return (
        _NAME.fullmatch(name) is not None
        and name.lower() not in taken
        and not name.lower().endswith(_FILE_SUFFIXES)
        and not os.path.lexists(name.partition("/")[0])
    )


class HubFiles:
    """A cached file is used as it is: a rerun needs no network, and gives the same ids."""

    def __init__(self, name: str) -> None:
        self._folder = f"{name}/"
        self.name, _, revision = name.partition("@")
        self.revision = revision or "main"  # the commit, once a file has been read

    def read(self, path: str) -> bytes:
        """Raises FileNotFoundError only where the hub says so, never where it is silent."""
        from huggingface_hub import errors, try_to_load_from_cache

        file = path.removeprefix(self._folder)
        try:
            cached = try_to_load_from_cache(self.name, file, revision=self.revision)
            cached = cached or self._download(file)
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
        self.revision = Path(cached).parent.name
        return Path(cached).read_bytes()

    def _download(self, file: str) -> str:
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

        # A download would try a dead hub again and again for half a minute, so ask once first.
        # It goes on where the file is missing, since it caches that too.
        with suppress(errors.EntryNotFoundError):
            get_hf_file_metadata(hf_hub_url(self.name, file, revision=self.revision))
        return hf_hub_download(self.name, file, revision=self.revision)


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _status(error: BaseException | None) -> int | None:
    while error is not None:
        if (response := getattr(error, "response", None)) is not None:
            return response.status_code
        error = error.__cause__
    return None
