"""A job on a folder that holds a dataset: what it adds, or why it cannot."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.pipelines.input_changes import InputChanges, compare_inputs
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.refresh import Refresh, plan_refresh
from corpusmill.pipelines.removals.kept_out import without_removed
from corpusmill.pipelines.rules import check_rules
from corpusmill.schemas.errors import CorpusmillError, DataError
from corpusmill.schemas.manifest import CARD, MANIFEST, Input, Manifest, TokenizerSpec, unknown_keys
from corpusmill.schemas.options import flag, path_options
from corpusmill.schemas.removals import Removals
from corpusmill.schemas.wording import some
from corpusmill.transforms.engine.materials import Materials
from corpusmill.transforms.readers.reader import reader_fields
from corpusmill.transforms.recipes import recipe_class
from corpusmill.transforms.recipes.kit import LIKE
from corpusmill.transforms.tokenizers.helpers.special import SIDES

_OVERWRITE = "Add --overwrite to build it afresh, or give -o another folder."
_REFRESH = "Add --refresh to replace its rows. "


@dataclass(frozen=True)
class Addition:
    inputs: list[Input]  # the files that the dataset lacks
    moved: Manifest | None  # where inputs were moved or touched: with their paths and times
    refresh: Refresh | None = None


def check_addition(job: Job, materials: Materials, dataset: Dataset) -> None:
    """Raises where the job would make records by other rules or options than the dataset's."""
    manifest = dataset.manifest
    check_rewritable(dataset)
    if job.recipe == manifest.recipe:
        if unknown := manifest.job.keys() - {*job.deciding(), *reader_fields(), "keep"}:
            raise _unknown(dataset, [f"job.{name}" for name in sorted(unknown)])
        check_rules(dataset, job, materials)
    if options := list(_changed_options(job, materials, manifest)):
        raise _refusal(dataset, f"was built with other options: {'; '.join(options)}")
    check_whole(dataset)


def plan_addition(
    job: Job, inputs: Sequence[Input], dataset: Dataset, removals: Removals, notices: list[str]
) -> Addition:
    """The files to add. Raises where an input that the dataset holds has changed."""
    manifest = dataset.manifest
    changes = compare_inputs(manifest.inputs, inputs)
    if removed := [now.path for before, now in changes.changed if before.removed]:
        notices.append(f"Changed, but passed over, since its rows were removed: {some(removed)}.")
    changed = [pair for pair in changes.changed if not pair[0].removed]
    new = without_removed(changes.new, removals, notices)
    changes = replace(changes, new=new, changed=changed)
    _refuse_changes(changes, dataset, job)
    if (unseen := [*changes.new, *(now for _, now in changed)]) and (job.weights or job.tokens):
        paths = some([each.path for each in unseen])
        what = f"is a weighted mixture, whose sample was drawn without {paths}"
        fix = f"{_OVERWRITE} corpusmill.stream mixes datasets that grow, by weight."
        raise _refusal(dataset, what, fix)
    notices += _notices(changes)
    updates = {before.identity: now for before, now in changes.same if now is not before}
    updated = [updates.get(each.identity, each) for each in manifest.inputs]
    moved = manifest.model_copy(update={"inputs": updated}) if updates else None
    if not changed:
        return Addition(changes.new, moved)
    refresh = plan_refresh(
        Dataset(dataset.folder, moved or manifest), changed, changes.same, notices
    )
    order = {each.identity: place for place, each in enumerate(inputs)}
    again = without_removed(refresh.inputs, removals, notices)
    files = sorted([*again, *changes.new], key=lambda each: order.get(each.identity, 0))
    return Addition(files, moved, refresh)


def check_rewritable(dataset: Dataset) -> None:
    """Refuses a manifest that would lose keys if this version wrote it again."""
    data = storage.read_bytes(storage.join(dataset.folder, MANIFEST))
    if unknown := unknown_keys(dataset.manifest, data):
        raise _unknown(dataset, unknown)


def _refusal(dataset: Dataset, what: str, fix: str = _OVERWRITE) -> CorpusmillError:
    return CorpusmillError(f"the dataset there {what}", fix, file=dataset.folder)


def _unknown(dataset: Dataset, keys: Sequence[str]) -> CorpusmillError:
    what = f"has a manifest key that this corpusmill does not know, and would erase: {some(keys)}"
    return _refusal(dataset, what, f"Use the corpusmill that wrote it. Or else: {_OVERWRITE}")


