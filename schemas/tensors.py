"""Features as the tensors that `load` and `records` give: their names, shapes and padding."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.schemas.schema import Feature, Padding, Raw, Schema, Sparse


@dataclass(frozen=True)
class Output:
    name: str
    feature: Feature
    present: str | None = None  # for an optional feature: the name of its flag
    pad_to: int | None = None
    pad_value: float = 0
    mask: str | None = None  # for ids that may be padded: the name of their mask

    @property
    def stores_padding(self) -> bool:
        return bool(self.feature.padding and self.feature.padding.stored)

    @property
    def padding(self) -> float | bytes:
        return b"" if self.feature.kind == "bytes" and not self.feature.raw else self.pad_value

    @property
    def varies(self) -> bool:
        """Whether its shape may differ from one record to the next, before any padding."""
        feature = self.feature
        if feature.raw:
            return feature.raw.shape_feature is not None or -1 in feature.raw.shape
        return feature.sequence or feature.length is None

    @property
    def longest(self) -> int | None:
        """The most that `pad_to` must hold, where that is known."""
        feature = self.feature
        if feature.raw and feature.longest is not None:
            return feature.longest // max(math.prod(feature.raw.shape[1:]), 1)
        return feature.longest if self.varies else feature.length


@dataclass(frozen=True)
class Selection:
    outputs: tuple[Output, ...]
    sparse: tuple[Sparse, ...]
    schema: Schema  # of the features that must be parsed to make them


def select(schema: Schema, names: Sequence[str] | None, *, join_sparse: bool) -> Selection:
    """The named features, or all. Those that make a sparse tensor come only where named."""
    sparse = schema.sparse if join_sparse else ()
    outputs = _outputs(schema)
    if names is None:
        parts = {name for each in sparse for name in (each.indices, each.values, each.shape)}
        outputs = [each for each in outputs if each.name not in parts]
    else:
        names = [names] if isinstance(names, str) else names
        known = [*(each.name for each in outputs), *(each.name for each in sparse)]
        _check_names(names, known + [each.mask for each in outputs if each.mask])
        outputs = [each for each in outputs if each.name in names or each.mask in names]
        sparse = tuple(each for each in sparse if each.name in names)
    needed = {each.feature.key for each in outputs}
    needed |= {raw.shape_feature or "" for each in outputs if (raw := each.feature.raw)}
    needed |= {x.zero_in or "" for each in outputs if (x := each.feature.padding)}
    for each in schema.sparse if join_sparse else ():
        needed |= {each.indices, each.values, each.shape}
    features = tuple(feature for feature in schema.features if feature.key in needed)
    return Selection(tuple(outputs), sparse, replace(schema, features=features))


def padded(
    selection: Selection,
    pad_to: int | Mapping[str, int] | None,
    pad_value: float | Mapping[str, float] | None,
) -> Selection:
    rows = () if selection.schema.sparse else selection.outputs
    lengths = {} if pad_to is None else _pad_lengths(list(filter(_paddable, rows)), pad_to)
    values = {} if pad_value is None else _pad_values(rows, pad_value)
    outputs = (
        replace(
            each, pad_to=lengths.get(each.name), pad_value=values.get(each.name, each.pad_value)
        )
        for each in selection.outputs
    )
    return replace(selection, outputs=tuple(outputs))


def _pad_values(
    outputs: Sequence[Output], pad_value: float | Mapping[str, float]
) -> Mapping[str, float]:
    """One number pads the lists of ids, and so no mask; where there are none, all of numbers."""
    lists = {
        each.name: each.feature
        for each in outputs
        if _paddable(each) and each.feature.kind != "bytes"
    }
    if not lists:
        raise UsageError("these records hold no list of numbers to pad", "Leave pad_value out.")
    if not isinstance(pad_value, Mapping):
        pad_value = dict.fromkeys(
            [name for name in lists if lists[name].tokens] or lists, pad_value
        )
    _check_names(list(pad_value), list(lists), "list of numbers")
    for name, value in pad_value.items():
        if not isinstance(value, Integral if lists[name].kind == "int64" else Real):
            what = f"{name!r} is {lists[name].kind}, and cannot be padded with {value!r}"
            raise UsageError(what, 'Give a value for each feature, as in {"labels": -100}.')
    return pad_value


def _pad_lengths(lists: list[Output], pad_to: int | Mapping[str, int]) -> Mapping[str, int]:
    """One number pads the features that vary in length; where none does, every list."""
    for length in pad_to.values() if isinstance(pad_to, Mapping) else [pad_to]:
        if not isinstance(length, Integral) or length < 1:
            raise UsageError(f"pad_to cannot be {length!r}", "Give a whole number from 1.")
    if not isinstance(pad_to, Mapping):
        chosen = [each for each in lists if each.varies] or lists
        pad_to = dict.fromkeys((each.name for each in chosen), pad_to)
    if not lists:
        raise UsageError("these records hold no list that pad_to can pad", "Leave pad_to out.")
    _check_names(list(pad_to), [each.name for each in lists], "list")
    for each in sorted(lists, key=lambda output: -(output.longest or 0)):
        if each.name in pad_to and pad_to[each.name] < (each.longest or 0):
            raise UsageError(
                f"pad_to is {pad_to[each.name]}, and the longest {each.name!r} has {each.longest}",
                f"Use pad_to={each.longest} or more, or build with a shorter --length.",
            )
    return pad_to


def unpack(raw: Raw, data: bytes, shape: Sequence[int] | None = None) -> np.ndarray:
    """A raw tensor, given its stored shape if it has one. Raises ValueError where they disagree."""
    dtype = np.dtype(raw.dtype).newbyteorder("<")
    wanted = list(raw.shape if shape is None else shape)
    if shape is not None and raw.shape != (-1,) and raw.shape_feature is None:
        agree = (mine in (-1, stored) for mine, stored in zip(raw.shape, wanted, strict=False))
        if len(raw.shape) != len(wanted) or not all(agree):
            raise ValueError(f"the stored shape is {wanted}, not {list(raw.shape)}")
    try:
        return np.frombuffer(data, dtype).reshape(wanted)
    except ValueError:
        raise ValueError(f"{len(data)} bytes do not make {raw.dtype}{wanted}") from None


def _outputs(schema: Schema) -> list[Output]:
    context = {feature.name for feature in schema.features if not feature.sequence}
    taken = {feature.name for feature in schema.features}
    outputs = []
    for feature in schema.features:
        name = feature.key if feature.name in context else feature.name
        present = _free_name(f"{name}_present", taken) if feature.optional else None
        padding = feature.padding
        masked = (
            feature.tokens
            and padding
            and not feature.raw
            and (feature.length == 1 or not feature.sequence)
        )
        mask = _free_name(f"{name}_mask", taken) if masked else None
        outputs.append(Output(name, feature, present, None, padding.value if padding else 0, mask))
    return outputs


def _free_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def real_ids(ids: np.ndarray, firsts: np.ndarray, padding: Padding) -> np.ndarray:
    """Which of some windows' ids, end to end, are not `Padding.repeats`. `firsts` start them."""
    alike = ids == padding.repeats
    padded = alike & np.roll(alike, 1)
    padded[firsts] = False
    if padding.opens:
        goes_on = np.roll(alike, -1)
        goes_on[firsts - 1] = True
        padded &= goes_on
    return ~padded


def _paddable(output: Output) -> bool:
    if raw := output.feature.raw:
        return raw.shape_feature is None and raw.shape[:1] == (-1,)
    return output.varies or output.feature.length != 1


def _check_names(names: Sequence[str], known: list[str], what: str = "feature") -> None:
    if not names:
        raise UsageError(f"no {what} is named", f"Name some of {', '.join(known)}.")
    for name in names:
        if name not in known:
            fix = f"{suggest(name, known)}There are {', '.join(known)}."
            raise UsageError(f"there is no {what} {name!r}", fix)
