"""Flags, job files, the summary and the preview."""

import io
import json
import os
import subprocess
import sys

import pytest

import corpusmill
from corpusmill import cli
from corpusmill.cli.progress import Progress
from corpusmill.pipelines.job.toml_file import read_job
from corpusmill.transforms.recipes import RECIPES
from tests.jobs import build, in_process, main
from tests.pipelines.samples import STORY, texts, write_jsonl

LM = ["build", "lm", STORY, "--tokenizer", "bytes"]


def test_help_imports_neither_beam_nor_tensorflow():
    calls = [[], *([name] for name in cli.COMMANDS), *(["build", name] for name in RECIPES)]
    code = (
        "import sys; from corpusmill import cli;"
        f"assert not any(cli.main([*call, '--help']) for call in {calls});"
        "assert not {'apache_beam', 'tensorflow', 'pandas'} & set(sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.returncode == 0 and ran.stdout.count("usage: ") == len(calls), ran.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["biuld"], "Did you mean build?"),
        (["build", "ml", "x"], "The recipes are lm, "),
        ([*LM], "--output is needed"),
        ([*LM, "-o", "x", "--lenght", "8"], "Did you mean --length?"),
        ([*LM, "-o", "x", "--flink_mastr=x"], "Did you mean --flink_master?"),
        ([*LM, "-o", "x", "--length", "0"], "--length cannot be '0'"),
        ([*LM, "-o", "x", "--shard-size", "big"], "128MB"),
        ([*LM, "-o", "x", "--shards", "2", "--shard-size", "1MB"], "Choose one"),
        ([*LM, "-o", "x", "--encoding", "rot13"], "gbk"),
        ([*LM, "-o", "x", "--split", "../up=a"], "cannot name a split"),
        ([*LM, "-o", "x", "--no-wait"], "a local job"),
    ],
)
def test_a_wrong_call_exits_2_with_the_fix(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = main(*arguments)
    assert ran.returncode == 2 and words in ran.stderr
    assert not list(tmp_path.iterdir())


def test_beams_flags_stand_anywhere_among_ours(tmp_path):
    flags = ["--runner", "DirectRunner", "--no_auth", STORY, "--json", "--direct_num_workers", "1"]
    other = write_jsonl(tmp_path / "in.jsonl", ["more"])
    with in_process():
        ran = main("build", "lm", other, "-o", tmp_path / "out", *flags, "--tokenizer", "bytes")
    assert json.loads(ran.stdout)["inputs"] == 2


def test_the_summary_says_what_became_of_the_rows(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "abc"}\n' * 3 + '{"text": ""}\n{\n')
    flags = ["--tokenizer", "bytes", "--dedup", "--on-error", "skip", "--json"]
    with in_process():
        ran = main("build", "lm", tmp_path / "in.jsonl", "-o", tmp_path / "my data", *flags)
    for words in "5 rows and 9 tokens", "2 rows and 6 tokens: duplicate", "1 row: bad row":
        assert words in ran.stderr
    assert f"corpusmill head '{tmp_path}/my data'" in ran.stderr
    summary = json.loads(ran.stdout)
    assert (summary["status"], summary["splits"]) == ("built", {"train": 1})
    assert summary["counts"]["rows_dropped"] == {"empty": 1, "bad row": 1, "duplicate": 2}


def test_a_scheduler_gets_json_for_a_failure_too(tmp_path):
    ran = main(*LM, tmp_path / "absent", "-o", tmp_path / "out", "--json")
    assert ran.returncode == 1 and json.loads(ran.stdout)["error"]["file"].endswith("absent")


def test_progress_is_plain_lines_with_no_terminal(capsys, monkeypatch):
    monkeypatch.setattr("corpusmill.cli.progress._LOG_EVERY", 0)
    with Progress() as progress:
        progress({"stage": "Reading", "total": 4_000_000, "unit": "bytes"})
        progress({"stage": "Reading", "done": 1_000_000})
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("Reading: 25% of 4.0 MB, ") and last.endswith(" left")


JOB = """
recipe = "lm"
input = ["raw/${DAY}/*.jsonl", "s3://bucket/more"]
output = "out"
tokenizer = "openai-community/gpt2"
shard-size = "${SIZE:-1MB}"
[split]
dev = "dev.txt"
[beam]
runner = "FlinkRunner"
experiments = ["a", "b"]
streaming = false
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_job_file(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("DAY", "2026-01-31")
    (tmp_path / "job.toml").write_text(JOB, encoding, newline="\r\n")
    job = read_job(str(tmp_path / "job.toml"), {}, ["--parallelism=2"])
    assert job.split_inputs == [
        ("train", f"{tmp_path}/raw/2026-01-31/*.jsonl"),
        ("train", "s3://bucket/more"),
        ("dev", f"{tmp_path}/dev.txt"),
    ]
    assert (job.output, job.shard_size) == (f"{tmp_path}/out", 10**6)
    assert job.layout.tokenizer == "openai-community/gpt2"
    flags = ("--runner=FlinkRunner", "--experiments=a", "--experiments=b", "--parallelism=2")
    assert job.beam == flags


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            JOB.replace("${DAY}", "x").replace("shard-size", "shard-sise"),
            "Did you mean shard_size?",
        ),
        (JOB.replace("DAY", "NOT_SET_ANYWHERE"), "NOT_SET_ANYWHERE is not set"),
        ("recipe = lm", "line 1"),
        ('recipy = "lm"', "Did you mean recipe"),
    ],
)
def test_a_wrong_job_file_is_named_with_the_fix(tmp_path, text, words):
    (tmp_path / "job.toml").write_text(text)
    ran = main("run", tmp_path / "job.toml")
    assert ran.returncode == 2 and "job.toml: " in ran.stderr and words in ran.stderr


def test_python_takes_a_job_a_mapping_a_file_or_keywords(tmp_path):
    options = {"recipe": "lm", "input": STORY, "tokenizer": "bytes", "length": 100}
    (tmp_path / "job.toml").write_text("\n".join(f"{k} = '{v}'" for k, v in options.items()))
    with in_process():
        manifests = [
            corpusmill.build(corpusmill.Job(**options, output=tmp_path / "a")),
            corpusmill.build(options, output=tmp_path / "b"),
            corpusmill.build(tmp_path / "job.toml", output=tmp_path / "c"),
            corpusmill.build(**options, output=tmp_path / "d"),
        ]
    assert [each.splits for each in manifests] == [{"train": 23}] * 4


def test_a_dry_run_estimates_from_a_sample_and_writes_nothing(tmp_path):
    for n in range(12):
        write_jsonl(tmp_path / "in" / f"{n}.jsonl", texts(30, n, longest=10_000))
    flags = ["build", "lm", tmp_path / "in", "-o", tmp_path / "out", "--tokenizer", "bytes"]
    estimate = json.loads(main(*flags, "--dry-run", "--json").stdout)
    assert not (tmp_path / "out").exists() and estimate["scale"] > 2
    [shard] = build(tmp_path, "lm", tmp_path / "in", tokenizer="bytes").shards()
    assert estimate["records"] == pytest.approx(shard.records, rel=0.03)
    assert estimate["bytes"] == pytest.approx(shard.bytes, rel=0.03)


def test_a_dry_run_shows_records_and_rates(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["rye rye rye oats"])
    flags = ["--tokenizer", "whitespace", "--vocab-size", "4", "--length", "10", "--dry-run"]
    shown = main("build", "lm", path, *flags).stdout
    assert "rye rye rye" in shown and "unknown  25.0%" in shown and "padding  50.0%" in shown


def test_a_job_file_in_a_folder_named_like_a_glob_with_dotted_splits(tmp_path):
    folder = write_jsonl(tmp_path / "runs[1]" / "a.jsonl", ["a row"]).parent
    lines = ["recipe='lm'", "output='out'", "tokenizer='bytes'", "split.task.train='*.jsonl'"]
    (folder / "job.toml").write_text("\n".join(lines))
    with in_process():
        assert corpusmill.build(folder / "job.toml").splits == {"task.train": 1}


def test_a_wrong_job_in_python_is_our_own_error():
    with pytest.raises(corpusmill.CorpusmillError, match="--shards cannot be 0"):
        corpusmill.Job(recipe="lm", input="a", output="b", tokenizer="bytes", shards=0)


def test_a_build_goes_on_where_nobody_reads_its_progress(tmp_path, monkeypatch):
    monkeypatch.setattr("corpusmill.cli.progress._LOG_EVERY", 0)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb", buffering=0) as pipe, in_process():
        monkeypatch.setattr(sys, "stderr", io.TextIOWrapper(pipe))
        assert cli.main([*map(str, LM), "-o", str(tmp_path)]) == 0
    assert (tmp_path / "manifest.json").exists()
