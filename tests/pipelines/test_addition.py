"""Which inputs a dataset holds already, and which manifests take an addition."""

import gzip
import json
import lzma
import os
import shutil
from importlib.metadata import version

import pytest

import corpusmill
from corpusmill.dataset.dataset import Dataset
from corpusmill.pipelines import input_changes
from corpusmill.schemas import digests
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.transforms.inputs import digests as input_digests
from corpusmill.transforms.inputs import list_inputs
from tests.jobs import build, in_process, main, outcome, rows
from tests.pipelines.samples import GPT2, STORY, write_jsonl


class Nights:
    """Builds of the folder `in`, which starts with day1.jsonl, into the folder `out`."""

    def __init__(self, folder):
        self.folder, self.raw, self.out = folder, folder / "in", folder / "out"
        self.day1 = self.write("day1.jsonl", "rye")

    def write(self, name, *texts):
        return write_jsonl(self.raw / name, texts)

    def run(self, inputs=None, **options):
        options = {"tokenizer": "bytes", "length": 8, "output": self.out} | options
        return outcome(self.folder, "lm", self.raw if inputs is None else inputs, **options)[1]

    def texts(self):
        return [row["text"] for row in rows(Dataset.find(str(self.out)))]

    def edit_manifest(self, edit):
        manifest = json.loads((self.out / "manifest.json").read_text())
        edit(manifest)
        (self.out / "manifest.json").write_text(json.dumps(manifest))


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path)


@pytest.fixture
def hashed(monkeypatch):
    """The names of the files that were read before launch."""
    names, digest = [], input_changes.digest_inputs

    def spy(inputs):
        names.extend(os.path.basename(each.path) for each in inputs)
        return digest(inputs)

    monkeypatch.setattr(input_changes, "digest_inputs", spy)
    return names


def test_a_touched_input_is_the_same_and_is_hashed_once(nights, hashed):
    nights.run()
    os.utime(nights.day1, (1, 1))
    assert [nights.run().status for _ in range(2)] == ["unchanged"] * 2
    nights.write("day2.jsonl", "oat")
    assert nights.run().notices == []
    assert nights.texts() == ["rye", "oat"] and hashed == ["day1.jsonl"]


def test_an_edit_that_keeps_the_size_is_seen(nights):
    nights.run()
    os.utime(nights.write("day1.jsonl", "oat"), (1, 1))
    with pytest.raises(CorpusmillError, match=r"earlier version of .*day1"):
        nights.run()


@pytest.mark.parametrize("name", ["first.jsonl", "2026/first.json", "2026/day1.jsonl"])
def test_a_renamed_input_is_read_once(nights, name):
    nights.run()
    os.renames(nights.day1, nights.raw / name)
    os.utime(nights.raw / name, (1, 1))
    nights.write("day2.jsonl", "oat")
    added = nights.run()
    assert nights.texts() == ["rye", "oat"] and "renamed" in added.notices[0]
    assert added.manifest.inputs[0].path == str(nights.raw / name)
    assert nights.run().notices == []


def test_a_rotated_log_is_read_once_and_its_successor_too(nights):
    nights.run()
    nights.day1.rename(nights.raw / "old.jsonl")
    os.utime(nights.write("day1.jsonl", "oat"), (1, 1))
    nights.run()
    assert nights.texts() == ["rye", "oat"]


@pytest.mark.parametrize("listed", [True, False])
def test_a_copy_beside_its_original_is_read(nights, listed):
    nights.run()
    copy = shutil.copy2(nights.day1, nights.raw / "copy.jsonl")
    nights.run(None if listed else copy)
    assert nights.texts() == ["rye", "rye"]


def test_of_two_copies_of_a_file_that_has_gone_one_is_read(nights):
    nights.run()
    shutil.copy(nights.day1.rename(nights.raw / "a.jsonl"), nights.raw / "b.jsonl")
    nights.run()
    assert nights.texts() == ["rye", "rye"]


def test_a_corpus_copied_without_its_times_is_not_read_again(nights, tmp_path):
    nights.run()
    copy = shutil.copytree(nights.raw, tmp_path / "copy", copy_function=shutil.copy)
    assert nights.run(copy).status == "unchanged"


