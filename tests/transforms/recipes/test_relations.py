import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError, UsageError
from tests.jobs import build, main, rows, shard_bytes
from tests.transforms.recipes.labelled import asset, jsonl, notices, rejects

TOKENS = ["Mira", "Holt", "runs", "the", "mill", "."]
SPANS = {"subj_start": 0, "subj_end": 1, "obj_start": 4, "obj_end": 4}
DECODED = {"tokens": TOKENS, **SPANS, "subj_type": "Who", "obj_type": "Firm", "label": "runs"}
TACRED = {"token": TOKENS, **SPANS, "subj_type": "Who", "obj_type": "Firm", "relation": "runs"}
SPERT = {
    "tokens": TOKENS,
    "entities": [{"type": "Who", "start": 0, "end": 2}, {"type": "Firm", "start": 4, "end": 5}],
    "relations": [{"type": "runs", "head": 0, "tail": 1}],
}
TAGGED = {"tokens": TOKENS, "relations": SPERT["relations"]}
DYGIE = {
    "sentences": [["Dawn", "."], TOKENS],
    "ner": [[], [[2, 3, "Who"], [6, 6, "Firm"]]],
    "relations": [[], [[2, 3, 6, 6, "runs"]]],
}
READY = {
    "word_ids": [7, 3, 2, 0],
    "et_ids1": [5, 0, 0, 0],
    "et_ids2": [0, 0, 9, 0],
    "label": [0, 0, 1],
}
SEMEVAL = (
    '1\t"The <e1>mill wheel</e1>\'s <e2>axle</e2> broke."\nPart(e2,e1)\nComment: none\n\n'
    '2\t"A <e2>sack</e2> of<e1>rye</e1>"\nOther\nComment:\n\n'
)


def relations(tmp_path, given, **options):
    return build(tmp_path, "relations", jsonl(tmp_path / "a.jsonl", given), **options)


def records(dataset, split="train"):
    found = corpusmill.records(dataset.folder, split)
    return [{name: value.tolist() for name, value in record.items()} for record in found]


def comes_back(dataset):
    checked = main("verify", dataset.folder, "--round-trip")
    return "Every row comes back" in checked.stdout + checked.stderr


@pytest.mark.parametrize("proto", ["sequence", "raw"])
def test_the_features_of_one_pair(tmp_path, proto):
    row = TACRED | {"stanford_head": ["2", "3", "0", "5", "3", "3"]}
    dataset = relations(tmp_path, [row], max_distance=3, proto=proto)
    assert records(dataset) == [
        {
            "label": 0,
            "task": 0,
            "seq_len": 6,
            "word_ids": [2, 3, 4, 5, 6, 7],
            "et_ids1": [2, 2, 0, 0, 0, 0],
            "et_ids2": [0, 0, 0, 0, 1, 0],
            "position_ids1": [4, 4, 5, 6, 7, 7],
            "position_ids2": [1, 1, 2, 3, 4, 5],
            "chunks": [1, 1, 2, 2, 2, 3],
            "spath_ids": [0, 1, 1, 0, 1, 0],
        }
    ]
    assert asset(dataset, "et_ids.labels.txt") == ["<none>", "Firm", "Who"]
    assert rows(dataset) == [DECODED]
    assert comes_back(dataset)


@pytest.mark.parametrize(
    "row",
    [
        DECODED,
        SPERT,
        DYGIE,
        TAGGED | {"tags": ["B-Who", "L-Who", "O", "O", "U-Firm", "O"]},
        TAGGED | {"tags": ["B-Who", "I-Who", "O", "O", "B-Firm", "B-Firm"]},
        TAGGED | {"tags": ["I-Who", "I-Who", "O", "O", "I-Firm", "I-Who"]},
        {f" {name.title()}": value for name, value in TACRED.items()},
    ],
    ids=["decoded", "spert", "dygie", "bilou", "bio", "iob1", "other case"],
)
def test_every_form_gives_the_same_record(tmp_path, row):
    dataset = relations(tmp_path, [row])
    assert shard_bytes(dataset) == shard_bytes(relations(tmp_path, [TACRED]))
    assert "no dependency heads" in notices(dataset)


