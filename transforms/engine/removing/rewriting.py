"""Takes rows out of a dataset: out of a shard, out of a ledger file, and out of the manifest."""

import contextlib
import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import BinaryIO, cast

import msgspec
import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset, read_manifest
from corpusmill.dataset.ledger import Ledger, having
from corpusmill.dataset.record_files import RecordSource
from corpusmill.schemas import ledger, lists, removals
from corpusmill.schemas.counts import BAD_ROW, Counts, SourceCounts
from corpusmill.schemas.example.parsing import parse_records
from corpusmill.schemas.ledger import REMOVED, WRITTEN
from corpusmill.schemas.manifest import (
    FORMAT_VERSION,
    REJECTS,
    TRAIN,
    Build,
    LedgerFile,
    Manifest,
    Shard,
    StoredFile,
)
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.containers import container_class
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.prepared import Reject
from corpusmill.transforms.engine.removing.used_words import (
    UsedIds,
    blanked_vocabulary,
    has_own_vocabulary,
)
from corpusmill.transforms.engine.versions import versions
from corpusmill.transforms.recipes.block import Placement


@dataclass(frozen=True)
class RewrittenShard:
    """A shard that was staged again without the removed rows."""

    shard: Shard
    emptied: int  # records that held no other row
    used: UsedIds | None = None


@dataclass(frozen=True)
class RewrittenEntries:
    """A ledger file that was staged again, and how the counts change with it."""

    file: LedgerFile
    build: int
    change: Counts  # to add to that build's
    rejects: list[tuple[int, str, int]]  # the number, file and line of each bad row that went


Rewritten = RewrittenShard | RewrittenEntries | UsedIds


def ledger_of(plan: Plan) -> Ledger:
    return _opened(plan.folder, plan.launch)


@lru_cache(maxsize=1)
def _opened(folder: str, launch: str) -> Ledger:
    return Ledger(Dataset(folder, cast(Manifest, read_manifest(folder))))


def blanks_words(plan: Plan) -> bool:
    """Whether rows are being removed from a dataset whose vocabulary was built from its rows."""
    removes = plan.removing is not None and plan.removing.removal.fate == REMOVED
    return removes and has_own_vocabulary(ledger_of(plan).dataset)


def chosen_path(plan: Plan, number: int) -> str:
    """Returns the staged file that lists the rows to remove from that file of the ledger."""
    return plan.path("chosen", f"{plan.launch}-{number}")


def located(entries: pa.Table, shards: Sequence[Shard]) -> tuple[np.ndarray, np.ndarray]:
    """The entries' pieces, with records counted within their shards, and each one's shard."""
    pieces, (codes, names) = ledger.pieces_of(entries), ledger.codes(entries["split"])
    codes, homes = np.repeat(codes, lists.lengths(entries["records"])), np.zeros(len(pieces), int)
    firsts = first_records(shards)
    for code, name in enumerate(names):
        own = np.flatnonzero([shard.split == name for shard in shards])
        found = np.searchsorted(firsts[own], pieces["record"][codes == code], side="right") - 1
        homes[codes == code] = own[found]
    pieces["record"] -= firsts[homes]
    return pieces, homes


def first_records(shards: Sequence[Shard]) -> np.ndarray:
    """Returns the number of each shard's first record within its split."""
    firsts, passed = [], Counter[str]()
    for shard in shards:
        firsts.append(passed[shard.split])
        passed[shard.split] += shard.records
    return np.array(firsts, np.int64)


def staying(plan: Plan, number: int) -> tuple[pa.Table, np.ndarray, np.ndarray, np.ndarray]:
    """A ledger file's entries; which of them go; and the other rows' pieces, as `located`."""
    assert plan.removing
    book = ledger_of(plan)
    file = book.files[number]
    entries, goes = book.read(file), np.zeros(file.rows, bool)
    if number in plan.removing.chosen:
        goes[np.frombuffer(storage.read_bytes(chosen_path(plan, number)), np.int64)] = True
    pieces, homes = located(entries, book.dataset.manifest.shards)
    stays = ~goes[pieces["row"] - file.first_row]
    return entries, goes, pieces[stays], homes[stays]


