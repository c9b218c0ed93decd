"""Padding never reaches a loss: a tiny model's is the same over a batch and over its rows."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.schemas.errors import UsageError
from tests import jobs
from tests.conftest import ROOT
from tests.dataset.ledgers import documents, ran, texts, verified, whole, write
from tests.pipelines.samples import GPT2

SMOL, ROBERTA = "HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/roberta-base"
TEXTS = ["Hi", "The mill turns all night long", "Rain fell"]
ROWS = [
    {
        "text": text,
        "label": n % 2,
        "words": text.split(),
        "tags": ["B", *["O"] * text.count(" ")],
        "messages": [{"role": "user", "content": "Say"}, {"role": "assistant", "content": text}],
    }
    for n, text in enumerate(TEXTS)
]
# The recipe, its options, and those by which each record is as long as what it holds.
CASES = {
    "lm window": ("lm", {"tokenizer": GPT2, "length": 32}, {"length": 12}),
    "lm": ("lm", {"tokenizer": GPT2, "packing": "none"}, {}),
    "chat packed": (
        "chat",
        {"tokenizer": SMOL, "packing": "best-fit", "length": 60},
        {"packing": "none"},
    ),
    "chat": ("chat", {"tokenizer": SMOL}, {}),
    "tag": ("tag", {"tokenizer": ROBERTA}, {}),
    "classify": ("classify", {"tokenizer": ROBERTA}, {}),
}
WEIGHTS = np.random.default_rng(0).normal(size=(97, 97))


def loss(recipe, ids, mask, labels):
    """Summed over a batch. Each token sees the mean of all that the mask lets through."""
    states = WEIGHTS[ids % 97]
    pooled = (states * mask[..., None]).sum(1) / mask.sum(1)[:, None]
    logits = pooled if recipe == "classify" else states + pooled[:, None]
    if recipe in ("lm", "chat"):
        logits, labels = logits[:, :-1], labels[:, 1:]
    chances = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    return -(
        np.take_along_axis(chances, labels[..., None] % 97, -1)[..., 0] * (labels != -100)
    ).sum()


def batch_loss(recipe, batch):
    name = "input_ids" if recipe == "tag" else "text"
    ids, mask = batch[name], batch[f"{name}_mask"]
    own = batch.get("labels", batch.get("label"))
    return loss(
        recipe, ids, mask, np.where(batch.get("loss_mask", mask), ids, -100) if own is None else own
    )


def rows_loss(recipe, rows):
    """With no mask at all."""
    total = 0
    for row in rows:
        ids = np.array([row.get("input_ids", row.get("text", row.get("text[]")))])
        labels = row.get(
            "labels", row.get("label", np.where(row.get("loss_mask", 1), ids[0], -100))
        )
        total += loss(recipe, ids, np.ones_like(ids), np.array([labels]))
    return total


@pytest.mark.parametrize("case", CASES)
def test_a_padded_batch_has_the_loss_of_its_rows(tmp_path, case):
    recipe, options, unpadded = CASES[case]
    path = write(tmp_path / "a.jsonl", ROWS)
    exact = jobs.build(tmp_path, recipe, path, **options | unpadded)
    assert "padding tokens" not in exact.manifest.counts.notes
    wanted = pytest.approx(rows_loss(recipe, corpusmill.records(exact.folder)))
    for container in "tfrecord", "parquet":
        dataset = jobs.build(tmp_path, recipe, path, container=container, **options)
        size = dataset.manifest.counts.records
        for more in {}, {"pad_to": 70}:
            loaded = next(
                corpusmill.load(dataset.folder, batch_size=size, **more).as_numpy_iterator()
            )
            streamed = next(corpusmill.stream(dataset.folder, batch_size=size, **more))
            assert batch_loss(recipe, loaded) == wanted and batch_loss(recipe, streamed) == wanted
    assert rows_loss(recipe, pq.read_table(dataset.path(dataset.shards()[0])).to_pylist()) == wanted


def test_each_feature_is_padded_with_its_own_value(tmp_path):
    path = write(tmp_path / "a.jsonl", ROWS)
    tags = jobs.build(tmp_path, "tag", path, tokenizer=ROBERTA).folder
    first = next(corpusmill.load(tags, batch_size=2).as_numpy_iterator())
    assert [first[name][0, -1] for name in ("input_ids", "labels", "input_ids_mask")] == [
        1,
        -100,
        0,
    ]
    lm = jobs.build(tmp_path, "lm", path, tokenizer=GPT2, packing="none").folder
    assert (
        next(corpusmill.stream(lm, batch_size=3, pad_to=9))["text"][:, -1].tolist() == [50256] * 3
    )


def test_a_dataset_of_format_1_is_masked_too():
    folder = ROOT / "tests" / "fixtures" / "format-1" / "lm"
    notes = json.loads((folder / "manifest.json").read_text())["counts"]["notes"]
    masks = [record["text_mask"] for record in corpusmill.records(folder, None)]
    assert np.count_nonzero(np.array(masks) == 0) == notes["padding tokens"] > 0


@pytest.mark.parametrize("container", ["tfrecord", "parquet"])
def test_the_gaps_that_removals_leave_are_masked_and_are_not_in_parquet(tmp_path, container):
    rows = documents("a", 6)
    options = {"tokenizer": "bytes", "id": "id", "length": 100, "container": container}
    dataset = jobs.build(tmp_path, "lm", write(tmp_path / "a.jsonl", rows), **options)
    for gone in "a1", "a3":
        ran("remove", dataset.folder, "--id", gone)
    left = texts(rows[::2] + rows[5:])
    wanted = [each for text in left for each in (*text.encode(), 257)]
    [record], [loaded] = (
        corpusmill.records(dataset.folder),
        corpusmill.load(dataset.folder).as_numpy_iterator(),
    )
    for each in record, loaded:
        assert each["text"][each["text_mask"] == 1].tolist() == wanted
    assert texts(whole(verified(dataset))) == left
    if container == "parquet":
        assert pq.read_table(dataset.path(dataset.shards()[0]))["input_ids"].to_pylist() == [wanted]


def test_a_saved_state_resumes_exactly_and_a_bare_step_is_refused(tmp_path):
    options = {"tokenizer": "bytes", "length": 8, "output": tmp_path / "out"}
    inputs = [write(tmp_path / "a.jsonl", documents("a", 9))]
    folder = jobs.build(tmp_path, "lm", inputs, **options).folder
    batches = corpusmill.stream(folder, batch_size=4, epochs=1)
    next(batches)
    state = json.loads(json.dumps(batches.state_dict()))
    wanted = [batch["text"].tolist() for batch in batches]
    jobs.build(tmp_path, "lm", [*inputs, write(tmp_path / "b.jsonl", documents("b", 9))], **options)
    for how in {"state": state}, {"start": 1, "build": 1}:
        resumed = corpusmill.stream(folder, batch_size=4, epochs=1, **how)
        assert [batch["text"].tolist() for batch in resumed] == wanted
    with pytest.raises(UsageError, match=r"(?s)several builds.*state="):
        corpusmill.stream(folder, batch_size=4, start=1)
    with pytest.raises(UsageError, match="saved with the seed 0"):
        corpusmill.stream(folder, batch_size=4, seed=1, state=state)
    other = jobs.build(tmp_path, "lm", inputs, tokenizer="bytes", length=8).folder
    with pytest.raises(UsageError, match="saved with the data"):
        corpusmill.stream(other, batch_size=4, state=state)
    jobs.build(tmp_path, "lm", inputs, overwrite=True, **options)
    with pytest.raises(UsageError, match="build 1 was overwritten"):
        corpusmill.stream(folder, batch_size=4, state=state)
