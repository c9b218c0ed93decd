import gzip
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas.errors import DataError, UsageError
from tests.jobs import build, main, rows, shard_bytes
from tests.transforms.recipes.tabular import (
    batches_of,
    features,
    fewer,
    notices,
    payloads,
    rejects,
    write,
)

REAL = {
    "heart_scale": 270,
    "agaricus.txt.test": 1611,
    "pytorchltr_qid.txt": 39,
    "sklearn_svmlight_classification.txt": 4,
    "xlearn_criteo.ffm": 200,
    "xdeepfm_val.userid.txt": 100,
}
LIBSVM = "# a title\n+1 3:2.5 \t 1:0 # unsorted\n\n-1\n0.5 7:1e-3 7:2\n"


def sparse(tmp_path, text, **options):
    return build(tmp_path, "sparse", write(tmp_path, "rows.txt", text), **options)


def by_hand(text):
    found = []
    for line in text.splitlines():
        line, _, name = line.partition("#")[0].partition("%")
        if not line.strip():
            continue
        label, *words = line.split()
        row = {"label": float(np.float32(float(label)))}
        if words and words[0].startswith("qid:"):
            row["qid"] = int(words.pop(0)[4:])
        entries = [word.split(":") for word in words]
        row["indices"] = [int(each[-2]) for each in entries]
        row["values"] = [float(np.float32(float(each[-1]))) for each in entries]
        if entries and len(entries[0]) == 3:
            row["fields"] = [int(each[0]) for each in entries]
        found.append(row | ({"id": name.strip()} if name else {}))
    return found


def parsed_by_tensorflow(dataset):
    import tensorflow as tf

    spec = {
        "fm_feat_indices": tf.io.FixedLenFeature([], tf.string),
        "fm_feat_values": tf.io.VarLenFeature(tf.float32),
        "fm_feat_shape": tf.io.FixedLenFeature([2], tf.int64),
        "labels": tf.io.FixedLenFeature([], tf.string),
    }
    for payload in payloads(dataset):
        found = tf.io.parse_single_example(payload, spec)
        yield (
            tf.io.decode_raw(found["fm_feat_indices"], tf.int64).numpy().reshape(-1, 2).tolist(),
            found["fm_feat_values"].values.numpy().tolist(),
            found["fm_feat_shape"].numpy().tolist(),
            tf.io.decode_raw(found["labels"], tf.float32).numpy().tolist(),
        )


def test_tensorflow_reads_entries_in_input_order_with_zeros_kept(tmp_path):
    dataset = sparse(tmp_path, LIBSVM, batch_size=2)
    assert list(parsed_by_tensorflow(dataset)) == [
        ([[0, 2], [0, 0]], [2.5, 0], [2, 7], [1, -1]),
        ([[0, 6], [0, 6]], [np.float32(1e-3), 2], [1, 7], [0.5]),
    ]
    assert dataset.manifest.counts.rows_dropped == {"comment line": 1}


def test_load_gives_a_sorted_sparse_tensor_with_repeats_summed(tmp_path):
    import corpusmill

    [batch] = corpusmill.load(sparse(tmp_path, LIBSVM, batch_size=2).folder, batch_size=2)
    assert batch["fm_feat"].indices.numpy().tolist() == [[0, 0], [0, 2], [2, 6]]
    assert batch["fm_feat"].values.numpy() == pytest.approx([0, 2.5, 2.001])
    assert batch["labels"].numpy().tolist() == [[1], [-1], [0.5]]


@pytest.mark.parametrize("name", REAL)
def test_real_files_decode_to_what_went_in(tmp_path, real, name):
    text = (real / "sparse" / name).read_text()
    dataset = build(tmp_path, "sparse", real / "sparse" / name)
    assert dataset.manifest.counts.records == REAL[name]
    assert rows(dataset) == by_hand(text)
    assert by_hand(main("decode", dataset.folder, "--to", "text").stdout) == by_hand(text)


