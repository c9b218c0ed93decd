"""Takes the plan's chosen rows out of the dataset's shards and its ledger.

The pieces that stay in a shard that is rewritten go to that shard, and then back to the ledger.
"""

from collections.abc import Iterable, Iterator

import apache_beam as beam
import numpy as np

from corpusmill.dataset.commit import commit
from corpusmill.runners import events
from corpusmill.schemas.ledger import PIECE
from corpusmill.schemas.manifest import Manifest
from corpusmill.transforms.engine.buckets import Parcels, grouped
from corpusmill.transforms.engine.exchange import Exchange
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.removing import rewriting
from corpusmill.transforms.engine.removing.rewriting import Rewritten, RewrittenShard, amended
from corpusmill.transforms.engine.removing.used_words import UsedIds
from corpusmill.transforms.engine.stage import Apply, Gather, PlanTransform
from corpusmill.transforms.engine.summaries import with_summaries

REWRITING = "Rewriting"
_PLACED = np.dtype([("shard", "<i8"), ("piece", PIECE)])


class RewriteDataset(PlanTransform):
    """Nothing in; the rewritten shards and ledger files out, which are staged."""

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection[Rewritten]:
        plan, work = self._plan, self._plan.work
        start = begin | beam.Impulse()
        files = start | Apply(work, list_entries, plan) | beam.Reshuffle()
        both = (
            (files | Apply(work, send_pieces, plan), start | Apply(work, address_shards, plan))
            | "By shard" >> Exchange(plan, "removing")
            | Apply(work, rewrite_shard, plan).with_outputs("shards", main="pieces")
        )
        entries = (
            (both.pieces, files | Apply(work, address_entries))
            | "By file" >> Exchange(plan, "removing")
            | Apply(work, rewrite_entries, plan, beam.pvalue.AsList(both.shards))
        )
        found = [both.shards, entries]
        if rewriting.blanks_words(plan):
            others = (
                start | Apply(work, list_other_shards, plan) | "Share shards" >> beam.Reshuffle()
            )
            found.append(others | Apply(work, find_used_ids, plan))
        return tuple(found) | "Rewritten" >> beam.Flatten()


class Remove(PlanTransform):
    """The whole of `remove`. Gives the id of the build that notes it."""

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection[str]:
        plan = self._plan
        return begin | RewriteDataset(plan) | Gather() | Apply(plan.work, publish_removal, plan)


def list_entries(_: object, plan: Plan) -> Iterator[int]:
    """The ledger files with a row that goes, or with a record that may get another number."""
    assert plan.removing
    book = rewriting.ledger_of(plan)
    shards, places = book.dataset.manifest.shards, plan.removing.shards
    events.begin(plan.work, REWRITING, sum(shards[place].bytes for place in places))
    firsts = rewriting.first_records(shards)
    earliest = {shards[place].split: firsts[place] for place in sorted(places, reverse=True)}
    for number, file in enumerate(book.files):
        later = (last >= earliest.get(name, np.inf) for name, (_, last) in file.records.items())
        if number in plan.removing.chosen or any(later):
            yield number


def send_pieces(number: int, plan: Plan) -> Iterator[Parcels]:
    assert plan.removing
    _, _, pieces, homes = rewriting.staying(plan, number)
    sent = np.isin(homes, plan.removing.shards)
    yield grouped(pieces[sent], homes[sent])


def address_shards(_: object, plan: Plan) -> Iterator[Parcels]:
    """A shard in which no piece stays is rewritten too."""
    assert plan.removing
    yield [(str(place), b"") for place in plan.removing.shards]


def rewrite_shard(group: tuple[str, Iterable[bytes]], plan: Plan) -> Iterator[object]:
    book, place = rewriting.ledger_of(plan), int(group[0])
    done, moved = rewriting.rewrite_shard(plan, place, np.frombuffer(b"".join(group[1]), PIECE))
    events.advance(plan.work, REWRITING, book.dataset.manifest.shards[place].bytes)
    placed = np.empty(len(moved), _PLACED)
    placed["shard"], placed["piece"] = place, moved
    yield grouped(placed, book.homes(moved["row"]))
    yield beam.pvalue.TaggedOutput("shards", done)


def list_other_shards(_: object, plan: Plan) -> Iterable[int]:
    assert plan.removing
    every = range(len(rewriting.ledger_of(plan).dataset.manifest.shards))
    return sorted(set(every) - set(plan.removing.shards))


def find_used_ids(place: int, plan: Plan) -> Iterator[UsedIds]:
    yield UsedIds.of_shard(rewriting.ledger_of(plan).dataset, place)


def address_entries(number: int) -> Iterator[Parcels]:
    yield [(str(number), b"")]


def rewrite_entries(
    group: tuple[str, Iterable[bytes]], plan: Plan, rewritten: list[RewrittenShard]
) -> Iterator[Rewritten]:
    shards = rewriting.with_shards(rewriting.ledger_of(plan).dataset.manifest, rewritten)
    placed = np.frombuffer(b"".join(group[1]), _PLACED)
    moved = placed["piece"].copy()
    moved["record"] += rewriting.first_records(shards)[placed["shard"]]
    yield rewriting.rewrite_entries(plan, int(group[0]), moved, shards)


def publish_removal(rewritten: list[Rewritten], plan: Plan) -> Iterator[str]:
    def make(current: Manifest | None) -> Manifest:
        assert current and plan.removing
        manifest = rewriting.revised(current, rewritten, plan)
        return with_summaries(amended(manifest, plan), current, plan)

    commit(plan.folder, plan.run, plan.launch, plan.after, make, adding=True)
    yield plan.launch