def rewrite_shard(plan: Plan, place: int, pieces: np.ndarray) -> tuple[RewrittenShard, np.ndarray]:
    """Stages the shard with only those pieces in it, and gives where they now lie."""
    dataset = ledger_of(plan).dataset
    old, schema, kit = dataset.manifest.shards[place], dataset.schema, dataset.kit
    [stored] = (each for each in RecordSource.of(dataset, old.split).files if each.shard == old)
    manifest = dataset.manifest
    container = container_class(dataset.container)(
        manifest.recipe, schema, kit, manifest.compression, dataset.recipe, manifest.rules
    )
    pieces = pieces[np.lexsort((pieces["start"], pieces["record"]))]
    moved, written = pieces.copy(), 0
    used = UsedIds.none(dataset) if blanks_words(plan) else None

    def batches() -> Iterator[pa.LargeBinaryArray]:
        nonlocal written
        for batch in stored.read():
            some = slice(
                *np.searchsorted(pieces["record"], np.array([0, len(batch)]) + batch.first)
            )
            if len(held := pieces[some]):
                placement = Placement.at(held["record"] - batch.first, held)
                records = parse_records(schema, batch.payloads)
                records, placement = dataset.recipe.keep_only(records, placement, kit)
                moved["record"][some], moved["start"][some] = placement.record, placement.start
                moved["record"][some] += written
                if used:
                    used.add(records, schema)
                written += len(encoded := container.encode(records))
                yield encoded

    indexing = plan.create(old.index.name) if old.index else contextlib.nullcontext()
    with plan.create(old.name) as file, indexing as index:
        container.write(batches(), cast(BinaryIO, file), cast(BinaryIO, index))
    update = {"records": written, "index": index.stored() if index else None}
    new = old.model_copy(update=file.stored().model_dump() | update)
    return RewrittenShard(new, old.records - written, used), moved


def rewrite_entries(
    plan: Plan, number: int, moved: np.ndarray, shards: Sequence[Shard]
) -> RewrittenEntries:
    """`shards` are as they will be. `moved` has the pieces in the rewritten ones, by split."""
    assert plan.removing
    book, fate = ledger_of(plan), plan.removing.removal.fate
    old, (entries, goes, pieces, homes) = book.files[number], staying(plan, number)
    pieces["record"] += first_records(shards)[homes]
    pieces = np.concatenate([pieces[~np.isin(homes, plan.removing.shards)], moved])
    codes, names = ledger.codes(entries["fate"])
    columns = {
        **dict(zip(entries.column_names, entries.columns, strict=True)),
        **ledger.piece_columns(lists.to_numpy(entries["row"]), pieces),
        **{name: ledger.where(~goes, entries[name]) for name in ("split", "detail", "twin")},
        "fate": as_strings([*names, fate]).take(
            lists.from_numpy(np.where(goes, len(names), codes))
        ),
    }
    stored = plan.stage(old.name, ledger.to_parquet(columns))
    new = old.model_copy(update=stored.model_dump() | {"records": ledger.record_ranges(columns)})
    gone = entries.filter(lists.mask(goes))
    bad = gone.filter(lists.mask(having(gone["fate"], BAD_ROW.__eq__)))
    rejects = list(zip(*(bad[name].to_pylist() for name in ("row", "file", "line")), strict=True))
    return RewrittenEntries(new, book.build_of(old), _change(gone, fate), rejects)


def _change(gone: pa.Table, fate: str) -> Counts:
    change = Counts()
    _move(change, gone, fate)
    for name in ledger.codes(gone["source"])[1]:
        own = gone.filter(lists.mask(having(gone["source"], name.__eq__)))
        train = own.filter(lists.mask(having(own["split"], TRAIN.__eq__)))
        source = SourceCounts(train_tokens=-int(ledger.pieces_of(train)["tokens"].sum()))
        _move(source, own, fate)
        change.sources = (change.sources or {}) | {name: source}
    return change


