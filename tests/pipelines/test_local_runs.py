"""The real command on Beam's local runner. These fail where Beam changes what we lean on."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import corpusmill
from corpusmill.dataset.dataset import Dataset
from corpusmill.runners.launch import Launch
from tests.jobs import build, cli, command, in_process, main
from tests.pipelines.samples import STORY, files_of, texts, write_jsonl

OPTIONS = {"tokenizer": "bytes", "length": 32, "shards": 3, "holdout": "dev=0.2"}
FLAGS = [f"--{name}={value}" for name, value in OPTIONS.items()]
MIXED = {"shuffle": True, "dedup": True}
# The command, with a first pass that never ends.
STUCK = """
import time
from corpusmill import cli
from corpusmill.transforms.engine import chunks
chunks.ChunkWriter.write = lambda *_: open("started", "w") and time.sleep(600)
cli.run()
"""


@pytest.fixture
def corpus(tmp_path):
    return write_jsonl(tmp_path / "my corpus.jsonl", texts(300) + texts(100))


@pytest.mark.looped
@pytest.mark.parametrize("workers", [1, 2])
def test_beam_writes_the_bytes_of_a_plain_loop_and_no_log(tmp_path, corpus, workers):
    build(tmp_path, "lm", corpus, output=tmp_path / "loop", **OPTIONS, **MIXED)
    more = ["--shuffle", "--dedup", "--part-size=5KB", "--runner=DirectRunner"]
    ran = cli("build", "lm", corpus, "-o", tmp_path / "beam", *FLAGS, *more, "--workers", workers)
    assert ran.returncode == 0 and not ran.stdout
    starts = ("Built ", "  read ", "  dropped ", "  noted ", "  written ", "Next: ")
    progress = ("Reading: ", "Encoding: ", "Shuffling: ", "Writing: ")
    assert all(line.startswith(starts + progress) for line in ran.stderr.splitlines()), ran.stderr
    assert files_of(tmp_path / "beam") == files_of(tmp_path / "loop")


@pytest.mark.slow
@pytest.mark.looped
def test_python_spawns_workers_from_a_path_with_a_space(tmp_path, corpus, monkeypatch):
    from apache_beam.runners.portability.fn_api_runner import worker_handlers

    (tmp_path / "my python").symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "my python" / "bin" / "python"))
    options = {"recipe": "lm", "workers": 2, "part_size": 5000, **OPTIONS, **MIXED}
    for day, folder in enumerate(["beam", "beam"]):
        inputs = [corpus, write_jsonl(tmp_path / "new.jsonl", texts(320))] if day else [corpus]
        corpusmill.build(input=inputs, output=tmp_path / folder, **options)
        build(tmp_path, "lm", inputs, output=tmp_path / "loop", **OPTIONS, **MIXED)
    assert files_of(tmp_path / "beam") == files_of(tmp_path / "loop")
    assert worker_handlers.grpc is sys.modules["grpc"]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_workers_bad_row_is_the_same_short_message(tmp_path, workers):
    path = write_jsonl(tmp_path / "in.jsonl", texts(200, longest=4000))
    path.write_bytes(path.read_bytes() + b"{broken\n")
    flags = ["--tokenizer=bytes", "--part-size=500KB", "--workers", workers]
    ran = cli("build", "lm", path, "-o", tmp_path / "out", *flags)
    assert ran.returncode == 1 and "Traceback" not in ran.stderr
    assert f"error: {path}, line 201: " in ran.stderr


@contextlib.contextmanager
def stuck(tmp_path, workers):
    """A job that replaces a dataset, and that must leave it whole with no process behind."""
    out = tmp_path / "out"
    old = build(tmp_path, "lm", STORY, tokenizer="bytes", output=out).manifest
    flags = ["build", "lm", STORY, "-o", out, *FLAGS, "--overwrite", "--workers", workers]
    arguments = [sys.executable, "-c", STUCK, *command(*flags)[3:]]
    with subprocess.Popen(
        arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as job:
        try:
            while not (tmp_path / "started").exists():
                assert job.poll() is None, job.stderr.read()
                time.sleep(0.05)
            children = psutil.Process(job.pid).children()
            yield job, children
            job.wait(30)
            for child in psutil.wait_procs(children, timeout=5)[1]:
                assert child.status() == psutil.STATUS_ZOMBIE  # ended, and not reaped by init
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    assert Dataset.find(str(out)).manifest == old and main("verify", out).returncode == 0


def test_it_listens_on_loopback_alone_and_fails_when_a_worker_is_killed(tmp_path):
    with stuck(tmp_path, 2) as (job, children):
        sockets = [c for p in (psutil.Process(job.pid), *children) for c in p.net_connections()]
        hosts = {each.laddr.ip.removeprefix("::ffff:") for each in sockets}
        assert hosts == {"127.0.0.1"} and len(children) == 2
        assert any(each.status == psutil.CONN_LISTEN for each in sockets)
        children[0].kill()
        assert job.wait(30) == 1
        assert "a worker was killed" in (said := job.stderr.read()) and "--workers" in said


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 2), (signal.SIGTERM, 1)])
def test_a_signal_stops_it_with_a_short_message(tmp_path, number, workers):
    with stuck(tmp_path, workers) as (job, _):
        os.killpg(job.pid, number)
        assert job.wait(30) == 128 + number
        assert job.stderr.read().splitlines()[-1].startswith("Stopped. Run it again")


def test_workers_end_with_a_submitter_that_is_killed(tmp_path):
    with stuck(tmp_path, 2) as (job, children):
        assert children
        job.kill()


def test_a_plugins_transform_keeps_its_state_on_the_hastened_runner(tmp_path):
    import apache_beam as beam
    from apache_beam.testing.util import assert_that, equal_to

    def graph(pipeline):
        batches = pipeline | beam.Create([(0, 1)] * 5) | beam.GroupIntoBatches(2)
        assert_that(batches | beam.Map(lambda batch: len(batch[1])), equal_to([2, 2, 1]))

    with in_process():
        Launch().run(graph, size=0, work=str(tmp_path))