@pytest.mark.parametrize("name", list(REAL)[:4])
def test_scikit_learn_agrees(tmp_path, real, name):
    from sklearn.datasets import load_svmlight_file

    matrix, labels, qids = load_svmlight_file(real / "sparse" / name, query_id=True)
    dataset = build(tmp_path, "sparse", real / "sparse" / name, batch_size=2000)
    [(indices, values, shape, stored)] = parsed_by_tensorflow(dataset)
    dense = np.zeros(shape, np.float32)
    dense[tuple(np.transpose(indices))] = values
    assert np.array_equal(dense, matrix.toarray().astype(np.float32))
    assert stored == labels.tolist()
    lines = main("decode", dataset.folder, "--to", "libsvm").stdout.encode()
    again, _, qids_again = load_svmlight_file(io.BytesIO(lines), n_features=shape[1], query_id=True)
    assert np.array_equal(again.toarray().astype(np.float32), dense)
    assert qids_again.tolist() == qids.tolist()


def test_the_base_and_the_count_come_from_every_split(tmp_path):
    other = write(tmp_path, "test.txt", "1 0:1 9:1\n")
    dataset = sparse(tmp_path, "1 1:1\n", split=f"test={other}")
    assert next(parsed_by_tensorflow(dataset))[::2] == ([[0, 1]], [1, 10])
    assert "index base is 0" in notices(dataset)
    assert sparse(tmp_path, "1 1:1\n", index_base=0).manifest.facts["features"] == 2


BAD = {
    "1 3": "'3' is not index:value",
    "1 3:": "the value in '3:'",
    "1 :3": "the index in ':3'",
    "1 3: 4": "not index:value",
    "1 3::4": "the index in",
    "1 a:1": "the index in 'a:1'",
    "1 0x10:1": "the index in",
    "1 -2:1": "the index in",
    "1 1.5:1": "the index in",
    "1 99999999999999999999:1": "the index in",
    "1 2:1,5": "the value in",
    "1 2:1e39": "float32",
    "1 2:nan(1)": "the value in",
    "1 2:1 1:2:3": "'1:2:3' is not index:value",
    "1 1:2:3:4": "is not index:value",
    "1,2 3:1": "the label '1,2'",
    "3:1 4:1": "not with a label",
    "1 2:1\x003:1": "a control character",
    "%id": "no label",
    "1 qid:x 2:1": "qid",
    "1 2:1 qid:3": "the index in 'qid:3'",
    "1 qid:3 2:1": "has qid:, unlike",
    "1 1:2:3": "has fields, unlike",
    "1 11:1": "the index 11 is beyond the feature count of 10",
}


@pytest.mark.parametrize("line", BAD)
def test_a_bad_line_is_named_or_set_aside(tmp_path, line):
    text = f"1 1:1\n\n{line}\n0 10:2\n"
    with pytest.raises(DataError, match=BAD[line].replace("(", r"\(")) as caught:
        sparse(tmp_path, text, features=10)
    assert (caught.value.line, caught.value.file[-8:]) == (3, "rows.txt")
    dataset = sparse(tmp_path, text, features=10, on_error="skip", batch_size=2)
    assert rows(dataset) == by_hand("1 1:1\n0 10:2")
    assert [each["line"] for each in rejects(dataset)] == [3]


def test_an_index_is_judged_by_the_base(tmp_path):
    with pytest.raises(DataError, match="line 1: the index 10 is beyond"):
        sparse(tmp_path, "1 10:1\n1 0:1\n", features=10)
    with pytest.raises(DataError, match="line 2: an index is 0"):
        sparse(tmp_path, "1 10:1\n1 0:1\n", index_base=1)


def test_an_addition_keeps_the_base_and_the_count(tmp_path):
    first, out = write(tmp_path, "a.txt", "1 2:1 5:1\n"), tmp_path / "out"
    build(tmp_path, "sparse", first, output=out, on_error="skip")
    more = write(tmp_path, "b.txt", "1 0:1\n1 6:1\n0 3:1\n1 3:1%x\n")
    dataset = build(tmp_path, "sparse", [first, more], output=out, on_error="skip")
    assert [each[::2] for each in parsed_by_tensorflow(dataset)][1:] == [([[0, 2]], [1, 5])]
    assert [each["line"] for each in rejects(dataset)] == [1, 2, 4]


def test_saved_forms_give_the_same_shards(tmp_path):
    clean = shard_bytes(sparse(tmp_path, LIBSVM))
    for data in (
        LIBSVM.replace("\n", "\r\n").encode("utf-8-sig"),
        LIBSVM.encode("utf-16"),
        gzip.compress(LIBSVM.strip().encode()),
    ):
        assert shard_bytes(sparse(tmp_path, data, format="libsvm")) == clean
    with pytest.raises(UsageError, match="libsvm and libffm"):
        sparse(tmp_path, LIBSVM, format="csv")


