"""relations, judged by TensorFlow, SciPy and a plain loop, and on real corpora."""

import json
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from tests.jobs import build, rows, shard_bytes
from tests.transforms.recipes.labelled import asset, jsonl, tensorflow_rows
from tests.transforms.recipes.test_relations import comes_back, records

CONTEXT = ("label", "task", "seq_len")


def pair(tokens, first, second, label):
    keys = [f"{role}_{key}" for role in ("subj", "obj") for key in ("start", "end", "type")]
    return {"tokens": tokens, **dict(zip(keys, (*first, *second), strict=True)), "label": label}


def path_marks(heads, spans):
    graph = np.zeros((len(heads) + 1,) * 2)
    graph[range(1, len(heads) + 1), heads] = 1
    steps = shortest_path(graph, directed=False)
    a, b = (min(range(end + 1, start, -1), key=lambda t: steps[0, t]) for start, end in spans)
    return [int(steps[a, t] + steps[t, b] == steps[a, b]) for t in range(1, len(heads) + 1)]


def plain_loop(pairs, most=60):
    counts = Counter(word for row in pairs for word in row["tokens"])
    words = {word: number for number, (word, _) in enumerate(counts.most_common(), 2)}
    types = sorted({row[key] for row in pairs for key in ("subj_type", "obj_type")})
    labels = sorted(
        {r["label"] for r in pairs}, key=lambda x: (x not in ("Other", "no_relation"), x)
    )
    for row in pairs:
        size = len(row["tokens"])
        made = {"label": labels.index(row["label"]), "task": 0, "seq_len": size}
        made["word_ids"] = [words[word] for word in row["tokens"]]
        spans = [(row[f"{role}_start"], row[f"{role}_end"]) for role in ("subj", "obj")]
        for side, role, (start, end) in zip("12", ("subj", "obj"), spans, strict=True):
            kind = types.index(row[f"{role}_type"]) + 1
            made[f"et_ids{side}"] = [kind if start <= at <= end else 0 for at in range(size)]
            away = [*range(-start, 0), *[0] * (end - start + 1), *range(1, size - end)]
            made[f"position_ids{side}"] = [max(-most, min(most, x)) + most + 1 for x in away]
        early, late = sorted(end for _, end in spans)
        made["chunks"] = [1] * (early + 1) + [2] * (late - early) + [3] * (size - late - 1)
        made["spath_ids"] = path_marks(row["heads"], spans) if "heads" in row else [0] * size
        yield made


@st.composite
def parsed_pairs(draw):
    tokens = draw(st.lists(st.sampled_from(["a", "b", "磨", "c d"]), min_size=1, max_size=12))
    order, heads = draw(st.permutations(range(len(tokens)))), [0] * len(tokens)
    for place in range(1, len(tokens)):
        heads[order[place]] = order[place - 1 - draw(st.integers(0, place - 1))] + 1
    span = st.lists(st.integers(0, len(tokens) - 1), min_size=2, max_size=2).map(sorted)
    first, second = ((*draw(span), draw(st.sampled_from("XY"))) for _ in range(2))
    made = pair(tokens, first, second, draw(st.sampled_from(["A", "no_relation", "z"])))
    return made | ({"heads": heads} if draw(st.integers(0, 4)) < 4 else {})


@given(st.lists(parsed_pairs(), min_size=1, max_size=8), st.integers(100, 900), st.integers(1, 40))
def test_any_parts_give_what_a_plain_loop_computes(tmp_path_factory, pairs, part_size, block_size):
    folder = tmp_path_factory.mktemp("relations")
    path = jsonl(folder / "a.jsonl", pairs)
    parted = build(
        folder, "relations", path, max_distance=4, part_size=part_size, block_size=block_size
    )
    assert records(parted) == list(plain_loop(pairs, 4))
    assert shard_bytes(parted) == shard_bytes(build(folder, "relations", path, max_distance=4))
    assert rows(parted) == [{k: v for k, v in row.items() if k != "heads"} for row in pairs]


