"""A reader's batch to the rows that are staged: through the steps and the recipe, to a split."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.counts import BAD_ROW, Counts
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.hashing import hash_prompts, hash_rows
from corpusmill.schemas.ledger import REMOVED
from corpusmill.schemas.manifest import TRAIN
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.engine.carrying import carried_batch
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.row_keys import Keys, RowKeys, id_column
from corpusmill.transforms.engine.step import ANNOTATION, ROW, Editing, RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import select
from corpusmill.transforms.readers.helpers.columns import NO_COLUMN
from corpusmill.transforms.readers.helpers.content import naming
from corpusmill.transforms.recipes.recipe import SOURCE_ROW, Kit

# With ROW, the pipeline adds these to staged rows, and takes them off before `Recipe.shape`.
FILE, LINE, ID = "_file", "_line", "_ledger:id"  # ID only with --id
HASHES = "_ledger:row_hash", "_ledger:text_hash"  # only with a ledger
SPLIT = "split"  # see `Chunk.origins`
# A table of dropped rows has those, and these. TWIN is the ROW that stayed in its place.
FATE, DETAIL, TWIN = "fate", "detail", "twin"
_ORIGINS = FILE, LINE, ROW, ID, *HASHES
# A mixture's rows have the number of their source, and of the epoch that this copy is in.
SOURCE, COPY = f"{ANNOTATION}source", f"{ANNOTATION}copy"
_SHOWN = 10_000  # characters of a rejected row
_SKIP = "Or add --on-error skip, to set bad rows aside in rejects.jsonl."


class Reject(msgspec.Struct):
    """A line of rejects.jsonl."""

    file: str
    line: int
    reason: str
    fix: str
    row: str | None = None
    ledger_row: int | None = None  # its ROW; format 2 lacks it

    def error(self, *, skippable: bool = True) -> DataError:
        fix = f"{self.fix} {_SKIP}" if skippable and "--on-error" not in self.fix else self.fix
        return DataError(self.reason, fix.strip(), file=self.file, line=self.line)


@dataclass
class Prepared:
    tables: dict[str, pa.Table] = field(default_factory=dict)  # by split
    dropped: pa.Table | None = None
    rejects: list[Reject] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)


def prepare_rows(
    batch: Batch, path: str, plan: Plan, kit: Kit, first: int = 0, *, checking: bool = False
) -> Prepared:
    """`first` is the ROW of the first row. A bad row is an error, unless the plan skips them."""
    tracker = _RowTracker(batch, batch.label(path), plan)
    prepared = _prepare(batch, tracker, plan, kit, first, checking)
    if prepared.rejects and not plan.reading.skip:
        # Skipping is no cure for what is wrong with every row: it would drop the whole file.
        reject, all_bad = prepared.rejects[0], len(prepared.rejects) >= len(batch)
        general = all_bad and (len(batch) > 1 or reject.reason.startswith(NO_COLUMN))
        raise reject.error(skippable=not general)
    return prepared


def resume_rows(staged: pa.Table, split: str, plan: Plan, kit: Kit) -> Prepared:
    """Takes rows that an earlier phase carried through the next. They keep their split and ROW."""
    count, numbers = len(staged), lists.to_numpy(staged[ROW])
    batch = carried_batch(staged, lists.to_numpy(staged[LINE]))
    if plan.steps and isinstance(plan.steps[0], Editing):
        batch.parsed = staged[ANNOTATION + plan.steps[0].name].to_pylist()
    ids = np.array(staged[ID].to_pylist() if plan.id else [None] * count, object)
    hashes = (lists.to_numpy(staged[x]) if plan.ledger else np.zeros(count, "u8") for x in HASHES)
    file = staged[FILE][0].as_py()
    with naming(file):
        tracker = _RowTracker(batch, file, plan, Keys(ids, *map(np.array, hashes)))
        prepared = _prepare(batch, tracker, replace(plan, holdouts=()), kit, 0, False)
    if prepared.counts.rows_read != count:
        what = "a row becomes several after a step that compares rows, such as dedup"
        raise UsageError(what, "Put that step after all the others.", file=file)

    def renumbered(table: pa.Table) -> pa.Table:
        own = lists.from_numpy(numbers[lists.to_numpy(table[ROW])])
        return table.set_column(table.schema.get_field_index(ROW), ROW, own)

    prepared.counts.rows_read = 0
    if prepared.tables:  # with no holdouts, there is one
        prepared.tables = {split: renumbered(prepared.tables[batch.split])}
    prepared.dropped = prepared.dropped and renumbered(prepared.dropped)
    for reject in prepared.rejects:
        reject.ledger_row = int(numbers[reject.ledger_row])
    return prepared


def _prepare(
    batch: Batch, tracker: "_RowTracker", plan: Plan, kit: Kit, first: int, checking: bool
) -> Prepared:
    for row_step in plan.row_steps:
        batch = tracker.apply(row_step, batch, kit, checking)
    if plan.row_steps and not len(batch):
        return tracker.close(batch, np.zeros(0, np.int64), first)[0]

    if not plan.carries:
        tracker.keys.require_ids(batch)
    # These come before `prepare`, since reading a column may reject rows.
    annotations = [step.annotate(batch, kit) for step in plan.corpus_steps]
    sides = _holdout_sides(batch, plan)
    table = plan.stager.prepare(batch, kit)
    if plan.carries:
        # `resume_rows` takes a table for one file's, and only tables with equal notes are joined.
        table = table.replace_schema_metadata(table.schema.metadata | {FILE: tracker.file})
    else:
        tracker.keys.finish(batch)
    _count_dropped_tokens(table, batch, plan)
    table, owners = sound_rows(table, batch)

    prepared, numbers = tracker.close(batch, owners, first)
    prepared.counts.tokens_read += int(plan.stager.count_tokens(table).sum())
    keys = tracker.keys.keys.take(owners)
    for name, column in tracker.origins(batch.lines[owners], numbers, keys).items():
        table = table.append_column(name, column)
    for step, values in zip(plan.corpus_steps, annotations, strict=True):
        table = table.append_column(ANNOTATION + step.name, step.fan_out(values, owners))
    prepared.tables = {batch.split: table}
    if sides is not None:
        splits = enumerate([*(name for name, _ in plan.holdouts), TRAIN])
        prepared.tables = {name: table.filter(lists.mask(sides[owners] == n)) for n, name in splits}
    return prepared


def _count_dropped_tokens(table: pa.Table, batch: Batch, plan: Plan) -> None:
    """The tokens of a row that the recipe dropped were read, and go under the row's reason."""
    if not batch.dropped:
        return
    fanned = SOURCE_ROW in table.column_names
    owners = lists.to_numpy(table[SOURCE_ROW]) if fanned else np.arange(len(table))
    tokens = np.bincount(owners, plan.stager.count_tokens(table), len(batch))
    for row in batch.dropped.keys() - batch.problems.keys():
        batch.counts.tokens_read += int(tokens[row])
        batch.counts.drop(batch.dropped[row], tokens=tokens[row])


