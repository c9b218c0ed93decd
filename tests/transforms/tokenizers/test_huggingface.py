"""tokenizer.json, WordPiece and SentencePiece, with their libraries as judges."""

import json
from functools import cache

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor
from tokenizers import Padding, Tokenizer, Truncation, decoders, models, piece_normalizers

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.tokenizers.helpers.huggingface_encoder import SEPARATOR
from tests.transforms.tokenizers import kinds
from tests.transforms.tokenizers.kinds import (
    BERT,
    GPT2,
    T5,
    fetch,
    hub_file,
    ids_of,
    load,
    ready,
    texts,
)

IDS = pa.large_list(pa.int64())
edgy = st.tuples(*[st.sampled_from(["", " ", "\n", SEPARATOR[:2], SEPARATOR[2:]]), texts] * 2)


@cache
def library(name):
    return Tokenizer.from_file(hub_file(name)).compile()


def judged(compiled, batch):
    return [compiled.encode(text, add_special_tokens=False).ids for text in batch]


@pytest.mark.parametrize("name", [GPT2, T5, BERT])
@given(st.lists(edgy.map("".join), min_size=9, max_size=12))
def test_texts_encoded_together_have_the_librarys_ids(name, batch):
    encoded = ready(name, parse_special_tokens=True).encode(batch)
    assert encoded.to_pylist() == judged(library(name), batch)
    batch = [text.replace("<", "").replace("[", "") for text in batch]
    assert ready(name).encode(batch).to_pylist() == judged(library(name), batch)


def test_a_text_that_holds_the_separator_is_encoded_like_any_other():
    batch = [f"a{SEPARATOR}b", *["mill"] * 1100]
    assert ready(GPT2).encode(batch).to_pylist() == judged(library(GPT2), batch)
    assert ready(GPT2).encode(batch[1:]).to_pylist() == judged(library(GPT2), batch[1:])


@pytest.mark.parametrize("name", [GPT2, T5, BERT])
@given(texts)
def test_decoding_equals_the_librarys(name, text):
    ids = ids_of(ready(name, parse_special_tokens=True), text)
    expected = library(name).decode(ids, skip_special_tokens=False)
    assert ready(name).decode(pa.array([ids], IDS)).to_pylist() == [expected]


@pytest.mark.parametrize(
    ("name", "special"), [(GPT2, (50256, None, None)), (T5, (1, 0, 2)), (BERT, (102, 0, 100))]
)
def test_special_ids_and_pieces(name, special):
    tokenizer = ready(name)
    assert (tokenizer.eos, tokenizer.pad, tokenizer.unk) == special
    assert {piece: n for n, piece in enumerate(tokenizer.pieces())} == library(name).get_vocab()


@pytest.mark.slow
def test_a_file_saved_in_the_librarys_newer_form_is_the_same_tokenizer(tmp_path):
    Tokenizer.from_file(hub_file(GPT2)).save(tmp_path / "tokenizer.json")
    tokenizer, text = load(tmp_path), "磨坊 mill\n<|endoftext|>"
    assert (ids_of(tokenizer, text), tokenizer.eos) == (ids_of(ready(GPT2), text), 50256)
    assert tokenizer.decode(tokenizer.encode([text])).to_pylist() == [text]


def small(decoder=None, pieces=("<unk>", "▁", "a", "b", "<0xC3>", "<0xA9>", "b</w>", "▁a")):
    vocab = {piece: number for number, piece in enumerate(pieces)}
    merges = [("▁", "a")]
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>"))
    tokenizer.piece_normalizer = piece_normalizers.Metaspace(prepend="first")
    tokenizer.decoder = decoder
    tokenizer.add_special_tokens(["<stop>", "</s>"])
    return tokenizer


def saved(tokenizer, folder):
    tokenizer.save(folder / "tokenizer.json")
    return folder / "tokenizer.json"


def test_a_tokenizer_that_marks_only_the_first_text_is_not_joined(tmp_path):
    file, batch = small(), ["ab", "a b", "é"] * 4
    assert load(saved(file, tmp_path)).encode(batch).to_pylist() == judged(file.compile(), batch)


