"""Adds up the stages' summaries, and stops a build whose counts are not fit to publish."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import msgspec

from corpusmill.dataset.dataset import Assets
from corpusmill.schemas.counts import BAD_ROW, Counts
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import TRAIN, StoredFile
from corpusmill.schemas.wording import plural, some
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.files import load
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.prepared import Reject
from corpusmill.transforms.readers.helpers.bookkeeping import has_rows
from corpusmill.transforms.recipes.kit import Kit


@dataclass(frozen=True)
class Facts:
    """The values and files that were computed from the whole input, such as label ids."""

    values: dict[str, Any]  # by `Recipe.settle`
    assets: tuple[StoredFile, ...]  # the plan's, with the vocabulary and the labels

    def kit(self, plan: Plan) -> Kit:
        return plan.kit().knowing(self.values, Assets(plan.path(), self.assets))


class BlockSummary(msgspec.Struct):
    """What the manifest and the ledger need to know of one serialized block."""

    split: str
    number: int
    counts: Counts
    longest: dict[str, int] = {}
    starts: list[int] = []
    sources: dict[str, Counts] = {}  # in a mixture
    rejects: str | None = None  # a file of them
    fates: str | None = None  # a file of the rows that it dropped, for the ledger


@dataclass
class Tally:
    """The summary of a build's rows, and then of its records too."""

    counts: Counts = field(default_factory=Counts)
    digests: list[bytes] = field(default_factory=list)  # packed
    longest: dict[str, int] = field(default_factory=dict)
    starts: dict[str, list[int]] = field(default_factory=dict)
    libraries: set[str] = field(default_factory=set)
    bad_chunks: list[Chunk] = field(default_factory=list)
    bad_blocks: list[str] = field(default_factory=list)

    def add_chunks(self, chunks: Iterable[Chunk], plan: Plan) -> None:
        weight, rows = 0, Counter[str]()
        for chunk in sorted(chunks, key=lambda chunk: chunk.number):
            self.counts += chunk.counts
            self.digests += [chunk.digests] if chunk.digests else []
            self.libraries.update(chunk.libraries)
            self.bad_chunks += [chunk] if chunk.rejects else []
            weight += sum(extent.weight for extent in chunk.extents.values())
            rows.update({split: extent.rows for split, extent in chunk.extents.items()})
        self._check(plan, weight)
        if plan.holdouts and not plan.build:
            _check_holdouts(rows, self.counts.rows_read, plan)

    def add_blocks(self, blocks: Iterable[BlockSummary], plan: Plan) -> None:
        before: dict[str, int] = {}
        for block in sorted(blocks, key=lambda block: (block.split, block.number)):
            self.counts += block.counts
            for key, most in block.longest.items():
                self.longest[key] = max(self.longest.get(key, 0), most)
            self.bad_blocks += [block.rejects] if block.rejects else []
            first = before.get(block.split, 0)
            before[block.split] = first + block.counts.records
            if block.starts and not plan.shuffle:
                self.starts.setdefault(block.split, []).extend(first + n for n in block.starts)
        self.counts.check_balance()
        self._check(plan, self.counts.records)

    def rejects(self) -> Iterator[Reject]:
        early = (chunk.bad_rows() for chunk in self.bad_chunks)
        late = (load(path, list[Reject]) for path in self.bad_blocks)
        return chain.from_iterable(chain(early, late))

    def _check(self, plan: Plan, made: int) -> None:
        counts, most = self.counts, plan.max_rejects
        bad, read = counts.rows_dropped.get(BAD_ROW, 0), counts.rows_read
        if most and bad > (read * float(most[:-1]) / 100 if most.endswith("%") else int(most)):
            what = f"{bad:,} of {read:,} rows are bad, which is over --max-rejects {most}"
            raise DataError(what, f"{self._first_reject()}Nothing was published.")
        if made or plan.build:
            return
        tokens = f" and {plural(counts.tokens_read, 'token')}" if plan.tokenizer else ""
        dropped = counts.rows_dropped | counts.tokens_dropped
        why = f"; dropped as {', '.join(dropped)}" if dropped else ""
        paths = [each.path for each in plan.inputs()]
        stepped = plan.row_steps and sum(counts.rows_dropped.values()) == read
        fix = "Loosen the steps: --dry-run shows what each drops." if stepped else None
        raise DataError(
            f"the input is too short for one record: it has {plural(read, 'row')}{tokens}{why}",
            self._first_reject() or fix or plan.recipe.too_short,
            file=some(paths) if paths else None,
        )

    def _first_reject(self) -> str:
        for bad in self.rejects():
            return f"The first bad row is {bad.file}, line {bad.line}: {bad.reason}. {bad.fix}\n"
        return ""


def _check_holdouts(rows: Counter[str], read: int, plan: Plan) -> None:
    """Refuses a first build whose holdouts are nothing like the fractions that were asked for."""
    inputs = plan.inputs()
    shares = {TRAIN: 1 - sum(fraction for _, fraction in plan.holdouts), **dict(plan.holdouts)}
    total, empty = sum(rows[name] for name in shares), [name for name in shares if not rows[name]]
    files = read <= len(inputs) and not any(each.twin or has_rows(each.path) for each in inputs)
    if empty and files and plan.reading.document == "file":
        raise DataError(
            f"--holdout takes whole rows, and with {plural(total, 'file')} as the rows, "
            f"the split {empty[0]} would be empty",
            "Add --document paragraph, or give the split files of its own with --split.",
        )
    # Rows from a split's own files, and a mixture's sample, say nothing of the hash.
    if plan.holdout_key or plan.sources or shares.keys() & {x.split for x in inputs} != {TRAIN}:
        return
    for name, share in shares.items():
        due = share * total
        if rows[name] > 2 * due + 6 * due**0.5 + 10 or (not rows[name] and due >= 10):
            raise DataError(
                f"the split {name} would get {rows[name]:,} of {total:,} rows, and not about "
                f"{due:,.0f}: --holdout keeps the rows of one prompt together, and too many "
                "share one",
                "Name a column that tells the rows apart with --holdout-key COLUMN.",
            )
