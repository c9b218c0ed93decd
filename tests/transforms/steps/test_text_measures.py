"""The array code under the curation steps, against plain loops and SciPy."""

import random
import string
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from corpusmill.transforms.steps import near_dedup
from corpusmill.transforms.steps.helpers.words import plain_words, written_words
from corpusmill.transforms.steps.near_dedup import clusters
from corpusmill.transforms.steps.near_dedup.minhash import band_keys
from corpusmill.transforms.steps.quality_filter import rules
from corpusmill.transforms.steps.quality_filter.repetition import repeated_ngrams


def words_of(draw, count):
    return ["".join(draw.choices(string.ascii_lowercase, k=6)) for _ in range(count)]


@pytest.mark.parametrize(
    ("text", "words"),
    [  # as spaCy splits them
        ("Hello, world...", ["Hello", ",", "world", "..."]),
        (
            "It's $1,000.50 (or 3-4%).",
            ["It", "'s", "$", "1,000.50", "(", "or", "3", "-", "4", "%", ")", "."],
        ),
        ("Dr. Who, e.g. well-known", ["Dr.", "Who", ",", "e.g.", "well", "-", "known"]),
        ("see https://a.org/b-c?d=e now", ["see", "https://a.org/b-c?d=e", "now"]),
    ],
)
def test_a_punctuation_mark_is_a_word(text, words):
    assert written_words([text]).lengths.tolist() == list(map(len, words))


def test_plain_words_ignore_case_accents_punctuation_and_width_and_no_vowel():
    def hashes(text, **options):
        return plain_words([text], **options).hashes.tolist()

    assert hashes("Café—ＯＦﬁCE,\0 “hy\xadphen”! ёж ά") == hashes("cafe office hyphen еж α")
    assert hashes("我们喜欢磨坊 สวัสดีครับ") == hashes("我们 喜欢 磨坊 สวัสดี ครับ")
    assert len(set(hashes("cafe face 한국 한글 मेल मूल ปา ป่า かき かぎ 12 13"))) == 12
    sums = [tuple(hashes(f"is 12 {sign} 7", operators=True)) for sign in "+-*/,"]
    assert len(set(sums)) == 5 and hashes("well-known", operators=True) == hashes("well known")


@given(st.lists(st.text(), max_size=5))
def test_a_text_is_measured_alike_in_any_batch(texts):
    words, keys = written_words(texts), band_keys(texts)
    for row, text in enumerate(texts):
        assert words.hashes[words.rows == row].tolist() == written_words([text]).hashes.tolist()
        assert keys[row].tolist() == band_keys([text])[0].tolist()


def test_a_long_text_is_cut_between_words():
    words = words_of(random.Random(0), 30_000)
    found = written_words(["short", " ".join(words)])
    assert found.hashes[1:].tolist() == written_words(words).hashes.tolist()
    assert found.total().tolist() == [1, 30_000]


@given(
    st.lists(st.lists(st.sampled_from(["a", "bb", "cccc"]), max_size=60), min_size=1, max_size=3)
)
def test_repeated_runs_are_those_that_a_loop_finds(texts):
    found = repeated_ngrams(written_words(list(map(" ".join, texts))), range(2, 4), 6)
    for row, words in enumerate(texts):
        for n in range(2, 7):
            runs = [" ".join(words[at : at + n]) for at in range(len(words) - n + 1)]
            if n < 4:
                wanted = sum(len(run) * count for run, count in Counter(runs).most_common(1))
            else:
                wanted = at = 0
                while at < len(runs):
                    again = runs[at] in runs[:at]
                    wanted += again * len(runs[at].replace(" ", ""))
                    at += n if again else 1
            assert found[n][row] == wanted


@pytest.mark.parametrize("shared", [33, 41, 47])
def test_pairs_match_as_often_as_the_curve_says(shared):
    draw = random.Random(shared)
    words = words_of(draw, 5000)
    firsts = [draw.choices(words, k=54) for _ in range(2000)]
    seconds = [each[: shared + 4] + draw.choices(words, k=50 - shared) for each in firsts]
    left, right = (band_keys(list(map(" ".join, side))) for side in (firsts, seconds))
    expected = 1 - (1 - (shared / (100 - shared)) ** 8) ** 14
    assert (left == right).any(axis=1).mean() == pytest.approx(expected, abs=0.03)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=50))
def test_clusters_are_scipys_components(pairs):
    edges = np.array(pairs, np.int64).reshape(-1, 2)
    labels = connected_components(coo_array((np.ones(len(edges)), edges.T), (41, 41)))[1].tolist()
    wanted = [[row, labels.index(label)] for row, label in enumerate(labels)]
    assert clusters.followers(edges).tolist() == [pair for pair in wanted if pair[0] != pair[1]]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=50))
def test_thinned_pairs_give_the_same_clusters_with_train_and_without(pairs):
    rows = np.array(pairs, np.int64).reshape(-1, 2)
    ranks = rows | near_dedup.TRAINED * (rows % 3 == 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(near_dedup, "_LEAST_THINNED", 64)
        [[(_, data)]] = near_dedup.thin_pairs(("0", map(bytes, np.array_split(ranks, 7))))
    thinned = np.frombuffer(data, np.int64).reshape(-1, 2)
    assert len(thinned) <= len(ranks)
    for least_left_out in near_dedup.TRAINED, near_dedup.NEW:
        before, after = (each[each.max(axis=1) < least_left_out] for each in (ranks, thinned))
        assert clusters.followers(after).tolist() == clusters.followers(before).tolist()


def test_the_hashes_that_datasets_store_do_not_change():
    text = "Le Café du moulin, ouvert en 1902, sert 磨坊 pain et thé chaque matin."
    assert band_keys([text, "Short"])[:, [0, 13]].tolist() == [
        [2847942056924741361, 16612829534345459091],
        [12173980967927456418, 459736855497585584],
    ]
    assert plain_words([text]).ngrams(12)[1][0] == 14213546676730659330


@given(st.lists(st.text("ab1 .!-\n\n\0\x1c\x85é日本", max_size=40), min_size=1, max_size=5))
def test_a_rules_quick_bound_never_passes_a_text_that_its_measure_fails(texts):
    batch = rules.Texts(texts, [rules.Language()] * len(texts))
    bounded = [rule for each in rules.RULES.values() for rule in each if rule.bound]
    assert bounded
    for rule in bounded:
        assert not rule.breaks(rule.measure(batch), batch.each(rule.bound)).any(), rule.name
