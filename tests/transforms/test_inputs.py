"""Which files an INPUT names."""

import os
import shutil
from contextlib import nullcontext

import pytest

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.inputs import list_inputs
from tests.dataset.ledgers import entries
from tests.jobs import build
from tests.pipelines.samples import STORY


def listed(tmp_path, *names, notices=None, exclude=()):
    sources = [("train", f"{tmp_path}/{name}") for name in names]
    found = list_inputs(sources, f"{tmp_path}/in/out", [] if notices is None else notices, exclude)
    return [(os.path.relpath(each.path, tmp_path), each.subfolder) for each in found]


def touch(tmp_path, *names):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")


def test_a_folder_is_sorted_and_its_litter_passed_over(tmp_path):
    litter = ["in/.DS_Store", "in/_SUCCESS", "in/.git/config", "in/out/manifest.json"]
    touch(tmp_path, "z.txt", "in/b/2.txt", "in/a.txt", "in/_a.txt", *litter)
    assert listed(tmp_path, "z.txt", "in") == [
        ("z.txt", None),
        ("in/_a.txt", None),
        ("in/a.txt", None),
        ("in/b/2.txt", "b"),
    ]


def test_names_that_look_like_globs_or_twins_are_taken_as_they_stand(tmp_path):
    touch(tmp_path, "a[1].txt", "b,c.txt", "d[2]/e.txt", "f,g/h.txt")
    found = listed(tmp_path, "a[1].txt", "b,c.txt", "d[2]", "f,g")
    assert [path for path, _ in found] == ["a[1].txt", "b,c.txt", "d[2]/e.txt", "f,g/h.txt"]


def test_a_file_named_twice_is_read_once(tmp_path):
    touch(tmp_path, "a.txt", "b.txt")
    notices = []
    assert listed(tmp_path, "b.txt", "*.txt", notices=notices) == [("b.txt", None), ("a.txt", None)]
    assert "b.txt" in notices[0]


def test_one_file_may_be_aligned_with_several(tmp_path):
    touch(tmp_path, "a.en", "a.de", "a.fr")
    assert len(listed(tmp_path, f"a.en,{tmp_path}/a.de", f"a.en,{tmp_path}/a.fr")) == 2


def test_aligned_globs_are_paired_only_where_their_names_agree(tmp_path):
    touch(tmp_path, "train.en", "train.de", "valid.en", "valid.de", "train.fr", "test.fr")
    assert len(listed(tmp_path, f"*.en,{tmp_path}/*.de")) == 2
    with pytest.raises(DataError, match=r"train\.en would be paired with .*test\.fr"):
        listed(tmp_path, f"*.en,{tmp_path}/*.fr")


def names(tmp_path, *inputs, **options):
    return [path for path, _ in listed(tmp_path, *inputs, **options)]


@pytest.mark.parametrize(
    ("glob", "left"),
    [
        ("*.old", ["a.txt", "old/b.txt"]),
        ("old", ["a.old", "a.txt"]),
        ("old/", ["a.old", "a.txt"]),
        ("./in/old/*.txt", ["a.old", "a.txt", "old/c.old"]),
        ("ROOT/in/a.*", ["old/b.txt", "old/c.old"]),
        ("in", ["a.old", "a.txt", "old/b.txt", "old/c.old"]),
    ],
)
@pytest.mark.parametrize("name", ["in", "in/*"])
def test_exclude_matches_names_and_the_ends_of_paths(tmp_path, name, glob, left):
    touch(tmp_path, "in/a.txt", "in/a.old", "in/old/b.txt", "in/old/c.old")
    found = names(tmp_path, name, exclude=[glob.replace("ROOT", str(tmp_path))])
    assert found == [f"in/{each}" for each in left]


