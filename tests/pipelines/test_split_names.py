"""Files that are named for a split go to it: in folders, globs, lists, archives and loading."""

import shutil
import tarfile

import pytest

import corpusmill
from corpusmill.schemas.errors import CorpusmillError, UsageError
from corpusmill.transforms import ReadRows
from corpusmill.transforms.inputs import named_splits
from tests import jobs
from tests.dataset.ledgers import ran
from tests.pipelines.samples import write_jsonl

THREE = {"train": ["train.jsonl"], "validation": ["dev.jsonl"], "test": ["Test.jsonl"]}


def corpus(folder, *names):
    """Each file's one row is its own name."""
    for name in names:
        path = write_jsonl(folder / name, [name])
        if ".json" not in name:
            path.write_text(name)
    return folder


def splits(tmp_path, inputs, **options):
    dataset = jobs.build(tmp_path, "lm", inputs, tokenizer="bytes", **options)
    return {x: [row["text"] for row in jobs.rows(dataset, x)] for x in dataset.manifest.splits}


@pytest.mark.parametrize("form", ["folder", "glob", "list", "zip", "gztar"])
@pytest.mark.parametrize(
    "wanted",
    [
        THREE,
        {"train": ["split=train/a.jsonl"], "test": ["split=test/a.jsonl"]},
        {"train": ["data/training-0.jsonl"], "test": ["data/x_eval_0.jsonl"]},
        {"train": ["train/pos/test.txt"], "test": ["test/pos/1.txt"]},
        {"train": ["wiki.train.tokens"], "validation": ["wiki.valid.tokens"]},
        {"train": ["a.txt", "Driving test.txt", "tests/test_io.py", "train.py", "test.py"]},
        {"train": ["env=dev/a.jsonl", "latest.jsonl"]},
        {"train": ["test-1.jsonl", "test-2.jsonl"]},
    ],
    ids=lambda wanted: wanted["train"][0],
)
def test_each_file_goes_to_its_split(tmp_path, form, wanted):
    folder = corpus(tmp_path / "in", *(name for names in wanted.values() for name in names))
    inputs = {
        "folder": folder,
        "glob": f"{folder}/**/*.*",
        "list": sorted(path for path in folder.rglob("*") if path.is_file()),
    }.get(form) or shutil.make_archive(tmp_path / "data", form, tmp_path, "in")
    found = splits(tmp_path, inputs)
    assert {name: sorted(texts) for name, texts in found.items()} == {
        name: sorted(texts) for name, texts in wanted.items()
    }


def test_the_summary_says_which_file_went_where(tmp_path):
    folder = corpus(tmp_path / "in", "train.jsonl", "test.jsonl")
    said = ran("build", "lm", folder, "-o", tmp_path / "out", "--tokenizer", "bytes").stderr
    assert f"test from {folder}/test.jsonl" in said and "notice" not in said


def test_a_label_is_the_folder_below_the_split(tmp_path):
    names = [f"{split}/{label}/1.txt" for split in ("train", "test") for label in ("neg", "pos")]
    dataset = jobs.build(tmp_path, "classify", corpus(tmp_path / "imdb", *names), tokenizer="bytes")
    assert jobs.rows(dataset, "test") == [{"text": x, "label": x[5:8]} for x in names[2:]]


def test_a_class_that_is_called_train_stays_a_class(tmp_path):
    folder = corpus(tmp_path / "in", "car/1.txt", "train/1.txt")
    dataset = jobs.build(tmp_path, "classify", folder, tokenizer="bytes")
    assert [row["label"] for row in jobs.rows(dataset)] == ["car", "train"]


@pytest.mark.parametrize(
    "names", [["a.jsonl", "test.jsonl"], ["a.txt", "test/1.txt", "train/1.txt"]]
)
def test_mixed_names_are_refused_and_both_ways_on_work(tmp_path, names):
    folder = corpus(tmp_path / "in", *names)
    with pytest.raises(UsageError, match=r"(?s)--split test=INPUT.*--split train=INPUT") as refused:
        splits(tmp_path, folder)
    assert splits(tmp_path, [], split=f"train={folder}") == {"train": names}
    rest = [name for name in names if name != names[1]]
    for given in {"inputs": folder, "split": []}, {"inputs": [], "split": [f"train={folder}"]}:
        given["split"].append(f"test={refused.value.file}")
        assert splits(tmp_path, **given) == {"train": rest, "test": [names[1]]}


