"""Single records, with text beside their ids and their raw tensors unpacked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from corpusmill.dataset.decoding.features import detokenize, unpacked
from corpusmill.dataset.decoding.options import NO_RECIPE
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.inspecting.padding import Padding
from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.example.parsing import parse_good_records
from corpusmill.schemas.example.strict import Message, Values, parse_strictly
from corpusmill.schemas.limits import SHOWN_VALUES
from corpusmill.schemas.payloads import Payloads
from corpusmill.schemas.schema import Feature, Kind, Records, list_key
from corpusmill.transforms.recipes.helpers.packing import LOSS_MASK
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

if TYPE_CHECKING:
    from corpusmill.dataset.trace import Traced


@dataclass
class Field:
    """One feature of one record."""

    key: str
    kind: Kind | None
    values: Sequence[Any]  # of a feature list: the values of each step
    sequence: bool = False
    tensor: np.ndarray | None = None
    text: str | None = None  # what its ids spell
    padding: int = 0
    cut: bool = False  # it may have more values, which were not read
    runs: list[tuple[str, bool]] = field(default_factory=list)  # that text, and if it is trained


@dataclass
class Record:
    number: int  # counted through all the files
    path: str
    offset: int | None  # in a TFRecord file
    payload: bytes
    fields: list[Field] | None = None  # None: the payload is neither kind of Example
    labels: dict[str, str] = field(default_factory=dict)  # what the recipe calls it, by heading
    origins: list["Traced"] = field(default_factory=list)  # its input rows, by the ledger


def hints(source: Source) -> list[str]:
    """The source's notices, but for the one on a recipe's rows: these commands show features."""
    return [text for text in source.notices if f"--recipe {NO_RECIPE}" not in text]


def head(source: Source, count: int, at: int, most_values: int | None) -> Iterator[Record]:
    """So many records from number `at` on; a negative one counts back from the end."""
    number = first = at if at >= 0 else max(_count(source) + at, 0)
    for batch in source.records.read(first):
        for index in range(min(len(batch), first + count - number)):
            yield examine(source, batch.cut(index, index + 1), number, most_values)
            number += 1
        if number == first + count:
            return
    if number == first > 0:
        total = _count(source)
        fix = "Records are numbered from 0, and --at -1 is the last."
        raise UsageError(f"there is no record {at:,}: there are {total:,}", fix)


def examine(
    source: Source, one: Payloads, number: int, most_values: int | None = SHOWN_VALUES
) -> Record:
    """A list is read as far as `most_values`."""
    record = Record(number, one.path, one.offset(0), one.payloads[0].as_py())
    if (message := parse_strictly(record.payload, most_values)) is None:
        return record
    fields = {each.key: each for each in _fields(message)}
    for each in fields.values():
        each.cut = len(each.values) == most_values
    known = [each for each in source.schema.features if each.key in fields] if source.schema else []
    columns = {key: _column(each) for key, each in fields.items()}
    for feature in known:
        if feature.kind == fields[feature.key].kind:
            _explain(fields[feature.key], feature, columns, source, one)
    for key in source.spelt_floats & fields.keys():
        fields[key] = Field(key, "float", list(map(np.float64, fields[key].values)))
    record.fields = [fields.pop(each.key) for each in known] + list(fields.values())
    if source.recipe and source.schema and not any(each.cut for each in record.fields):
        parsed, misfits = parse_good_records(source.schema, one.payloads)
        described = {} if misfits else source.recipe.describe(parsed, source.kit)
        record.labels = {heading: names[0] for heading, names in described.items()}
    return record


def _count(source: Source) -> int:
    return sum(file.count() for file in source.records.files)


def _fields(message: Message) -> Iterator[Field]:
    for name in sorted(message.context):
        yield Field(name, *message.context[name])
    for name in sorted(message.feature_lists):
        steps: list[Values] = message.feature_lists[name]
        kinds = {step.kind for step in steps if step.kind}
        kind = kinds.pop() if len(kinds) == 1 else None
        yield Field(list_key(name), kind, [step.items for step in steps], sequence=True)


def _column(one: Field) -> pa.Array:
    """Its values as one flat list."""
    flat = [item for step in one.values for item in step] if one.sequence else one.values
    if one.kind == "bytes":
        return lists.from_lengths(wire.from_bytes(flat), np.array([len(flat)]))
    items = np.array(flat if one.kind else [], np.float32 if one.kind == "float" else np.int64)
    return lists.from_lengths(items, np.array([len(items)]))


def _explain(
    found: Field, feature: Feature, columns: Records, source: Source, one: Payloads
) -> None:
    if feature.raw:
        found.tensor = unpacked(feature, columns, one, 0)
    if not feature.tokens or not found.values or not source.kit.spec:
        return
    flat = found.tensor if feature.raw else columns[feature.key][0].values.to_pylist()
    ids, tokenizer = np.array(flat, np.int64).reshape(-1), source.kit.tokenizer
    mask = lists.values(columns[LOSS_MASK]) if _is_mask(columns.get(LOSS_MASK), ids) else None
    padding = Padding(feature, tokenizer)
    padding.add(ids, np.array([0, len(ids)]), columns, slice(None))
    (length,) = padding.unpadded
    found.padding = 0 if found.cut else len(ids) - length
    if len(set(ids[length:].tolist())) == 1:  # a mask may also put padding first
        ids = ids[:length]
    try:
        found.text = detokenize(lists.from_matrix(ids[None]), tokenizer)[0].as_py()
    except DataError as error:
        raise one.error(0, f"has {feature.name!r}, but {error.what}", error.fix) from None
    if mask is not None and len(ids):
        found.runs = _runs(ids, mask[: len(ids)] != 0, tokenizer)


def _is_mask(column: pa.Array | None, ids: np.ndarray) -> bool:
    numeric = column is not None and column.type.value_type != pa.large_binary()
    return numeric and len(lists.values(column)) == len(ids)


def _runs(ids: np.ndarray, trained: np.ndarray, tokenizer: Tokenizer) -> list[tuple[str, bool]]:
    starts = np.flatnonzero(np.diff(trained, prepend=~trained[0]))
    runs = lists.from_offsets(ids, np.append(starts, len(ids)))
    before = lists.from_offsets(ids, np.append(0, starts))
    texts = tokenizer.decode_after(before, runs).to_pylist()
    return list(zip(texts, trained[starts].tolist(), strict=True))
