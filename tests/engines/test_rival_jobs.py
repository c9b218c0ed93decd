"""Two jobs on one bucket folder, one of them held or killed at each step of publishing."""

import contextlib
import itertools
import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

import corpusmill
from corpusmill import storage
from tests.conftest import ROOT
from tests.engines.servers import until
from tests.jobs import Result, in_process, main
from tests.pipelines.samples import write_jsonl

pytestmark = [pytest.mark.slow, pytest.mark.looped]

LOST = "another build published to this folder while this one ran"
# A shard has two rows, so a's one shard overwrites the first of old's, and old's second is stale.
TEXTS = {"old": ["o1", "o2", "o3", "o4"], "a": ["a1", "a2"], "b": ["b1", "b2"]}
OPTIONS = ["--tokenizer=bytes", "--packing=none", "--shard-size=90", "--on-error=skip"]


@dataclass
class Job:
    pid: int
    result: Path

    def state(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(self.pid).status()
        return "ended"

    def finish(self):
        """Its result, unless it was killed."""
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(self.pid).resume()
        until(lambda: self.state() == "ended", "the job")
        return Result(**json.loads(self.result.read_text())) if self.result.exists() else None


class Folder:
    def __init__(self, url, scratch, holder):
        self.url, self._scratch, self._holder, self.jobs = url, scratch, holder, []
        for name, texts in TEXTS.items():
            write_jsonl(scratch / f"{name}.jsonl", [*texts, {}])
        with in_process():
            assert main(*self._arguments("old", scratch / "old")).returncode == 0

    def _arguments(self, name, output, *flags):
        source = self._scratch / f"{name}.jsonl"
        return [
            "build",
            "lm",
            str(source),
            "-o",
            str(output),
            "--compression=gzip",
            *OPTIONS,
            *flags,
        ]

    def reset(self):
        storage.delete_tree(self.url)
        for info in storage.list_files(old := str(self._scratch / "old")):
            storage.write_bytes(info.path.replace(old, self.url), storage.read_bytes(info.path))

    def run(self, name, *flags):
        with in_process():
            return main(*self._arguments(name, self.url, *flags))

    def start(self, name, step, halt, *flags):
        """Returns once the job has halted or ended."""
        result = self._scratch / f"result-{len(self.jobs)}"
        order = [self._arguments(name, self.url, *flags), step, halt, str(result)]
        print(json.dumps(order), file=self._holder.stdin, flush=True)
        self.jobs.append(job := Job(int(self._holder.stdout.readline()), result))
        until(lambda: job.state() in ("stopped", "ended"), "the job to halt")
        return job

    def sources(self):
        """The inputs whose rows a reader gets, from a dataset that verifies."""
        verified = main("verify", self.url)
        assert verified.returncode == 0, verified.stderr
        texts = [bytes(each["text"][:2].tolist()).decode() for each in corpusmill.records(self.url)]
        names = [name for name in TEXTS if TEXTS[name][0] in texts]
        assert sorted(texts) == sorted(text for name in names for text in TEXTS[name])
        return names

    def left_over(self):
        paths = [info.path for info in storage.list_files(self.url)]
        return [path for path in paths if "/_work/" in path or "pending" in path]


@pytest.fixture
def folder(bucket, tmp_path):
    command, pipe = [sys.executable, "-m", "tests.engines.holder"], subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True) as holder:
        try:
            yield Folder(f"{bucket.url}/out", tmp_path, holder)
        finally:
            for job in psutil.Process(holder.pid).children():
                job.kill()


def sweeps(overwriting, adding):
    cases = [(overwriting, ["--overwrite"]), (adding, [])]
    names = [f"{overwriting}-overwrite", f"{adding}-add"]
    return pytest.mark.parametrize(("bucket", "flags"), cases, ids=names, indirect=["bucket"])


@sweeps(overwriting="s3", adding="gs")
def test_a_job_that_is_held_wins_or_is_told_and_harms_nothing(folder, flags):
    new, outcomes = ["a"] if flags else ["old", "a"], []
    for step in itertools.count():
        folder.reset()
        held = folder.start("a", step, signal.SIGSTOP, *flags)
        if held.state() == "ended":
            break
        rival = folder.run("b")
        assert rival.returncode == 0, (step, rival.stderr)
        result = held.finish()
        outcomes.append(won := result.returncode == 0)
        assert won or LOST in result.stderr, (step, result.stderr)
        assert folder.sources() == [*(new if won else ["old"]), "b"], step
        assert folder.left_over() == [], step
    # It loses midway, and at the write that decides. From then on it has won.
    assert outcomes[:2] == [False, False] and all(outcomes[2:]) and len(outcomes) > 7


@sweeps(overwriting="gs", adding="s3")
def test_a_job_that_is_killed_leaves_the_old_dataset_or_the_new(folder, flags):
    new, seen = ["a"] if flags else ["old", "a"], []
    for step in itertools.count(1):
        folder.reset()
        if folder.start("a", step, signal.SIGKILL, *flags).finish():
            break
        seen.append(folder.sources())
        assert seen[-1] in (["old"], new), step
        assert folder.run("b").returncode == 0, step
        assert folder.sources() == [*(new if step > 1 else ["old"]), "b"], step
        assert folder.left_over() == [], step
    assert seen[0] == ["old"] and seen[-1] == new and len(seen) > 6


@pytest.mark.parametrize("bucket", ["s3", "gs"], indirect=True)
def test_of_two_jobs_that_reach_the_deciding_write_one_wins(folder):
    folder.reset()
    first, second = folder.start("a", 1, signal.SIGSTOP), folder.start("b", 2, signal.SIGSTOP)
    lost, won = first.finish(), second.finish()
    assert lost.returncode == 1 and LOST in lost.stderr and won.returncode == 0, won.stderr
    assert folder.sources() == ["old", "b"] and folder.left_over() == []


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_job_wins_over_its_twin_that_staged_the_same_files_later(folder):
    folder.reset()
    first, second = folder.start("a", 1, signal.SIGSTOP), folder.start("a", 1, signal.SIGSTOP)
    won, lost = first.finish(), second.finish()
    assert lost.returncode == 1 and LOST in lost.stderr and won.returncode == 0, won.stderr
    assert folder.sources() == ["old", "a"] and folder.left_over() == []


@pytest.mark.parametrize("bucket", ["gs"], indirect=True)
def test_a_job_that_tidies_late_leaves_a_later_jobs_work(folder):
    folder.reset()
    first, second = folder.start("a", 2, signal.SIGSTOP), folder.start("b", 1, signal.SIGSTOP)
    assert (first.finish().returncode, second.finish().returncode) == (0, 0)
    assert folder.sources() == ["old", "a", "b"] and folder.left_over() == []
