"""Runs jobs for tests: the real steps in a plain loop, or the command itself."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from unittest import mock

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.record_files import RecordSource
from corpusmill.pipelines import build as building
from corpusmill.pipelines.job import Job
from corpusmill.pipelines.publish import publish
from corpusmill.runners import events
from corpusmill.schemas.example.parsing import parse_records
from corpusmill.transforms.recipes.recipe import MORE, Span
from corpusmill.transforms.staging import dedup
from corpusmill.transforms.staging.blocks import plan_blocks
from corpusmill.transforms.staging.encode import encode_block
from corpusmill.transforms.staging.parts import digest_part, plan_parts
from corpusmill.transforms.staging.shards import plan_shards, write_shard
from corpusmill.transforms.staging.shuffle import mix, plan_shuffle, scatter
from corpusmill.transforms.staging.staging import tokenize_part
from corpusmill.transforms.staging.tally import tally_records


def _each(elements, step, *arguments):
    """Backwards, since Beam promises no order."""
    return [out for element in list(elements) for out in step(element, *arguments)][::-1]


def _exchange(sent):
    groups = defaultdict(list)
    for parcels in sent:
        for key, data in parcels:
            groups[key].append(data)
    return groups.items()


def _loop(setting, launch, listener):
    with events.listening(setting.work.root, listener):
        _passes(setting, setting.work)


def _passes(setting, work):
    pieces = _each(plan_parts(None, work), tokenize_part, work)
    if work.rules.dedup:
        keys = _each(pieces, dedup.send_keys, setting.buckets)
        keys += _each(setting.earlier_keys, dedup.send_earlier_keys, setting.buckets)
        repeats = _each(_exchange(keys), dedup.find_repeats, work)
        both = _exchange(repeats + _each(pieces, dedup.send_summary))
        pieces = _each(both, dedup.drop_repeats, work)
    [runs] = tally_records(_each(plan_blocks(pieces, work), encode_block, work), work)
    if work.rules.shuffle:
        runs = _each(_exchange(_each(plan_shuffle(runs, work), scatter, work)), mix, work)
    plans = plan_shards(runs, work, setting.shards, setting.number)
    shards = _each(plans, write_shard, work, _sink(work))
    list(publish(shards + _each(plan_parts(None, work), digest_part), work, setting.heading))


def _sink(work):
    if work.rules.compression == "none":
        return lambda file, framed: [file.write(chunk) for chunk in framed]
    from corpusmill.transforms.staging.write import shard_sink

    return shard_sink(work)


def without_beam():
    """Within this context, a build runs as a plain loop."""
    return mock.patch.object(building, "execute", _loop)


def outcome(tmp_path, recipe, inputs, /, **options):
    options.setdefault("output", tempfile.mkdtemp(dir=tmp_path, prefix="dataset"))
    job = Job.checked({"recipe": recipe, "input": inputs, **options})
    with without_beam():
        return job, building.run_build(job)


def build(tmp_path, recipe, inputs, /, **options):
    job, _ = outcome(tmp_path, recipe, inputs, **options)
    return Dataset.find(job.output)


def shard_bytes(dataset):
    found = {}
    for shard in dataset.shards():
        with open(dataset.path(shard), "rb") as stream:
            found[shard.name] = stream.read()
    return found


def rows(dataset, split="train"):
    manifest, found, goes_on = dataset.manifest, [], False
    files = RecordSource.open(dataset.folder, split).files
    for number, made in enumerate(manifest.builds):
        batches = (b for file in files if file.shard.build == number for b in file.read())
        records = [parse_records(manifest.record_schema, each.payloads) for each in batches]
        span = Span(records, ordered=not manifest.job["shuffle"], starts=made.starts.get(split, []))
        for table in dataset.recipe.unshape(span, dataset.kit) if records else ():
            for row in table.to_pylist():
                more = row.pop(MORE, False)
                if goes_on:
                    found[-1]["text"] += row["text"]
                else:
                    found.append(row)
                goes_on = more
    return found


def command(*arguments):
    return [sys.executable, "-m", "corpusmill", *map(str, arguments)]


def cli(*arguments, cwd=None, env=None):
    variables = os.environ | (env or {})
    return subprocess.run(
        command(*arguments), cwd=cwd, env=variables, capture_output=True, text=True, timeout=600
    )


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str


def main(*arguments):
    from corpusmill.cli import main as front

    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = front.main(list(map(str, arguments)))
    for stream in out, err:
        stream.flush()
    return Result(status, *(each.buffer.getvalue().decode(errors="replace") for each in (out, err)))
