import gzip
import re

import numpy as np
import pytest
from rich.cells import cell_len

from corpusmill.dataset.record_file import TFRecordFile
from tests.dataset.every_recipe import cases
from tests.dataset.inspecting.foreign import UNSAFE, example, shown, squeezed, write
from tests.dataset.shards import framed
from tests.jobs import build, main

CHINESE = "河边的磨坊一早就开工，水轮带着石磨转个不停。" * 20


def numbers(text):
    return [int(each) for each in re.findall(r"^record (\d+)", text, re.MULTILINE)]


def test_names_types_lengths_and_values(tmp_path):
    row = {"n": [-7], "x": [0.1, 2.0], "word": ["mill"], "none": None, "empty": []}
    row |= {"image": [b"\x89PNG\r\n\x1a\n" + bytes(2000)]}
    assert squeezed(shown("head", write(tmp_path / "a", [row])))[1:] == [
        "empty int64[0]",
        "image bytes <PNG image, 2.0 kB: 89504e47 0d0a1a0a 00000000 00000000 …>",
        "n int64 -7",
        'word bytes "mill"',
        "x float[2] 0.1 2.0",
        "none empty",
    ]


def test_a_context_list_and_a_feature_list_each_stand_where_they_are(tmp_path):
    lists = {"a": [[3], [2**40]], "b": [[1.5, 2.5], [3.5, 4.5]], "c": [[1], [2, 3]]}
    assert squeezed(shown("head", write(tmp_path / "a", [example({"a": [1, 2]}, lists)])))[1:] == [
        "a int64[2] 1 2",
        f"a[] int64[2] 3 {2**40}",
        "b[] float[2,2] [1.5 2.5] [3.5 4.5]",
        "c[] int64[2,?] [1] [2 3]",
    ]


def test_text_stands_beside_ids_and_padding_is_counted(tmp_path):
    (tmp_path / "a.txt").write_text("Hi\nthere")
    dataset = build(tmp_path, "lm", tmp_path / "a.txt", tokenizer="bytes", length=12)
    assert squeezed(shown("head", dataset.folder))[1:] == [
        f"from {tmp_path / 'a.txt'}:1",
        "text int64[12] 72 105 10 116 104 101 114 101 257 257 257 257",
        "│ Hi↵there<eos>",
        "│ then 3 ids of padding",
    ]
    assert squeezed(shown("head", dataset.folder, "--full"))[3:5] == ["│ Hi", "│ there<eos>"]


def test_labels_and_the_control_code_are_named(layout):
    assert "topic int64 1 → water" in squeezed(shown("head", layout("classify").folder))
    dataset = layout("ctrl")
    assert "control code Books" in squeezed(shown("head", dataset.folder))
    theirs = [dataset.path(dataset.shards()[0]), "--tokenizer", "chars"]
    theirs += ["--vocab", f"{dataset.folder}/assets/vocab.txt"]
    assert "control code Books" in squeezed(shown("head", *theirs))
    assert squeezed(shown("inspect", *theirs))[-40:].count("control code count share") == 1


@pytest.mark.parametrize("name", cases())
def test_every_layout_shows_its_features(layout, name):
    lines = squeezed(shown("head", layout(name).folder, "-n", 99))
    for feature in layout(name).manifest.record_schema.features:
        assert any(line.startswith(f"{feature.key} ") for line in lines)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_at_counts_through_the_files(tmp_path, compress):
    for start in (0, 5):
        path = write(tmp_path / f"part-{start}", [{"n": [n]} for n in range(start, start + 5)])
        path.write_bytes(compress(path.read_bytes()))
    for at, expected in {0: [0, 1, 2], 4: [4, 5, 6], 8: [8, 9], -1: [9], -99: [0, 1, 2]}.items():
        text = shown("head", tmp_path, "--at", at)
        assert numbers(text) == expected
        assert [line for line in squeezed(text) if line[:2] == "n "] == [
            f"n int64 {n}" for n in expected
        ]
    result = main("head", tmp_path, "--at", 10)
    assert result.returncode == 2 and "there is no record 10: there are 10" in result.stderr


