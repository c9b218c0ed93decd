"""Which staged records go into which shard."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from corpusmill.transforms.engine.payloads import StagedBlock
from corpusmill.transforms.engine.plan import Plan

Slice = tuple[StagedBlock, int, int]  # a range of a block's records


@dataclass(frozen=True, slots=True)
class ShardRange:
    """The ranges of staged records that make up one shard, in order."""

    split: str
    stem: str
    slices: tuple[Slice, ...]


def divide_records(gathered: Iterable[StagedBlock], plan: Plan) -> Iterator[ShardRange]:
    by_split: dict[str, list[StagedBlock]] = {}
    for block in sorted(gathered, key=lambda block: block.number):
        if block.records:
            by_split.setdefault(block.split, []).append(block)
    for split, blocks in by_split.items():
        records, size = sum(b.records for b in blocks), sum(b.framed_bytes for b in blocks)
        count = min(plan.shards or -(-size // plan.shard_size), records)  # none is empty
        first = plan.earlier_shards.get(split, 0)
        for number, slices in enumerate(_divide(blocks, records, count), first):
            yield ShardRange(split, f"{split}-{number:05d}", slices)


def _divide(blocks: list[StagedBlock], records: int, count: int) -> Iterator[tuple[Slice, ...]]:
    place = used = 0
    for number in range(count):
        wanted, slices = records // count + (number < records % count), []
        while wanted:
            taken = min(wanted, blocks[place].records - used)
            slices.append((blocks[place], used, used + taken))
            wanted, used = wanted - taken, used + taken
            if used == blocks[place].records:
                place, used = place + 1, 0
        yield tuple(slices)
