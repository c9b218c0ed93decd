"""The layout of a record."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    import pyarrow as pa

Kind: TypeAlias = Literal["int64", "float", "bytes"]

Records: TypeAlias = dict[str, "pa.Array"]
"""A batch of records: one large list array per feature, keyed by `Feature.key`.

Items are integers, float32 or large binary. A null list is an absent feature. A feature list
is a list of lists, except that one with `length == 1` is a flat list with one item per step.
"""

RAW_DTYPES = (
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


@dataclass(frozen=True)
class Raw:
    """A tensor stored as one little-endian bytes value."""

    dtype: str  # NumPy's name for it
    shape: tuple[int, ...] = (-1,)  # at most one -1, unless shape_feature gives the shape
    shape_feature: str | None = None


@dataclass(frozen=True)
class Padding:
    """What fills a list in a batch, and how the padding that a record stores is told."""

    value: int = 0
    zero_in: str | None = None  # a feature that is 0 exactly where this one has stored padding
    repeats: int | None = None  # an id that is stored padding where it follows itself,
    opens: bool | None = None  # unless this is set and another id comes next: it begins a text

    @property
    def stored(self) -> bool:
        return self.zero_in is not None or self.repeats is not None


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    length: int | None = None  # values per record, or per step of a feature list; None varies
    sequence: bool = False  # stands in a SequenceExample's feature lists
    scalar: bool = False  # length is 1, and `load` gives shape [] in place of [1]
    optional: bool = False  # absent from some records
    tokens: bool = False  # holds the tokenizer's ids
    raw: Raw | None = None
    longest: int | None = None  # the most values, steps or raw items in a record; builds fill it
    padding: Padding | None = None  # builds give ids the tokenizer's; all else is padded with 0

    @property
    def key(self) -> str:
        """Its name in `Records`. A context feature and a feature list may share a name."""
        return list_key(self.name) if self.sequence else self.name


@dataclass(frozen=True)
class Sparse:
    """Three features that `load` joins as one SparseTensor."""

    name: str
    indices: str
    values: str
    shape: str


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    proto: Literal["example", "sequence"] = "example"
    sparse: tuple[Sparse, ...] = ()

    def padded_with(self, value: int) -> "Schema":
        """With that padding for each feature of ids that names none."""
        features = (
            replace(each, padding=Padding(value)) if each.tokens and not each.padding else each
            for each in self.features
        )
        return replace(self, features=tuple(features))

    def find(self, name: str) -> Feature | None:
        return next((feature for feature in self.features if feature.name == name), None)


def list_key(name: str) -> str:
    return f"{name}[]"


def by_key(context: Records, feature_lists: Records) -> Records:
    return context | {list_key(name): column for name, column in feature_lists.items()}
