"""A sentence and its entity pairs, as every input form gives them."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import msgspec

UNTYPED = "ENTITY"  # the type of an entity whose input names none
PER_TOKEN = (
    "word_ids",
    "et_ids1",
    "et_ids2",
    "position_ids1",
    "position_ids2",
    "chunks",
    "spath_ids",
)

Entity: TypeAlias = tuple[int, int, str]  # its first token, its last, and its type
Pair: TypeAlias = tuple[Entity, Entity, str]  # and the label


class BadRow(Exception):
    def __init__(self, what: str, fix: str, lines_down: int = 0) -> None:
        self.what, self.fix, self.lines_down = what, fix, lines_down


class Sentence(msgspec.Struct, gc=False):
    size: int
    tokens: Sequence[str]  # none where the input has only ids
    pairs: list[Pair]
    entities: Sequence[Entity] = ()  # those that negatives are made of
    heads: Sequence[int] = ()  # each token's head, as the input counts them
    tags: Sequence[str] = ()  # each token's chunk tag
    ready: Mapping[str, Sequence[int]] | None = None  # features that the input holds already


def entity(start: int, end: int, kind: str | int | None, size: int) -> Entity:
    if not 0 <= start <= end < size:
        raise BadRow(
            f"an entity spans tokens {start} to {end}, and its sentence has tokens 0 to {size - 1}",
            "Count from 0. An end is the last token in TACRED and DyGIE, and one more in SpERT.",
        )
    return start, end, UNTYPED if kind is None else str(kind)
