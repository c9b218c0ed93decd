"""The second plan: the whole input is settled, and each split's stream is cut into blocks."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from corpusmill.runners import events
from corpusmill.schemas.counts import Counts
from corpusmill.transforms.recipes.block import Cut
from corpusmill.transforms.recipes.recipe import Kit, Recipe
from corpusmill.transforms.staging.pieces import Extent, Footer, Piece, read_footer, read_table
from corpusmill.transforms.staging.settling import settle
from corpusmill.transforms.staging.tally import RowTally, check_rejects, nothing_to_write
from corpusmill.transforms.staging.work import Known, Rules, Work

ENCODING = "Encoding"


@dataclass(frozen=True, slots=True)
class Share:
    """A piece that a block draws on, and what stands before it in the split's stream."""

    path: str
    size: int
    lines_before: int
    before: Extent


@dataclass(frozen=True, slots=True)
class BlockPlan:
    split: str
    number: int
    start: int
    stop: int
    last: bool
    shares: tuple[Share, ...]


def plan_blocks(gathered: Iterable[Piece], work: Work) -> Iterator[BlockPlan]:
    pieces = in_order(gathered)
    tally = RowTally(Counts(), [piece for piece in pieces if piece.rejects])
    for piece in pieces:
        tally.counts += piece.counts
    check_rejects(tally.counts, tally.rejects(), work)
    total = sum(extent.weight for piece in pieces for extent in piece.extents.values())
    if not total and not work.adding:
        raise nothing_to_write(tally.counts, tally.rejects(), work)
    work.save("rows.json", tally)
    kit = _settle(pieces, work)
    cut = cut_of(work.rules, kit)
    events.begin(work.root, ENCODING, total, "tokens" if work.spec else "")
    for split in work.rules.splits:
        yield from divide(pieces, split, cut)


def in_order(gathered: Iterable[Piece]) -> list[Piece]:
    pieces = sorted(gathered, key=lambda piece: (piece.part, piece.turn))
    lines = 0
    for piece, previous in zip(pieces, [None, *pieces], strict=False):
        if previous is None or piece.part != previous.part:
            lines = lines + previous.lines if previous and piece.goes_on else 0
        piece.lines_before = lines
    return pieces


def cut_of(rules: Rules, kit: Kit) -> Cut:
    cut = rules.recipe.cut(kit)
    size = rules.block_size or cut.size
    return replace(cut, size=max(size // cut.multiple, 1) * cut.multiple)


def divide(pieces: Sequence[Piece], split: str, cut: Cut) -> Iterator[BlockPlan]:
    shares, ends, before = [], [], Extent()
    for piece in pieces:
        if split in piece.extents:
            shares.append(Share(piece.path, piece.size, piece.lines_before, before))
            before += piece.extents[split]
            ends.append(before.weight)
    total = before.weight
    count = max(total // cut.size, 1) if total else 0
    first = after = 0
    for number in range(count):
        last = number == count - 1
        start, stop = number * cut.size, total if last else (number + 1) * cut.size
        while ends[first] <= start:
            first += 1
        while after < len(shares) and shares[after].before.weight < stop + cut.overlap:
            after += 1
        yield BlockPlan(split, number, start, stop, last, tuple(shares[first:after]))


def _settle(pieces: list[Piece], work: Work) -> Kit:
    recipe, known = work.rules.recipe, work.load("launch.json", Known)
    surveyed = pieces if type(recipe).survey is not Recipe.survey else []
    known.facts, added = settle(
        recipe, work.kit("launch"), _surveys(surveyed), _word_counts(pieces)
    )
    known.assets = list(
        {each[0]: each for each in known.assets + work.stage_assets(added)}.values()
    )
    work.save("settled.json", known)
    return work.kit("settled")


def _footers(pieces: list[Piece]) -> Iterator[tuple[Piece, Footer]]:
    with ThreadPoolExecutor(16) as pool:
        for start in range(0, len(pieces), 64):
            some = pieces[start : start + 64]
            yield from zip(some, pool.map(lambda p: read_footer(p.path, p.size), some), strict=True)


def _surveys(pieces: list[Piece]) -> Iterator[tuple[str, Any]]:
    for _, footer in _footers(pieces):
        yield from ((each.split, each.survey) for each in footer.tables)


def _word_counts(pieces: list[Piece]) -> Iterator[pa.Table]:
    for piece, footer in _footers(pieces):
        yield from (read_table(piece.path, each.words) for each in footer.tables if each.words)
