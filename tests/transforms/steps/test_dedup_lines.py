"""--dedup-lines leaves one copy of each line, whatever the parts."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import jobs
from tests.dataset.every_recipe import TEMPLATED
from tests.dataset.ledgers import entries, texts, verified, write

LINES = ["Share this page", " share THIS page ", "The mill turns", "Rain fell hard", "Home", ""]


def model(documents):
    seen, kept = set(), []
    for lines in documents:
        left = []
        for line in lines:
            if (key := line.strip().lower()) not in seen or len(line.split()) < 2:
                left.append(line)
            seen.add(key)
        text = "\n".join(left)
        kept += [text] * bool(text.strip() if len(left) < len(lines) else text)
    return kept


@settings(max_examples=max(settings().max_examples // 4, 1))
@given(
    st.lists(st.lists(st.sampled_from(LINES), min_size=1, max_size=4), max_size=9),
    st.integers(0, 9),
)
def test_the_first_copy_stays_across_parts_and_builds(tmp_path_factory, drawn, cut):
    folder, documents = tmp_path_factory.mktemp("lines"), [["A first line"], *drawn]
    (folder / "in").mkdir()
    for name, some in ("a", documents[: cut + 1]), ("b", documents[cut + 1 :]):
        write(folder / "in" / f"{name}.jsonl", [{"text": "\n".join(lines)} for lines in some])
        options = {"dedup_lines": 2, "part_size": 60, "output": folder / "out"}
        dataset = jobs.build(folder, "documents", folder / "in", **options)
    assert texts(jobs.rows(verified(dataset))) == model(documents)


def test_a_held_out_copy_stays_and_what_is_left_is_deduplicated(tmp_path):
    train = [
        "Cookies help us\nRye",
        "Rye",
        "Cookies help us",
        "水车整夜转动着\n甲",
        "水车整夜转动着\n乙",
    ]
    test = write(tmp_path / "held.jsonl", [{"text": "Oats\nCookies help us"}])
    path = write(tmp_path / "a.jsonl", [{"text": text} for text in train])
    options = {"tokenizer": "bytes", "packing": "none", "split": f"test={test}", "dedup": True}
    dataset = jobs.build(tmp_path, "lm", path, dedup_lines=3, **options)
    assert texts(jobs.rows(dataset)) == ["Rye", "水车整夜转动着\n甲", "乙"]
    assert texts(jobs.rows(dataset, "test")) == ["Oats\nCookies help us"]
    fates = Counter(each["fate"] for each in entries(dataset))
    assert fates == {"written": 4, "duplicate": 1, "repeated lines": 1}
    assert dataset.manifest.counts.notes["repeated lines removed"] == 3


@pytest.mark.parametrize("recipe", ["chat", "seq2seq"])
def test_it_works_within_each_text_of_a_row(tmp_path, recipe):
    pairs = [(f"Question {n}?", f"Answer {n}.\nHope this helps") for n in range(2)]
    rows = [{"prompt": a, "completion": b} for a, b in pairs]
    sides = {"tokenizer": "bytes", "inputs": "prompt", "targets": "completion"}
    options = TEMPLATED if recipe == "chat" else sides
    dataset = jobs.build(
        tmp_path, recipe, write(tmp_path / "a.jsonl", rows), dedup_lines=1, **options
    )
    first, second = map(str, jobs.rows(dataset))
    assert "Hope this" in first and "Answer 1." in second and "Hope this" not in second
