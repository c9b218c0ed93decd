"""Between the passes: the facts of the whole input are settled."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import apache_beam as beam
import msgspec
import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.engine.buckets import Parcels
from corpusmill.transforms.engine.chunks import Chunk, serialized
from corpusmill.transforms.engine.facts import needs_vocabulary, settle
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.sharing import Regroup, Share
from corpusmill.transforms.engine.stage import Apply, Gather, PlanTransform, batches
from corpusmill.transforms.engine.tally import Facts, Tally
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers.helpers.vocabulary import divide_words, total_words

WORDS = "words"  # the folder of the totals
_MOST_BUCKETS, _BATCH_CHUNKS = 1021, 16


class Surveyed(NamedTuple):
    chunk: Chunk
    surveys: bytes  # those of its tables, with their splits, as compressed JSON


class Analyze(PlanTransform):
    """Chunks in; one Facts out, with the vocabulary and the labels, for use as a side input."""

    def expand(self, chunks: beam.PCollection[Chunk]) -> beam.PCollection[Facts]:
        plan, gathered = self._plan, chunks | Gather()
        surveyed = gathered | Share(plan, batch_chunks, survey_chunks)
        totals: Any = []
        if needs_vocabulary(plan.kit()):
            files = gathered | Regroup(plan, batch_chunks, send_words, add_up_words)
            totals = beam.pvalue.AsList(files)
        return surveyed | Apply(plan.work, settle_facts, totals, plan)


def batch_chunks(chunks: list[Chunk], plan: Plan) -> Iterator[list[Chunk]]:
    return batches(chunks, _BATCH_CHUNKS)


def survey_chunks(chunks: list[Chunk], plan: Plan) -> list[Surveyed]:
    def survey(chunk: Chunk) -> Surveyed:
        stored = () if type(plan.recipe).survey is Recipe.survey else chunk.footer().tables
        merged = [
            (split, survey)
            for split, tables in groupby(stored, lambda table: table.split)
            for survey in plan.recipe.merge_surveys([table.survey for table in tables])
        ]
        return Surveyed(chunk, zlib.compress(msgspec.json.encode(merged), 1))

    return storage.each(survey, chunks, plan.work)


def send_words(chunks: list[Chunk], plan: Plan) -> Iterator[Parcels]:
    buckets = min(31 + plan.size // (64 * plan.part_size), _MOST_BUCKETS)
    for chunk in chunks:
        counts = (chunk.read(table.words) for table in chunk.footer().tables if table.words)
        yield divide_words(counts, chunk.number, buckets)


def add_up_words(bucket: tuple[str, Iterable[bytes]], plan: Plan) -> Iterator[str]:
    path = plan.path(WORDS, f"{plan.launch}-{bucket[0]}")
    storage.write_bytes(path, serialized(total_words(bucket[1])).to_pybytes())
    yield path


def settle_facts(surveyed: list[Surveyed], totals: list[str], plan: Plan) -> Iterator[Facts]:
    """`totals` are the files of the words' counts."""
    surveyed = sorted(surveyed, key=lambda each: each.chunk.number)
    # A build that could not be published stops here.
    Tally().add_chunks((each.chunk for each in surveyed), plan)
    words = (pa.ipc.open_stream(storage.read_bytes(path)).read_all() for path in totals)
    values, added = settle(plan.recipe, plan.kit(), _surveys(surveyed), words)
    assets = {file.name: file for file in (*plan.assets, *plan.stage_assets(added))}
    for name, (path, sha256) in plan.borrowed_labels.items():
        if name in assets and assets[name].sha256 != sha256:
            what = "these rows would give the labels other ids than the dataset of --vocab has"
            raise UsageError(what, f"Add --labels {path}.")
    yield Facts(values, tuple(assets.values()))


def _surveys(surveyed: Iterable[Surveyed]) -> Iterator[tuple[str, Any]]:
    for each in surveyed:
        yield from msgspec.json.decode(zlib.decompress(each.surveys), type=list[tuple[str, Any]])
