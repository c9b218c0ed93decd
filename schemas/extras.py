"""Imports a library that is installed only with one of corpusmill's extras."""

from importlib import import_module
from typing import Any

from corpusmill.schemas.errors import UsageError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        what = f"{purpose} needs {error.name}, which is not installed"
        raise UsageError(what, f"Run pip install 'corpusmill[{extra}]'.") from None
