"""tag: each word's tag stands on its first piece, and none is shifted or lost in silence."""

import json
import subprocess

import pytest

from corpusmill.schemas.errors import DataError
from tests import jobs
from tests.engines.servers import engine
from tests.transforms.recipes.conversations import lines_of, records_of, small_model
from tests.transforms.tokenizers import kinds

ROW = {"words": ["Ann", "don't", "ab"], "tags": ["B-PER", "O", "B-LOC"]}
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "An", "##n", "##s", "don", "'", "t", "ab"]


def build(folder, rows, **options):
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY))
    options.setdefault("tokenizer", folder / "vocab.txt")
    return jobs.build(folder, "tag", lines_of(folder, rows), **options)


def test_the_layout(tmp_path):
    dataset = build(tmp_path, [ROW, {"tokens": ["ab"], "ner_tags": ["O"]}])
    assert records_of(dataset) == [
        {"input_ids": [2, 4, 5, 7, 8, 9, 10, 3], "labels": [-100, 2, -100, 0, -100, -100, 1, -100]},
        {"input_ids": [2, 10, 3], "labels": [-100, 0, -100]},
    ]
    assert dataset.assets["labels.labels.txt"] == b"O\nB-LOC\nB-PER\n"
    assert jobs.rows(dataset)[0] == ROW


@pytest.mark.parametrize("kind", ["bytes", "whitespace", "byte-level", "spaced", "sentencepiece"])
def test_each_kind_of_tokenizer_gives_the_words_back(tmp_path, kind):
    (tmp_path / "spm").write_bytes(kinds.sentencepiece_model())
    model = small_model(tmp_path, spaced=kind == "spaced")
    names = {"byte-level": model, "spaced": model, "sentencepiece": tmp_path / "spm"}
    rows = [ROW, {"words": ["</s>", "1", "a.b"], "tags": ["O", "O", "O"]}]
    dataset = build(tmp_path, rows, tokenizer=names.get(kind, kind))
    assert jobs.rows(dataset) == rows
    assert "Every row comes back" in jobs.main("verify", dataset.folder, "--round-trip").stdout


def test_a_word_with_no_piece_keeps_its_tag_or_is_refused(tmp_path):
    row = {"words": ["ab", "\u200b", "", "ab"], "tags": ["A", "B", "C", "D"]}
    dataset = build(tmp_path, [row])
    assert jobs.rows(dataset) == [row | {"words": ["ab", "[UNK]", "[UNK]", "ab"]}]
    assert dataset.manifest.counts.notes["words with no piece, written as unknown"] == 2
    with pytest.raises(DataError, match="line 2: the word '' has no piece"):
        build(tmp_path, [ROW, row], tokenizer="bytes")


def test_a_long_sentence_is_dropped_or_cut_between_words(tmp_path):
    rows = [ROW, {"words": ["ab"], "tags": ["O"]}, {"words": ["t't't"], "tags": ["O"]}]
    dropped = build(tmp_path, rows, length=6)
    assert jobs.rows(dropped) == rows[1:2]
    assert dropped.manifest.counts.rows_dropped == {"too long": 2}
    cut = build(tmp_path, rows, length=6, too_long="truncate")
    assert jobs.rows(cut) == [{"words": ["Ann"], "tags": ["B-PER"]}, rows[1]]
    assert cut.manifest.counts.notes["words cut off with their tags"] == 2
    assert cut.manifest.counts.rows_dropped == {"too long": 1}
    assert jobs.main("verify", cut.folder, "--round-trip").returncode == 0


def test_integer_tags_keep_their_values_and_may_be_named(tmp_path):
    rows = [{"w": ["ab", "ab"], "t": [2, 0]}]
    (tmp_path / "names.txt").write_text("O\nB\nI\n")
    named = build(tmp_path, rows, words="w", tags="t", labels=tmp_path / "names.txt")
    assert records_of(named)[0]["labels"] == [-100, 2, 0, -100]
    assert jobs.rows(named)[0]["tags"] == ["I", "O"]
    assert jobs.rows(build(tmp_path, rows, words="w", tags="t"))[0]["tags"] == [2, 0]


