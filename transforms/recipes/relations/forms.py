"""TACRED, SpERT and DyGIE rows, and rows of ready features, as sentences."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any, TypeAlias

import msgspec

from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers.columns import fold
from corpusmill.transforms.recipes.relations.semeval import read_semeval
from corpusmill.transforms.recipes.relations.sentence import (
    PER_TOKEN,
    UNTYPED,
    BadRow,
    Entity,
    Pair,
    Sentence,
    entity,
)

Int64: TypeAlias = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
Name: TypeAlias = str | int
_READY = attrgetter(*PER_TOKEN)
_NONE_READY = (None,) * len(PER_TOKEN)
# BIOES spells L as E and U as S.
_OPENING, _CLOSING, _MARKS = frozenset("BUS"), frozenset("LEUS"), frozenset("BILUES")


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
    if batch.form != "objects":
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


def read_sentences(batch: Batch) -> Iterator[tuple[int, list[Sentence]]]:
    """Each sound row's number and sentences. The others are rejected."""
    return (each for each in _parsed(batch) if each[0] not in batch.problems)


@lru_cache(maxsize=1)  # the ledger's hashes, the steps and `prepare` each read a batch in turn
def _parsed(batch: Batch) -> list[tuple[int, list[Sentence]]]:
    return list(_parse(batch))


def _parse(batch: Batch) -> Iterator[tuple[int, list[Sentence]]]:
    texts, objects = batch.texts("text") if batch.plain else [], None
    for row in range(len(batch)):
        found = None if batch.plain or row in batch.problems else typed_row(batch, row)
        if found is None and not batch.plain:
            objects = objects or batch.objects()
        if row in batch.problems:
            continue
        try:
            if batch.plain:
                yield row, read_semeval(texts[row])
                continue
            found = found or typed_object((objects or [])[row])
            yield row, _document(found) if isinstance(found, Document) else [_sentence(found)]
        except BadRow as bad:
            batch.reject(row, bad.what, bad.fix)
            batch.lines[row] += bad.lines_down


def _sentence(row: Row) -> Sentence:
    tokens = row.tokens or row.token or ()
    made = Sentence(len(tokens or row.word_ids or ()), tokens, [])
    if heads := row.stanford_head or row.heads or row.dep_head:
        made.heads = _per_token("heads", heads, made.size)
    if row.chunks and str in set(map(type, row.chunks)):
        row.chunk_tags, row.chunks = list(row.chunks), None
    if row.chunk_tags:
        made.tags = _tags(row.chunk_tags, made.size)
    if _READY(row) != _NONE_READY or row.task is not None or row.seq_len is not None:
        made.ready = _ready(row, made.size)
    if row.relations is not None or (row.relation is None and row.label is None):
        made.entities, made.pairs = _spert(row, made.size)
    else:
        made.pairs = [(*_two_entities(row, made.size), _label(row))]
    return made


def _two_entities(row: Row, size: int) -> tuple[Entity, Entity]:
    start1, end1, start2, end2 = row.subj_start, row.subj_end, row.obj_start, row.obj_end
    if not (start1 is None or end1 is None or start2 is None or end2 is None):
        return entity(start1, end1, row.subj_type, size), entity(start2, end2, row.obj_type, size)
    if row.et_ids1 and row.et_ids2:
        return _marked(row.et_ids1), _marked(row.et_ids2)
    raise BadRow(
        "the row has a label, and does not say where its two entities are",
        "Give subj_start, subj_end, obj_start and obj_end, or et_ids1 and et_ids2.",
    )


def _marked(marks: list[int]) -> Entity:
    places = [place for place, mark in enumerate(marks) if mark]
    if not places:
        raise BadRow("et_ids1 or et_ids2 marks no token", "Give an entity's tokens an id above 0.")
    return places[0], places[-1], UNTYPED


def _label(row: Row) -> str:
    label = row.label if row.relation is None else row.relation
    if not isinstance(label, list):
        return str(label)
    if label.count(1) != 1 or label.count(0) != len(label) - 1:
        raise BadRow("the label is a list, and is not one-hot", "Give one 1 among zeros.")
    return str(label.index(1))


