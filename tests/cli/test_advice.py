"""What the command line says of a wrong call."""

import pytest

from corpusmill.schemas.wording import counted
from tests.jobs import in_process, main
from tests.pipelines.samples import STORY, write_jsonl

LM = ["build", "lm", STORY, "--tokenizer", "bytes", "--dry-run"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            [*LM, "--text", "title", "--text=body"],
            "--set 'text=concat(title, chr(10), body)' --text",
        ),
        ([*LM, "--text", "a b", "--text", "c"], """'text=concat("a b", chr(10), c)'"""),
        (["build", "seq2seq", STORY, "--inputs", "a", "--inputs", "b"], "--set 'inputs=concat(a,"),
        ([*LM, "--length", "8", "--length", "9"], "--length takes one value"),
        ([*LM, "-o", "a", "--output", "b"], "--output takes one value"),
        (["run", "job.toml", "--workers", "1", "--workers", "2"], "--workers takes one value"),
        (["decode", "data", "--split", "a", "--split", "b"], "--split takes one value"),
        (["head", "data", "-n", "1", "-n", "2"], "-n takes one value"),
    ],
)
def test_a_flag_for_one_value_is_not_given_two(arguments, words):
    ran = main(*arguments)
    assert ran.returncode == 2 and words in ran.stderr


def test_the_same_value_twice_is_no_doubt():
    assert main(*LM, "--length", "8", "--length", "8").returncode == 0


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        ("--shard_size", "--shard-size"),
        ("--num-workers", "--workers"),
        ("--max_length", "--length"),
        ("--job-name", "--job_name"),
        ("--flink_mastr", "--flink_master"),
    ],
)
def test_a_mistyped_flag_gets_the_one_that_was_meant(wrong, meant):
    ran = main(*LM, wrong, "x")
    assert ran.returncode == 2 and f"Did you mean {meant}?" in ran.stderr


@pytest.mark.parametrize("wrong", ["--limit", "--label", "--labels", "--packages", "--temperature"])
def test_a_flag_that_only_resembles_one_of_beams_is_unknown(wrong):
    ran = main(*LM, wrong, "x")
    assert ran.returncode == 2 and f"there is no option {wrong}" in ran.stderr
    assert "_" not in ran.stderr


def test_beams_flags_are_not_offered_for_filter():
    assert "flink" not in main("decode", "data", "--filter", "x").stderr


def test_make_tf_records_offers_no_flag_that_it_lacks(tmp_path):
    for name, text in ("codes", "r y 1\n"), ("vocab", "Books 1\n"):
        (tmp_path / name).write_text(text)
    (tmp_path / "a.txt").write_bytes(b"rye\n\xff\n")
    flags = ["--control_code", "Books", "--sequence_len", 2, "--tokenizer", f"fastbpe:{tmp_path}"]
    with in_process():
        ran = main("make-tf-records", "--text_file", tmp_path / "a.txt", *flags)
    assert ran.returncode == 1 and "line 2" in ran.stderr
    assert "--on-error" not in ran.stderr and "corpusmill build ctrl" in ran.stderr


@pytest.mark.parametrize(
    ("many", "one"),
    [
        ("truncated rows", "truncated row"),
        ("rows of empty cells", "row of empty cells"),
        ("labels that are a folder's name", "label that is a folder's name"),
        ("random Bs from A's own document", "random B from A's own document"),
        ("sheets that are hidden or lack the columns", "sheet that is hidden or lacks the columns"),
        ("lossless batches", "lossless batch"),
        ("rows that overlap a.jsonl", "row that overlaps a.jsonl"),
        ("entities", "entity"),
    ],
)
def test_one_is_singular(many, one):
    assert (counted(1, many), counted(2000, many)) == (f"1 {one}", f"2,000 {many}")


def test_the_summary_counts_one_truncated_row(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": "barley", "label": "grain"}])
    flags = ["-o", tmp_path / "out", "--tokenizer", "bytes", "--length", 3]
    with in_process():
        assert "1 truncated row\n" in main("build", "classify", path, *flags).stderr
