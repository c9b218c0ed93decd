"""Finds recipes, readers, steps, tokenizers and containers by name."""

import pkgutil
from collections.abc import Iterator, Mapping, MutableMapping
from functools import cached_property
from importlib import metadata, util
from typing import Any, Generic, TypeAlias, TypeVar

from corpusmill.schemas.errors import UsageError, suggest

T = TypeVar("T")
# "module:name", and a line for --help. Strings, so that listing them imports nothing.
Entry: TypeAlias = tuple[str, str]


class Registry(MutableMapping[str, Entry], Generic[T]):
    """The built-in entries of one slot, followed by those of the entry points in its group.

    A module that begins with a dot is relative to corpusmill.transforms.SLOT.
    """

    def __init__(self, noun: str, built_in: Mapping[str, Entry]) -> None:
        self._noun = noun
        self._entries = dict(built_in)

    @cached_property
    def plugins(self) -> dict[str, metadata.EntryPoint]:
        found: dict[str, metadata.EntryPoint] = {}
        for point in metadata.entry_points(group=f"corpusmill.{self._noun}s"):
            if point.name in self._entries or found.get(point.name, point).value != point.value:
                what = f"{point.value} is a second {self._noun} named {point.name!r}"
                raise UsageError(what, "Rename its entry point, or uninstall its package.")
            found[point.name] = point
        return dict(sorted(found.items()))

    def load(self, name: str) -> T:
        if name not in self:
            fix = f"{suggest(name, self)}The {self._noun}s are {', '.join(self)}."
            raise UsageError(f"there is no {self._noun} {name!r}", fix)
        module, _, attribute = self[name][0].partition(":")
        module = util.resolve_name(module, f"corpusmill.transforms.{self._noun}s")
        try:
            loaded: Any = pkgutil.resolve_name(f"{module}:{attribute}")
        except (ImportError, AttributeError) as error:
            if name in self._entries:
                raise
            what = f"the {self._noun} {name!r} cannot be loaded from {module}: {error}"
            raise UsageError(what, "Mend or reinstall its package.") from error
        return loaded

    def __getitem__(self, name: str) -> Entry:
        if name in self._entries:
            return self._entries[name]
        point = self.plugins[name]
        return point.value, f"from {point.dist.name if point.dist else point.module}"

    def __setitem__(self, name: str, entry: Entry) -> None:
        self._entries[name] = entry

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries | self.plugins)

    def __len__(self) -> int:
        return len(self._entries | self.plugins)
