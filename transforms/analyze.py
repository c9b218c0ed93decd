"""Between the passes: the facts of the whole input are settled."""

import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby
from typing import Any, NamedTuple

import apache_beam as beam
import msgspec
import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.engine.buckets import Parcels
from corpusmill.transforms.engine.chunks import Chunk, serialized
from corpusmill.transforms.engine.exchange import Exchange
from corpusmill.transforms.engine.facts import needs_vocabulary, settle
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.stage import Apply, Gather, PlanTransform, Stage
from corpusmill.transforms.engine.tally import Facts, Tally
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers.helpers.vocabulary import divide_words, total_words

WORDS = "words"  # the folder of the totals
_MOST_BUCKETS = 1021


class Surveyed(NamedTuple):
    number: int  # the chunk's
    surveys: bytes  # with their splits, as compressed JSON


class Analyze(PlanTransform):
    """Chunks in; one Facts out, with the vocabulary and the labels, for use as a side input.

    In a large job the workers read the surveys and add up the words.
    """

    def expand(self, chunks: beam.PCollection[Chunk]) -> beam.PCollection[Facts]:
        plan, work, known = self._plan, self._plan.work, [chunks]
        if plan.large:
            shared = chunks | beam.Reshuffle()
            known.append(shared | Apply(work, survey_chunk, plan))
            if needs_vocabulary(plan.kit()):
                buckets = shared | Apply(work, send_words, plan) | Exchange(plan)
                known.append(buckets | Apply(work, add_up_words, plan))
        return tuple(known) | Gather() | beam.ParDo(AnalyzeFn(plan))


def survey_chunk(chunk: Chunk, plan: Plan) -> Iterator[Surveyed]:
    if type(plan.recipe).survey is not Recipe.survey:
        merged = [
            (split, survey)
            for split, tables in groupby(chunk.footer().tables, lambda table: table.split)
            for survey in plan.recipe.merge_surveys([table.survey for table in tables])
        ]
        yield Surveyed(chunk.number, zlib.compress(msgspec.json.encode(merged), 1))


def send_words(chunk: Chunk, plan: Plan) -> Iterator[Parcels]:
    buckets = min(31 + plan.size // (64 * plan.part_size), _MOST_BUCKETS)
    yield divide_words(_word_counts(chunk), chunk.number, buckets)


def add_up_words(bucket: tuple[str, Iterable[bytes]], plan: Plan) -> Iterator[str]:
    path = plan.path(WORDS, f"{plan.launch}-{bucket[0]}")
    storage.write_bytes(path, serialized(total_words(bucket[1])).to_pybytes())
    yield path


class AnalyzeFn(Stage):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.work)
        self._plan = plan

    def run(self, gathered: list[Chunk | Surveyed | str]) -> Iterator[Facts]:
        plan, kit = self._plan, self._plan.kit()
        chunks = sorted((x for x in gathered if isinstance(x, Chunk)), key=lambda x: x.number)
        Tally().add_chunks(chunks, plan)  # a build that cannot be published stops here
        surveyed: Iterable[Surveyed]
        words: Iterable[pa.Table]
        if plan.large:
            surveyed = sorted(each for each in gathered if isinstance(each, Surveyed))
            totals = (storage.read_bytes(each) for each in gathered if isinstance(each, str))
            words = (pa.ipc.open_stream(data).read_all() for data in totals)
        else:
            with ThreadPoolExecutor(16 if storage.is_remote(plan.folder) else 1) as pool:
                surveyed = [*chain(*pool.map(lambda x: list(survey_chunk(x, plan)), chunks))]
            words = chain.from_iterable(map(_word_counts, chunks))
        values, added = settle(plan.recipe, kit, _surveys(surveyed), words)
        assets = {file.name: file for file in (*plan.assets, *plan.stage_assets(added))}
        for name, (path, sha256) in plan.borrowed_labels.items():
            if name in assets and assets[name].sha256 != sha256:
                what = "these rows would give the labels other ids than the dataset of --vocab has"
                raise UsageError(what, f"Add --labels {path}.")
        yield Facts(values, tuple(assets.values()))


def _surveys(surveyed: Iterable[Surveyed]) -> Iterator[tuple[str, Any]]:
    for each in surveyed:
        yield from msgspec.json.decode(zlib.decompress(each.surveys), type=list[tuple[str, Any]])


def _word_counts(chunk: Chunk) -> Iterator[pa.Table]:
    return (chunk.read(table.words) for table in chunk.footer().tables if table.words)
