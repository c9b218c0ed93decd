"""`verify --round-trip`: the decoded rows against the inputs, in any order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.decoding import parts
from corpusmill.dataset.decoding.bags import CharacterBag, RowBag
from corpusmill.dataset.decoding.losses import Losses
from corpusmill.dataset.decoding.rows import Decoding
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.ledger import ByFile, Ledger
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.job.planning import plan_rows
from corpusmill.runners.events import Listener
from corpusmill.schemas import lists
from corpusmill.schemas.counts import BAD_ROW, DUPLICATE, EMPTY
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.funnel import NEAR_DUPLICATE
from corpusmill.schemas.ledger import REMOVED, REPLACED, count_fates
from corpusmill.schemas.manifest import Input
from corpusmill.schemas.options import flag
from corpusmill.schemas.wording import plural
from corpusmill.transforms.engine.rows import sound_rows
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.opening import open_batches
from corpusmill.transforms.recipes.helpers.sequences import UNTRAINED
from corpusmill.transforms.recipes.optional.decoding import MORE
from corpusmill.transforms.recipes.preference import TIE
from corpusmill.transforms.steps import STEPS

_STAGE = "Comparing"


@dataclass(frozen=True)
class RoundTrip:
    verdict: str
    losses: Losses | None  # None: no tokenizer


def round_trip(source: Source, listener: Listener = lambda _: None) -> RoundTrip:
    """Raises where the two differ by more than the tokenizer and the manifest's counts explain."""
    assert source.records.dataset
    if source.records.dataset.manifest.job.get("source"):
        what = "a mixture's rows are sampled and repeated, so they are not those of its inputs"
        raise UsageError(what, "Verify without --round-trip.")
    for entry in source.records.dataset.manifest.job.get("step", ()):
        name, _, argument = entry.partition("=")
        step = name in STEPS and STEPS.load(name)(name, argument, source.records.dataset.recipe)
        if not step or (isinstance(step, RowStep) and step.rewrites()):
            what = f"{flag(name)} may have rewritten rows, and verify runs no step of a manifest's"
            raise UsageError(what, "Verify without --round-trip.")
    return _Comparison(source, source.records.dataset, listener).run()


