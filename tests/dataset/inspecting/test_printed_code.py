"""The code that `inspect` prints runs as printed, whatever the names and paths hold."""

import gzip
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.dataset.inspecting.foreign import UNSAFE, example, shown, write

NAMES = [
    UNSAFE,
    "",
    "it's",
    'a"b\\',
    "a\nb",
    "词",
    "{x}",
    "#",
    "a b",
    "a_b",
    "_a",
    "a\0b",
    "😀",
    "a[]",
]


def run(*arguments):
    scope = {"print": lambda row: None}
    exec(shown("inspect", "--code", *arguments), scope)
    return list(scope["dataset"].as_numpy_iterator())


@pytest.mark.parametrize("lists", [False, True])
def test_any_feature_name(tmp_path, lists):
    def row(n):
        values = {name: [n] * (1 + n * (place % 2)) for place, name in enumerate(NAMES)}
        return example({}, {name: [values[name]] for name in NAMES}) if lists else values

    scope = {"print": lambda row: None}
    exec(shown("inspect", "--code", write(tmp_path / "a", [row(0), row(1)])), scope)
    last = list(scope["dataset"])[-1]
    sums = {name: int(np.sum(getattr(value, "flat_values", value))) for name, value in last.items()}
    assert sums == {name: 1 + place % 2 for place, name in enumerate(NAMES)}


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize("folder", ['it\'s "{0}" \\ 7\n词 [a]*', os.fsdecode(b"caf\xe9")])
def test_any_path(tmp_path, monkeypatch, folder, count):
    (tmp_path / folder).mkdir()
    for n in range(count):
        path = write(tmp_path / folder / f"x-{n + 1:03}-of-012", [{"n": [n]}])
        path.write_bytes(gzip.compress(path.read_bytes()))
    monkeypatch.chdir(tmp_path)
    assert [row["n"] for row in run(folder)] == list(range(count))


def test_many_shards_take_two_lines_and_a_gap_is_kept(tmp_path):
    for n in range(30):
        write(tmp_path / f"x-{n:02}", [{"n": [n]}])
    assert shown("inspect", "--code", tmp_path).count("/x-") == 1
    (tmp_path / "x-07").unlink()
    assert [row["n"] for row in run(tmp_path)] == [n for n in range(30) if n != 7]


def test_raw_tensors_and_absent_features(tmp_path):
    rows = [{"t": [np.arange(4 * n).tobytes()], "t_shape": [2 * n, 2]} for n in (1, 2)]
    found = run(write(tmp_path / "a", [rows[0] | {"x": [0.5]}, rows[1]]), "--raw", "t:int64")
    assert [row["t"].tolist() for row in found] == [
        np.arange(n).reshape(-1, 2).tolist() for n in (4, 8)
    ]
    assert [row["x"].tolist() for row in found] == [[0.5], []]


def test_examples_among_sequence_examples(tmp_path):
    rows = [example({"n": [1]}), example({"n": [2]}, {"steps": [[3], [4]], "none": []})]
    found = run(write(tmp_path / "a", rows))
    assert [(row["n"], row["steps"].tolist()) for row in found] == [(1, []), (2, [3, 4])]


@pytest.mark.slow
def test_the_end_of_the_summary_runs_as_a_script_from_elsewhere(layout, tmp_path):
    summary = shown("inspect", os.path.relpath(layout("classify").folder))
    (tmp_path / "read.py").write_text(summary[summary.index("# To read it") :])
    output = subprocess.check_output([sys.executable, "read.py"], cwd=tmp_path, text=True)
    assert "'topic': <tf.Tensor: shape=(), dtype=int64, numpy=1>" in output