def test_each_way_back(tmp_path):
    dataset = sparse(tmp_path, "1 1:20:0.1 2:5:1%ID_1\n0\n")
    assert set(features(dataset)) > {"fields", "id"}
    decoded = {to: main("decode", dataset.folder, "--to", to).stdout for to in ("libffm", "libsvm")}
    assert decoded == {"libffm": "1 1:20:0.1 2:5:1%ID_1\n0\n", "libsvm": "1 20:0.1 5:1 # ID_1\n0\n"}
    assert json.loads(main("decode", dataset.folder).stdout.splitlines()[0]) == {
        "label": 1, "fields": [1, 2], "indices": [20, 5], "values": [0.1, 1], "id": "ID_1",
    }  # fmt: skip
    refused = main("decode", sparse(tmp_path, LIBSVM).folder, "--to", "libffm")
    assert (refused.returncode, "no fields" in refused.stderr) == (2, True)


def foreign(tmp_path, indices, values, labels):
    import tensorflow as tf

    example = tf.train.Example()
    feature = example.features.feature
    feature["fm_feat_indices"].bytes_list.value.append(np.array(indices, np.int64).tobytes())
    feature["fm_feat_values"].float_list.value.extend(values)
    feature["fm_feat_shape"].int64_list.value.extend([2, 9])
    feature["labels"].bytes_list.value.append(np.array(labels, np.float32).tobytes())
    with tf.io.TFRecordWriter(str(tmp_path / "fm.tfrecord")) as writer:
        writer.write(example.SerializeToString())
    return main("decode", tmp_path / "fm.tfrecord", "--to", "libsvm")


def test_other_peoples_batches_are_recognised(tmp_path):
    result = foreign(tmp_path, [[1, 4], [0, 0], [1, 2]], [1, 2, 3], [0, 1])
    assert (result.stdout, "sparse" in result.stderr) == ("0 0:2\n1 4:1 2:3\n", True)


@pytest.mark.parametrize(
    "parts", [([[0, 1]], [1, 2], [0, 1]), ([[2, 1]], [1], [0, 1]), ([[0, 1]], [1], [0, 1, 1])]
)
def test_batches_that_disagree_with_themselves_are_refused(tmp_path, parts):
    result = foreign(tmp_path, *parts)
    assert (result.returncode, "--recipe none" in result.stderr) == (1, True)


NUMBERS = st.floats(width=32, allow_nan=False, allow_infinity=False).map(repr) | st.sampled_from(
    ["+1", "-0", ".5", "1."]
)
INDICES = st.integers(0, 50) | st.integers(0, 2**62)


@st.composite
def files(draw):
    fields, qid, ids = draw(st.booleans()), draw(st.booleans()), draw(st.booleans())
    lines = []
    for _ in range(draw(st.integers(1, 8))):
        words = [draw(NUMBERS), *[f"qid:{draw(INDICES)}"] * qid]
        for _ in range(draw(st.integers(fields, 4))):
            words.append(f"{draw(INDICES)}:" * fields + f"{draw(INDICES)}:{draw(NUMBERS)}")
        line = draw(st.sampled_from([" ", "\t", "  "])).join(words) + "%名 1" * ids
        lines.append(line + draw(st.sampled_from(["", " ", " # 1:2 %3"])))
    return lines


@fewer
@given(files(), st.integers(1, 3))
def test_any_file_goes_back(tmp_path, lines, batch_size):
    text = "\n".join(lines)
    dataset = sparse(tmp_path, text, batch_size=batch_size)
    assert rows(dataset) == by_hand(text)
    assert by_hand(main("decode", dataset.folder, "--to", "text").stdout) == by_hand(text)


@fewer
@given(files(), st.lists(st.text("12:. qid%#-e", max_size=9)), st.integers(1, 3), st.randoms())
def test_parts_leave_no_trace(tmp_path, lines, noise, batch_size, random):
    lines = random.sample(lines + noise, len(lines + noise))
    options = {"batch_size": batch_size, "on_error": "skip", "block_size": 4}
    whole = sparse(tmp_path, "\n".join(lines), **options)
    with batches_of(16):
        cut = sparse(tmp_path, "\n".join(lines), part_size=70, **options)
    assert shard_bytes(cut) == shard_bytes(whole)
    assert (cut.manifest.counts, cut.manifest.facts) == (
        whole.manifest.counts,
        whole.manifest.facts,
    )
