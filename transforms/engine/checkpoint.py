"""Frees a large job's staged files once their last reader has run.

A runner that loses a machine may run any earlier stage again, and a stopped job is launched
again. So what the later stages need is saved first, and from then on the earlier stages do
nothing: the checkpoint answers for them.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import msgspec

from corpusmill import storage
from corpusmill.runners import events
from corpusmill.storage.store import ABSENT
from corpusmill.transforms.engine.checkpoint_file import FOLDER, Kept, Saved, spent_files
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.stage import Apply, Gather, Stage, batches

_SPENT, _START = "spent", "start"


class CheckpointedTransform(beam.PTransform):
    """A run of stages with checkpoints between them. `numbers` counts those of the whole job."""

    def __init__(self, plan: Plan, numbers: Iterator[int]) -> None:
        super().__init__()
        self._plan, self._numbers = plan, numbers

    def _checkpoint(self, spent: Any, **kept: Any) -> list[beam.PCollection]:
        """The `kept` collections again, once the files that only `spent` names are gone.

        A small job has no checkpoints, since they would only slow it.
        """
        flow: Any = {**kept, _SPENT: spent}
        after = flow | Checkpoint(next(self._numbers), self._plan) if self._plan.large else kept
        return [after[name] for name in kept]


class Checkpoint(beam.PTransform):
    """Saves some collections to a file, deletes the spent files, and reads the collections back.

    It takes and gives a dict of collections, whose keys are the fields of `Kept`.
    """

    def __init__(self, number: int, plan: Plan) -> None:
        super().__init__(f"Checkpoint {number}")
        self._plan, self._path = plan, plan.path(FOLDER, f"{number:03}.json")

    def expand(self, given: Any) -> Any:
        plan, work, path = self._plan, self._plan.work, self._path
        supersede(given.values(), path)
        given = {**given, _START: given[_SPENT].pipeline | beam.Impulse()}
        named = tuple(each | name >> beam.Map(_named, name) for name, each in given.items())
        names = [name for name in given if name not in (_SPENT, _START)]
        restored = (
            named
            | Gather()
            | Apply(work, save_checkpoint, path, plan)
            | beam.Reshuffle()
            | Apply(work, free_files)
            | "All freed" >> Gather()
            | Apply(work, restore, path).with_outputs(*names)
        )
        return {name: restored[name] for name in names}


def supersede(collections: Iterable[beam.PCollection], path: str) -> None:
    """Makes the stages that lead to these collections idle once that file exists."""
    waiting, seen = list(collections), set()
    while waiting:
        if (node := waiting.pop().producer) and node not in seen:
            seen.add(node)
            waiting += [*node.inputs, *(side.pvalue for side in node.side_inputs)]
            if isinstance(stage := getattr(node.transform, "fn", None), Stage):
                stage.superseded_by = stage.superseded_by or path


def _named(element: Any, name: str) -> tuple[str, Any]:
    return name, element


def save_checkpoint(gathered: list[tuple[str, Any]], path: str, plan: Plan) -> Iterator[list[str]]:
    if not storage.stat(path):
        found: dict[str, list[Any]] = {_SPENT: []}
        for name, element in gathered:
            found.setdefault(name, []).append(element)
        spent, _ = found.pop(_SPENT), found.pop(_START)
        kept = Kept(**found)
        data = Saved(plan.launch, kept, spent_files(spent, kept, plan)).to_bytes()
        del found, kept
        # Of rivals with the same inputs, the first decides. A rerun finds a power cut's damage.
        storage.write_if(path, data, ABSENT, durable=False)
    gathered.clear()
    saved = Saved.read(path)
    if saved.launch != plan.launch:
        parts = len({chunk.part for chunk in saved.kept.chunks})
        events.emit(plan.work, {"reused": parts})
    return batches(saved.spent)


def free_files(paths: list[str]) -> Iterator[int]:
    storage.delete(paths)
    yield len(paths)


def restore(_: object, path: str) -> Iterator[beam.pvalue.TaggedOutput]:
    for name, elements in msgspec.structs.asdict(Saved.read(path).kept).items():
        yield from (beam.pvalue.TaggedOutput(name, each) for each in elements)


def without_tokens(chunks: beam.PCollection[Chunk], plan: Plan) -> beam.PCollection[Chunk]:
    """The chunks with only what the ledger and the list of bad rows need, for a checkpoint."""
    if not plan.large:
        return chunks
    return chunks | "Share to strip" >> beam.Reshuffle() | Apply(plan.work, strip_chunk, plan)


def strip_chunk(chunk: Chunk, plan: Plan) -> Iterator[Chunk]:
    if plan.ledger or chunk.rejects:
        yield chunk.without_tables(plan.path("origins", f"{plan.launch}-{chunk.number}.rows"))
    else:
        yield msgspec.structs.replace(chunk, path="")
