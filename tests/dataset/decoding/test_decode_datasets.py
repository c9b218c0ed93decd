"""Datasets back to their rows: streamed, in parts, and on Beam."""

import csv
import gzip
import io
import json
import subprocess
from pathlib import Path

import fastavro
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusmill.transforms.exporters import fragments
from corpusmill.transforms.recipes.lm import documents
from tests.dataset.decoding.files import DOCUMENTS, in_parts, jsonl, lm, objects, printed, streamed
from tests.jobs import build, cli, command, main

ROWS = [{"text": text} for text in DOCUMENTS]
READERS = {
    "jsonl": lambda data: [json.loads(line) for line in data.splitlines()],
    "csv": lambda data: list(csv.DictReader(io.StringIO(data.decode(), newline=""))),
    "avro": lambda data: list(fastavro.reader(io.BytesIO(data))),
    "parquet": lambda data: pq.read_table(io.BytesIO(data)).to_pylist(),
}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return lm(tmp_path_factory.mktemp("decode"), shards=3)


@pytest.mark.parametrize("to", READERS)
def test_other_libraries_read_each_format(to, dataset, tmp_path):
    assert READERS[to](streamed(dataset.folder, to=to)[0]) == ROWS
    done = in_parts(dataset.folder, tmp_path / f"out.{to}", 200)
    assert READERS[to]((tmp_path / f"out.{to}").read_bytes()) == ROWS
    assert (done.rows, done.records) == (len(ROWS), dataset.manifest.counts.records)
    assert [each.name for each in tmp_path.iterdir()] == [f"out.{to}"]


@pytest.mark.parametrize("to", READERS)
def test_a_document_goes_to_the_file_of_the_shard_in_which_it_starts(to, tmp_path):
    rows = [{"text": "x" * 100}, {"text": "y"}]
    dataset = lm(tmp_path, [row["text"] for row in rows], shards=3)
    in_parts(dataset.folder, f"{tmp_path}/out/", 50, to=to)
    found = {each.name: READERS[to](each.read_bytes()) for each in (tmp_path / "out").iterdir()}
    assert found == {f"train-0000{n}.{to}": own for n, own in enumerate([rows[:1], [], rows[1:]])}


@settings(max_examples=10)
@given(
    texts=st.lists(st.text('a"\n\\=é雪🌾', min_size=1, max_size=60), min_size=4, max_size=8),
    length=st.integers(1, 4),
    compression=st.sampled_from(["none", "none", "gzip"]),
    part_size=st.integers(1, 600),
)
def test_the_same_bytes_for_any_part_size(tmp_path_factory, texts, length, compression, part_size):
    folder = tmp_path_factory.mktemp("parts")
    dataset = lm(folder, texts, length=length, shards=2, compression=compression)
    for to in "text", "jsonl", "csv":
        whole = streamed(dataset.folder, to=to)[0]
        with pytest.MonkeyPatch.context() as patch:  # so that short texts come in fragments
            patch.setattr(documents, "_HELD", 2)
            patch.setattr(fragments, "_SHORTEST", 3)
            in_parts(dataset.folder, folder / "out", part_size, to=to)
        assert (folder / "out").read_bytes() == whole
    assert [row["text"] for row in objects(dataset.folder)] == texts


def test_a_file_comes_back_exactly_though_characters_straddle_shards(tmp_path):
    (book := tmp_path / "book.txt").write_text("磨🌾é" * 40 + "\n\n\tno last newline")
    dataset = build(tmp_path, "lm", book, tokenizer="bytes", length=5, shards=7)
    in_parts(dataset.folder, tmp_path / "back.txt", 60)
    assert (tmp_path / "back.txt").read_bytes() == book.read_bytes()
    assert printed(dataset.folder) == book.read_text()