def test_parquet_and_the_names_of_formats(tmp_path):
    pq.write_table(pa.Table.from_pylist([SPERT]), tmp_path / "a.parquet")
    assert rows(build(tmp_path, "relations", tmp_path / "a.parquet")) == [DECODED]
    assert rows(relations(tmp_path, [DYGIE], format="dygie")) == [DECODED]


@pytest.mark.parametrize(
    "data",
    [
        SEMEVAL.encode(),
        SEMEVAL.replace("\n", "\r\n").encode("utf-16"),
        SEMEVAL.replace("\n\n", "\n").replace("\t", " ").strip().encode("utf-8-sig"),
    ],
    ids=["clean", "windows", "no blank lines"],
)
@pytest.mark.parametrize("form", [None, "semeval"])
def test_semeval_text(tmp_path, data, form):
    (tmp_path / "TRAIN.TXT").write_bytes(data)
    dataset = build(tmp_path, "relations", tmp_path / "TRAIN.TXT", format=form)
    first, second = rows(dataset)
    assert first["tokens"] == ["The", "mill", "wheel", "'", "s", "axle", "broke", "."]
    assert [first[name] for name in SPANS] == [1, 2, 5, 5]
    assert (second["tokens"], second["subj_start"]) == (["A", "sack", "of", "rye"], 3)
    assert asset(dataset, "label.labels.txt") == ["Other", "Part(e2,e1)"]
    assert records(dataset)[1]["et_ids1"] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("Other\n", "", "no relation follows"), ("<e2>sack", "sack", "once"), ("rye", "", "no words")],
)
def test_broken_semeval_text_names_its_line(tmp_path, old, new, message):
    (tmp_path / "a").write_text(SEMEVAL.replace(old, new))
    with pytest.raises(DataError, match=f"line 5: .*{message}"):
        build(tmp_path, "relations", tmp_path / "a")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (TACRED | {"obj_end": 6}, "spans tokens 4 to 6"),
        (TACRED | {"subj_start": -1}, "spans tokens -1 to 1"),
        (TACRED | {"subj_start": None}, "where its two entities are"),
        (TACRED | {"relation": " "}, "label is empty"),
        (TACRED | {"relation": None}, "no relation"),
        (TACRED | {"relation": [1, 1]}, "not one-hot"),
        (TACRED | {"subj_type": ""}, "entity type is empty"),
        (TACRED | {"token": "Mira runs"}, "Expected array"),
        (TACRED | {"heads": [2, 3, 1, 0, 4, 4]}, "form a cycle"),
        (TACRED | {"heads": [1, 0, 2, 2, 2, 2]}, "form a cycle"),
        (TACRED | {"heads": [7, 0, 2, 2, 2, 2]}, "outside its sentence"),
        (TACRED | {"heads": [0]}, "1 heads for 6 tokens"),
        (TACRED | {"chunks": ["NP"] * 5 + [""]}, "chunk tag is empty"),
        (TACRED | {"spath_ids": [0]}, "1 spath_ids for 6"),
        (TACRED | {"seq_len": 7}, "seq_len is 7"),
        (SPERT | {"relations": [{"type": "x", "head": -1, "tail": 1}]}, "joins entities -1"),
        (TAGGED | {"tags": ["Boss"] * 6}, "not a BIO"),
        (DYGIE | {"relations": [[], [[0, 0, 6, 6, "x"]]]}, "its sentence has"),
        (DYGIE | {"ner": [[]]}, "ner has 1 list"),
        ({"text": "Mira"}, "its columns are text"),
    ],
)
def test_a_bad_row_names_its_line_or_is_set_aside(tmp_path, row, message):
    with pytest.raises(DataError, match=f"a.jsonl, line 2: .*{message}"):
        relations(tmp_path, [TACRED, row, TACRED])
    dataset = relations(tmp_path, [TACRED, row, TACRED], on_error="skip")
    assert rows(dataset) == [DECODED, DECODED]
    assert [each["line"] for each in rejects(dataset)] == [2]