def sound_rows(table: pa.Table, batch: Batch) -> tuple[pa.Table, np.ndarray]:
    """The rows that were neither rejected nor dropped, and the batch's row behind each."""
    owners = np.arange(len(table))
    if SOURCE_ROW in table.column_names:
        owners = lists.to_numpy(table[SOURCE_ROW]).astype(np.int64)
        table = table.drop_columns([SOURCE_ROW])
    if marked := _marked(batch):
        keep = ~np.isin(owners, marked)
        table, owners = table.filter(lists.mask(keep)), owners[keep]
    return table, owners


def own_columns(table: pa.Table) -> pa.Table:
    """The columns that the recipe staged."""
    added = (n for n in table.schema.names if n in _ORIGINS or n.startswith(ANNOTATION))
    return table.drop_columns(list(added))


def origins_of(table: pa.Table) -> dict[str, pa.Array]:
    return {name: lists.whole(table[name]) for name in _ORIGINS if name in table.schema.names}


def dropped_table(
    origins: dict[str, pa.Array],
    fates: Sequence[str],
    details: Sequence[str | None],
    twins: np.ndarray,
) -> pa.Table:
    """`origins` is as `origins_of` gives them. A twin of -1 is none."""
    texts = (pa.array(each, pa.string()) for each in (fates, details))
    columns = [*origins.values(), *texts, lists.from_numpy(twins)]
    return pa.Table.from_arrays(columns, [*origins, FATE, DETAIL, TWIN])


