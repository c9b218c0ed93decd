import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, pre_tokenizers

from corpusmill.transforms.tokenizers.helpers import seams
from tests.transforms.tokenizers.kinds import ALL, GPT2, T5, hub_file, load, prose, ready

fewer = settings(max_examples=settings().max_examples // 5)
RUNS = ("a", "ab", "hello", "-", "=-", " ", "\n", "a ", "0", "123", "磨", "磨坊", "。", " \n")


def mixed(seed):
    rng = random.Random(seed)
    stretches = [
        prose(rng, 200),
        rng.choice(RUNS) * rng.randrange(300, 700),
        "".join(rng.choices("0123456789", k=700)),
        "".join(rng.choices(["the", "mill", "er", "a", "a"], k=300)),
        "".join(rng.choices(["北京", "天安门", "我", "爱", "研究生", "命", "，", "。"], k=400)),
    ]
    return "".join(rng.sample(stretches, 3))


def cuts(tokenizer, text, step=1):
    found = [0]
    while (place := tokenizer.find_cut(text, found[-1] + step)) is not None:
        found.append(place)
    return found[1:]


def assert_seams(tokenizer, text, places):
    bounds = zip([0, *places], [*places, len(text)], strict=True)
    fragments = tokenizer.encode([text[a:b] for a, b in bounds])
    assert fragments.flatten().equals(tokenizer.encode([text]).flatten())


@pytest.mark.parametrize("name", ALL)
@fewer
@given(st.integers(0, 1 << 32))
def test_fragments_have_the_tokens_of_the_whole(name, seed):
    tokenizer, text = ready(name), mixed(seed)
    assert_seams(tokenizer, text, cuts(tokenizer, text, step=90))


@pytest.mark.parametrize("name", [GPT2, "fastbpe", "whitespace"])
@fewer
@given(st.integers(0, 1 << 32), st.integers(256, 1200), st.integers(0, 300))
def test_two_readers_of_overlapping_windows_agree(name, seed, start, slack):
    tokenizer, text = ready(name), mixed(seed)
    place, origin = tokenizer.find_cut(text, start), start - 256
    if place is None:
        assert tokenizer.find_cut(text[origin:], 256) is None
        return
    assert tokenizer.find_cut(text[origin : place + 256 + slack], 256) == place - origin
    assert tokenizer.find_cut(text[origin : place + 255], 256) is None
    assert tokenizer.find_cut(text, place) == place


@pytest.mark.parametrize("run", RUNS)
def test_a_run_gives_no_false_seam(run):
    for lead in range(4):
        text = "x" * lead + run * (1500 // len(run))
        assert_seams(ready(GPT2), text, cuts(ready(GPT2), text, step=101))


def test_digits_counted_off_in_threes_give_no_false_seam(tmp_path):
    file = Tokenizer.from_file(hub_file(GPT2))
    threes = pre_tokenizers.Split(Regex(r"\p{N}{1,3}"))
    file.pre_tokenizer = pre_tokenizers.Sequence([threes, file.pre_tokenizer])
    file.save(tmp_path / "tokenizer.json")
    tokenizer = load(tmp_path)
    text = "".join(random.Random(0).choices("0123456789", k=6000))
    assert_seams(tokenizer, text, cuts(tokenizer, text))


def test_a_lone_space_is_preferred_and_then_chinese_punctuation():
    rng = random.Random(0)
    chinese = "".join(rng.choices(["北京", "天安门", "我", "爱", "研究", "。"], k=1500))
    spaced = " ".join(chinese[n : n + 30] for n in range(0, len(chinese), 30))
    assert {spaced[place] for place in cuts(ready(GPT2), spaced)} == {" "}
    assert {chinese[place] for place in cuts(ready(GPT2), chinese)} == {"。"}
    assert len(cuts(ready(GPT2), chinese.replace("。", ""))) > 3
    assert cuts(ready(T5), chinese) == []


@pytest.mark.parametrize("name", ["whitespace", "fastbpe"])
def test_lines_with_no_spaces_are_cut_at_their_ends(name):
    text = "".join(random.Random(0).choices(["磨坊", "主", "，", "a", "\n"], k=2000))
    places = cuts(ready(name), text)
    assert len(places) > 3
    assert_seams(ready(name), text, places)


@pytest.mark.parametrize("bits", [["a"], ["a "], ["ab", "c ", "d\n", "。"], list("abcdefgh")])
def test_a_search_that_finds_nothing_tries_few_places(bits):
    text, calls = "".join(random.Random(0).choices(bits, k=20_000)), []

    def no_tokens(batch):
        calls.append(batch)
        return ready("bytes").encode([""] * len(batch))

    assert seams.find_seam(text, 256, no_tokens) is None
    assert len(calls) < len(text) / 100