def test_negatives_are_the_other_ordered_pairs(tmp_path):
    lonely = SPERT | {"relations": []}
    plain = relations(tmp_path, [SPERT, lonely])
    assert plain.manifest.counts.rows_dropped == {"no entity pair": 1}
    dataset = relations(tmp_path, [SPERT, lonely], negatives=True)
    found = [(row["subj_start"], row["label"]) for row in rows(dataset)]
    assert found == [(0, "runs"), (4, "no_relation"), (0, "no_relation"), (4, "no_relation")]
    assert [record["label"] for record in records(dataset)] == [1, 0, 0, 0]
    assert comes_back(dataset)


def test_negatives_take_the_class_that_the_input_or_the_file_has(tmp_path):
    dataset = relations(tmp_path, [SPERT, TACRED | {"relation": "NA"}], negatives=True)
    assert [row["label"] for row in rows(dataset)] == ["runs", "NA", "NA"]
    (tmp_path / "ids").write_text('{"none": 0, "owns": 1, "runs": 2}')
    dataset = relations(tmp_path, [SPERT], negatives=True, labels=tmp_path / "ids")
    assert [record["label"] for record in records(dataset)] == [2, 0]
    numbered = SPERT | {"relations": [{"type": 2, "head": 0, "tail": 1}]}
    dataset = relations(
        tmp_path, [numbered, SPERT | {"relations": []}], negatives=True, labels=tmp_path / "ids"
    )
    assert [record["label"] for record in records(dataset)] == [2, 0, 0, 0]
    (tmp_path / "ids").write_text("runs\n")
    with pytest.raises(UsageError, match="needs a no-relation class"):
        relations(tmp_path, [SPERT], negatives=True, labels=tmp_path / "ids")


def test_a_row_with_too_many_pairs_is_refused(tmp_path):
    row = {"tokens": ["a"] * 2000, "tags": ["U-X"] * 2000}
    with pytest.raises(DataError, match=f"line 1: .* limit is {limits.PAIR_TOKENS:,}"):
        relations(tmp_path, [row], negatives=True)


def test_chunk_tags_heads_from_0_and_two_roots(tmp_path):
    tags = ["B-NP", "I-NP", "B-VP", "B-NP", "I-NP", "O"]
    first = TACRED | {"chunks": tags, "heads": [1, 2, -1, 4, 2, 2]}
    dataset = relations(tmp_path, [first, first | {"heads": [2, 0, 2, 5, 0, 5]}])
    assert [each["chunks"] for each in records(dataset)] == [[1, 3, 2, 1, 3, 4]] * 2
    assert [each["spath_ids"] for each in records(dataset)] == [[0, 1, 1, 0, 1, 0], [0] * 6]
    assert dataset.manifest.counts.notes == {"pairs with no dependency path": 1}
    with pytest.raises(DataError, match="only 1 of 2 pairs come with chunk tags"):
        relations(tmp_path, [first, TACRED])


def test_ready_features_pass_through(tmp_path):
    row = READY | {"chunks": [4, 4, 2**40, 0], "seq_len": 3, "task": 6}
    dataset = relations(tmp_path, [row])
    [record] = records(dataset)
    assert {name: record[name] for name in row} == row | {"label": 2}
    assert record["position_ids2"] == [59, 60, 61, 62]
    assert rows(dataset) == [row | {"label": 2}]
    assert comes_back(dataset)


def test_ready_word_ids_never_clash_with_a_vocabulary(tmp_path):
    with pytest.raises(DataError, match="would clash"):
        relations(tmp_path, [READY, TACRED])
    (tmp_path / "v").write_text("\n".join(TOKENS))
    dataset = relations(tmp_path, [READY], vocab=tmp_path / "v")
    assert [row["tokens"] for row in rows(dataset)] == [[".", "Holt", "Mira", "<pad>"]]
    assert main("verify", dataset.folder, "--round-trip").returncode == 0
    with pytest.raises(DataError, match="word_ids holds 8"):
        relations(tmp_path, [READY | {"word_ids": [8, 1, 1, 1]}], vocab=tmp_path / "v")


