"""The ledger on real books, split into paragraphs with ids."""

import re

import pytest

import corpusmill
from tests.dataset.ledgers import digests, entries, lm, ran, texts, traced, verified, whole, write

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("packing", ["concat", "best-fit"])
def test_every_record_traces_to_its_text_and_a_paragraph_can_go(real, tmp_path, packing):
    books = {}
    for name in "alice", "moby_dick", "war_and_peace":
        text = (real / "english" / f"{name}.txt").read_text("utf-8-sig")
        rows = [{"id": f"{name}-{n}", "text": x} for n, x in enumerate(re.split(r"\n\n+", text))]
        books[str(write(tmp_path / f"{name}.jsonl", rows))] = rows
    options = {"tokenizer": "openai-community/gpt2", "length": 128, "packing": packing}
    options |= {"dedup": True, "shuffle": True, "holdout": "test=0.05", "shards": 8}
    dataset = verified(lm(tmp_path, list(books), part_size="500KB", **options))
    distinct = list(dict.fromkeys(filter(None, (x for b in books.values() for x in texts(b)))))
    assert texts(whole(dataset)) == distinct

    # All the ids of a record, but for its padding, are those that its rows' lines give there.
    tokenizer = dataset.kit.tokenizer
    expected = {
        split: [[tokenizer.eos] * 128 for _ in range(count)]
        for split, count in dataset.manifest.splits.items()
    }
    written = [each for each in entries(dataset) if each["fate"] == "written"]
    lines = [books[each["file"]][each["line"] - 1] for each in written]
    assert [each["id"] for each in written] == [each["id"] for each in lines]
    for entry, ids in zip(written, tokenizer.encode(texts(lines)).to_pylist(), strict=True):
        ids.append(tokenizer.eos)
        for n, at, size in zip(entry["records"], entry["starts"], entry["sizes"], strict=True):
            expected[entry["split"]][n][at : at + size], ids = ids[:size], ids[size:]
    for split, records in expected.items():
        assert [x["text"].tolist() for x in corpusmill.records(dataset.folder, split)] == records

    [row] = (each for each in lines if "Call me Ishmael" in each["text"])
    held = len(traced(dataset, "--id", row["id"])[0]["records"])
    ran("remove", dataset.folder, "--id", row["id"])
    after = verified(dataset)
    assert texts(whole(after)) == [text for text in distinct if text != row["text"]]
    assert "Call me Ishmael" not in ran("decode", after.folder).stdout
    assert 1 <= len(digests(after).items() - digests(dataset).items()) <= held
