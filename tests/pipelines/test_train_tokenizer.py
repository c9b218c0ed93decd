"""train-tokenizer gives the merges of the trainer in tokenizers 0.23."""

import json
import subprocess
from collections import Counter

import pyarrow as pa
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas import limits
from corpusmill.transforms.engine.word_counts import PATTERNS, count_words
from tests import jobs
from tests.dataset.ledgers import ran, refused, write
from tests.engines.servers import engine
from tests.pipelines.samples import STORY

PARAGRAPHS = [{"text": text} for text in STORY.read_text().split("\n\n")]


def trained(inputs, folder, *flags):
    ran("train-tokenizer", inputs, "-o", folder, "--size", 400, *flags)
    return (folder / "tokenizer.json").read_text()


@given(
    st.lists(st.text("a1' s.\n\r\t\xa0\u2003\u3000\x1cр水 ", max_size=20)),
    st.sampled_from(list(PATTERNS)),
)
def test_cutting_at_spaces_changes_no_count(texts, name):
    wanted = Counter(word for text in texts for word in regex.findall(PATTERNS[name], text))
    assert count_words(pa.array(texts, pa.large_string()), PATTERNS[name]) == wanted


def test_it_reads_only_train_after_its_steps_and_for_any_parts(tmp_path):
    (tmp_path / "in").mkdir()
    plain = trained(write(tmp_path / "a.jsonl", PARAGRAPHS), tmp_path / "plain")
    write(tmp_path / "in" / "train.jsonl", [*PARAGRAPHS * 2, {"text": "qq " * 99}])
    write(tmp_path / "in" / "test.jsonl", [{"text": "zz " * 999}])
    flags = ["--dedup", "--where=text NOT LIKE 'qq%'", "--part-size=500"]
    assert trained(tmp_path / "in", tmp_path / "parts", *flags) == plain
    assert sorted(each.name for each in (tmp_path / "parts").iterdir()) == [
        "tokenizer.json",
        "tokenizer_config.json",
    ]
    dataset = jobs.build(tmp_path, "lm", STORY, tokenizer=tmp_path / "plain", length=64)
    assert ran("decode", dataset.folder).stdout == STORY.read_text()
    assert (dataset.kit.tokenizer.size, dataset.kit.tokenizer.eos) == (400, 0)
    assert "Add --overwrite" in refused("train-tokenizer", STORY, "-o", tmp_path / "plain")
    assert "regular expression" in refused(
        "train-tokenizer", STORY, "-o", tmp_path, "--pattern=gpt3"
    )


def test_past_the_limit_the_rarest_words_are_pruned_and_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TRAINING_WORDS", 100)
    words = Counter(regex.findall(PATTERNS["gpt4"], STORY.read_text()))
    least = sorted(words.values())[-101] + 1
    pruned = sum(count < least for count in words.values())
    said = ran("train-tokenizer", STORY, "-o", tmp_path, "--size", 300).stderr
    assert f"{pruned} words seen under {least} times" in said


JUDGE = """
import json, sys
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

texts = [json.loads(line)["text"] for line in open(sys.argv[1])]
ours, theirs = AutoTokenizer.from_pretrained(sys.argv[2]), Tokenizer(models.BPE())
theirs.pre_tokenizer = Tokenizer.from_file(sys.argv[2] + "/tokenizer.json").pre_tokenizer
alphabet, specials = pre_tokenizers.ByteLevel.alphabet(), ["<|end|>", "<|pad|>"]
options = {"initial_alphabet": alphabet, "special_tokens": specials, "show_progress": False}
theirs.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=3000, **options))
assert ours.eos_token_id == 0 and ours(texts[0]).input_ids == theirs.encode(texts[0]).ids
print(theirs.to_str())
"""


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["gpt4", "gpt2", r" ?\p{L}+"])
def test_the_merges_are_those_of_tokenizers(tmp_path, real, pattern):
    rows = [*map(json.loads, (real / "web" / "c4_demo.jsonl").read_text().splitlines())]
    for language in "de", "th":
        articles = json.loads((real / "tables" / f"xquad.{language}.json").read_text())["data"]
        rows += [{"text": x["context"]} for each in articles for x in each["paragraphs"]]
    path, flags = write(tmp_path / "a.jsonl", rows), ["--special=<|end|>", "--special=<|pad|>"]
    folder = tmp_path / "tokenizer"
    ran("train-tokenizer", path, "-o", folder, "--size=3000", f"--pattern={pattern}", *flags)
    ours = json.loads((folder / "tokenizer.json").read_text())["model"]
    judge = [engine("transformers/bin/python"), "-c", JUDGE, path, folder]
    theirs = json.loads(subprocess.check_output(judge))["model"]
    assert (ours["merges"], ours["vocab"]) == (theirs["merges"], theirs["vocab"])
