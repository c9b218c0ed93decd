import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill
from corpusmill.dataset.stream_order import Order
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Feature, Schema
from tests.dataset.decoding.files import jsonl, lm
from tests.dataset.every_recipe import build_layout
from tests.dataset.shards import write_dataset
from tests.jobs import build

SCHEMA = Schema((Feature("n", "int64", 1, scalar=True), Feature("x", "int64", tokens=True)))


def numbered(folder, start, stop):
    rows = [{"n": [n], "x": [7] * (n % 11)} for n in range(start, stop)]
    return write_dataset(folder, SCHEMA, rows[:9], [], rows[9:])


@pytest.fixture
def path(tmp_path):
    return numbered(tmp_path / "a", 0, 600)


def first(count, *data, **options):
    batches = islice(corpusmill.stream(*data, **options), count)
    return [{name: each.tolist() for name, each in batch.items()} for batch in batches]


def numbers(batches):
    return [n for batch in batches for n in batch["n"]]


def test_each_epoch_is_a_new_permutation(path):
    found = numbers(first(999, path, batch_size=16, epochs=2))
    assert sorted(found[:600]) == sorted(found[600:]) == list(range(600))
    assert found[:600] != found[600:]
    assert numbers(first(2, path, batch_size=16, seed=1)) != found[:32]
    assert len(corpusmill.stream(path, batch_size=16, epochs=1)) == 37


def test_the_order_never_changes():
    """Checkpoints of earlier releases depend on it."""
    datasets, found = Order([10, 1000], [1, 3], seed=5).records(10**12, 8)
    assert (datasets.tolist(), found.tolist()) == (
        [1, 1, 1, 0, 1, 1, 1, 0],
        [544, 394, 661, 9, 403, 857, 10, 6],
    )