class _RowTracker:
    """Follows a batch's rows through the steps, so that each is counted and numbered once."""

    def __init__(self, batch: Batch, file: str, plan: Plan, carried: Keys | None = None) -> None:
        self.file, self._plan = file, plan
        self.keys = RowKeys(batch, plan, carried)
        self._gone_keys: list[Keys] = []
        self._origins = np.arange(len(batch))  # the reader's row behind each that is left
        self._gone: list[tuple[int, int, str, str | None]] = []  # origin, line, fate, detail
        self._rejects: dict[int, Reject] = {}  # by place in `_gone`

    def apply(self, step: RowStep, batch: Batch, kit: Kit, checking: bool) -> Batch:
        """The step sees no row that is bad or dropped, and nor does the next."""
        if not len(batch := self._sound(batch)):
            return batch
        if checking:
            step.check(batch)
        batch.parents = np.arange(len(batch))
        made = step.apply(batch, kit)
        if made is not batch:
            batch.drop(np.bincount(made.parents, minlength=len(batch)) == 0, step.name)
            marked = self._note(batch)
            made = select(made, np.flatnonzero(~np.isin(made.parents, marked)))
            self._origins = self._origins[made.parents]
            self.keys.follow(step, made)
        return self._sound(made)

    def close(self, batch: Batch, owners: np.ndarray, first: int) -> tuple[Prepared, np.ndarray]:
        """All but the tables, and the ROW of each staged row."""
        # A row that fans out counts as the rows that it makes; a document, at its last fragment.
        made = np.maximum(np.bincount(owners, minlength=len(batch)), 1) * batch.ends
        prepared = Prepared()
        prepared.counts += batch.counts
        prepared.counts.rows_read += int(made.sum()) + len(self._gone)
        self._note(batch)
        if not self._gone:
            return prepared, first + np.cumsum(batch.ends[owners]) - batch.ends[owners]

        origins, lines, fates, details = zip(*self._gone, strict=True)
        order = np.argsort(np.concatenate([origins, self._origins[owners]]), kind="stable")
        counted = np.concatenate([np.ones(len(origins), bool), batch.ends[owners]])[order]
        numbers = np.empty(len(order), np.int64)
        numbers[order] = first + np.cumsum(counted) - counted
        for fate in fates:
            prepared.counts.drop(fate, rows=1)
        for place in sorted(self._rejects, key=numbers.__getitem__):
            prepared.rejects.append(reject := self._rejects[place])
            reject.ledger_row = int(numbers[place])
        keys = Keys(*map(np.concatenate, zip(*self._gone_keys, strict=True)))
        places = self.origins(np.array(lines), numbers[: len(origins)], keys)
        prepared.dropped = dropped_table(places, fates, details, np.full(len(fates), -1))
        return prepared, numbers[len(origins) :]

    def _sound(self, batch: Batch) -> Batch:
        rows = np.delete(np.arange(len(batch)), self._note(batch))
        self._origins = self._origins[rows]
        self.keys.keep(rows)
        return select(batch, rows)

    def _note(self, batch: Batch) -> list[int]:
        self.keys.hide_bad_rows(batch)
        marked = _marked(batch)
        ended = [row for row in marked if batch.ends[row] or row in batch.problems]
        for row in ended:
            origin, line = int(self._origins[row]), int(batch.lines[row])
            # The text of a row that was removed must not come back in rejects.jsonl.
            if problem := batch.dropped.get(row) != REMOVED and batch.problems.get(row):
                shown = batch.show(row)[:_SHOWN].encode(errors="backslashreplace").decode()
                reject = Reject(self.file, line, problem.what, problem.fix, shown)
                self._rejects[len(self._gone)] = reject
            fate = BAD_ROW if problem else batch.dropped[row]
            self._gone.append((origin, line, fate, batch.details.get(row)))
        self._gone_keys.append(self.keys.keys.take(ended))
        return marked

    def origins(self, lines: np.ndarray, numbers: np.ndarray, keys: Keys) -> dict[str, pa.Array]:
        """The columns that say where some rows came from."""
        zeros = lists.from_numpy(np.zeros(len(lines), np.int32))
        found = {
            FILE: pa.DictionaryArray.from_arrays(zeros, as_strings([self.file]).cast(pa.string())),
            LINE: lists.from_numpy(lines.astype(np.int64)),
            ROW: lists.from_numpy(numbers.astype(np.int64)),
        }
        if self._plan.id:
            found[ID] = id_column(keys.ids)
        if self._plan.ledger:
            found |= zip(HASHES, map(lists.from_numpy, keys[1:]), strict=True)
        return found


def _marked(batch: Batch) -> list[int]:
    return sorted({*batch.problems, *batch.dropped})


def _holdout_sides(batch: Batch, plan: Plan) -> np.ndarray | None:
    """For each row, the number of its holdout, or their count where it stays in train."""
    if not plan.holdouts or batch.split != TRAIN:
        return None
    if plan.holdout_key:
        hashes = hash_rows(batch.texts(plan.holdout_key))[:, 0]
    else:
        hashes = hash_prompts(plan.recipe.prompts(batch))
    edges = np.cumsum([fraction for _, fraction in plan.holdouts])
    return np.searchsorted(edges, hashes / 2.0**64, side="right")
