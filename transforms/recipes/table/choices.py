"""What the options say of each column."""

from dataclasses import dataclass
from typing import Self

from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.schemas.schema import RAW_DTYPES

Path = tuple[str, ...]  # the keys from a row down to a column; lists add none

_TYPES = {
    **dict.fromkeys(["int64", "int"], "int"),
    **dict.fromkeys(["float", "float32"], "float"),
    **{name: name for name in ("bool", "string", "bytes", "json")},
}
_RAW = [each for each in RAW_DTYPES if each not in ("bool", "uint64")]
_RAGGED = "ragged"


def dotted(path: Path) -> str:
    """Options may write a nested column as a.b or a/b, and a feature list as a or a[]."""
    return ".".join(path).replace("/", ".").removesuffix("[]")


@dataclass(frozen=True)
class Choices:
    """All by dotted name."""

    keep: tuple[str, ...]
    drop: tuple[str, ...]
    texts: tuple[str, ...]
    kinds: dict[str, str]
    raw: dict[str, str]
    ragged: tuple[str, ...]

    @classmethod
    def parse(
        cls,
        keep: tuple[str, ...],
        drop: tuple[str, ...],
        texts: tuple[str, ...],
        types: tuple[str, ...],
    ) -> Self:
        keep, drop, texts = (
            tuple(dict.fromkeys(dotted((name,)) for name in names)) for names in (keep, drop, texts)
        )
        kinds, raw, ragged = dict.fromkeys(texts, "tokens"), {}, []
        for name, wanted in map(_named_type, types):
            if wanted == _RAGGED:
                ragged.append(name)
                continue
            if name in kinds:
                raise UsageError(f"{name!r} is given two types", "Name it once.")
            if wanted not in _TYPES:
                raw[name] = wanted.removeprefix("raw-")
            kinds[name] = _TYPES.get(wanted, "float" if "float" in wanted else "int")
        if both := [name for name in drop if name in (*keep, *kinds)]:
            raise UsageError(f"{both[0]!r} is both dropped and asked for", "Name it once.")
        return cls(keep + texts if keep else (), drop, texts, kinds, raw, tuple(ragged))

    @property
    def named(self) -> list[str]:
        return list(dict.fromkeys([*self.keep, *self.drop, *self.kinds, *self.ragged]))

    def keeps(self, path: Path) -> bool:
        """Whether it is kept in its own right, and not just for a column within it."""
        above = (dotted(path[:depth]) for depth in range(1, len(path) + 1))
        return not self.keep or any(name in self.keep for name in above)

    def takes(self, path: Path) -> bool:
        """Whether any of it is kept, given that the record around it is taken."""
        if not self.keep and not self.drop:
            return True
        name = dotted(path)
        leads = any(each.startswith(f"{name}.") for each in self.keep)
        return name not in self.drop and (leads or self.keeps(path))

    def alters(self, path: Path) -> bool:
        """Whether it may come back with another type than it had."""
        name = dotted(path)
        return name in self.kinds or any(each.startswith(f"{name}.") for each in self.named)


def _named_type(text: str) -> tuple[str, str]:
    name, colon, wanted = text.rpartition(":")
    known = [*_TYPES, _RAGGED, *(f"raw-{each}" for each in _RAW)]
    if not colon or wanted not in known:
        fix = f"{suggest(wanted, known)}Write NAME:TYPE, with one of {', '.join(known)}."
        raise UsageError(f"--column cannot be {text!r}", fix)
    return dotted((name,)), wanted
