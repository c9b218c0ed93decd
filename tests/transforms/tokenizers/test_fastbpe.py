import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.tokenizers import fastbpe
from corpusmill.transforms.tokenizers.fastbpe.fastbpe_codes import Codes, read_entries
from corpusmill.transforms.tokenizers.helpers.word_cache import WordCache
from tests.transforms.tokenizers.kinds import fetch, ids_of, load, prose, ready, texts
from tests.transforms.tokenizers.reference import PlainFastBpe, learn, write_model

PLAIN = PlainFastBpe(*learn())


@given(st.lists(texts, max_size=6))
def test_ids_equal_the_plain_loop(batch):
    assert ready("fastbpe").encode(batch).to_pylist() == [PLAIN.encode(text) for text in batch]


@given(st.randoms(use_true_random=True), st.sampled_from([1, 4, 12]))
def test_many_new_words_equal_the_plain_loop_in_any_size_of_cache(rng, bits):
    codes, vocab = learn()
    cache = WordCache(Codes(codes, read_entries(vocab)).encode, bits)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fastbpe, "_cache", lambda *files: cache)
        for _ in range(3):
            text = prose(rng, 300) + "".join(rng.choices("aaab  ", k=300))
            assert ids_of(ready("fastbpe"), text) == PLAIN.encode(text)


def test_words_that_share_their_first_bytes_are_kept_apart():
    words = [stem + end for stem in ("a" * n for n in range(13, 19)) for end in ("", "b", "\0")]
    for text in [*words, *words, " ".join(words), "\n".join(words)]:
        assert ids_of(ready("fastbpe"), text) == PLAIN.encode(text)


def test_a_word_of_100_kb():
    word = "".join(random.Random(0).choices(["the", "mill", "a", "ab", "river"], k=34_000))
    assert ids_of(ready("fastbpe"), word) == PLAIN.encode(word)


def test_accents_and_chinese_are_kept_or_unknown():
    tokenizer = ready("fastbpe")
    assert tokenizer.decode(tokenizer.encode(["café 磨坊"])).to_pylist() == ["café 磨坊"]
    assert ids_of(tokenizer, "ü 北京") == [tokenizer.unk] * 3


def test_lost_characters_are_counted():
    losses = ready("fastbpe").losses(["a\tb\r\n", "c\xa0d e\r"])
    assert losses == {"tabs and CRs": 3, "other kinds of space": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_assets(tmp_path, encoding):
    name = write_model(tmp_path)
    clean = fetch(name)
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes().decode().replace("\n", "\r\n").encode(encoding))
    assert fetch(name) == clean


@pytest.mark.parametrize(
    ("file", "data", "message"),
    [
        ("codes", b"#version: 0.2\na b\n", "codes, line 1: the line is not `left right count`"),
        ("codes", b"a b 3\nabc d 2\n", "codes, line 2: .* no earlier line makes"),
        ("codes", b"ab c 3\na b 2\n", "codes, line 1: .* no earlier line makes"),
        ("codes", b"a b 3\na b 2\n", "codes, line 2: an earlier line makes the same"),
        ("codes", b"a b 3\n\xe9 b 2\n", "codes, line 2: the text is not UTF-8"),
        ("codes", b"", "codes, line 1"),
        ("vocab", b"a 1\nb\n", "vocab, line 2: the line is not `piece count`"),
        ("vocab", b"a 1\rb 1\r", "vocab, line 1"),
        ("vocab", b"", "vocab, line 1"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, file, data, message):
    name = write_model(tmp_path)
    (tmp_path / file).write_bytes(data)
    with pytest.raises(DataError, match=message):
        fetch(name)


def test_a_missing_file_or_prefix_is_explained(tmp_path):
    name = write_model(tmp_path)
    with pytest.raises(UsageError, match="Write fastbpe:"):
        fetch(tmp_path)
    (tmp_path / "vocab").unlink()
    with pytest.raises(UsageError, match="vocab: there is no such file"):
        fetch(name)


@pytest.mark.slow
def test_the_real_model(real):
    tokenizer = load(f"fastbpe:{real / 'ctrl'}")
    assert (tokenizer.unk, tokenizer.token_id("\n"), tokenizer.token_id("")) == (
        246532,
        246533,
        246531,
    )
    ids = tokenizer.encode(["hello\nworld"]).flatten()
    assert ids.to_numpy().dtype == np.uint32
    assert [tokenizer.piece(n) for n in ids.to_pylist()] == ["hel@@", "lo@@", "\n", "world"]

    plain = PlainFastBpe(*((real / "ctrl" / name).read_bytes() for name in ("codes", "vocab")))
    rng = random.Random(0)
    pieces = [piece.removesuffix("@@") for piece in tokenizer.pieces()]
    odd = [piece for piece in pieces if "@" in piece or len(piece.split()) != 1 or "\xa0" in piece]
    bits = [*rng.sample(pieces, 6000), *odd, *odd, *[" "] * 4000, *"\n\t\r\x85\u2028" * 50]
    text = "".join(rng.sample(bits, len(bits))) + prose(rng, 2000)
    assert ids_of(tokenizer, text) == plain.encode(text)