def _refuse_changes(changes: InputChanges, dataset: Dataset, job: Job) -> None:
    regrouped = [now.path for before, now in changes.changed if before.split != now.split]
    # An archive whose members now go to several splits is one input for each.
    whole = {now.path for x, now in changes.same if not (x.archive and x.archive.splits)}
    if divided := [
        x.path for x in changes.new if x.path in whole and x.archive and x.archive.splits
    ]:
        raise _refusal(dataset, f"holds all of {some(divided)} in one split")
    if regrouped and not job.refresh:
        raise _refusal(dataset, f"holds {some(regrouped)} in another split")
    pairs = (*changes.same, *changes.changed)
    if regrouped := [now.path for before, now in pairs if before.source != now.source]:
        raise _refusal(dataset, f"holds {some(regrouped)} in another source")
    read = {_folder(now) for _, now in pairs if now.dataset}
    if gone := [x.path for x in changes.gone if x.dataset and not x.removed and _folder(x) in read]:
        raise _refusal(dataset, f"was built from a dataset that no longer has {some(gone)}")
    # A build from a dataset follows it: a shard that has lost rows is read again, unasked.
    able = not (dataset.manifest.job.get("no_ledger") or dataset.recipe.cannot_remove)
    follows = able and all(now.dataset for _, now in changes.changed)
    if changes.changed and not (job.refresh or follows):
        before, now = changes.changed[0]
        paths, fix = some([now.path for _, now in changes.changed]), _OVERWRITE
        if not dataset.manifest.job.get("no_ledger"):
            fix = f"{'' if dataset.recipe.cannot_remove else _REFRESH}{fix}"
        if before.path != now.path:
            paths += f", which it read as {before.path}"
        raise _refusal(dataset, f"holds an earlier version of {paths}", fix)
    refiled = [now.path for before, now in changes.same if before.subfolder != now.subfolder]
    if refiled and job.layout.heeds_folders:
        raise _refusal(dataset, f"holds {some(refiled)} under another folder's label")


def _folder(file: Input) -> str:
    """That of the dataset which a file belongs to."""
    return file.path.rpartition("/")[0].removesuffix("/ledger")


def _notices(changes: InputChanges) -> Iterator[str]:
    if gone := [each.path for each in changes.gone if not each.removed]:
        yield f"No longer among the inputs, but their records stay: {some(gone)}."
    if paths := [now.path for before, now in changes.same if before.identity != now.identity]:
        yield f"Taken as moved or renamed, since an earlier input had its content: {some(paths)}."


def _changed_options(job: Job, materials: Materials, manifest: Manifest) -> Iterator[str]:
    if job.recipe != manifest.recipe:
        yield f"the recipe was {manifest.recipe}, and is now {job.recipe}"
        return
    kind = recipe_class(job.recipe, keeping="keep" in manifest.job | job.deciding())
    fields, paths = Job.model_fields | reader_fields() | kind.model_fields, path_options(kind)
    same = not job.like or LIKE in manifest.facts
    if not same:
        yield "--like was not given"
    left_out = {
        name: fields[name].default for name in (*reader_fields(), "keep") if name in manifest.job
    }
    for name, now in (left_out | job.deciding()).items():
        # An option that is newer than the dataset had its default there.
        default = None if fields[name].is_required() else fields[name].get_default()
        before = json.loads(json.dumps(manifest.job.get(name, default)))
        # A file is judged by its content. An addition may be the first to skip a bad row.
        free = name == "on_error" or (name == "no_special_tokens" and name not in manifest.job)
        if (
            before != json.loads(json.dumps(now))
            and not (name in paths and before and now)
            and not free
        ):
            same = False
            if name == "step":
                yield f"the steps were {_flags(before)}, and are now {_flags(now)}"
                continue
            if name == "source":
                yield f"the sources were {json.dumps(before)}, and are now {json.dumps(now)}"
                continue
            yield f"{flag(name)} was {_spelt(before)}, and is now {_spelt(now)}"
    tokenizers = _without_commit(materials.spec), _without_commit(manifest.tokenizer)
    if same and (tokenizers[0] != tokenizers[1] or materials.digests != manifest.sources):
        named = [flag(name) for name in paths if getattr(job.layout, name)]
        named += [flag(step.name) for step in job.steps if step.begins_with_path(step.argument)]
        yield f"the content of {' or '.join(named)} differs"
    for name in materials.code if same else ():
        if materials.code[name] != (manifest.code or {}).get(name, materials.code[name]):
            noun = "dataset" if name == "--like" else "model" if name.startswith("--") else "code"
            yield f"the {noun} of {name} has changed"


def _without_commit(spec: TokenizerSpec | None) -> Any:
    """The special ids around a text follow from the files, and `check_rules` has judged them."""
    return spec and (spec.kind, spec.settings | dict.fromkeys(("commit", *SIDES)))


def _flags(steps: list[str]) -> str:
    pairs = (each.partition("=") for each in steps)
    return (
        shlex.join(word for name, _, text in pairs for word in (flag(name), text) if word) or "none"
    )


def _spelt(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(str, value)) or "not given"
    if value is None or isinstance(value, bool):
        return "given" if value else "not given"
    return str(value)


def check_whole(dataset: Dataset) -> None:
    sizes = {info.path: info.size for info in storage.list_files(dataset.folder)}
    for file in dataset.manifest.stored():
        path = dataset.path(file)
        if sizes.get(path) != file.bytes and file.name != CARD:
            what = "this file of the dataset " + ("has changed" if path in sizes else "is missing")
            raise DataError(what, f"Restore it from a copy. Or else: {_OVERWRITE}", file=path)
