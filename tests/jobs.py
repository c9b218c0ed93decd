"""Runs jobs for tests: on Beam in this process, in a plain loop, or by the command itself."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from unittest import mock

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.record_files import RecordSource
from corpusmill.pipelines import build as building
from corpusmill.pipelines.job.options import Job
from corpusmill.runners.local.hasten import hasten_beam
from corpusmill.runners.local.run import run_locally
from corpusmill.schemas.example.parsing import parse_records
from corpusmill.transforms.recipes.optional.decoding import MORE, Span
from tests import loop_runner

_runner = run_locally


def in_process():
    """Within this context, a job starts no worker processes."""

    def run(graph, flags, processes, work, listener):
        _runner(graph, flags, 1, work, listener)

    hasten_beam()
    return mock.patch("corpusmill.runners.local.run.run_locally", run)


def without_beam():
    """Within this context, `in_process` runs a graph by a plain loop in place of Beam's runner."""
    return mock.patch(f"{__name__}._runner", loop_runner.run)


def outcome(tmp_path, recipe, inputs, /, **options):
    options.setdefault("output", tempfile.mkdtemp(dir=tmp_path, prefix="dataset"))
    job = Job.checked({"recipe": recipe, "input": inputs, **options})
    with in_process():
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
    from corpusmill import cli

    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.main(list(map(str, arguments)))
    for stream in out, err:
        stream.flush()
    return Result(status, *(each.buffer.getvalue().decode(errors="replace") for each in (out, err)))