@pytest.mark.parametrize("link_first", [True, False])
def test_an_input_and_a_link_to_it_are_one(nights, tmp_path, link_first):
    link = tmp_path / "latest.jsonl"
    link.symlink_to(nights.day1)
    names = [link, nights.day1] if link_first else [nights.day1, link]
    nights.run(names[0])
    assert nights.run(names[1]).status == "unchanged"
    nights.write("day1.jsonl", "barley")
    with pytest.raises(CorpusmillError, match="earlier version"):
        nights.run(link)


def test_a_link_that_moves_on_to_the_next_day(nights):
    link = nights.raw / "latest.jsonl"
    link.symlink_to("day1.jsonl")
    nights.run(link)
    link.unlink()
    link.symlink_to(nights.write("day2.jsonl", "oat"))
    nights.run()
    assert nights.texts() == ["rye", "oat"]


def test_new_content_with_the_name_size_and_time_of_a_gone_file_is_read(nights):
    os.utime(nights.day1, (1, 1))
    nights.run()
    os.utime(nights.write("later/day1.jsonl", "oat"), (1, 1))
    nights.day1.unlink()
    nights.run()
    assert nights.texts() == ["rye", "oat"]


def test_an_input_renamed_into_another_split_is_refused(nights):
    nights.run()
    renamed = nights.day1.rename(nights.folder / "dev.jsonl")
    with pytest.raises(CorpusmillError, match=r"dev\.jsonl in another split"):
        nights.run([], split=f"dev={renamed}")


def test_aligned_files_are_known_by_both_contents(tmp_path):
    def run(first, second):
        pair = f"{tmp_path / first},{tmp_path / second}"
        return outcome(tmp_path, "seq2seq", pair, tokenizer="bytes", output=tmp_path / "out")[1]

    for name, text in ("a.en", "rye\n"), ("a.de", "Roggen\n"), ("a.fr", "seigle\n"):
        (tmp_path / name).write_text(text)
    run("a.en", "a.de")
    (tmp_path / "a.de").rename(tmp_path / "b.de")
    assert [run("a.en", name).status for name in ("b.de", "a.fr")] == ["unchanged", "added"]


def test_a_file_is_read_once_its_upload_is_whole(nights):
    half = nights.write("day2.jsonl.part", "oat")
    assert "still being written" in nights.run().notices[0] and nights.texts() == ["rye"]
    nights.write(half.name, "oat", "barley").rename(nights.raw / "day2.jsonl")
    nights.run()
    assert nights.texts() == ["rye", "oat", "barley"]


def test_a_file_that_is_compressed_or_unpacked_is_the_same(nights, monkeypatch):
    monkeypatch.setattr(digests, "RANGE_BYTES", 4)
    monkeypatch.setattr(input_digests, "RANGE_BYTES", 4)
    nights.run()
    data, path = nights.day1.read_bytes(), nights.day1
    for name, pack in (
        ("day1.jsonl.gz", gzip.compress),
        ("1.json.xz", lzma.compress),
        ("1.json", bytes),
    ):
        path.unlink()
        (path := nights.raw / name).write_bytes(pack(data))
        assert [nights.run().status for _ in "12"] == ["unchanged"] * 2
    assert nights.texts() == ["rye"] and main("verify", nights.out, "--round-trip").returncode == 0


@pytest.mark.parametrize("texts", [["rye", "barley"], ["barley"]])
def test_a_file_that_changed_while_the_corpus_moved_is_read_once(nights, tmp_path, texts):
    nights.write("day2.jsonl", "oat")
    nights.run()
    nights.write("day1.jsonl", *texts)
    moved = nights.raw.rename(tmp_path / "moved")
    with pytest.raises(CorpusmillError, match=r"(?s)moved/day1.jsonl, which it read as.*--refresh"):
        nights.run(moved)
    nights.run(moved, refresh=True)
    assert nights.texts() == ["oat", *texts]


