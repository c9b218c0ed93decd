"""examples/mixture.py, against one process that reads the same stream and is never stopped."""

import json
import runpy
import subprocess
import sys
import zlib
from itertools import islice

import numpy as np
import pytest

import corpusmill
from corpusmill.dataset.dataset import Dataset
from tests.conftest import ROOT

EXAMPLE = ROOT / "examples" / "mixture.py"


@pytest.fixture
def made(tmp_path):
    story = (ROOT / "examples" / "data" / "mill.txt").read_text()
    files = {
        "english/mill.txt": story,
        "web/pages.jsonl": "".join(
            json.dumps({"text": f"Page {n}. {story[n : n + 200]}"}) + "\n" for n in range(50)
        ),
        "chinese/news_dev.txt": "".join(f"面粉价格上涨第{n}天\t3\n" for n in range(200)),
    }
    for name, text in files.items():
        (tmp_path / "corpora" / name).parent.mkdir(parents=True)
        (tmp_path / "corpora" / name).write_text(text)
    return tmp_path / "corpora"


@pytest.mark.slow
@pytest.mark.parametrize("corpora", ["made", "real"])
def test_two_killed_processes_resume_on_the_very_next_batch(request, tmp_path, corpora):
    out, example = tmp_path / "out", runpy.run_path(str(EXAMPLE))
    command = [sys.executable, EXAMPLE, request.getfixturevalue(corpora), out]
    subprocess.run(command, check=True, timeout=600)
    shares = Dataset.find(str(out / "data")).manifest.counts.shares()
    assert shares == pytest.approx({"books": 0.5, "web": 0.3, "chinese": 0.2}, abs=0.01)

    steps, scores, losses = example["STEPS"], np.zeros((258, 258)), []
    stream = corpusmill.stream(out / "data", batch_size=example["BATCH"])
    batches = [batch["text"] for batch in islice(stream, steps)]
    for ids in batches:
        loss, gradient = example["learn"](scores, ids)
        scores -= example["RATE"] * gradient
        losses.append(loss)
    assert losses[-1] < 0.8 * losses[0]
    np.testing.assert_allclose(example["checkpoint"](out)[1], scores, atol=1e-6)

    for rank in 0, 1:
        _, *runs = (out / f"rank{rank}.log").read_text().split("start ")
        before, after = ([line.split()[:2] for line in run.splitlines()] for run in runs)
        resumed = int(after[0][0])
        assert 0 < resumed < steps
        assert len(before[1:]) in (resumed, resumed + 1)  # the kill may fall within a step
        halves = (np.split(ids, 2)[rank] for ids in batches)
        expected = [[str(n), f"{zlib.crc32(ids.tobytes()):08x}"] for n, ids in enumerate(halves)]
        assert before[1 : resumed + 1] + after[1:] == expected
