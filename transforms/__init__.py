"""The steps of a job. The names in `__all__` are public, for a Beam pipeline of your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["EncodeRecords", "Layout", "ReadDataset", "ReadRows", "ShapeRecords", "TokenizeRows"]

if TYPE_CHECKING:
    from corpusmill.transforms.decode import ReadDataset
    from corpusmill.transforms.public import (
        EncodeRecords,
        Layout,
        ReadRows,
        ShapeRecords,
        TokenizeRows,
    )


def __getattr__(name: str) -> Any:
    """Lazy, so that the steps that need no Beam do not import it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "decode" if name == "ReadDataset" else "public"
    return getattr(import_module(f"{__name__}.{home}"), name)
