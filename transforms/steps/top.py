"""--top NAME=SHARE: keeps that share of the rows, the highest by a column.

The cut-off is found by a radix selection, with no sort: four times, the chunks count their rows by
the next 16 bits of a key that orders as the values do. Of rows that tie there, the earliest stay.
The dataset keeps the cut-off as a float64, and an addition keeps the rows that reach it.
"""

import math
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas import lists
from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.step import CorpusStep, Drops
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe

_ENTRY = np.dtype([("key", "<u8"), ("row", "<i8")])
_SHIFTS, _DIGITS = (48, 32, 16, 0), 1 << 16
_Keys = tuple[int, str]  # a chunk's number, and the file of its entries


class CutOff(NamedTuple):
    key: int  # its bits that are known so far
    wanted: int | None  # how many of the rows that share those bits stay


class Top(CorpusStep):
    metavar = "NAME=SHARE"
    reason = "top"

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        named = re.fullmatch(r"(.+)=\s*(\d*\.?\d+)\s*(%?)", argument)
        self.share = Fraction(named[2]) / (100 if named[3] else 1) if named else Fraction(0)
        if not (named and 0 < self.share <= 1):
            raise UsageError(f"--top cannot be {argument!r}", "Write it as quality=10%.")
        self._column = named[1]

    def columns(self) -> Sequence[str]:
        return (self._column,)

    def annotate(self, batch: Batch, kit: Kit) -> pa.Array:
        """A null comes last."""
        values = np.full(len(batch), -math.inf)
        for row, text in enumerate(batch.texts(self._column)):
            try:
                values[row] = float(text or "-inf")
            except ValueError:
                what = f"--top needs a number in {self._column!r}, which holds {text[:40]!r}"
                batch.reject(row, what, "Mend the row, or name another column.")
        return lists.from_numpy(np.where(np.isnan(values), -math.inf, values + 0.0))

    def drops(self, chunks: Any, plan: Plan) -> Any:
        import apache_beam as beam

        from corpusmill.transforms.engine.stage import Apply, Gather

        work, single = plan.work, beam.pvalue.AsSingleton
        if stored := plan.state(self.folder):
            return chunks | Apply(work, drop_below, self, stored[0])
        keys = chunks | Apply(work, stage_keys, self, plan)
        cut_off = chunks.pipeline | beam.Create([CutOff(0, None)])
        for shift in _SHIFTS:
            counts = keys | f"Count {shift}" >> Apply(work, count_digits, shift, single(cut_off))
            total = counts | f"Add {shift}" >> beam.CombineGlobally(_added)
            cut_off = total | f"Cut {shift}" >> Apply(work, narrow, shift, self, single(cut_off))
        ties = keys | Apply(work, count_ties, single(cut_off)) | "All ties" >> Gather()
        shares = ties | Apply(work, share_ties, self, plan, single(cut_off))
        return keys | Apply(work, drop_rest, single(cut_off), single(shares))


def _keys_of(values: np.ndarray) -> np.ndarray:
    bits = values.view(np.uint64)
    return np.where(values < 0, ~bits, bits | np.uint64(1 << 63))


def _entries(keys: _Keys) -> np.ndarray:
    return np.frombuffer(storage.read_bytes(keys[1]), _ENTRY)


def _added(counts: Any) -> np.ndarray:
    return sum(counts, np.zeros(_DIGITS, np.int64))


def stage_keys(chunk: Chunk, step: Top, plan: Plan) -> Iterator[_Keys]:
    found = [np.empty(0, _ENTRY)]
    for _, rows, values in step.annotations(chunk):
        found.append(np.rec.fromarrays([_keys_of(lists.to_numpy(values)), rows], _ENTRY))
    path = plan.path("exchange", "0", f"top-{plan.launch}-{chunk.number}")
    storage.write_bytes(path, np.sort(np.concatenate(found), order="row").tobytes())
    yield chunk.number, path


def count_digits(keys: _Keys, shift: int, cut_off: CutOff) -> Iterator[np.ndarray]:
    found = _entries(keys)["key"] >> np.uint64(shift)
    own = found[found >> np.uint64(16) == cut_off.key >> shift >> 16]
    yield np.bincount((own % np.uint64(_DIGITS)).astype(np.int64), minlength=_DIGITS)


def narrow(counts: np.ndarray, shift: int, step: Top, cut_off: CutOff) -> Iterator[CutOff]:
    wanted = math.ceil(step.share * int(counts.sum())) if cut_off.wanted is None else cut_off.wanted
    from_top = np.cumsum(counts[::-1])
    digit = _DIGITS - 1 - int(from_top.searchsorted(wanted))
    yield CutOff(cut_off.key | digit << shift, wanted - int(counts[digit + 1 :].sum()))


def count_ties(keys: _Keys, cut_off: CutOff) -> Iterator[tuple[int, int]]:
    yield keys[0], int(np.count_nonzero(_entries(keys)["key"] == cut_off.key))


def share_ties(
    ties: list[tuple[int, int]], step: Top, plan: Plan, cut_off: CutOff
) -> Iterator[dict[int, int]]:
    """Gives how many of each chunk's ties stay."""
    bits = cut_off.key ^ (1 << 63 if cut_off.key >> 63 else (1 << 64) - 1)
    plan.keep_state(step.folder, bits.to_bytes(8, "little"))
    left, shares = cut_off.wanted or 0, {}
    for number, count in sorted(ties):
        shares[number] = min(count, left)
        left -= shares[number]
    yield shares


def drop_rest(keys: _Keys, cut_off: CutOff, shares: dict[int, int]) -> Iterator[Drops]:
    entries = _entries(keys)
    below = entries["row"][entries["key"] < cut_off.key]
    tied = entries["row"][entries["key"] == cut_off.key]
    yield Drops(np.concatenate([below, tied[shares[keys[0]] :]]))


def drop_below(chunk: Chunk, step: Top, path: str) -> Iterator[Drops]:
    [least] = np.frombuffer(storage.read_bytes(path), "<f8")
    for _, rows, values in step.annotations(chunk):
        yield Drops(rows[lists.to_numpy(values) < least])