def test_tasks_share_words_and_have_their_own_labels(tmp_path):
    (tmp_path / "sem").write_text(SEMEVAL)
    split = {
        "who.test": jsonl(tmp_path / "test", [TACRED | {"relation": "owns", "token": ["Eve"] * 6}]),
        "sem.train": tmp_path / "sem",
        "who.train": jsonl(tmp_path / "train", [TACRED]),
    }
    dataset = build(tmp_path, "relations", [], split=split)
    assert asset(dataset, "task.labels.txt") == ["who", "sem"]
    assert asset(dataset, "who.label.labels.txt") == ["owns", "runs"]
    assert asset(dataset, "et_ids.labels.txt") == ["<none>", "ENTITY", "Firm", "Who"]
    assert [(r["task"], r["label"]) for r in records(dataset, "sem.train")] == [(1, 1), (1, 0)]
    assert records(dataset, "who.test")[0]["word_ids"] == [1] * 6
    assert asset(dataset, "vocab.txt")[2:4] == ["mill", "."]
    assert rows(dataset, "who.train") == [DECODED | {"task": "who"}]
    assert comes_back(dataset)
    jsonl(tmp_path / "train", [TACRED | {"task": 1}])
    with pytest.raises(DataError, match="train, line 1: the row's task is not 0"):
        build(tmp_path, "relations", [], split=split)


@pytest.mark.parametrize("new", [{"relation": "a"}, {"subj_type": "a"}, {"chunks": ["a"] * 6}])
def test_an_addition_keeps_labels_types_and_tags(tmp_path, new):
    options = {"output": tmp_path / "out", "on_error": "skip"}
    old = TACRED | ({"chunks": ["O"] * 6} if "chunks" in new else {})
    jsonl(tmp_path / "in/1", [old])
    build(tmp_path, "relations", tmp_path / "in", **options)
    jsonl(tmp_path / "in/2", [old | new, old])
    dataset = build(tmp_path, "relations", tmp_path / "in", **options)
    assert rows(dataset) == [DECODED, DECODED]
    assert "'a' is new" in rejects(dataset)[0]["reason"]


def test_length_cuts_sentences_and_never_entities(tmp_path):
    dataset = relations(tmp_path, [TACRED, TACRED | {"obj_end": 5}], length=5)
    assert rows(dataset) == [DECODED | {"tokens": TOKENS[:5]}]
    assert records(dataset)[0]["seq_len"] == 5
    assert dataset.manifest.counts.tokens_dropped == {"entity beyond --length": 6, "truncated": 1}


def test_any_token_comes_back(tmp_path):
    tokens = ["New York", "", "a\nb", "<unk>", "磨坊", " "]
    assert rows(relations(tmp_path, [TACRED | {"token": tokens}]))[0]["tokens"] == tokens


def test_dedup_goes_by_content_and_not_by_id(tmp_path):
    given = [TACRED | {"id": 1}, TACRED | {"id": 2}, TACRED | {"obj_start": 3}]
    assert [row["obj_start"] for row in rows(relations(tmp_path, given, dedup=True))] == [4, 3]


@pytest.mark.parametrize("options", [{"tokenizer": "bytes"}, {"stop_words": "stop.txt"}])
def test_options_that_would_move_the_tokens_are_refused(tmp_path, options):
    with pytest.raises(UsageError, match="would change the tokens"):
        relations(tmp_path, [TACRED], **options)


def test_the_commands_read_it(tmp_path):
    folder = relations(tmp_path, [TACRED | {"relation": "manages"}]).folder
    assert json.loads(main("decode", folder).stdout) == DECODED | {"label": "manages"}
    assert "manages" in main("head", folder).stdout


def test_a_value_that_means_no_label_moves_no_id(tmp_path):
    given = [TACRED | {"relation": label} for label in (0, -1, 1)]
    assert "--unlabelled -1" in notices(relations(tmp_path, given))
    dataset = relations(tmp_path, given, unlabelled=-1)
    assert [record["label"] for record in records(dataset)] == [0, -1, 1] and comes_back(dataset)