@pytest.mark.parametrize("indexed", [True, False])
def test_ctrl_texts_run_across_parts(indexed, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text(f"{name}é water " * 8 + "x")
    options = {"tokenizer": "bytes", "control_code": "B", "length": 5, "shards": 3}
    dataset = build(tmp_path, "ctrl", str(tmp_path / "*.txt"), **options)
    source, more = dataset.folder, {}
    if not indexed:
        source, more = f"{source}/*.tfrecord", {"tokenizer": "bytes"}
    in_parts(source, tmp_path / "out.jsonl", 100, **more)
    texts = [row["text"] for row in READERS["jsonl"]((tmp_path / "out.jsonl").read_bytes())]
    assert texts == [(tmp_path / f"{name}.txt").read_text() for name in "ab"]


def test_builds_and_splits_are_streams_of_their_own(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    test = jsonl(tmp_path / "test.jsonl", ROWS[:2])
    options = {
        "tokenizer": "bytes",
        "length": 16,
        "split": f"test={test}",
        "output": tmp_path / "d",
    }
    for night, rows in enumerate([ROWS[2:5], ROWS[5:9]]):
        jsonl(raw / f"{night}.jsonl", rows)
        dataset = build(tmp_path, "lm", raw, **options)
    assert objects(dataset.folder, "--split", "train") == ROWS[2:9]
    assert objects(dataset.folder) == ROWS[2:9] + ROWS[:2]
    assert "--split NAME picks one" in main("decode", dataset.folder).stderr
    wrong = main("decode", dataset.folder, "--split", "tset")
    assert wrong.returncode == 2 and "Did you mean test?" in wrong.stderr


def test_recipe_none_gives_a_datasets_ids(dataset):
    first = objects(dataset.folder, "--recipe", "none")[0]
    assert first == {"text": list(DOCUMENTS[0].encode()[:16])}
    assert objects(dataset.folder, "--text", "text")[0] == {"text": DOCUMENTS[0][:16]}


def test_a_recipes_own_lines(tmp_path):
    (source := tmp_path / "in.libsvm").write_text("1 1:0.5 3:2\n-1 2:0.1\n")
    dataset = build(tmp_path, "sparse", source)
    assert printed(dataset.folder, "--to", "libsvm") == source.read_text()
    in_parts(dataset.folder, tmp_path / "back.libsvm", 10)
    assert (tmp_path / "back.libsvm").read_text() == source.read_text()


def test_an_unknown_format_lists_those_of_the_recipe(dataset):
    result = main("decode", dataset.folder, "--to", "libsvm")
    assert result.returncode == 2 and "text, jsonl, csv, avro, parquet." in result.stderr


def test_a_name_in_gz_is_compressed(dataset, tmp_path):
    in_parts(dataset.folder, tmp_path / "out.jsonl.gz", 500)
    assert READERS["jsonl"](gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes())) == ROWS


def test_a_damaged_index_does_not_stop_decoding(tmp_path):
    dataset = lm(tmp_path, shards=2)
    Path(dataset.folder, "train-00000.tfindex").write_text("0 5\n")
    in_parts(dataset.folder, tmp_path / "out.jsonl", 100)
    assert READERS["jsonl"]((tmp_path / "out.jsonl").read_bytes()) == ROWS


def test_no_input_is_replaced(dataset, tmp_path):
    shard, original = dataset.path(dataset.shards()[1]), dataset.manifest.inputs[0].path
    (tmp_path / "link.txt").symlink_to(shard)
    kept = [shard, original, tmp_path / "link.txt", f"{dataset.folder}/manifest.json"]
    before = [Path(each).read_bytes() for each in kept]
    for source, out in [*((dataset.folder, each) for each in kept), (shard, shard)]:
        result = main("decode", source, "-o", out)
        assert result.returncode == 2 and "Choose another -o" in result.stderr
    assert [Path(each).read_bytes() for each in kept] == before
    assert "for a file per shard" in main("decode", dataset.folder, "-o", tmp_path).stderr


def test_on_beam_with_two_workers(dataset, tmp_path):
    result = cli("decode", dataset.folder, "-o", "a b/out/", "--workers", "2", cwd=tmp_path)
    assert result.returncode == 0 and not result.stdout, result.stderr
    assert result.stderr.startswith("Decoded") and "40 rows" in result.stderr
    files = sorted((tmp_path / "a b/out").iterdir())
    assert [each.name for each in files] == [f"train-0000{n}.txt" for n in range(3)]
    assert "".join(each.read_text() for each in files) == printed(dataset.folder)


def test_a_closed_pipe_ends_quietly_and_streaming_needs_no_beam(tmp_path):
    dataset = lm(tmp_path, ["grain " * 200] * 500, length=512)
    python, *rest = command("decode", dataset.folder)
    pipes = {"stdout": subprocess.PIPE, "stderr": open(log := tmp_path / "log", "w")}  # noqa: SIM115
    with pipes["stderr"], subprocess.Popen([python, "-X", "importtime", *rest], **pipes) as process:
        assert process.stdout.read(6) == b"grain "
        process.stdout.close()
    lines = log.read_text().splitlines()
    assert process.returncode == 0 and all(line.startswith("import time:") for line in lines)
    assert not [line for line in lines if "apache_beam" in line or "| tensorflow" in line]


@pytest.mark.slow
@pytest.mark.parametrize("tokenizer", ["openai-community/gpt2", "bytes"])
@pytest.mark.parametrize("name", ["alice", "moby_dick", "war_and_peace", "tinyshakespeare"])
def test_real_books_come_back_exactly(name, tokenizer, real, tmp_path):
    book = real / "english" / f"{name}.txt"
    dataset = build(tmp_path, "lm", book, tokenizer=tokenizer, length=257, shards=5)
    text = book.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    in_parts(dataset.folder, tmp_path / "back.txt", 100_000)
    assert (tmp_path / "back.txt").read_bytes() == text == streamed(dataset.folder)[0]
    assert "The tokenizer lost nothing." in main("verify", dataset.folder, "--round-trip").stdout


@pytest.mark.parametrize("command", ["decode", "head", "inspect"])
@pytest.mark.parametrize("unknown", ["recipe", "tokenizer"])
def test_a_dataset_of_an_unknown_kind_shows_its_features(command, unknown, tmp_path):
    path = Path(lm(tmp_path, ["abc"], length=4).folder, "manifest.json")
    change = {"recipe": "theirs"} if unknown == "recipe" else {"tokenizer": {"kind": "theirs"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    result = main(command, path.parent)
    assert result.returncode == 0 and f"lacks the {unknown} 'theirs'" in result.stderr
    shown = {"decode": '{"text":[97,98,99,257]}', "head": "97 98 99 257", "inspect": "int64"}
    assert shown[command] in result.stdout
    assert main("verify", path.parent).returncode == 0
