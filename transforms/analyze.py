"""Between the passes: the facts of the whole input are settled."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam

from corpusmill.transforms.plan import Plan
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.stage import Gather, Stage
from corpusmill.transforms.staging.chunks import Chunk, StoredTable
from corpusmill.transforms.staging.facts import settle
from corpusmill.transforms.staging.tally import Facts, Tally


class Analyze(beam.PTransform):
    """Chunks in; one Facts out, with the vocabulary and the labels, for use as a side input."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan

    def expand(self, chunks: beam.PCollection[Chunk]) -> beam.PCollection[Facts]:
        return chunks | Gather() | beam.ParDo(AnalyzeFn(self._plan))


class AnalyzeFn(Stage):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.work)
        self._plan = plan

    def run(self, gathered: Iterable[Chunk]) -> Iterator[Facts]:
        plan, chunks = self._plan, sorted(gathered, key=lambda chunk: chunk.number)
        Tally().add_chunks(chunks, plan)  # a build that cannot be published stops here
        surveyed = chunks if type(plan.recipe).survey is not Recipe.survey else []
        surveys = ((table.split, table.survey) for _, table in _tables(surveyed))
        words = (chunk.read(table.words) for chunk, table in _tables(chunks) if table.words)
        values, added = settle(plan.recipe, plan.kit(), surveys, words)
        assets = {file.name: file for file in (*plan.assets, *plan.stage_assets(added))}
        yield Facts(values, tuple(assets.values()))


def _tables(chunks: list[Chunk]) -> Iterator[tuple[Chunk, StoredTable]]:
    with ThreadPoolExecutor(16) as pool:
        for start in range(0, len(chunks), 64):
            some = chunks[start : start + 64]
            for chunk, footer in zip(some, pool.map(Chunk.footer, some), strict=True):
                yield from ((chunk, table) for table in footer.tables)
