"""What a build says when it ends: to a person, and to a scheduler."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.pipelines.build import Outcome
from corpusmill.schemas.counts import BAD_ROW, Counts
from corpusmill.schemas.funnel import Examples
from corpusmill.schemas.manifest import REJECTS, TRAIN, Input, Manifest, Shard
from corpusmill.schemas.wording import plural, some
from corpusmill.views.funnel import count_lines, source_lines
from corpusmill.views.terminal import notice, size, tell, visible

_NO_ROW = "No row was added. The new files are noted as read, so the next run passes over them."


@dataclass(frozen=True)
class Summary:
    folder: str  # as the user wrote it
    outcome: Outcome
    seconds: float
    reused: int  # parts that an earlier attempt had finished

    def show(self) -> None:
        for text in self._notices():
            notice(text)
        tell(visible("".join(f"{line}\n" for line in self._lines())))

    def as_json(self) -> dict[str, Any]:
        status, manifest = self.outcome.status, self.outcome.manifest
        fields = {"status": status, "output": self.folder, "seconds": round(self.seconds, 2)}
        if manifest:
            built = status != "unchanged"
            fields |= {
                "inputs": manifest.builds[-1].inputs if built else 0,
                "counts": (manifest.builds[-1].counts if built else Counts()).as_json(),
                "shards": [shard.name for shard in _new_shards(manifest)] if built else [],
                "parts_reused": self.reused,
                "splits": manifest.splits,
            }
        return fields | {"job_id": self.outcome.job_id, "notices": self._notices()}

    def _added_no_row(self) -> bool:
        manifest = self.outcome.manifest if self.outcome.status == "added" else None
        return manifest is not None and not manifest.builds[-1].counts.rows_written

    def _notices(self) -> list[str]:
        return [*self.outcome.notices, *[_NO_ROW] * self._added_no_row()]

    def _examples(self, manifest: Manifest) -> Examples:
        """One for each reason, where the job has steps."""
        if not manifest.steps:
            return {}
        from corpusmill.dataset.dropped_rows import first_dropped

        found = first_dropped(
            Dataset(storage.absolute(self.folder), manifest), manifest.builds[-1:]
        )
        return {reason: some[:1] for reason, some in found.items()}

    def _lines(self) -> Iterator[str]:
        outcome, manifest, folder = self.outcome, self.outcome.manifest, self.folder
        if manifest is None:
            name = f" {outcome.job_id}" if outcome.job_id else ""
            yield f"Submitted the job{name}. It publishes to {folder} when it ends."
            return
        records = plural(sum(manifest.splits.values()), "record")
        if outcome.status == "unchanged":
            yield f"Nothing is new: {folder} holds {records} from these inputs."
            return
        build = manifest.builds[-1]
        added = "Added no row to" if self._added_no_row() else "Added to"
        verb = "Built" if outcome.status == "built" else added
        reused = f", with {plural(self.reused, 'part')} from an earlier attempt"
        yield f"{verb} {folder} in {self.seconds:.1f} s{reused if self.reused else ''}"
        origin, steps = f" from {plural(build.inputs, 'file')}", manifest.steps
        yield from count_lines(
            build.counts, origin, steps, self._examples(manifest), manifest.recipe
        )
        yield from source_lines(build.counts, manifest.recipe)
        yield from _split_lines(manifest.inputs_by_build()[-1])
        for split, group in groupby(_new_shards(manifest), lambda shard: shard.split):
            shards = list(group)
            written = plural(sum(shard.records for shard in shards), "record")
            stored = size(sum(shard.bytes for shard in shards))
            yield f"  written  {written} in {plural(len(shards), 'shard')}, {stored}: {split}"
        if outcome.status == "added":
            yield f"  in all   {records}"
        if BAD_ROW in build.counts.rows_dropped:
            yield f"The bad rows are in {storage.join(folder, REJECTS)}"
        quoted = shlex.quote(folder)
        yield f"Next: corpusmill head {quoted}   corpusmill decode {quoted}"


def _new_shards(manifest: Manifest) -> list[Shard]:
    return [shard for shard in manifest.shards if shard.build == len(manifest.builds) - 1]


def _split_lines(inputs: list[Input]) -> Iterator[str]:
    """Which files went to which split, unless all went to train."""
    splits: dict[str, list[str]] = {}
    for file in inputs:
        members = (file.archive and file.archive.splits) or {"": file.split}
        names = (
            f"{file.path}/{name}".rstrip("/") for name, to in members.items() if to == file.split
        )
        splits.setdefault(file.split, []).extend(names)
    for split, paths in splits.items() if splits.keys() - {TRAIN} else ():
        yield f"  split    {split} from {some(paths)}"
