"""Writes the ledger. Each file has a range of rows, and what is known of them meets there."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import msgspec
import numpy as np

from corpusmill.schemas import ledger
from corpusmill.schemas.manifest import LedgerFile
from corpusmill.transforms.engine import files
from corpusmill.transforms.engine.buckets import Parcels, grouped
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.entries import Fates, make_entries
from corpusmill.transforms.engine.payloads import StagedBlock
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.removing.rewriting import Rewritten, RewrittenShard
from corpusmill.transforms.engine.sharing import Regroup
from corpusmill.transforms.engine.stage import Gather, PlanTransform
from corpusmill.transforms.engine.tally import BlockSummary

FILE_ROWS = 1 << 17
_FILE_PIECES = 1 << 19  # on average, so that long documents are shared out too
_CHUNK, _PIECES, _FATES = b"C", b"P", b"F"
Known = Chunk | StagedBlock | BlockSummary | Rewritten


class WriteLedger(PlanTransform):
    """Chunks, blocks in their last order, and block summaries in; the staged files out."""

    def expand(self, known: Any) -> beam.PCollection[LedgerFile]:
        return known | Gather() | Regroup(self._plan, plan_ledger, send_entries, write_entries)


@dataclass(frozen=True)
class Sender:
    known: Chunk | StagedBlock | BlockSummary
    firsts: range  # the first row of each file; it stops where the build's rows do
    first_record: int = 0  # of a block, in its split


def plan_ledger(gathered: list[Known], plan: Plan) -> Iterator[Sender]:
    chunks = [each for each in gathered if isinstance(each, Chunk)]
    blocks = [each for each in gathered if isinstance(each, StagedBlock)]
    rows, pieces = chunks[0].job_rows if chunks else 0, sum(block.pieces for block in blocks)
    step = min(FILE_ROWS, 1 + rows * _FILE_PIECES // max(pieces, 1))
    firsts = range(plan.first_row, plan.first_row + rows, step)
    yield from (Sender(chunk, firsts) for chunk in chunks)
    yield from (Sender(x, firsts) for x in gathered if isinstance(x, BlockSummary) and x.fates)
    records = Counter(plan.earlier_records)
    for each in gathered:
        if isinstance(each, RewrittenShard):
            records[each.shard.split] -= each.emptied
    for block in sorted(blocks, key=lambda block: block.number):
        yield Sender(block, firsts, records[block.split])
        records[block.split] += block.records


def send_entries(sender: Sender, plan: Plan) -> Iterator[Parcels]:
    known, firsts = sender.known, sender.firsts

    def homes(rows: np.ndarray) -> np.ndarray:
        return (rows - firsts.start) // firsts.step

    if isinstance(known, Chunk):
        # It may end in a fragment of the next row.
        low, high = homes(np.array([0, known.counts.rows_read]) + known.first_row)
        yield [
            (str(n), _CHUNK + msgspec.json.encode((at, min(at + firsts.step, firsts.stop), known)))
            for n, at in enumerate(firsts[low : high + 1], low)
        ]
    elif isinstance(known, StagedBlock):
        pieces = known.read_pieces()
        pieces["record"] += sender.first_record
        yield [(key, _PIECES + data) for key, data in grouped(pieces, homes(pieces["row"]))]
    else:
        fates = {why: np.array(rows) for why, rows in files.load(known.fates or "", Fates).items()}
        yield [
            (key, _FATES + msgspec.json.encode({why: np.frombuffer(data, rows.dtype).tolist()}))
            for why, rows in fates.items()
            for key, data in grouped(rows, homes(rows))
        ]


def write_entries(group: tuple[str, Iterable[bytes]], plan: Plan) -> Iterator[LedgerFile]:
    parcels: dict[bytes, list[bytes]] = {_CHUNK: [], _PIECES: [], _FATES: []}
    for parcel in group[1]:
        parcels[parcel[:1]].append(parcel[1:])
    chunks = [msgspec.json.decode(each, type=tuple[int, int, Chunk]) for each in parcels[_CHUNK]]
    span = range(*chunks[0][:2])
    columns = make_entries(
        span,
        [chunk for _, _, chunk in chunks],
        np.frombuffer(b"".join(parcels[_PIECES]), ledger.PIECE),
        [msgspec.json.decode(each, type=Fates) for each in parcels[_FATES]],
    )
    stored = plan.stage(ledger.file_name(span.start), ledger.to_parquet(columns))
    records = ledger.record_ranges(columns)
    yield LedgerFile(**stored.model_dump(), first_row=span.start, rows=len(span), records=records)