def test_the_files_own_padding_and_truncation_are_ignored(tmp_path):
    file = small()
    file.padding, file.truncation = Padding(length=3), Truncation(3)
    assert load(saved(file, tmp_path)).encode(["a", "abbbb"]).to_pylist() == [[7], [7, 3, 3, 3, 3]]


_LLAMA = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]


@pytest.mark.parametrize(
    "decoder",
    [
        None,
        decoders.Sequence(_LLAMA),
        decoders.Sequence([*_LLAMA, decoders.Strip(" ", 1, 0)]),
        decoders.Metaspace(prepend_scheme="never"),
        decoders.BPEDecoder(),
        decoders.CTC(),
    ],
)
def test_other_decoders_equal_the_librarys(tmp_path, decoder):
    file, ids = small(decoder), [7, 3, 3, 6, 1, 4, 5, 9, 7, 6]
    tokenizer, expected = load(saved(file, tmp_path)), file.compile().decode(ids, False)
    assert tokenizer.decode(pa.array([ids, []], IDS)).to_pylist() == [expected, ""]
    step = tokenizer.decoder()
    assert step(ids[:6], False) + step(ids[6:], True) == expected


def test_ids_beyond_16_bits(tmp_path):
    for size, kind in (65_536, pa.uint16()), (65_537, pa.uint32()):
        file = Tokenizer(models.WordLevel({str(n): n for n in range(size)}, unk_token="0"))
        ids = load(saved(file, tmp_path)).encode([str(size - 1)] * 10)
        assert (ids.type.value_type, ids.to_pylist()) == (kind, [[size - 1]] * 10)


def test_the_end_of_text_token_comes_from_the_option_then_the_config_then_its_name(tmp_path):
    path = saved(small(), tmp_path)
    assert load(path).eos == 9
    (tmp_path / "config.json").write_text('{"eos_token_id": [2, 3], "pad_token_id": -1}')
    assert (load(path).eos, load(path).pad) == (2, None)
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": {"content": "<stop>"}}')
    assert load(tmp_path).eos == 8
    assert load(path, eos_token="b").eos == 3
    with pytest.raises(UsageError, match="not in the vocabulary"):
        load(path, eos_token="c")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_is_recognised_by_content_in_any_unicode_form(tmp_path, encoding):
    (tmp_path / "mine").write_bytes(small().to_str(pretty=True).encode(encoding))
    assert ids_of(load(tmp_path / "mine"), "ab") == [7, 3]


def test_damaged_json_is_refused_with_its_name(tmp_path):
    path, sound = tmp_path / "t.json", small().to_str()
    odd = json.dumps(json.loads(sound) | {"normalizer": {"type": "Nonesuch"}})
    far = sound.replace('"b":3', '"b":3000000000')
    for text in (sound[:-20], '{"a": 1}', '{"model": {"vocab": 3}}', odd, far):
        path.write_text(text)
        with pytest.raises(DataError, match=r"t\.json: "):
            fetch(path)


@cache
def wordpiece():
    return load(hub_file(BERT, "vocab.txt"))


@given(texts)
def test_a_wordpiece_vocabulary_equals_its_tokenizer_json(text):
    assert ids_of(wordpiece(), text) == ids_of(ready(BERT), text)
    assert (wordpiece().eos, wordpiece().token_id("[MASK]")) == (102, 103)


def test_wordpiece_folds_case_only_where_the_vocabulary_has_no_capitals(tmp_path):
    path = tmp_path / "pieces"
    path.write_bytes(b"\xef\xbb\xbf[PAD]\r\n[UNK]\r\n[SEP]\r\nmill\r\n##s")
    assert ids_of(load(path), "Mills") == [3, 4]
    path.write_bytes(path.read_bytes() + b"\r\nMill")
    assert ids_of(load(path), "Mills") == [5, 4]
    assert ids_of(load(path, lowercase=True), "Mills") == [3, 4]
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    assert ids_of(load(path), "Mills") == [3, 4]


@given(texts)
def test_sentencepiece_equals_its_library(text):
    judge = SentencePieceProcessor(model_proto=kinds.sentencepiece_model())
    tokenizer = ready("sentencepiece")
    assert ids_of(tokenizer, text) == judge.encode(text)
    assert tokenizer.decode(tokenizer.encode([text]))[0].as_py() == judge.decode(judge.encode(text))
