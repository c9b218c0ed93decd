"""What a tokenizer is asked for on the submitter, and how it reads the user's files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from corpusmill.schemas.errors import UsageError

if TYPE_CHECKING:
    from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

Fetched: TypeAlias = tuple[dict[str, Any], dict[str, bytes]]  # settings, and assets by name


@dataclass(frozen=True)
class Request:
    options: "TokenizerOptions"
    read: Callable[[str], bytes]
    reserved: tuple[str, ...] = ()
    encoding: str | None = None
    path: str = ""  # the tokenizer's file or folder, where it has one
    data: bytes = b""  # that file's content

    def find(self, path: str) -> bytes | None:
        try:
            return self.read(path)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None

    def beside(self, name: str) -> bytes | None:
        """A file in the folder of the tokenizer's own."""
        folder, slash, _ = self.path.rpartition("/")
        return self.find(folder + slash + name)

    def text(self) -> str:
        return self._decode(self.data, self.path)

    def side_file(self, path: str) -> str:
        data = self.find(path)
        if data is None:
            raise UsageError("there is no such file", "Check the path.", file=path)
        return self._decode(data, path)

    def _decode(self, data: bytes, path: str) -> str:
        from corpusmill.transforms.readers.encoding import decode_side_file

        return decode_side_file(data, path, self.encoding)


def lines_of(text: str) -> list[str]:
    """Split at LF alone: `str.splitlines` breaks at characters that vocabularies hold."""
    return text.rstrip("\n").split("\n") if text.strip("\n") else []
