"""A model's files, which are too large for assets/: known by content, and sent to a cluster."""

import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from typing import Self

import xxhash

from corpusmill import storage
from corpusmill.schemas.errors import UsageError

_NEEDED = ".json", ".txt", ".model", ".safetensors"  # never a pickle, which could run code


@dataclass(frozen=True)
class ModelFiles:
    folder: str
    names: tuple[str, ...]
    digest: str

    @classmethod
    def find(cls, model: str) -> Self:
        """A file, a folder, or a model on Hugging Face."""
        path = storage.absolute(model)
        if storage.stat(path):
            folder, _, name = path.rpartition("/")
            names = [name]
        else:
            folder = path if storage.list_files(path) else _download(model)
            below = (each.path[len(folder) + 1 :] for each in storage.list_files(folder))
            names = [name for name in below if "/" not in name and name.endswith(_NEEDED)]
        digest = xxhash.xxh3_128()
        for name in names:
            with storage.open_read(storage.join(folder, name)) as stream:
                hashlib.file_digest(stream, lambda: digest)  # type: ignore[call-overload]
        return cls(folder, tuple(names), digest.hexdigest())

    def copied(self, folder: str) -> Self:
        folder = storage.join(folder, self.digest)
        for name in self.names:
            if not storage.stat(target := storage.join(folder, name)):
                own = storage.join(self.folder, name)
                with storage.open_read(own) as source, storage.create(target) as copy:
                    shutil.copyfileobj(source, copy, 1 << 24)
        return replace(self, folder=folder)

    def on_disk(self) -> str:
        """Their folder on this machine. The workers of one machine share a copy from a store."""
        if not storage.is_remote(self.folder):
            return self.folder
        return self.copied(os.path.join(tempfile.gettempdir(), f"corpusmill-{os.getuid()}")).folder


def _download(model: str) -> str:
    from huggingface_hub import snapshot_download

    name, _, revision = model.partition("@")
    wanted = [f"*{suffix}" for suffix in _NEEDED]
    try:
        return snapshot_download(
            name, revision=revision or None, allow_patterns=wanted, ignore_patterns="*/*"
        )
    except (OSError, ValueError) as error:
        what = f"this is no file or folder, and Hugging Face did not give it: {error}"
        fix = "Check the name. A private or gated model needs HF_TOKEN."
        raise UsageError(what.splitlines()[0], fix, file=model) from None