def test_at_seeks_through_the_index(layout, monkeypatch):
    dataset, starts, read = layout("lm"), [], TFRecordFile.read

    def spy(self, within):
        starts.append((self.path, within.start))
        return read(self, within)

    monkeypatch.setattr(TFRecordFile, "read", spy)
    last = dataset.shards()[-1]
    with open(dataset.path(last.index)) as index:
        offset = int(index.readlines()[-1].split()[0])
    assert f"{last.name}, offset {offset:,}" in shown("head", dataset.folder, "--at", -1)
    assert starts == [(dataset.path(last), offset)]


def test_raw_tensors_are_unpacked_or_refused(tmp_path):
    path = write(tmp_path / "a", [{"t": [np.arange(4).tobytes()], "t_shape": [2, 2]}])
    assert "t raw int64[2,2] [0 1] [2 3]" in squeezed(shown("head", path, "--raw", "t:int64"))
    for command in ("head", "inspect"):
        for wrong in ("t:int32", "t:int64[4,1]", "t:int64[-1,3]"):
            result = main(command, path, "--raw", wrong)
            assert result.returncode == 1 and "record 0 at offset 0 has 't', but" in result.stderr


def test_the_wrong_tokenizer_is_named(tmp_path):
    path = write(tmp_path / "a", [{"input_ids": [65, 50000]}])
    for command in ("head", "inspect"):
        result = main(command, path, "--tokenizer", "bytes")
        assert result.returncode == 1
        assert "the id 50000" in result.stderr and "another tokenizer" in result.stderr


def test_other_payloads_and_empty_files(tmp_path):
    result = main("head", write(tmp_path / "a", [b"plain words", b"\x00\xff\x1b"]))
    assert "neither Examples nor SequenceExamples" in result.stderr
    assert squeezed(result.stdout)[1::3] == ["│ plain words", "│ \\x00\\xff\\x1b"]
    result = main("head", write(tmp_path / "b.tfrecord", []))
    assert (result.returncode, result.stdout) == (0, "") and "no records" in result.stderr


@pytest.mark.parametrize(
    "arguments", [["head"], ["head", "--full"], ["inspect"], ["inspect", "--json"]]
)
def test_records_cannot_steer_the_terminal(tmp_path, arguments):
    rows = [{UNSAFE: [UNSAFE * 9], "label": [UNSAFE], "two": [UNSAFE] * 2}, UNSAFE.encode()]
    result = main(*arguments, write(tmp_path / "a\x1b[2J", rows))
    assert result.returncode == 0 and "<script>" in result.stdout
    assert not set(result.stdout + result.stderr) & set("\x1b\u202e\x9b")


@pytest.mark.parametrize("width", [40, 80, 120])
def test_lines_fit_the_terminal_and_full_loses_nothing(tmp_path, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    row = {
        "文本": [CHINESE],
        "long/" * 30: list(range(500)),
        "label": ["农业" * 15],
        "w": ["x" * 999],
    }
    path = write(tmp_path / "a", [row])
    full, summary = shown("head", path, "--full"), shown("inspect", path).partition("\n# To")[0]
    for text in (shown("head", path), full, summary):
        assert max(map(cell_len, text.splitlines()[1:])) <= width
    assert CHINESE in re.sub(r"[\s│]", "", full) and " 499\n" in full


def test_damage_is_named_once_the_good_records_are_shown(tmp_path):
    path = write(tmp_path / "a", [{"n": [n]} for n in range(3)])
    path.write_bytes(path.read_bytes()[:-3])
    assert numbers(shown("head", path, "-n", 2)) == [0, 1]
    result = main("head", path)
    assert (result.returncode, numbers(result.stdout)) == (1, [0, 1])
    for each in (result, main("inspect", path)):
        assert re.search(r"/a: record 2 at offset \d+: the file is cut short", each.stderr)


def test_real_vocabularies_give_sentences(real):
    for name, pattern, words in (
        ("bert_pretrain", "vocab.txt", "│ [CLS] for more than a [MASK]"),
        ("t2t_ende", "*.subwords", " the "),
    ):
        folder = real / "tfrecords" / name
        assert words in shown("head", folder, "--tokenizer", *folder.glob(pattern))


def test_a_very_long_list_is_not_read_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr("corpusmill.cli.commands.head.SHOWN_VALUES", 5)
    (path := tmp_path / "shard").write_bytes(framed(example({"n": [7] * 99}, {"s": [[1]] * 99})))
    assert shown("head", path).count("int64[5+]") == 2
    assert shown("head", path, "--full").count("int64[99]") == 2