class _Comparison:
    def __init__(self, source: Source, dataset: Dataset, listener: Listener) -> None:
        self._source, self._dataset, self._listener = source, dataset, listener
        self._recipe, self._kit = dataset.recipe, dataset.kit
        self._counts = dataset.manifest.counts
        self._before = [each for each in dataset.manifest.inputs if not each.removed]
        self._inputs = list(map(_as_it_is_now, self._before))
        self._losses = Losses(self._kit.tokenizer) if self._kit.spec else None
        self._rows, self._characters = RowBag(), CharacterBag()
        self._schema: pa.Schema | None = None
        self._refusal: str | None = None  # why the recipe's rows cannot be compared
        # The rows that the build dropped, less those that reading the inputs drops again.
        self._dropped = Counter(self._counts.rows_dropped)
        del self._dropped[REPLACED]  # no input has those any more
        if gone := frozenset(each.path for each in dataset.manifest.inputs if each.removed):
            found = Ledger(dataset).find(ByFile(gone))
            self._dropped[REMOVED] -= sum(count_fates(rows)[REMOVED] for _, rows in found)
        # These tokens go with their rows.
        whole = (DUPLICATE, NEAR_DUPLICATE, EMPTY, UNTRAINED, TIE, REMOVED, REPLACED)
        self._cut = {k: n for k, n in self._counts.tokens_dropped.items() if k not in whole}
        cut, job = self._recipe.cut(self._kit), dataset.manifest.job
        in_windows = job.get("shuffle") and self._recipe.default_output == "text"
        self._whole = not self._cut and not cut.overlap and Decoding(source).mends()
        self._keeps_rows = self._whole or not (self._cut or cut.overlap or in_windows)

    def run(self) -> RoundTrip:
        total = sum(each.bytes for each in self._inputs)
        total += sum(file.size for file in self._source.records.files)
        self._listener({"stage": _STAGE, "total": total, "unit": "bytes"})
        decoded = self._rows.add(self._decoded(), -1)
        expected = self._rows.add(self._expected(), 1)
        return RoundTrip(self._refusal or self._verdict(expected, decoded), self._losses)

    def _verdict(self, expected: int, decoded: int) -> str:
        missing, extra = self._rows.differences()
        if not missing and not extra:
            return f"Every row comes back: {expected:,} of {expected:,}."
        counted = f"The build counted {_listed(+self._dropped, self._cut)} as dropped."
        if not extra and missing <= (+self._dropped).total():
            return f"Every row that was written comes back: {decoded:,}. {counted}"
        gone, new = self._characters.differences()
        if not self._keeps_rows and not new and (not gone or self._counts.tokens_dropped):
            rest = f"lack {gone:,} characters. {counted}" if gone else "hold the same characters."
            whole = f"{expected - missing:,} of {expected:,} rows come back whole"
            return f"{whole}. The others come back cut or in windows, and {rest}"
        pairs = zip(self._inputs, self._before, strict=True)
        touched = [now.path for now, then in pairs if now != then]
        raise DataError(
            f"the round trip fails: {missing:,} of the inputs' {expected:,} rows do not come back, "
            f"and {extra:,} decoded rows are not among them",
            f"{touched[0]} was modified after the build. Build again with --overwrite."
            if touched
            else "If the inputs are as they were built from, please report this as a fault.",
            file=self._dataset.folder,
        )

    def _decoded(self) -> Iterator[pa.Table]:
        decoding, files = Decoding(self._source, whole=self._whole), self._source.records.files
        every = parts.bundles(files, parts.PART_BYTES)
        for part in decoding.ledger_parts(divided=False) if self._whole else every:
            for table in decoding.tables(part):
                self._schema = table.schema
                yield self._with_characters(table, -1)
            self._listener({"stage": _STAGE, "done": decoding.size(part)})

    def _expected(self) -> Iterator[pa.Table]:
        manifest = self._dataset.manifest
        sized = "shard_size" if manifest.job.get("shards") else "shards"
        options = {
            name: value for name, value in manifest.job.items() if name not in (sized, "step")
        }
        job = Job.checked({**options, "recipe": manifest.recipe, "input": "-", "output": "-"})
        reading = plan_rows(job, [], manifest).reading_with(self._kit)
        for file in self._inputs:
            with open_batches(file, reading) as (_, batches):
                for batch in batches:
                    table = self._through_tokenizer(batch, file)
                    if len(table) and not self._refusal:
                        yield self._with_characters(self._as_decoded(table), 1)
            self._listener({"stage": _STAGE, "done": file.bytes})

    def _through_tokenizer(self, batch: Batch, file: Input) -> pa.Table:
        recipe = self._recipe
        recipe.prepare(batch, self._kit)  # which marks the rows that a build leaves out
        try:
            table = recipe.originals(batch, replace(self._kit, splits=(file.split,)))
        except UsageError as error:
            self._refusal = f"The rows were not compared, since {error.what}."
            texts = [batch.strings(column) for column in recipe.columns()]
            table = pa.table(dict(zip(recipe.token_columns(), texts, strict=False)))
        self._dropped.subtract((batch.dropped | dict.fromkeys(batch.problems, BAD_ROW)).values())
        table, owners = sound_rows(table, batch)
        original = table
        for name in recipe.token_columns():
            if self._losses and name in table.column_names and len(table):
                column = lists.whole(table[name])
                leads = original[lead].to_pylist() if (lead := recipe.follows(name)) else None
                passed = self._losses.apply(column, batch, owners, batch.label(file.path), leads)
                table = table.set_column(table.column_names.index(name), name, passed)
        if batch.ends.all() and batch.begins.all():
            return table
        more = lists.from_numpy((~batch.ends[owners]).astype(np.uint8))
        return table.append_column(MORE, more.cast(pa.bool_()))

    def _as_decoded(self, table: pa.Table) -> pa.Table:
        """With the decoded rows' order of columns and their marks, so that the JSON is alike."""
        fields = [each for each in self._schema or () if each.name in table.column_names]
        schema = pa.schema([each.with_type(table[each.name].type) for each in fields])
        return pa.Table.from_arrays([table[name] for name in schema.names], schema=schema)

    def _with_characters(self, table: pa.Table, sign: int) -> pa.Table:
        for name in () if self._keeps_rows else self._recipe.token_columns():
            if name in table.column_names:
                self._characters.add(lists.whole(table[name]), sign)
        return table


def _as_it_is_now(file: Input) -> Input:
    """A copy has another time, so only the size must be as it was."""
    now = storage.stat(file.path)
    if now is None or now.size != file.bytes:
        what = f"this input has {'changed' if now else 'gone'} since the build"
        fix = "A round trip needs the inputs as they were. Verify without --round-trip."
        raise DataError(what, fix, file=file.path)
    twin = file.twin and _as_it_is_now(file.twin)
    return file.model_copy(update={"modified": now.modified, "twin": twin})


def _listed(rows: dict[str, int], tokens: dict[str, int]) -> str:
    both = ((rows, "row"), (tokens, "token"))
    return ", ".join(
        f"{plural(count, unit)} ({reason})"
        for counts, unit in both
        for reason, count in counts.items()
    )