def _move(counts: Counts, gone: pa.Table, fate: str) -> None:
    """Counts the rows under their new fate. The tokens of one that was dropped keep its reason."""
    for before, rows in ledger.count_fates(gone).items():
        if before == WRITTEN:
            counts.write(rows=-rows)
        else:
            counts.drop(before, rows=-rows)
        counts.drop(fate, rows=rows)
    tokens = ledger.pieces_of(gone)["tokens"].sum()
    counts.write(tokens=-tokens)
    counts.drop(fate, tokens=tokens)


def with_shards(manifest: Manifest, rewritten: Sequence[object]) -> list[Shard]:
    new = {each.shard.name: each.shard for each in rewritten if isinstance(each, RewrittenShard)}
    return [new.get(shard.name, shard) for shard in manifest.shards]


def revised(manifest: Manifest, rewritten: Sequence[object], plan: Plan) -> Manifest:
    """The manifest without the rows. The build that notes that is yet to be added."""
    assert plan.removing
    fate, whole = plan.removing.removal.fate, set(plan.removing.removal.inputs)
    entries = [each for each in rewritten if isinstance(each, RewrittenEntries)]
    shards = [each for each in rewritten if isinstance(each, RewrittenShard)]
    changes = [(each.build, each.change) for each in entries]
    changes += [(each.shard.build, Counts(records=-each.emptied)) for each in shards]
    files, builds, inputs = {each.file.name: each.file for each in entries}, [], []
    for number, read in enumerate(manifest.inputs_by_build()):
        build = manifest.builds[number]
        if fate != REMOVED:
            read = [each for each in read if each.path not in whole]
        inputs += [
            each.model_copy(update={"removed": True}) if each.path in whole else each
            for each in read
        ]
        update = {
            "inputs": len(read),
            "counts": _changed(build.counts, [change for n, change in changes if n == number]),
            "ledger": build.ledger and [files.get(each.name, each) for each in build.ledger],
        }
        builds.append(build.model_copy(update=update))
    others = [file for file in manifest.files if file.name != REJECTS]
    if blanks_words(plan):
        used = [x for x in (*rewritten, *(each.used for each in shards)) if isinstance(x, UsedIds)]
        blanked = plan.stage(*blanked_vocabulary(ledger_of(plan).dataset, used))
        others = [blanked if file.name == blanked.name else file for file in others]
    others += _rejects(manifest, {place for each in entries for place in each.rejects}, plan)
    update = {
        "counts": _changed(manifest.counts, [change for _, change in changes]),
        "builds": builds,
        "shards": with_shards(manifest, shards),
        "files": list(dict.fromkeys(others)),
        "inputs": inputs,
    }
    return manifest.model_copy(update=update)


def _changed(counts: Counts, changes: Sequence[Counts]) -> Counts:
    counts = copy.deepcopy(counts)
    for change in changes:
        counts += change
    for each in counts, *(counts.sources or {}).values():
        each.rows_dropped = {reason: n for reason, n in each.rows_dropped.items() if n}
    counts.check_balance()
    return counts


def _rejects(manifest: Manifest, gone: set[tuple[int, str, int]], plan: Plan) -> list[StoredFile]:
    if not gone:
        return [file for file in manifest.files if file.name == REJECTS]
    numbers, places = {row for row, _, _ in gone}, {(file, line) for _, file, line in gone}
    with (
        storage.open_read(storage.join(plan.folder, REJECTS)) as lines,
        plan.create(REJECTS) as new,
    ):
        for line in lines:
            reject = msgspec.json.decode(line, type=Reject)
            unnumbered = reject.ledger_row is None and (reject.file, reject.line) in places
            if not (unnumbered or reject.ledger_row in numbers):
                new.write(line)
    return [new.stored()] if new.stored().bytes else []


def amended(manifest: Manifest, plan: Plan) -> Manifest:
    """With the plan's removals, and a build that notes a change for which no input was read."""
    build = Build.now(
        id=plan.launch,
        inputs=0,
        versions=versions(None),
        counts=Counts(),
        ledger=[],
        removal=plan.removing and plan.removing.removal,
    )
    files = [file for file in manifest.files if not file.name.startswith(f"{removals.FOLDER}/")]
    update = {
        "format_version": FORMAT_VERSION,
        "builds": [*manifest.builds, build],
        "files": [*files, *filter(None, [plan.kept_out])],
    }
    return manifest.model_copy(update=update)
