"""The fields that a row of relations may have, and their types. All others are passed over."""

from typing import Annotated, Any, TypeAlias

import msgspec

from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers.columns import fold
from corpusmill.transforms.readers.helpers.json_batch import JsonBatch
from corpusmill.transforms.recipes.helpers.relations.sentence import BadRow

Int64: TypeAlias = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
Name: TypeAlias = str | int


class SpertEntity(msgspec.Struct, gc=False):
    start: int
    end: int
    type: Name | None = None


class SpertRelation(msgspec.Struct, gc=False):
    head: int
    tail: int
    type: Name


class DygieEntity(msgspec.Struct, array_like=True, gc=False):
    start: int
    end: int
    type: Name | None = None


class DygieRelation(msgspec.Struct, array_like=True, gc=False):
    start1: int
    end1: int
    start2: int
    end2: int
    type: Name


class Document(msgspec.Struct, gc=False):
    """DyGIE. Each field has a list for each sentence."""

    sentences: list[list[str]]
    relations: list[list[DygieRelation]] | None = None
    ner: list[list[DygieEntity]] | None = None
    heads: list[list[Int64]] | None = None
    chunks: list[list[Name]] | None = None
    chunk_tags: list[list[Name]] | None = None


class Row(msgspec.Struct, gc=False):
    """One sentence: TACRED, SpERT, or ready features."""

    tokens: list[str] | None = None
    token: list[str] | None = None
    heads: list[Int64] | None = None
    stanford_head: list[Int64] | None = None
    dep_head: list[Int64] | None = None
    chunk_tags: list[Name] | None = None
    # TACRED
    subj_start: int | None = None
    subj_end: int | None = None
    subj_type: Name | None = None
    obj_start: int | None = None
    obj_end: int | None = None
    obj_type: Name | None = None
    relation: Name | list[float] | None = None
    label: Name | list[float] | None = None
    # SpERT
    relations: list[SpertRelation] | None = None
    entities: list[SpertEntity] | None = None
    tags: list[str] | None = None
    # Ready features. `chunks` may hold tags instead.
    word_ids: list[Int64] | None = None
    et_ids1: list[Int64] | None = None
    et_ids2: list[Int64] | None = None
    position_ids1: list[Int64] | None = None
    position_ids2: list[Int64] | None = None
    chunks: list[str | Int64] | None = None
    spath_ids: list[Int64] | None = None
    task: str | Int64 | None = None
    seq_len: Int64 | None = None


_DECODE_ROW = msgspec.json.Decoder(Row, strict=False).decode
_DECODE_DOCUMENT = msgspec.json.Decoder(Document, strict=False).decode


def typed_row(batch: Batch, row: int) -> Row | Document | None:
    """Straight from JSON, where that is all it takes: building the unused fields costs more."""
    if not isinstance(batch, JsonBatch):
        return None
    text = batch.show(row)
    try:
        found = _DECODE_ROW(text)
        if found.tokens or found.token or found.word_ids:
            return found
    except msgspec.DecodeError:
        pass
    try:
        return _DECODE_DOCUMENT(text)
    except msgspec.DecodeError:
        return None


def typed_object(values: dict[str, Any]) -> Row | Document:
    values = {fold(name): value for name, value in values.items()} | values
    if all(values.get(name) is None for name in ("tokens", "token", "sentences", "word_ids")):
        names = ", ".join(list(dict.fromkeys(map(fold, values)))[:20]) or "none"
        raise BadRow(
            f"the row has no tokens, token, sentences or word_ids; its columns are {names}",
            "Give TACRED, SpERT or DyGIE JSON, or SemEval text.",
        )
    try:
        if values.get("sentences") is not None:
            return msgspec.convert(values, Document, strict=False)
        return msgspec.convert(values, Row, strict=False)
    except msgspec.ValidationError as error:
        what = str(error).replace("`$.", "`").replace("`", "")
        raise BadRow(f"a field is not as its form has it: {what}", "Mend the row.") from None
