"""What holds for every tokenizer."""

import random
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.tokenizers import tokenizer as contract
from corpusmill.transforms.tokenizers.helpers.seams import REACH
from tests.transforms.tokenizers.kinds import ALL, BERT, GPT2, T5, ids_of, prose, ready, texts

IDS = pa.large_list(pa.int64())
each_kind = pytest.mark.parametrize("name", ALL)


@each_kind
@given(st.lists(texts, max_size=14))
def test_a_text_has_the_same_tokens_in_any_batch(name, batch):
    tokenizer = ready(name)
    ids = tokenizer.numericalize(tokenizer.encode(batch))
    assert ids.type == pa.large_list(pa.uint16())
    assert ids.to_pylist() == [ids_of(tokenizer, text) for text in batch]


@pytest.mark.parametrize("name", ["bytes", GPT2])
@given(st.lists(texts, max_size=5))
def test_lossless_tokenizers_give_the_text_back(name, batch):
    tokenizer = ready(name)
    assert tokenizer.decode(tokenizer.encode(["skipped", *batch])[1:]).to_pylist() == batch


@each_kind
@given(texts, st.lists(st.integers(0, 1 << 20), max_size=4), st.data())
def test_decoding_in_steps_equals_decoding_whole(name, text, strays, data):
    tokenizer = ready(name)
    ids = ids_of(tokenizer, text)
    for stray in strays:
        ids.insert(stray % (len(ids) + 1), stray % tokenizer.size)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(ids)), max_size=12)))
    step = tokenizer.decoder()
    parts = [step(np.array(ids[a:b], np.int64), False) for a, b in pairwise([0, *cuts])]
    parts.append(step(np.array(ids[max(cuts, default=0) :], np.int64), True))
    assert ["", "".join(parts), ""] == tokenizer.decode(pa.array([[], ids, []], IDS)).to_pylist()


def test_a_character_cut_between_two_rows_spoils_neither_row_in_silence():
    first, second = [*"a磨".encode()[:2]], [*"磨b".encode()[1:]]
    decoded = ready("bytes").decode(pa.array([first, second], IDS))
    assert decoded.to_pylist() == ["a\ufffd", "\ufffd\ufffdb"]


@each_kind
def test_an_id_out_of_range_points_at_the_tokenizer(name):
    tokenizer = ready(name)
    assert len(tokenizer.pieces()) == tokenizer.size
    for wrong in (tokenizer.size, -1):
        with pytest.raises(DataError, match=rf"(?s)id {wrong} .*another tokenizer"):
            tokenizer.decode(pa.array([[1, wrong]], IDS))
        with pytest.raises(DataError, match="another tokenizer"):
            tokenizer.decoder()(np.array([wrong]), True)


@pytest.mark.parametrize("name", ["bytes", GPT2, T5, BERT, "sentencepiece"])
def test_a_spelt_special_token_stays_text_unless_asked(name):
    plain, parsing = ready(name), ready(name, parse_special_tokens=True)
    eos = plain.pieces()[plain.eos]
    batch = [f"the{eos}mill {eos}", "", eos, "mill"] * 3
    assert plain.eos not in plain.encode(batch).flatten().to_pylist()
    assert [row.count(plain.eos) for row in parsing.encode(batch).to_pylist()] == [2, 0, 1, 0] * 3
    assert ids_of(parsing, f"the{eos}") == [*ids_of(plain, "the"), plain.eos]
    assert plain.decode(pa.array([[plain.eos]], IDS)).to_pylist() == [eos]


@pytest.mark.parametrize("name", [T5, BERT, "sentencepiece", "fastbpe"])
def test_subwords_decode_with_their_spaces_and_no_marks(name):
    tokenizer, text = ready(name), "the millers regrind the lowriver grain"
    ids = tokenizer.encode([text])
    assert len(ids[0]) > len(text.split())
    assert tokenizer.decode(ids).to_pylist() == [text]


@each_kind
def test_a_long_text_is_encoded_in_fragments_with_the_same_tokens(name, monkeypatch):
    tokenizer = ready(name)
    batch = ["before", prose(random.Random(1), 4000), "", "z" * 3000, "after"]
    whole = tokenizer.encode(batch)
    sizes, encode = [], tokenizer.tokenize
    monkeypatch.setattr(contract, "LONG_TEXT", 1000)
    monkeypatch.setattr(tokenizer, "tokenize", lambda t: sizes.extend(map(len, t)) or encode(t))
    assert tokenizer.encode(batch).equals(whole)
    assert max(sizes) <= 3000 + REACH < len(batch[1])


def test_the_table_of_tokenizers_imports_no_library():
    code = (
        "import sys, corpusmill.transforms.tokenizers;"
        "print({'numpy', 'pyarrow', 'pydantic', 'tokenizers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
