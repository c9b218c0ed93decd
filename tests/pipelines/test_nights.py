"""A second build into the same folder."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.folder import locked
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.transforms import readers
from tests.jobs import build, main, outcome, rows, shard_bytes
from tests.pipelines.samples import GPT2, STORY, files_of, texts, write_jsonl


@pytest.fixture
def night(tmp_path):
    def run(**options):
        options = {"tokenizer": "bytes", "length": 32, "output": tmp_path / "out"} | options
        return outcome(tmp_path, "lm", options.pop("input", tmp_path / "in"), **options)[1]

    write_jsonl(tmp_path / "in" / "day1.jsonl", texts(40, 1))
    return run


def test_three_nights(tmp_path, night, monkeypatch):
    assert night(shards=2).status == "built"
    first = shard_bytes(Dataset.find(str(tmp_path / "out")))
    written = texts(40, 1)
    for day in 2, 3:
        written += texts(40, day)
        new = write_jsonl(tmp_path / "in" / f"day{day}.jsonl", texts(40, day))
        read, real = set(), readers.read
        with monkeypatch.context() as patch:
            patch.setattr(readers, "read", lambda s, r: read.add(s.path) or real(s, r))  # noqa: B023
            assert night(shards=2).status == "added"
        assert read == {str(new)}
    dataset = Dataset.find(str(tmp_path / "out"))
    assert first.items() <= shard_bytes(dataset).items() and len(dataset.shards()) == 6
    assert [row["text"] for row in rows(dataset)] == written
    assert dataset.manifest.counts.rows_written == 120
    assert main("verify", dataset.folder, "--round-trip").returncode == 0


def test_a_rerun_with_nothing_new_needs_neither_beam_nor_the_hub(tmp_path, night):
    night(tokenizer=GPT2)
    before = files_of(tmp_path / "out"), (tmp_path / "out" / "manifest.json").read_bytes()
    code = (
        "import sys; from corpusmill import cli; status = cli.main(sys.argv[1:]);"
        "sys.exit(status or bool({'apache_beam', 'huggingface_hub'} & set(sys.modules)))"
    )
    flags = ["-o", "out", "--tokenizer", GPT2, "--length", "32", "--json", "--runner=DirectRunner"]
    command = [sys.executable, "-c", code, "build", "lm", "in", *flags]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0 and json.loads(ran.stdout)["status"] == "unchanged"
    assert before == (files_of(tmp_path / "out"), (tmp_path / "out" / "manifest.json").read_bytes())


def test_an_addition_keeps_the_vocabulary(tmp_path, night):
    night(tokenizer="whitespace")
    before = (tmp_path / "out" / "assets" / "vocab.txt").read_bytes()
    write_jsonl(tmp_path / "in" / "day2.jsonl", ["zyzzyva zyzzyva"])
    added = night(tokenizer="whitespace")
    assert (tmp_path / "out" / "assets" / "vocab.txt").read_bytes() == before
    assert added.manifest.builds[-1].counts.notes["unknown tokens"] == 2


def test_other_options_are_named_and_need_overwrite(tmp_path, night):
    night(shards=3)
    with pytest.raises(CorpusmillError, match=r"(?s)--length was 32, and is now 8.*--overwrite"):
        night(shards=3, length=8)
    night(length=8, overwrite=True)
    assert [path.name for path in (tmp_path / "out").glob("*.tfrecord")] == ["train-00000.tfrecord"]


def test_a_changed_input_needs_overwrite(tmp_path, night):
    night()
    write_jsonl(tmp_path / "in" / "day1.jsonl", texts(41, 1))
    with pytest.raises(CorpusmillError, match=r"earlier version of .*day1"):
        night()


def test_a_side_file_is_judged_by_its_content(tmp_path, night):
    for name in "a", "b":
        (tmp_path / name).write_text("the\n")
    night(tokenizer="whitespace", stop_words=tmp_path / "a")
    assert night(tokenizer="whitespace", stop_words=tmp_path / "b").status == "unchanged"
    (tmp_path / "a").write_text("mill\n")
    with pytest.raises(CorpusmillError, match=r"content of .*--stop-words"):
        night(tokenizer="whitespace", stop_words=tmp_path / "a")


def test_the_records_of_an_input_that_has_gone_stay(tmp_path, night):
    night()
    os.unlink(tmp_path / "in" / "day1.jsonl")
    write_jsonl(tmp_path / "in" / "day2.jsonl", texts(5, 2))
    added = night()
    assert added.manifest.counts.rows_written == 45 and "day1.jsonl" in added.notices[0]


def test_a_moved_corpus_and_dataset_are_not_read_twice(tmp_path, night):
    night()
    shutil.move(tmp_path / "in", tmp_path / "moved")
    shutil.move(tmp_path / "out", tmp_path / "elsewhere")
    again = night(input=tmp_path / "moved", output=tmp_path / "elsewhere")
    assert again.status == "unchanged" and "moved" in again.notices[0]
    write_jsonl(tmp_path / "moved" / "day1.jsonl", texts(41, 1))
    with pytest.raises(CorpusmillError, match="earlier version"):
        night(input=tmp_path / "moved", output=tmp_path / "elsewhere")


def test_links_to_what_was_read_add_nothing(tmp_path, night):
    (tmp_path / "link").symlink_to("in")
    out = tmp_path / "link" / "out"
    night(output=out)
    (tmp_path / "in" / "current.jsonl").symlink_to("day1.jsonl")
    assert night(output=out, input=[tmp_path / "link", tmp_path / "in"]).status == "unchanged"
    assert night(output=out, input=tmp_path).status == "unchanged"


def test_a_later_night_may_skip_and_the_rejects_add_up(tmp_path, night):
    night()
    for day in 2, 3:
        (tmp_path / "in" / f"day{day}.jsonl").write_text('{"text": "good"}\n{"text": \n')
        night(on_error="skip")
    rejects = [json.loads(line) for line in (tmp_path / "out" / "rejects.jsonl").open()]
    assert [(each["file"][-10:], each["line"]) for each in rejects] == [
        ("day2.jsonl", 2),
        ("day3.jsonl", 2),
    ]
    assert main("verify", tmp_path / "out").returncode == 0


def test_a_missing_shard_is_not_taken_for_done(tmp_path, night):
    night()
    os.unlink(tmp_path / "out" / "train-00000.tfrecord")
    with pytest.raises(CorpusmillError, match="missing"):
        night()
    assert night(overwrite=True).status == "built"


def test_a_second_job_on_the_folder_is_refused(tmp_path, night):
    with locked(str(tmp_path / "out")), pytest.raises(CorpusmillError, match="another build"):
        night()


@pytest.mark.parametrize(
    "name",
    [
        "train-00004.tfrecord",
        "rejects.jsonl",
        "features.json",
        "_work/notes.txt",
        "_work/.git/HEAD",
    ],
)
def test_someone_elses_file_is_never_replaced(tmp_path, night, name):
    theirs = tmp_path / "out" / name
    theirs.parent.mkdir(parents=True)
    theirs.write_text("mine")
    with pytest.raises(CorpusmillError, match="in the way"):
        night(overwrite=True)
    assert theirs.read_text() == "mine"


def test_overwrite_leaves_other_files_alone(tmp_path):
    build(tmp_path, "lm", STORY, tokenizer=GPT2, output=tmp_path)
    (tmp_path / "assets" / "notes.txt").write_text("mine")
    build(tmp_path, "lm", STORY, tokenizer="bytes", output=tmp_path, overwrite=True)
    assert [path.name for path in (tmp_path / "assets").iterdir()] == ["notes.txt"]


def test_links_into_a_store_are_read_once_under_the_days_name(tmp_path, night):
    shutil.move(tmp_path / "in" / "day1.jsonl", tmp_path / "blob")
    (tmp_path / "in" / "day1.jsonl").symlink_to("../blob")
    (tmp_path / "in" / "current.jsonl").symlink_to("day1.jsonl")
    assert [each.path[-10:] for each in night().manifest.inputs] == ["day1.jsonl"]


def test_an_input_may_be_called_metadata_beside_an_output(tmp_path, night):
    night(output=tmp_path / "in" / "out")
    write_jsonl(tmp_path / "in" / "metadata.json", ["a row"])
    assert night(output=tmp_path / "in" / "out").status == "added"


def test_another_file_of_the_same_name_size_and_time_is_new(tmp_path, night):
    for name in "ab":
        os.utime(write_jsonl(tmp_path / name / "x.jsonl", [name]), (1, 1))
        result = night(input=tmp_path / name)
    assert result.manifest.counts.rows_written == 2


def test_a_file_moved_to_another_labels_folder_needs_overwrite(tmp_path):
    for name in "good/1.txt", "good/2.txt", "poor/3.txt":
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(name)
    options = {"tokenizer": "chars", "output": tmp_path / "out"}
    build(tmp_path, "classify", tmp_path / "in", **options)
    shutil.move(tmp_path / "in" / "good" / "2.txt", tmp_path / "in" / "poor")
    with pytest.raises(CorpusmillError, match="another folder's label"):
        build(tmp_path, "classify", tmp_path / "in", **options)


def test_a_fraction_may_be_spelt_another_way(night):
    night(holdout="dev=.2")
    assert night(holdout="dev=20%").status == "unchanged"
