"""Records as plain dicts, by our own two decoders, to set beside protobuf's."""

from typing import Any

import pyarrow as pa

from corpusmill.schemas.example.schemaless import decode_columns
from corpusmill.schemas.example.strict import Message, Proto, parse_strictly


def proto_of(payload: bytes) -> Proto | None:
    """What a payload is by its structure: None where it is neither kind of Example."""
    message = parse_strictly(payload)
    return message.proto if message else None


def plain_records(
    payloads: pa.LargeBinaryArray, proto: Proto | None = None
) -> list[dict[str, Any] | None]:
    """`{name: values}` or `{"context": ..., "feature_lists": ...}` for each record, names sorted.

    None stands for another payload. With proto "sequence", all records take the second form.
    """
    columns = decode_columns(payloads)
    if columns is None:
        messages = map(parse_strictly, payloads.to_pylist())
        return [_plain(message, proto) if message else None for message in messages]
    context = _rows(columns.context, len(payloads))
    feature_lists = _rows(columns.feature_lists, len(payloads))
    return [
        {"context": one, "feature_lists": other} if sequence or proto == "sequence" else one
        for one, other, sequence in zip(context, feature_lists, columns.sequences, strict=True)
    ]


def _rows(columns: dict[str, pa.Array], count: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for name in sorted(columns):
        for row, values in zip(rows, columns[name].to_pylist(), strict=True):
            if values is not None:
                row[name] = values
    return rows


def _plain(message: Message, proto: Proto | None) -> dict[str, Any]:
    context = {name: message.context[name].items for name in sorted(message.context)}
    if "sequence" not in (proto, message.proto):
        return context
    feature_lists = {
        name: [step.items for step in message.feature_lists[name]]
        for name in sorted(message.feature_lists)
    }
    return {"context": context, "feature_lists": feature_lists}
