"""Payloads of any kind, in groups that each fit one set of columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from corpusmill.schemas.example.schemaless import decode_columns
from corpusmill.schemas.example.strict import Message, Proto, parse_strictly
from corpusmill.schemas.schema import Kind

_TYPES = {"int64": pa.int64(), "float": pa.float32(), "bytes": pa.large_binary(), None: pa.null()}
_Kinds = dict[tuple[bool, str], Kind]  # by (is a feature list, name)


@dataclass(frozen=True)
class RecordGroup:
    start: int
    stop: int
    proto: Proto | None  # None: other payloads, which have no columns
    context: dict[str, pa.Array] = field(default_factory=dict)
    feature_lists: dict[str, pa.Array] = field(default_factory=dict)


def group_records(
    payloads: pa.LargeBinaryArray, *, as_sequences: bool, unset_is_null: bool = False
) -> Iterator[RecordGroup]:
    """With `as_sequences`, a record that has no feature lists is a SequenceExample too.

    A feature that has no kind is an empty list, unless `unset_is_null`.
    """
    columns = decode_columns(payloads)
    if columns is not None and (as_sequences or len(set(columns.sequences.tolist())) == 1):
        form: Proto = "sequence" if as_sequences or columns.sequences[0] else "example"
        yield RecordGroup(0, len(payloads), form, columns.context, columns.feature_lists)
        return
    start, kinds = 0, _Kinds()
    held: list[Message] = []
    held_proto: Proto | None = None
    for index, payload in enumerate(payloads.to_pylist()):
        message = parse_strictly(payload)
        if message and unset_is_null:
            message.context = {name: each for name, each in message.context.items() if each.kind}
        own = _kinds(message) if message else None
        proto = message.proto if message and own is not None else None
        proto = "sequence" if proto and as_sequences else proto
        clash = any(kinds.get(key, kind) != kind for key, kind in (own or {}).items())
        if index and (clash or proto != held_proto):
            yield _group(start, index, held_proto, held, kinds)
            start, held, kinds = index, [], {}
        held_proto = proto
        if message and own is not None:
            held.append(message)
            kinds |= own
    yield _group(start, len(payloads), held_proto, held, kinds)


def _kinds(message: Message) -> _Kinds | None:
    """None where a feature list mixes kinds, which a SequenceExample may not."""
    kinds = {(False, name): each.kind for name, each in message.context.items() if each.kind}
    for name, steps in message.feature_lists.items():
        for step in steps:
            if step.kind and kinds.setdefault((True, name), step.kind) != step.kind:
                return None
    return kinds


def _group(
    start: int, stop: int, proto: Proto | None, held: list[Message], kinds: _Kinds
) -> RecordGroup:
    group = RecordGroup(start, stop, proto)
    for name in {name for each in held for name in each.context}:
        values = [each.context[name].items if name in each.context else None for each in held]
        group.context[name] = pa.array(values, pa.large_list(_TYPES[kinds.get((False, name))]))
    for name in {name for each in held for name in each.feature_lists}:
        found = (each.feature_lists.get(name) for each in held)
        rows = [None if steps is None else [step.items for step in steps] for steps in found]
        step_type = pa.large_list(_TYPES[kinds.get((True, name))])
        group.feature_lists[name] = pa.array(rows, pa.large_list(step_type))
    return group