def test_a_new_table_with_the_header_of_an_empty_one_that_has_gone_is_new(nights):
    (empty := nights.raw / "1.csv").write_text("text,id\n")
    nights.run()
    empty.rename(nights.raw / "2.csv").write_text("text,id\noat,1\n")
    nights.run()
    assert nights.texts() == ["rye", "oat"]


def test_hard_links_to_a_file_are_one_input(nights):
    os.link(nights.day1, nights.raw / "b.jsonl")
    nights.run()
    os.link(nights.day1, nights.raw / "a.jsonl")
    assert nights.run().status == "unchanged" and nights.texts() == ["rye"]


def test_changed_inputs_are_given_as_data(nights):
    earlier = nights.run().manifest.inputs
    nights.write("day1.jsonl", "barley")
    nights.write("day2.jsonl", "oat")
    day1, day2 = list_inputs([("train", str(nights.raw))], "", [])
    changes = input_changes.compare_inputs(earlier, [day1, day2])
    assert changes.changed == [(earlier[0], day1)]
    assert [each.path for each in changes.new] == [day2.path]


def test_a_night_of_repeats_says_that_it_added_no_row(nights):
    nights.run(dedup=True)
    nights.write("day2.jsonl", "rye", "rye")
    flags = ["--tokenizer", "bytes", "--length", 8, "--dedup", "--json"]
    with in_process():
        ran = main("build", "lm", nights.raw, "-o", nights.out, *flags)
    assert "Added no row" in ran.stderr and "2 rows and 6 tokens: duplicate" in ran.stderr
    assert "No row was added" in json.loads(ran.stdout)["notices"][0]
    assert nights.run(dedup=True).status == "unchanged"


@pytest.mark.parametrize(
    "place",
    ["", "job.", "counts.", "builds.0.", "inputs.0.", "shards.0.index.", "schema.features.0."],
)
def test_an_unknown_key_can_be_read_and_is_never_erased(nights, place):
    def add_key(entry):
        for step in place.split(".")[:-1]:
            entry = entry[int(step) if step.isdigit() else step]
        entry["colour"] = "red"

    nights.run()
    nights.edit_manifest(add_key)
    nights.write("day2.jsonl", "oat")
    with pytest.raises(CorpusmillError, match=f"would erase: {place}colour"):
        nights.run()
    assert nights.texts() == ["rye"] and "colour" in (nights.out / "manifest.json").read_text()
    assert nights.run(overwrite=True).status == "built"


@pytest.mark.parametrize("extra", [{"colour": "red"}, {"format_version": 99}])
def test_the_stopped_publish_of_a_later_version_is_left_to_it(nights, extra):
    manifest = json.loads(nights.run().manifest.to_bytes()) | extra
    pending = nights.out / "manifest.pending.json"
    pending.write_text(json.dumps({"run": "r", "moves": [], "stale": [], "manifest": manifest}))
    with pytest.raises(CorpusmillError, match="Upgrade"):
        nights.run()
    assert pending.exists()


@pytest.mark.parametrize("overwrite", [True, False])
@pytest.mark.parametrize("name", ["out/train-00000.tfrecord", "link", "out/manifest.json"])
def test_a_file_of_the_output_is_no_input(nights, name, overwrite):
    nights.run()
    (nights.folder / "link").symlink_to("out/train-00000.tfrecord")
    with pytest.raises(CorpusmillError, match="a file of the output dataset") as refused:
        build(nights.folder, "table", nights.folder / name, output=nights.out, overwrite=overwrite)
    assert refused.value.status == 2 and nights.texts() == ["rye"]


def test_ones_own_file_in_the_output_folder_is_an_input(nights):
    nights.run()
    assert nights.run(write_jsonl(nights.out / "mine.jsonl", ["oat"])).status == "added"


def test_the_manifest_has_its_schema_and_the_versions(tmp_path):
    manifest = build(tmp_path, "lm", STORY, tokenizer=GPT2).manifest
    assert [feature.name for feature in manifest.schema.features] == ["text"]
    libraries = {name: version(name) for name in ("numpy", "tokenizers")}
    assert manifest.builds[0].versions == {"corpusmill": corpusmill.__version__, **libraries}