def test_one_file_cannot_be_two_held_out_splits(tmp_path):
    folder = corpus(tmp_path / "in", "a.jsonl")
    with pytest.raises(UsageError, match="for both dev and test"):
        splits(tmp_path, [], split=[f"dev={folder}", f"test={folder}"])


def test_a_test_file_that_comes_alone_on_a_later_night_is_held_out(tmp_path):
    folder = corpus(tmp_path / "in", "train.jsonl", "test.jsonl", "a.jsonl")
    splits(tmp_path, folder / "train.jsonl", output=tmp_path / "named")
    assert splits(tmp_path, folder / "test.jsonl", output=tmp_path / "named")["test"]
    splits(tmp_path, folder / "a.jsonl", output=tmp_path / "plain")
    with pytest.raises(UsageError, match="named for the split test"):
        splits(tmp_path, folder / "test.jsonl", output=tmp_path / "plain")


def test_an_archive_in_several_splits_takes_additions(tmp_path):
    folder = corpus(tmp_path / "members", "train.jsonl", "test.jsonl")
    shutil.make_archive(tmp_path / "in" / "data", "zip", folder)
    options = {"tokenizer": "bytes", "output": tmp_path / "out"}
    nights = [jobs.outcome(tmp_path, "lm", tmp_path / "in", **options)[1].status for _ in "12"]
    corpus(tmp_path / "in", "test-2.jsonl")
    assert nights == ["built", "unchanged"]
    found = splits(tmp_path, tmp_path / "in", output=tmp_path / "out")
    assert found == {"train": ["train.jsonl"], "test": ["test.jsonl", "test-2.jsonl"]}
    ran("verify", tmp_path / "out", "--round-trip")


def test_a_tar_too_large_to_list_is_checked_as_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(named_splits, "_LISTED_BYTES", 0)
    folder = corpus(tmp_path / "in", "a.jsonl", "b.jsonl", "test.jsonl")
    with tarfile.open(path := tmp_path / "data.tar", "w") as archive:
        archive.add(folder, "in")
    with pytest.raises(CorpusmillError, match=r"test\.jsonl in the archive is named for test"):
        splits(tmp_path, path)
    assert len(splits(tmp_path, [], split=f"train={path}")["train"]) == 3


def test_read_rows_gives_one_split(tmp_path):
    folder = corpus(tmp_path / "in", "train.jsonl", "test.jsonl")

    def names(**options):
        parts = ReadRows(folder, **options)._parts
        return [file.path.rpartition("/")[2] for part in parts for file in part.inputs]

    assert (names(), names(split="test")) == (["train.jsonl"], ["test.jsonl"])
    corpus(folder, "a.jsonl")
    with pytest.raises(UsageError, match="split=None"):
        names()
    assert len(names(split=None)) == 3


def test_the_same_words_count_when_loading(tmp_path):
    folder = corpus(tmp_path / "in", "train.jsonl", "dev.jsonl")
    built = jobs.build(tmp_path, "lm", folder, tokenizer="bytes", packing="none")
    (tmp_path / "lone").mkdir()
    shutil.copy(built.path(built.shards("train")[0]), tmp_path / "lone" / "part-00000.tfrecord")
    for shard, name in zip(built.shards(), ("train", "dev"), strict=True):
        (tmp_path / "x" / name).mkdir(parents=True)
        shutil.copy(built.path(shard), tmp_path / "x" / name / "0.tfrecord")

    def sizes(path, *split):
        return [len(record["text"]) - 1 for record in corpusmill.records(path, *split)]

    listed = sorted((tmp_path / "x").rglob("*.tfrecord"))
    assert (
        sizes(tmp_path / "x") == sizes(listed) == sizes(tmp_path / "lone") == [len("train.jsonl")]
    )
    assert sizes(tmp_path / "x", "dev") == sizes(listed, "validation") == [len("dev.jsonl")]
    with pytest.raises(UsageError, match="no split 'train'"):
        sizes(f"{built.folder}/validation-*.tfrecord")
    assert sizes(built.path(built.shards("validation")[0])) == [len("dev.jsonl")]
