"""A job beside the dataset that is there already: what is new, and what stands in the way."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.pipelines.job import Job
from corpusmill.schemas.errors import CorpusmillError, DataError
from corpusmill.schemas.manifest import Input, Manifest
from corpusmill.schemas.options import flag, path_options
from corpusmill.transforms.inputs import some
from corpusmill.transforms.materials import Materials

_OVERWRITE = "Add --overwrite to build it afresh, or give -o another folder."


@dataclass(frozen=True)
class Addition:
    inputs: list[Input]  # the files that the dataset lacks
    moved: Manifest | None  # where inputs have moved: the manifest with their new paths


def plan_addition(
    job: Job, materials: Materials, inputs: Sequence[Input], dataset: Dataset, notices: list[str]
) -> Addition:
    """Raises where the job cannot add to the dataset."""
    manifest = dataset.manifest

    def refusal(what: str) -> CorpusmillError:
        return CorpusmillError(f"the dataset there {what}", _OVERWRITE, file=dataset.folder)

    if changes := list(_changed_options(job, materials, manifest)):
        raise refusal(f"was built with other options: {'; '.join(changes)}")
    _check_whole(dataset)

    unseen = {each.identity: each for each in manifest.inputs}
    fresh, changed = [], []
    for each in inputs:
        before = unseen.pop(each.identity, None)
        if before is None:
            fresh.append(each)
        elif _content(before) != _content(each):
            changed.append(each.path)
    if changed:
        raise refusal(f"holds an earlier version of {some(changed)}")
    left = {identity[:2] for identity in unseen}
    if regrouped := [each.path for each in fresh if each.identity[:2] in left]:
        raise refusal(f"holds {some(regrouped)} in another split")

    # A corpus that was moved, or is mounted elsewhere, must not be read twice.
    away: dict[Any, list[Input]] = {}
    for each in unseen.values():
        away.setdefault(_likeness(each), []).append(each)
    moves, new = {}, []
    for each in fresh:
        alike = away.get(_likeness(each), [])
        if alike and not _differ(alike[0], each):
            moves[alike.pop(0).identity] = each
        else:
            new.append(each)
    if job.layout.heeds_folders:
        now = {each.identity: each for each in inputs} | moves
        pairs = ((each, now.get(each.identity, each)) for each in manifest.inputs)
        if refiled := [b.path for a, b in pairs if a.subfolder != b.subfolder]:
            raise refusal(f"holds {some(refiled)} under another folder's label")
    if gone := [each.path for identity, each in unseen.items() if identity not in moves]:
        notices.append(f"No longer among the inputs, but their records stay: {some(gone)}.")
    if not moves:
        return Addition(new, None)
    paths = some([each.path for each in moves.values()])
    notices.append(f"Taken as moved, since an earlier input had its name, size and time: {paths}.")
    placed = [moves.get(each.identity, each) for each in manifest.inputs]
    return Addition(new, manifest.model_copy(update={"inputs": placed}))


def _differ(earlier: Input, file: Input) -> bool:
    """As far as their starts show, where the earlier one is still there."""
    if storage.stat(earlier.path) is None:
        return False
    return len({storage.read_bytes(each.path, 0, 1 << 20) for each in (earlier, file)}) > 1


def _content(file: Input) -> tuple[Any, ...]:
    return file.bytes, file.modified, file.twin and _content(file.twin)


def _likeness(file: Input) -> tuple[Any, ...]:
    return file.path.rpartition("/")[2], file.split, _content(file)


def _changed_options(job: Job, materials: Materials, manifest: Manifest) -> Iterator[str]:
    if job.recipe != manifest.recipe:
        yield f"the recipe was {manifest.recipe}, and is now {job.recipe}"
        return
    kind = type(job.layout)
    fields, paths = Job.model_fields | kind.model_fields, path_options(kind)
    same = True
    for name, now in job.deciding().items():
        # An option that is newer than the dataset had its default there.
        default = None if fields[name].is_required() else fields[name].get_default()
        before = json.loads(json.dumps(manifest.job.get(name, default)))
        # A file is judged by its content. A night may meet its first bad row, and skip it.
        if before != now and not (name in paths and before and now) and name != "on_error":
            same = False
            yield f"{flag(name)} was {_spelt(before)}, and is now {_spelt(now)}"
    if same and (materials.spec, materials.digests) != (manifest.tokenizer, manifest.sources):
        named = [flag(name) for name in paths if getattr(job.layout, name)]
        yield f"the content of {' or '.join(named)} differs"


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value)) or "not given"
    if value is None or isinstance(value, bool):
        return "given" if value else "not given"
    return str(value)


def _check_whole(dataset: Dataset) -> None:
    sizes = {info.path: info.size for info in storage.list_files(dataset.folder)}
    for file in dataset.manifest.stored():
        path = dataset.path(file)
        if sizes.get(path) != file.bytes:
            what = "this file of the dataset " + ("has changed" if path in sizes else "is missing")
            raise DataError(what, f"Restore it from a copy. Or else: {_OVERWRITE}", file=path)
