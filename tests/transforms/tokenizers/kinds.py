"""A tokenizer of each kind, for the tests that hold for all."""

import io
import json
import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import strategies as st

from corpusmill import storage
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.transforms.tokenizers import VOCABULARY, fetch_tokenizer, load_tokenizer
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions
from tests.transforms.tokenizers import reference

GPT2, T5, BERT = "openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-uncased"
SPLITTERS = ("whitespace", "chars", "jieba")
ALL = ("bytes", GPT2, T5, BERT, "sentencepiece", "fastbpe", *SPLITTERS)

_BITS = [
    *reference.TEXT.split(" "),
    *" " * 30,
    *"\n\n\n\t\r.,'，。！\u3000\u0301\x00😀ΣİZ7",
    *("  ", "'s", "n't", "\r\n", "123456", "北京天安门", "<|endoftext|>", "</s>", "[SEP]", "<eos>"),
]
texts = st.lists(st.sampled_from(_BITS) | st.text(max_size=3), max_size=25).map("".join)


def prose(random, bits):
    return "".join(random.choices(_BITS, k=bits))


def fetch(name, reserved=(), encoding=None, **options):
    options = {key: str(v) if isinstance(v, Path) else v for key, v in options.items()}
    asked = TokenizerOptions(tokenizer=str(name), **options)
    return fetch_tokenizer(asked, storage.read_bytes, reserved=reserved, encoding=encoding)


def load(name, **options):
    return load_tokenizer(*fetch(name, **options))


def with_vocabulary(name, corpus, **options):
    spec, assets = fetch(name, **options)
    bare = load_tokenizer(spec, assets)
    counts = (bare.count_words([bare.encode([text])]) for text in corpus)
    return load_tokenizer(spec, assets | {VOCABULARY: bare.build_vocabulary(counts)})


@cache
def sentencepiece_model(**options):
    from sentencepiece import SentencePieceTrainer

    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter([reference.TEXT] * 3),
        model_writer=model,
        vocab_size=330,
        model_type="bpe",
        byte_fallback=True,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def llama_model():
    """As Llama 2's was trained: every space is kept, and one more is put first."""
    return sentencepiece_model(normalization_rule_name="identity", remove_extra_whitespaces=False)


def folder_of(folder, files):
    """Files by name: bytes, a path to copy, or a value to write as JSON."""
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        data = data.read_bytes() if isinstance(data, Path) else data
        (folder / name).write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    return folder


@cache
def ready(name, **options):
    if name in SPLITTERS:
        return with_vocabulary(name, [reference.TEXT], **options)
    with tempfile.TemporaryDirectory() as scratch:
        if name == "fastbpe":
            return load(reference.write_model(Path(scratch)), **options)
        if name == "sentencepiece":
            Path(scratch, "spm").write_bytes(sentencepiece_model())
            return load(Path(scratch, "spm"), **options)
    try:
        return load(name, **options)
    except CorpusmillError as error:
        if "could not fetch" in str(error):
            pytest.skip(f"{name} is not cached, and Hugging Face is out of reach")
        raise


def hub_file(name, file="tokenizer.json"):
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    ready(name)
    return Path(try_to_load_from_cache(name, file) or hf_hub_download(name, file))


def ids_of(tokenizer, text):
    return tokenizer.numericalize(tokenizer.encode([text])).to_pylist()[0]
