"""--score gives the model's own figure, and --top the exact share."""

import json
import math

import fasttext
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusmill.schemas.errors import CorpusmillError, DataError, UsageError
from corpusmill.transforms.readers import batch
from tests import jobs
from tests.dataset.ledgers import ran, texts, write
from tests.engines.trainers import beside_trainers
from tests.pipelines.samples import STORY
from tests.transforms.steps.models import sales_talk, train_classifier

TEXTS = [*STORY.read_text().split("\n\n")[1:6], *map(sales_talk, range(3))]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train_classifier(tmp_path_factory.mktemp("model"))


def test_a_score_is_fasttexts_own_and_the_page_shows_texts_along_it(tmp_path, model):
    path = write(tmp_path / "a.jsonl", [{"text": text} for text in TEXTS])
    dataset = jobs.build(tmp_path, "documents", path, score=f"q={model}:prose")
    judge = fasttext.load_model(str(model))
    for row in jobs.rows(dataset):
        labels, chances = judge.predict(row["text"].replace("\n", " "), k=2)
        assert row["q"] == pytest.approx(chances[labels.index("__label__prose")], abs=0.001)
    ran("inspect", dataset.folder, "--html", tmp_path / "page.html")
    section = (tmp_path / "page.html").read_text().split('<section class="score">')[1]
    listed = section.split("</section>")[0]
    assert "<svg" in listed and any(text[:20] in listed for text in TEXTS[5:])

    kept = jobs.build(
        tmp_path,
        "table",
        path,
        text="text",
        tokenizer="bytes",
        score=f"q={model}:prose",
        where="q > 0.5",
    )
    assert jobs.rows(kept) == [{"text": text} for text in TEXTS[:5]]


def test_a_wrong_model_or_label_is_refused_and_a_changed_model_is_noticed(tmp_path, model):
    path = write(tmp_path / "a.jsonl", [{"text": text} for text in TEXTS])
    for argument, why in [
        (f"q={model}", "needs a label\n.*one of prose, sales"),
        (f"q={model}:prse", "Did you mean prose"),
        (f"q={path}:prose", "not a fastText model"),
        (f"q={tmp_path}/absent.bin:prose", "no file or folder"),
        (str(model), "NAME=MODEL"),
    ]:
        with pytest.raises(UsageError, match=why):
            jobs.build(tmp_path, "documents", path, score=argument)
    out = jobs.build(tmp_path, "documents", path, score=f"q={model}:prose").folder
    with pytest.raises(CorpusmillError, match="the model of --score q has changed"):
        other = train_classifier(tmp_path, seed=1)
        jobs.build(tmp_path, "documents", path, score=f"q={other}:prose", output=out)


SCORES = st.none() | st.floats(allow_nan=False) | st.sampled_from([0.5, 0.5 + 1e-16, -0.0, 0, 2])


@settings(max_examples=max(settings().max_examples // 3, 1))
@given(st.lists(SCORES, min_size=1, max_size=30), st.integers(1, 100), st.sampled_from([90, 9999]))
def test_top_keeps_the_exact_share_and_the_earliest_of_ties(tmp_path_factory, scores, share, size):
    folder = tmp_path_factory.mktemp("top")
    path = write(folder / "a.jsonl", [{"text": str(n), "q": q} for n, q in enumerate(scores)])
    options = {"tokenizer": "bytes", "packing": "none", "part_size": size}
    dataset = jobs.build(folder, "lm", path, top=f"q={share}%", **options)
    ranked = sorted(range(len(scores)), key=lambda n: math.inf if scores[n] is None else -scores[n])
    wanted = sorted(ranked[: -(-share * len(scores) // 100)])
    assert texts(jobs.rows(dataset)) == list(map(str, wanted))


def test_an_addition_keeps_the_first_builds_threshold(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "BATCH_BYTES", 100)
    (tmp_path / "in").mkdir()
    options = {"top": "q=0.25", "output": tmp_path / "out"}
    for name, scores in ("a", range(-20, 0)), ("b", [-6, -5, 7, 8, 9]):
        write(tmp_path / "in" / f"{name}.jsonl", [{"text": "t", "q": q} for q in scores])
        dataset = jobs.build(tmp_path, "documents", tmp_path / "in", **options)
    assert [row["q"] for row in jobs.rows(dataset)] == [-5, -4, -3, -2, -1, -5, 7, 8, 9]
    write(tmp_path / "in" / "c.jsonl", [{"text": "t", "q": "high"}])
    with pytest.raises(DataError, match="needs a number in 'q'"):
        jobs.build(tmp_path, "documents", tmp_path / "in", **options)


NEURAL = """
import json, sys, transformers
from corpusmill.cli import main
from pyarrow.parquet import read_table

name, path, out = sys.argv[1:]
flags = [f"--score=q={name}:POSITIVE", "--workers=2"]
assert main(["build", "documents", path, "-o", out, *flags]) == 0
rows = read_table(f"{out}/train-00000.parquet").to_pylist()
judge = transformers.pipeline("text-classification", name, top_k=None, truncation=True)
wanted = [{x["label"]: x["score"] for x in judge(row["text"])[0]}["POSITIVE"] for row in rows]
print(json.dumps([[row["q"] for row in rows], wanted]))
"""


@pytest.mark.slow
def test_a_neural_score_is_that_of_transformers(tmp_path):
    rows = [{"text": text} for text in [*TEXTS, "A fine film. " * 300]]
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    path = write(tmp_path / "a.jsonl", rows)
    found, wanted = json.loads(beside_trainers(NEURAL, name, path, tmp_path / "out"))
    assert found == pytest.approx(wanted, abs=0.001) and min(found) < 0.5 < max(found)