def through_tensorflow(dataset):
    import tensorflow as tf

    names = ["word_ids", "chunks", "spath_ids"]
    names += [f"{kind}_ids{side}" for kind in ("et", "position") for side in "12"]
    context = {name: tf.io.FixedLenFeature([], tf.int64) for name in CONTEXT}
    if dataset.manifest.job["proto"] == "sequence":
        steps = {name: tf.io.FixedLenSequenceFeature([], tf.int64) for name in names}
        return tensorflow_rows(dataset, context, steps)
    raw = {name: tf.io.FixedLenFeature([], tf.string) for name in names}
    return [
        row | {name: tf.io.decode_raw(row[name], tf.int64).numpy().tolist() for name in names}
        for row in tensorflow_rows(dataset, context | raw)
    ]


@pytest.mark.parametrize("proto", ["sequence", "raw"])
def test_tensorflow_reads_a_long_chain(tmp_path, proto):
    chain = pair(list(map(str, range(130))), (128, 129, "X"), (0, 1, "Y"), "far")
    pairs = [chain | {"heads": list(range(130))}, pair(["0"], (0, 0, "Y"), (0, 0, "Y"), "Other")]
    dataset = build(tmp_path, "relations", jsonl(tmp_path / "a", pairs), proto=proto)
    assert through_tensorflow(dataset) == list(plain_loop(pairs))


def tacred(text):
    for row in json.loads(text):
        ends = ([row[f"{r}_{key}"] for key in ("start", "end", "type")] for r in ("subj", "obj"))
        heads = list(map(int, row["stanford_head"]))
        yield pair(row["token"], *ends, row["relation"]) | {"heads": heads}


def conll04(text):
    for row in json.loads(text):
        found = re.finditer("BI*L|U", "".join(tag[0] for tag in row["tags"]))
        entities = [(m.start(), m.end() - 1, row["tags"][m.start()][2:]) for m in found]
        for each in row["relations"]:
            yield pair(row["tokens"], entities[each["head"]], entities[each["tail"]], each["type"])


def scierc(text):
    for document in map(json.loads, text.splitlines()):
        types = {(start, end): kind for ner in document["ner"] for start, end, kind in ner}
        before = 0
        for tokens, related in zip(document["sentences"], document["relations"], strict=True):
            for a, b, c, d, label in related:
                ends = ((x - before, y - before, types[x, y]) for x, y in ((a, b), (c, d)))
                yield pair(tokens, *ends, label)
            before += len(tokens)


def semeval(text):
    for sentence, label in re.findall(r'(?m)^\d+\t"(.*)"\n(.*)', text):
        tokens, places = [], []
        for token in re.findall(r"</?e[12]>|\w+|\S", sentence):
            if re.fullmatch("</?e[12]>", token):
                places.append(len(tokens) - ("/" in token))
            else:
                tokens.append(token)
        yield pair(tokens, (*places[:2], "ENTITY"), (*places[2:], "ENTITY"), label)


@pytest.mark.parametrize(
    ("name", "read", "count", "classes"),
    [
        ("tacred_sample_train.json", tacred, 20, 2),
        ("conll04_dev.json", conll04, 343, 5),
        ("scierc_dygie_train.json", scierc, 86, 7),
        pytest.param("semeval2010_TEST_FILE_FULL.TXT", semeval, 2717, 19, marks=pytest.mark.slow),
    ],
)
def test_real_corpora(tmp_path, real, name, read, count, classes):
    path = real / "relation" / name
    pairs, dataset = list(read(path.read_text())), build(tmp_path, "relations", path)
    assert (len(pairs), len(asset(dataset, "label.labels.txt"))) == (count, classes)
    assert rows(dataset) == [{k: v for k, v in row.items() if k != "heads"} for row in pairs]
    assert through_tensorflow(dataset) == list(plain_loop(pairs))
    assert shard_bytes(build(tmp_path, "relations", path, part_size=20_000)) == shard_bytes(dataset)
    assert comes_back(dataset)
