"""BIO and BILOU tags to entities."""

from collections.abc import Sequence

from corpusmill.transforms.recipes.helpers.relations.sentence import UNTYPED, BadRow, Entity

# BIOES spells L as E and U as S.
_OPENING, _CLOSING, _MARKS = frozenset("BUS"), frozenset("LEUS"), frozenset("BILUES")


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
