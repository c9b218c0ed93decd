"""The stages of a job. The names in `__all__` are public, for a Beam pipeline of your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "EncodeRecords",
    "Layout",
    "ReadDataset",
    "ReadRows",
    "ShapeRecords",
    "TokenizeRows",
    "WriteDataset",
]
_HOMES = {"ReadDataset": "transforms.decode", "WriteDataset": "pipelines.write_dataset"}

if TYPE_CHECKING:
    from corpusmill.pipelines.write_dataset import WriteDataset
    from corpusmill.transforms.decode import ReadDataset
    from corpusmill.transforms.public import (
        EncodeRecords,
        Layout,
        ReadRows,
        ShapeRecords,
        TokenizeRows,
    )


def __getattr__(name: str) -> Any:
    """Lazy, so that the modules that need no Beam do not import it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"corpusmill.{_HOMES.get(name, 'transforms.public')}"), name)