def test_an_addition_keeps_the_ids_and_refuses_a_new_tag(tmp_path):
    (inputs := tmp_path / "in").mkdir()
    options = {"tokenizer": "bytes", "output": tmp_path / "out"}
    for name, tag in ("a", "O"), ("b", "B-LOC"):
        lines_of(inputs, [ROW | {"tags": [tag, *ROW["tags"][1:]]}], f"{name}.jsonl")
        dataset = jobs.build(tmp_path, "tag", inputs, **options)
    assert [row["tags"][0] for row in jobs.rows(dataset)] == ["O", "B-LOC"]
    lines_of(inputs, [ROW], "c.jsonl")
    with pytest.raises(DataError, match="the tag 'B-PER' is new"):
        jobs.build(tmp_path, "tag", inputs, **options)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"tags": ["O"]}, "3 words and 1 tag"),
        ({"tags": ["O", None, "O"]}, "not a list of texts"),
        ({"tags": ["O", "", "O"]}, "the tag is empty"),
        ({"words": "Ann don't ab"}, "not a list of texts"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, why):
    with pytest.raises(DataError, match=f"line 2: .*{why}"):
        build(tmp_path, [ROW, ROW | change])


def test_plain_text_is_read_as_conll(tmp_path):
    (tmp_path / "eng.train").write_text("Ann NNP B-PER\nran VBD O\n")
    dataset = jobs.build(tmp_path, "tag", tmp_path / "eng.train", tokenizer="bytes", tags="2")
    assert jobs.rows(dataset) == [{"words": ["Ann", "ran"], "tags": ["NNP", "VBD"]}]


JUDGE = """
import json, sys
from transformers import AutoTokenizer
name, sentences = json.load(sys.stdin)
tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
made = tokenizer(sentences, is_split_into_words=True)
print(json.dumps([[ids, made.word_ids(n)] for n, ids in enumerate(made["input_ids"])]))
"""
MODELS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base")


def sentences_of(path):
    found, universal = [], path.suffix == ".conllu"
    for block in path.read_text().strip().split("\n\n"):
        lines = [line.split("\t") for line in block.split("\n")]
        pairs = [(x[1], x[3]) for x in lines if x[0].isdigit()] if universal else lines
        found.append({"words": [x[0] for x in pairs], "tags": [x[1] for x in pairs]})
    return found


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_real_files_align_as_in_transformers_and_come_back(real, tmp_path, model):
    kinds.ready(model)
    paths = [real / "tags" / name for name in ("en_ewt-ud-dev.conllu", "wnut17_dev.conll")]
    rows = [row for path in paths for row in sentences_of(path)]
    dataset = jobs.build(tmp_path, "tag", paths, tokenizer=model)
    asked = json.dumps([model, [row["words"] for row in rows]]).encode()
    judged = subprocess.check_output([engine("transformers/bin/python"), "-c", JUDGE], input=asked)
    decoded, tokenizer, whole = jobs.rows(dataset), dataset.kit.tokenizer, 0
    assert len(rows) == 3010 and [row["tags"] for row in decoded] == [row["tags"] for row in rows]
    both = zip(rows, decoded, records_of(dataset), json.loads(judged), strict=True)
    for row, back, record, (ids, owners) in both:
        if len(set(owners) - {None}) < len(row["words"]):  # transformers loses such a word
            assert tokenizer.unk in record["input_ids"]
            continue
        firsts = [w is not None and w not in owners[:n] for n, w in enumerate(owners)]
        assert record["input_ids"] == ids
        assert [label != -100 for label in record["labels"]] == firsts
        whole += back == row
    print(model, whole)
    assert whole == 3010 if "/roberta" in model else whole > 2850
