"""What fixes a stream's order, so that a run resumes in it or is refused."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from corpusmill.dataset.training_set import TrainingSet
from corpusmill.schemas.errors import UsageError


class _Data(msgspec.Struct):
    """Datasets go by their place in the call, since a folder may move."""

    build: int | None  # None for other people's files
    id: str  # the build's; or else the files' sizes
    weight: float


class _State(msgspec.Struct):
    split: str | None
    seed: int
    batch_size: int
    data: list[_Data]


def describe(
    sets: Mapping[str, TrainingSet],
    builds: Mapping[str, int | None],
    weights: Mapping[str, float],
    split: str | None,
    seed: int,
    batch_size: int,
) -> dict[str, Any]:
    """All of the state but the step."""
    data = []
    for path, each in sets.items():
        if each.dataset:
            manifest = each.dataset.manifest
            before = manifest.replaced_builds or 0
            number = int(builds[path] or before + len(manifest.builds))
            data.append(_Data(number, manifest.builds[number - before - 1].id, weights[path]))
        else:
            size = f"{len(each.files)} files of {sum(file.size for file in each.files)} bytes"
            data.append(_Data(None, size, weights[path]))
    return msgspec.to_builtins(_State(split, int(seed), int(batch_size), data))


def resumed(state: Mapping[str, Any], paths: Sequence[str]) -> tuple[int, dict[str, int | None]]:
    """The step, and each dataset's build."""
    try:
        saved, step = msgspec.convert(state, _State), msgspec.convert(state["step"], int)
    except (msgspec.ValidationError, KeyError) as error:
        fix = "Give what batches.state_dict() returned."
        raise UsageError(f"this is not a stream's state: {error}", fix) from None
    if len(saved.data) != len(paths):
        what = f"the state is of {len(saved.data)} datasets, and there are {len(paths)}"
        raise UsageError(what, "Give the same datasets, in the same order.")
    return step, {path: each.build for path, each in zip(paths, saved.data, strict=True)}


def check_same(state: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    for name in (name for name in now if state[name] != now[name]):
        what = f"the state was saved with the {name} {state[name]!r}, and not {now[name]!r}"
        raise UsageError(what, "Give the same, or leave out state to begin another order.")


def check_one_order(sets: Mapping[str, TrainingSet], builds: Mapping[str, int | None]) -> None:
    """A bare step could belong to the order of any build that changed the records."""
    for path, each in sets.items():
        if each.dataset and builds[path] is None:
            manifest = each.dataset.manifest
            changed = any(x.build for x in manifest.shards) or any(
                x.removal for x in manifest.builds
            )
            if changed or manifest.replaced_builds:
                raise UsageError(
                    "the dataset has had several builds, and each has an order of its own",
                    "Resume with state=, from batches.state_dict(). Or give the build= on which "
                    "the run began.",
                    file=path,
                )