def _spert(row: Row, size: int) -> tuple[list[Entity], list[Pair]]:
    if row.relations is None and row.entities is None and row.tags is None:
        raise BadRow("the row has no relation, label or relations", "Add its label.")
    if row.entities or row.tags is None:
        entities = [entity(e.start, e.end - 1, e.type, size) for e in row.entities or ()]
    else:
        entities = tagged_entities(_per_token("tags", row.tags, size))
    pairs = []
    for each in row.relations or ():
        if not (0 <= each.head < len(entities) and 0 <= each.tail < len(entities)):
            raise BadRow(
                f"a relation joins entities {each.head} and {each.tail}, and the sentence has "
                f"{len(entities)}",
                "head and tail count the sentence's entities, from 0.",
            )
        pairs.append((entities[each.head], entities[each.tail], str(each.type)))
    return entities, pairs


def _document(document: Document) -> list[Sentence]:
    count = len(document.sentences)
    chunks = document.chunk_tags or document.chunks
    listed = {"ner": document.ner, "relations": document.relations}
    for name, values in (listed | {"heads": document.heads, "chunks": chunks}).items():
        if values and len(values) != count:
            what = f"{name} has {plural(len(values), 'list')}, for {plural(count, 'sentence')}"
            raise BadRow(what, "Give one list for each sentence, empty or not.")
    sentences, offset = [], 0
    for number, tokens in enumerate(document.sentences):
        size = len(tokens)
        ner = document.ner[number] if document.ner else ()
        entities = [entity(e.start - offset, e.end - offset, e.type, size) for e in ner]
        types = {(start + offset, end + offset): kind for start, end, kind in reversed(entities)}
        made = Sentence(size, tokens, [], entities)
        for each in document.relations[number] if document.relations else ():
            first, second = (
                entity(start - offset, end - offset, types.get((start, end)), size)
                for start, end in ((each.start1, each.end1), (each.start2, each.end2))
            )
            made.pairs.append((first, second, str(each.type)))
        made.heads = _per_token("heads", document.heads[number], size) if document.heads else ()
        made.tags = _tags(chunks[number], size) if chunks else ()
        sentences.append(made)
        offset += size
    return sentences


def _tags(tags: Sequence[str | int], size: int) -> list[str]:
    return list(map(str, _per_token("chunk tags", tags, size)))


def _ready(row: Row, size: int) -> dict[str, Sequence[int]]:
    held = zip(PER_TOKEN, _READY(row), strict=True)
    ready = {name: _per_token(name, values, size) for name, values in held if values is not None}
    if row.seq_len is not None:
        if not 0 < row.seq_len <= size:
            raise BadRow(f"seq_len is {row.seq_len}, and there are {size} tokens", "Mend it.")
        ready["seq_len"] = [row.seq_len]
    return ready | ({"task": [row.task]} if isinstance(row.task, int) else {})


def _per_token(name: str, values: Sequence[Any], size: int) -> Sequence[Any]:
    if len(values) != size:
        what = f"there are {len(values)} {name} for {size} tokens"
        raise BadRow(what, "Give one for each token.")
    return values


def tagged_entities(tags: Sequence[str]) -> list[Entity]:
    """An I that continues no entity of its type opens one, as in CoNLL's scorer."""
    entities: list[Entity] = []
    open_until = -1  # the token at which the last entity may go on
    for place, tag in enumerate(tags):
        if tag == "O":
            continue
        mark, kind = tag[:1], tag[2:] or UNTYPED
        if mark not in _MARKS or tag[1:2] not in "-_":
            what = f"{tag!r} is not a BIO or BILOU tag"
            raise BadRow(what, "Write tags as O, B-TYPE, I-TYPE, L-TYPE or U-TYPE.")
        if place == open_until and mark not in _OPENING and entities[-1][2] == kind:
            entities[-1] = entities[-1][0], place, kind
        else:
            entities.append((place, place, kind))
        open_until = -1 if mark in _CLOSING else place + 1
    return entities
