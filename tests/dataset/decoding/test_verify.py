"""A dataset against its manifest, and against its inputs."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.dataset.decoding.files import DOCUMENTS, example, jsonl, lm
from tests.dataset.shards import framed
from tests.jobs import build, cli, main


@pytest.fixture
def folder(tmp_path):
    return Path(lm(tmp_path, shards=2).folder)


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def swap(first, second):
    data = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(data)


def reindex(folder):
    """An index that is wrong, with a manifest that agrees with it."""
    other = json.loads((folder / "manifest.json").read_text())["shards"][1]["index"]
    shutil.copy(folder / other["name"], folder / "train-00000.tfindex")
    edit_manifest(
        folder, lambda m: m["shards"][0]["index"].update(other, name="train-00000.tfindex")
    )


def test_a_sound_dataset_needs_no_beam(folder):
    (folder / "notes.txt").write_text("A file of the user's own is no fault.")
    result = cli("verify", folder, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (
        result.returncode == 0 and result.stdout.startswith("OK:") and "2 shards" in result.stdout
    )
    assert "hashlib" in result.stderr and "apache_beam" not in result.stderr


FAULTS = {
    "train-00001.tfrecord: the shard is missing": lambda d: (d / "train-00001.tfrecord").unlink(),
    "train-00000.tfindex: the file is missing": lambda d: (d / "train-00000.tfindex").unlink(),
    "train-00007.tfrecord: this is a stray": lambda d: (d / "train-00007.tfrecord").touch(),
    "features.json: the file has 2 bytes": lambda d: (d / "features.json").write_text("{}"),
    "train-00001.tfrecord: the": lambda d: swap(*d.glob("*.tfrecord")),
    "train-00000.tfindex: the index does not give": reindex,
    "do not balance": lambda d: edit_manifest(d, lambda m: m["counts"].update(rows_read=1)),
    "the counts say 1 record": lambda d: edit_manifest(d, lambda m: m["counts"].update(records=1)),
    "the pending manifest is damaged": lambda d: (d / "manifest.pending.json").touch(),
    "the manifest is damaged": lambda d: (d / "manifest.json").write_text("{"),
}


@pytest.mark.parametrize("said", FAULTS)
def test_each_fault_is_named(said, folder):
    FAULTS[said](folder)
    result = main("verify", folder)
    assert result.returncode == 1 and said in result.stderr and "OK" not in result.stdout


def test_every_bad_file_is_reported(folder):
    for shard in folder.glob("*.tfrecord"):
        shard.write_bytes(shard.read_bytes()[:-1])
    result = main("verify", folder)
    assert result.stderr.count("cut short") == 2 and "2 faults" in result.stdout


def test_other_peoples_names_show_absent_shards(tmp_path):
    for number in 0, 2:
        (tmp_path / f"a.tfrecord-0000{number}-of-00003").write_bytes(framed(example({"n": [1]})))
    result = main("verify", tmp_path)
    assert result.returncode == 0 and "2 of the 3 shards are here" in result.stderr
    assert main("verify", tmp_path, "--round-trip").returncode == 2


def round_trip(dataset):
    result = main("verify", dataset.folder, "--round-trip")
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"shards": 3, "compression": "gzip"}, "Every row comes back: 43 of 43."),
        ({"packing": "best-fit", "holdout": "test=0.3"}, "Every row comes back: 43 of 43."),
        ({"dedup": True}, "written comes back: 40. The build counted 3 rows (duplicate)"),
        ({"shuffle": True}, "Every row comes back"),
        ({"shuffle": True, "no_ledger": True}, "hold the same characters"),
        ({"packing": "none", "length": 20}, "tokens (truncated)"),
        ({"tail": "drop", "length": 100}, "tokens (short tail)"),
    ],
)
def test_what_the_build_counted_explains_the_round_trip(options, said, tmp_path):
    report = round_trip(lm(tmp_path, [*DOCUMENTS, "", *DOCUMENTS[:3]], **options))
    assert said in report and "The tokenizer lost nothing." in report


def test_the_round_trip_says_what_the_tokenizer_lost(tmp_path):
    rows = [{"text": text, "label": "x"} for text in ("mill race", "Mill\trace 42", "mill")]
    options = {"tokenizer": "whitespace", "lowercase": True, "vocab_size": 4}
    report = round_trip(build(tmp_path, "classify", jsonl(tmp_path / "a.jsonl", rows), **options))
    for said in (
        "Every row comes back: 3 of 3.",
        "changed 1 of 3 texts",
        "1 token became unknown",
        "whitespace lost: 1 ('\\t')",
        "capitals lost: 1 ('M')",
        "digits lost: 2",
        "a.jsonl, line 2",
        "'mill race <unk>'",
    ):
        assert said in report


def test_a_document_in_fragments_is_one_row(tmp_path):
    (book := tmp_path / "book.txt").write_text("The mill wheel turns.\n" * 120_000 + "Stop  here")
    dataset = build(tmp_path, "lm", book, tokenizer="whitespace")
    report = round_trip(dataset)
    assert "Every row comes back: 1 of 1." in report and "changed 1 of 1 text" in report
    assert "whitespace lost: 1" in report


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"tail": "drop", "length": 100}])
def test_an_edited_input_fails_the_round_trip(options, tmp_path):
    dataset = lm(tmp_path, **options)
    source = Path(dataset.manifest.inputs[0].path)
    os.utime(source, (1, 1))
    assert round_trip(dataset)

    def refusal():
        result = main("verify", dataset.folder, "--round-trip")
        assert result.returncode == 1 and str(source) in result.stderr
        return result.stderr

    source.write_text(source.read_text().replace("Sack 7", "Pack 7"))
    assert "the round trip fails" in refusal()
    source.write_text("{}")
    assert "has changed since the build" in refusal()
    source.unlink()
    assert "has gone" in refusal()
