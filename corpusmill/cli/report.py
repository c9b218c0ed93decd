"""What a build says when it ends: to a person, and to a scheduler."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from corpusmill import storage
from corpusmill.cli.terminal import count_lines, notice, plural, size, tell, visible
from corpusmill.pipelines.build import Outcome
from corpusmill.schemas.counts import BAD_ROW, Counts
from corpusmill.schemas.manifest import REJECTS, Manifest, Shard


@dataclass(frozen=True)
class Run:
    folder: str  # as the user wrote it
    outcome: Outcome
    seconds: float
    reused: int


def show(run: Run) -> None:
    for text in run.outcome.notices:
        notice(text)
    tell(visible("".join(f"{line}\n" for line in _lines(run))))


def summary(run: Run) -> dict[str, Any]:
    outcome, manifest = run.outcome, run.outcome.manifest
    fields = {"status": outcome.status, "output": run.folder, "seconds": round(run.seconds, 2)}
    if manifest:
        built = outcome.status != "unchanged"
        fields |= {
            "inputs": manifest.builds[-1].inputs if built else 0,
            "counts": asdict(manifest.builds[-1].counts if built else Counts()),
            "shards": [shard.name for shard in _new_shards(manifest)] if built else [],
            "parts_reused": run.reused,
            "splits": manifest.splits,
        }
    return fields | {"job_id": outcome.job_id, "notices": outcome.notices}


def _lines(run: Run) -> Iterator[str]:
    outcome, manifest, quoted = run.outcome, run.outcome.manifest, shlex.quote(run.folder)
    if manifest is None:
        name = f" {outcome.job_id}" if outcome.job_id else ""
        yield f"Submitted the job{name}. It publishes to {run.folder} when it ends."
        return
    records = plural(sum(manifest.splits.values()), "record")
    if outcome.status == "unchanged":
        yield f"Nothing is new: {run.folder} holds {records} from these inputs."
        return
    build = manifest.builds[-1]
    verb = "Built" if outcome.status == "built" else "Added to"
    reused = f", with {plural(run.reused, 'part')} from an earlier attempt" if run.reused else ""
    yield f"{verb} {run.folder} in {run.seconds:.1f} s{reused}"
    yield from count_lines(build.counts, f" from {plural(build.inputs, 'file')}")
    by_split: dict[str, list[Shard]] = {}
    for shard in _new_shards(manifest):
        by_split.setdefault(shard.split, []).append(shard)
    for split, shards in by_split.items():
        written = plural(sum(shard.records for shard in shards), "record")
        stored = size(sum(shard.bytes for shard in shards))
        yield f"  written  {written} in {plural(len(shards), 'shard')}, {stored}: {split}"
    if outcome.status == "added":
        yield f"  in all   {records}"
    if BAD_ROW in build.counts.rows_dropped:
        yield f"The bad rows are in {storage.join(run.folder, REJECTS)}"
    yield f"Next: corpusmill head {quoted}   corpusmill decode {quoted}"


def _new_shards(manifest: Manifest) -> list[Shard]:
    return [shard for shard in manifest.shards if shard.build == len(manifest.builds) - 1]
