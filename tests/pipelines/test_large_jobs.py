"""A large job frees its staged files and shares out its serial steps, and no byte changes."""

import json
import shutil
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import pytest

from corpusmill import CorpusmillError, storage
from corpusmill.pipelines.build import run_build
from corpusmill.pipelines.job.options import Job
from corpusmill.transforms import publish
from corpusmill.transforms.engine import checkpoint, sharing, stage
from corpusmill.transforms.steps import dedup
from tests.jobs import build, in_process, main
from tests.pipelines.samples import files_of, texts, write_jsonl

LARGE = {"part_size": 12_000, "block_size": 4000, "shards": 3}
SMALL = LARGE | {"part_size": 1 << 20}
WORDS = {"tokenizer": "whitespace", "vocab_size": 200, "on_error": "skip", "holdout": "test=0.2"}
JOBS = {
    "lm": ("lm", WORDS | {"length": 32, "dedup": True, "near_dedup": True, "shuffle": True}),
    "classify": ("classify", WORDS | {"no_ledger": True}),
}


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr("corpusmill.transforms.engine.plan.LARGE_BYTES", 0)
    monkeypatch.setattr("corpusmill.transforms.engine.plan.LARGE_PARTS", 2)
    rows = [{"text": x, "label": f"c{len(x) % 5}"} for x in texts(110, longest=150)]
    return write_jsonl(tmp_path / "in.jsonl", [*rows, {}, *rows[::9]])


def built(tmp_path, name, corpus, sizes, out):
    recipe, options = JOBS[name]
    build(tmp_path, recipe, corpus, output=tmp_path / out, **options, **sizes)
    return files_of(tmp_path / out)


@pytest.mark.parametrize("name", JOBS)
def test_the_bytes_of_a_small_job(name, tmp_path, corpus):
    with mock.patch.object(sharing, "run_all", None):
        large = built(tmp_path, name, corpus, LARGE, "large")
    assert large == built(tmp_path, name, corpus, SMALL, "small")
    assert {"rejects.jsonl", "assets/vocab.txt"} < set(large)


def test_a_mixture_that_samples_and_repeats(tmp_path, corpus):
    few = write_jsonl(tmp_path / "few.jsonl", texts(20, seed=1, longest=150))
    sources = [{"name": x.stem, "input": str(x), "weight": 1} for x in (corpus, few)]
    job = {"recipe": "lm", "source": sources, "tokens": 60_000, "tokenizer": "bytes"}
    for name, sizes in ("large", LARGE), ("small", SMALL):
        with in_process():
            run_build(Job.checked(job | sizes | {"on_error": "skip", "output": tmp_path / name}))
    assert files_of(tmp_path / "large") == files_of(tmp_path / "small")


def test_a_refresh(tmp_path, corpus):
    options = {"tokenizer": "bytes", "on_error": "skip", "dedup": True}
    build(tmp_path, "lm", corpus, output=tmp_path / "large", **options, **SMALL)
    shutil.copytree(tmp_path / "large", tmp_path / "small")
    write_jsonl(corpus, [*texts(90, longest=150), {}])
    for name, sizes in ("large", LARGE), ("small", SMALL):
        made = build(
            tmp_path, "lm", corpus, output=tmp_path / name, refresh=True, **options, **sizes
        )
        assert made.manifest.counts.rows_written == 90
    assert files_of(tmp_path / "large") == files_of(tmp_path / "small")


def test_any_stage_may_run_again_after_its_files_have_gone(tmp_path, corpus):
    """As when Flink loses a machine: each element so far is run again, at every barrier."""
    done, process, again = [], stage.Stage.process, Counter()

    def rerunning(fn, element, *sides):
        name = getattr(fn.run, "__name__", "")
        if name in ("restore", "conclude_publish"):
            for earlier, *arguments in done:
                again[bool(list(process(earlier, *arguments)))] += 1
        done.append((fn, list(element) if isinstance(element, list) else element, *sides))
        return process(fn, element, *sides)

    with mock.patch.object(stage.Stage, "process", rerunning):
        large = built(tmp_path, "lm", corpus, LARGE, "large")
    assert large == built(tmp_path, "lm", corpus, SMALL, "small")
    assert again[True] > 5 and again[False] > 100


