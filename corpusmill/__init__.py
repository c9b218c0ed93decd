"""Raw corpora to TFRecord shards on Apache Beam, and TFRecords back to text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
# `open` is left out, or `import *` would hide Python's own.
__all__ = ["CorpusmillError", "Job", "Manifest", "build", "load", "records", "stream"]

if TYPE_CHECKING:
    from corpusmill.api import build
    from corpusmill.dataset.loading import load
    from corpusmill.dataset.random_access import records
    from corpusmill.dataset.stream import stream
    from corpusmill.opened import open as open
    from corpusmill.pipelines.job.options import Job
    from corpusmill.schemas.errors import CorpusmillError
    from corpusmill.schemas.manifest import Manifest

# Lazy, because Beam and TensorFlow each take seconds to import.
_HOMES = {
    "CorpusmillError": "schemas.errors",
    "Job": "pipelines.job.options",
    "Manifest": "schemas.manifest",
    "build": "api",
    "load": "dataset.loading",
    "open": "opened",
    "records": "dataset.random_access",
    "stream": "dataset.stream",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'corpusmill' has no attribute {name!r}")
    return getattr(import_module(f"corpusmill.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "__version__"])