def test_exclude_takes_files_that_the_shell_listed_but_not_all(tmp_path):
    touch(tmp_path, "a.txt", "b.tmp")
    assert names(tmp_path, "a.txt", "b.tmp", exclude=["*.tmp"]) == ["a.txt"]
    with pytest.raises(DataError, match="--exclude matches every"):
        listed(tmp_path, "", exclude=["*.tmp", "a.*"])


@pytest.mark.parametrize("form", ["", "zip", "tar"])
def test_folders_and_archives_pass_over_the_same_files(tmp_path, form):
    unfinished = [f"b.txt{suffix}" for suffix in (".tmp", ".TMP", ".part", "._COPYING_")]
    about = ["README.md", "en/LICENSE", "MD5SUMS", "a.txt.sha256"]
    others = ["a.txt~", "a.txt.bak", "a.txt.orig", "old/c.txt", *unfinished, *about]
    touch(tmp_path, "in/a.txt", "in/license_plates.txt", *(f"in/{name}" for name in others))
    path = (
        shutil.make_archive(tmp_path / "data", form, tmp_path / "in") if form else tmp_path / "in"
    )
    dataset = build(tmp_path, "lm", path, tokenizer="bytes", exclude="old")
    read = [each["file"].removeprefix(f"{path}/") for each in entries(dataset)]
    assert read == ["a.txt", "license_plates.txt"]


@pytest.mark.parametrize(
    "name", ["_temporary/0/part-0.json", "_metadata", "_common_metadata", "_committed_123"]
)
def test_sparks_working_files_are_passed_over(tmp_path, name):
    touch(tmp_path, "in/day=1/part-0.json", f"in/day=1/{name}")
    notices = []
    assert names(tmp_path, "in", notices=notices) == ["in/day=1/part-0.json"]
    assert name in notices[0]


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
@pytest.mark.parametrize("name", ["in", "in/t"])
def test_a_table_with_a_log_is_refused(tmp_path, name, log, kind):
    touch(tmp_path, "in/t/part-0.parquet", f"in/t/{log}")
    with pytest.raises(DataError, match=f"in/t: this is an? {kind} table"):
        listed(tmp_path, name)


@pytest.mark.parametrize(
    ("log", "data", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "t", "Delta"),
        (".hoodie/hoodie.properties", "t", "Hudi"),
        ("metadata/v1.metadata.json", "t/data", "Iceberg"),
        ("metadata/notes.json", "t/data", None),
    ],
)
@pytest.mark.parametrize("name", ["*/*.parquet", "day=1", "day=1/part-0.parquet"])
def test_a_tables_files_without_its_log_are_refused(tmp_path, name, log, data, kind):
    touch(tmp_path, f"{data}/day=1/part-0.parquet", f"t/{log}")
    with pytest.raises(DataError, match=f"t: this is an? {kind}") if kind else nullcontext():
        assert names(tmp_path, f"{data}/{name}") == [f"{data}/day=1/part-0.parquet"]


def test_a_readme_is_read_where_it_is_asked_for(tmp_path):
    touch(tmp_path, "in/a.txt", "in/x/README.md")
    notices = []
    assert names(tmp_path, "in", notices=notices) == ["in/a.txt"] and "README.md" in notices[0]
    for name in "in/x/README.md", "in/**/README.md":
        assert names(tmp_path, "in", name) == ["in/a.txt", "in/x/README.md"]


@pytest.mark.parametrize("name", ["in", "in/*"])
def test_a_dataset_inside_an_input_is_named_with_both_ways_on(tmp_path, name):
    touch(tmp_path, "in/a.txt", "in/other/manifest.json")
    build(tmp_path, "lm", STORY, tokenizer="bytes", output=tmp_path / "in" / "old" / "lm")
    with pytest.raises(UsageError, match=r"(?s)old/lm: .*dataset.*its own.*--exclude 'old/lm'"):
        listed(tmp_path, name)
    assert names(tmp_path, name, exclude=["old/lm"]) == ["in/a.txt", "in/other/manifest.json"]