@pytest.mark.parametrize("damaged", [False, True])
def test_a_rerun_carries_on_from_the_last_checkpoint_if_it_is_sound(tmp_path, corpus, damaged):
    stop = mock.patch.object(publish, "_manifest", side_effect=CorpusmillError("stop"))
    with stop, pytest.raises(CorpusmillError, match="stop"):
        built(tmp_path, "classify", corpus, LARGE, "large")
    assert not list(tmp_path.glob("large/_work/*/parts/*"))
    if damaged:
        block = next(tmp_path.glob("large/_work/**/*.records"))
        block.write_bytes(bytes(block.stat().st_size))
    with mock.patch.object(checkpoint, "spent_files", wraps=checkpoint.spent_files) as anew:
        large = built(tmp_path, "classify", corpus, LARGE, "large")
    assert anew.called == damaged
    assert large == built(tmp_path, "classify", corpus, SMALL, "small")


def test_an_input_that_changes_stops_the_publish(tmp_path, corpus):
    def growing(paths):
        corpus.write_text(corpus.read_text() + "\n")
        yield 0

    changing = mock.patch.object(checkpoint, "free_files", growing)
    with changing, pytest.raises(CorpusmillError, match="changed while the build ran"):
        built(tmp_path, "classify", corpus, LARGE, "large")
    assert not list(tmp_path.glob("large/manifest*"))


@pytest.mark.parametrize(("flags", "times"), [((), 2), (("--dedup",), 2), (("--shuffle",), 3)])
def test_the_peak_room_and_its_estimate(tmp_path, flags, times):
    # These ids take two bytes each, staged or serialized, as those of a subword tokenizer do.
    rows = [f"{n}{'磨坊' * 2500}" for n in range(80)]
    out, path = tmp_path / "out", write_jsonl(tmp_path / "in.jsonl", rows + rows[::5])
    flags = ["build", "lm", path, "-o", out, "--tokenizer=bytes", "--length=4096", *flags]
    flags += ["--part-size=30KB", "--shards=2"]
    sizes, delete = [], storage.delete

    def used():
        return sum(info.size for info in storage.list_files(str(out)))

    def measuring(paths):
        sizes.append(used())
        delete(paths)

    estimate = json.loads(main(*flags, "--dry-run", "--json").stdout)["room"]
    with mock.patch.object(storage, "delete", measuring), in_process():
        assert main(*flags).returncode == 0
    assert max(sizes) < (times + 0.3) * used() and 0.7 < max(sizes) / estimate < 1.4


def test_a_job_that_cannot_fit_is_refused(tmp_path, corpus):
    disk = mock.patch.object(shutil, "disk_usage", return_value=SimpleNamespace(free=20_000))
    with disk, pytest.raises(CorpusmillError, match="the build needs about"):
        build(tmp_path, "lm", corpus, tokenizer="bytes", on_error="skip", **LARGE)
    disk.kwargs, disk.new = {}, lambda _: SimpleNamespace(free=400_000)
    with disk:
        assert build(tmp_path, "lm", corpus, tokenizer="bytes", on_error="skip", **LARGE).shards()


def test_a_swollen_bucket_of_equal_rows_is_read_in_batches(tmp_path, monkeypatch):
    path = write_jsonl(tmp_path / "in.jsonl", [f"row {n * n % 7}" for n in range(600)])
    options = {"tokenizer": "bytes", "dedup": True, "part_size": 2000}
    build(tmp_path, "lm", path, output=tmp_path / "whole", **options)
    monkeypatch.setattr(dedup, "_BATCH_BYTES", 100)
    assert (
        build(
            tmp_path, "lm", path, output=tmp_path / "batches", **options
        ).manifest.counts.rows_written
        == 4
    )
    assert files_of(tmp_path / "batches") == files_of(tmp_path / "whole")


def test_the_counts_reach_the_runners_metrics(tmp_path):
    import apache_beam as beam

    path, results, run = (
        write_jsonl(tmp_path / "in.jsonl", ["ab", "cde", "ab"]),
        [],
        beam.Pipeline.run,
    )

    def keeping(pipeline, *arguments):
        results.append(run(pipeline, *arguments))
        return results[-1]

    flags = ["-o", tmp_path / "out", "--tokenizer=bytes", "--dedup", "--workers=1", "--json"]
    with mock.patch.object(beam.Pipeline, "run", keeping):
        counts = json.loads(main("build", "lm", path, *flags).stdout)["counts"]
    shown = Counter()
    for each in results[-1].metrics().query()["counters"]:
        shown[each.key.metric.name] += each.committed
    assert shown["rows_read"] == 3 and shown["rows_dropped: duplicate"] == 1
    assert all(
        shown[name] == counts[name] > 0 for name in ("tokens_read", "tokens_written", "records")
    )