@pytest.mark.parametrize("options", [{}, {"pad_to": 12, "pad_value": -1}])
@pytest.mark.parametrize("world_size", [2, 8])
def test_ranks_share_the_same_global_batches(path, tmp_path, world_size, options):
    data = {path: 2, numbered(tmp_path / "b", 1000, 1020): 1}
    whole = first(3, data, batch_size=8, **options)
    ranks = [
        first(3, data, batch_size=8, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    for step, batch in enumerate(whole):
        assert batch == {
            name: [row for each in ranks for row in each[step][name]] for name in batch
        }
        width = options.get("pad_to") or max(n % 11 for n in batch["n"])
        padding = [options.get("pad_value", 0)] * width
        assert batch["x"] == [([7] * (n % 11) + padding)[:width] for n in batch["n"]]


@pytest.mark.parametrize("start", [0, 10**9])
def test_a_step_is_all_that_resuming_needs(path, start):
    batches = first(70, path, batch_size=4, start=start)
    assert first(2, path, batch_size=4, start=start + 65) == batches[65:67]
    stream = corpusmill.stream(path, batch_size=4, start=start)
    next(stream)
    assert stream.step == start + 1
    assert next(pickle.loads(pickle.dumps(stream)))["n"].tolist() == batches[1]["n"]
    assert stream[9]["n"].tolist() == batches[9]["n"]
    assert stream.records_at(start + 9) == [(path, n) for n in batches[9]["n"]]


@given(
    sources=st.lists(st.tuples(st.integers(1, 40), st.floats(0.05, 9)), min_size=1, max_size=4),
    cut=st.integers(0, 300),
)
def test_any_mixture_keeps_its_shares_and_repeats_evenly(sources, cut):
    sizes, weights = zip(*sources, strict=True)
    order = Order(sizes, weights, seed=0)
    datasets, found = order.records(0, 300)
    assert np.array_equal(order.records(cut, 300 - cut), (datasets[cut:], found[cut:]))
    for number, (size, weight) in enumerate(sources):
        own = Counter(found[datasets == number].tolist())
        assert abs(own.total() - 300 * weight / sum(weights)) < len(sources)
        times = [own.pop(n, 0) for n in range(size)]
        assert not own and max(times) - min(times) <= 1


def test_a_record_is_as_likely_at_any_position():
    epochs = Order([20], [1], seed=0).records(0, 20 * 4000)[1].reshape(-1, 20)
    counts = np.array([np.bincount(column, minlength=20) for column in epochs.T])
    assert ((counts - 200) ** 2 / 200).sum() < 480  # chi-squared of 361 degrees, at p = 0.0001


def test_a_mixture_ends_before_a_dataset_repeats(path, tmp_path):
    data = {path: 0.75, numbered(tmp_path / "b", 1000, 1020): 0.25, "unread": 0}
    found = numbers(first(99, data, batch_size=4, epochs=1))
    assert len(set(found)) == 80 and set(found) > set(range(1000, 1020))


@pytest.mark.parametrize("name", ["classify", "table", "table-sequence", "relations", "sparse"])
def test_a_batch_holds_the_records_padded(tmp_path, name):
    folder = build_layout(tmp_path, name).folder
    records, stream = corpusmill.records(folder), corpusmill.stream(folder, batch_size=1)
    for step in range(len(records)):
        record = records[stream.records_at(step)[0][1]]
        for key, batched in next(stream).items():
            if key not in record:
                assert key.endswith("_mask") and batched.sum() == len(record[key[:-5]])
                continue
            flat = record[key] if isinstance(record[key], list) else [record[key]]
            values = [value for each in flat for value in np.ravel(np.array(each, batched.dtype))]
            assert list(filter(None, batched.ravel())) == list(filter(None, values))
    assert next(corpusmill.stream(folder, batch_size=len(records))).keys() >= records[0].keys()


def test_a_pinned_build_outlasts_an_addition(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    options = {"tokenizer": "bytes", "packing": "none", "output": (out := tmp_path / "d")}
    jsonl(raw / "1.jsonl", [{"text": "a" * n} for n in range(1, 9)])
    build(tmp_path, "lm", raw, **options)
    before, shown = first(5, out, batch_size=3), repr(corpusmill.records(out))
    jsonl(raw / "2.jsonl", [{"text": "b" * 20}])
    build(tmp_path, "lm", raw, **options)
    assert first(5, out, batch_size=3, build=1) == before != first(5, out, batch_size=3)
    assert repr(corpusmill.records(out, build=1)) == shown
    assert len(corpusmill.records(out, build=2)) == 9
    for wrong in 0, 3, "1":
        with pytest.raises(UsageError, match="Give a build from 1 to 2"):
            corpusmill.records(out, build=wrong)
    build(tmp_path, "lm", raw / "2.jsonl", overwrite=True, **options)
    build(tmp_path, "lm", raw, **options)
    with pytest.raises(UsageError, match=r"build 1 was overwritten\nGive a build from 3 to 4"):
        corpusmill.stream(out, batch_size=3, build=1)
    assert [len(corpusmill.records(out, build=n)) for n in (3, 4)] == [1, 9]


def test_datasets_that_do_not_go_together(path, tmp_path):
    words = [lm(tmp_path, [text], tokenizer="whitespace").folder for text in ("a b", "c d")]
    with pytest.raises(UsageError, match=r"vocab\.txt is not that of the other"):
        corpusmill.stream(dict.fromkeys(words, 1), batch_size=1)
    with pytest.raises(UsageError, match="its features or their lengths"):
        corpusmill.stream({path: 1, words[0]: 1}, batch_size=1)
    with pytest.raises(UsageError, match="several datasets need weights"):
        corpusmill.stream(words, batch_size=1)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"batch_size": 0}, "batch_size cannot be 0"),
        ({"world_size": 3}, "cannot be shared evenly"),
        ({"rank": 1}, "there is no rank 1"),
        ({"start": -1}, "start cannot be -1"),
        ({"seed": None}, "seed cannot be None"),
        ({"pad_value": 0.5}, "cannot be padded with 0.5"),
    ],
)
def test_wrong_arguments(path, options, said):
    with pytest.raises(UsageError, match=said):
        corpusmill.stream(path, **{"batch_size": 4, **options})


def test_an_error_does_not_end_the_stream(path):
    stream = corpusmill.stream(path, batch_size=4, pad_to=2)
    for _ in range(2):
        with pytest.raises(DataError, match="pad_to is 2"):
            next(stream)
