"""The files of a model, as they are found, and the ids that they must give."""

import json
import random

import pytest
from sentencepiece import SentencePieceProcessor

from corpusmill.schemas import limits, lists
from corpusmill.schemas.errors import CorpusmillError, DataError, UsageError
from corpusmill.transforms.tokenizers import tokenizer as contract
from corpusmill.transforms.tokenizers.helpers.model_config import CONFIG, added_token
from tests import jobs
from tests.conftest import ROOT
from tests.transforms.tokenizers import kinds, reference
from tests.transforms.tokenizers.kinds import GPT2, T5, fetch, folder_of, ids_of, load, ready

PIECES = "[PAD]\n[UNK]\n[SEP]\ncafe\ncafé\n磨\n##坊\n坊\n".encode()
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
PREPEND = [
    {"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
]


def bpe(*added, dropout=None, **steps):
    vocab = {piece: n for n, piece in enumerate(["</s>", "a", "b", "ab", "ba", "▁", "Ġ"])}
    model = {"type": "BPE", "dropout": dropout, "vocab": vocab, "merges": ["a b", "b a"]}
    tokens = [added_token("</s>"), *added]
    steps = steps or {"pre_tokenizer": {"type": "Whitespace"}}
    return {"tokenizer.json": {"version": "1.0", "added_tokens": tokens, "model": model, **steps}}


def jsonl(folder, rows):
    (folder / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return str(folder / "rows.jsonl")


@pytest.mark.parametrize(
    ("config", "ids"),
    [
        ({}, [3, 5, 7]),
        ({"strip_accents": False}, [4, 5, 7]),
        ({"do_lower_case": False}, [1, 5, 7]),
        ({"tokenize_chinese_chars": False}, [3, 5, 6]),
        ({"added_tokens_decoder": {"8": {"content": "磨坊", "normalized": False}}}, [3, 8]),
    ],
)
def test_wordpiece_obeys_its_settings(tmp_path, config, ids):
    folder_of(tmp_path, {"vocab.txt": PIECES, CONFIG: config})
    assert ids_of(load(tmp_path), "Café 磨坊") == ids


@pytest.mark.parametrize("name", ["vocab.txt", "spiece.model"])
@pytest.mark.parametrize("config", [CONFIG, "special_tokens_map.json"])
def test_an_end_of_text_token_that_only_the_settings_define(tmp_path, name, config):
    folder_of(tmp_path, {name: PIECES if name == "vocab.txt" else kinds.sentencepiece_model()})
    size = load(tmp_path).size
    tokenizer = load(folder_of(tmp_path, {config: {"eos_token": "[END]"}}))
    assert (tokenizer.eos, tokenizer.size, tokenizer.piece(size)) == (size, size + 1, "[END]")
    assert size not in ids_of(tokenizer, "a [END]")
    assert ids_of(load(tmp_path, parse_special_tokens=True), "a [END]")[-1] == size


def test_a_wordpiece_vocabulary_is_stored_as_in_format_1(tmp_path):
    stored = (ROOT / "tests/fixtures/format-1/bert/assets/tokenizer.json").read_bytes()
    vocab = json.loads(stored)["model"]["vocab"]
    folder_of(tmp_path, {"vocab.txt": "\n".join(sorted(vocab, key=vocab.get)).encode()})
    assert fetch(tmp_path)[1] == {"tokenizer.json": stored}


@pytest.mark.parametrize(
    ("name", "beside", "message"),
    [
        ("sentencepiece.bpe.model", {}, "shift the ids"),
        ("sentencepiece.bpe.model", {"config.json": {"model_type": "xlm-roberta"}}, "xlm-roberta"),
        ("spiece.model", {CONFIG: {"tokenizer_class": "PegasusTokenizer"}}, "Pegasus"),
        ("spiece.model", {"added_tokens.json": {"COVID": 330}}, "added words, as 'COVID'"),
        ("spiece.model", {CONFIG: {"added_tokens_decoder": []}}, "not sound"),
        ("vocab.txt", {CONFIG: {"tokenizer_class": "BertJapaneseTokenizer"}}, "Japanese"),
        ("vocab.txt", {CONFIG: {"never_split": ["a-b"]}}, "never_split"),
        ("vocab.json", {"merges.txt": b"", "config.json": {"model_type": "gpt2"}}, "is empty"),
        ("vocab.json", {}, r"merges\.txt: there is no such file"),
        ("vocab.json", {"merges.txt": b"a b\n"}, "(?s)do not say how.*GPT2Tokenizer"),
    ],
)
def test_files_whose_ids_are_in_doubt_are_refused(tmp_path, name, beside, message):
    data = {"vocab.txt": PIECES, "vocab.json": {"a": 0}}.get(name) or kinds.sentencepiece_model()
    with pytest.raises(CorpusmillError, match=message):
        fetch(folder_of(tmp_path, {name: data} | beside))


def test_a_folder_of_vocab_json_and_merges_txt(tmp_path):
    vocab = {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "<|endoftext|>": 4}
    files = {"vocab.json": vocab, "merges.txt": b"#version: 0.2\r\na b \r\n  \r\n"}
    tokenizer = load(folder_of(tmp_path, files | {"config.json": {"model_type": "gpt2"}}))
    assert (ids_of(tokenizer, "ab ba"), tokenizer.eos) == ([3, 2, 1, 0], 4)


def test_a_hub_name_takes_a_revision_and_the_commit_is_kept(tmp_path):
    commit = kinds.hub_file(T5).parent.name
    rows = jsonl(tmp_path, [{"text": "mill"}])
    for name in (T5, f"{T5}@{commit}"):
        manifest = jobs.build(tmp_path, "lm", rows, tokenizer=name).manifest
        assert manifest.tokenizer.settings["commit"] == commit
    with pytest.raises(CorpusmillError, match=r"no tokenizer of that name|could not fetch"):
        fetch(f"{T5}@{'0' * 40}")


def test_companions_come_with_the_tokenizer(tmp_path):
    folder_of(tmp_path, bpe() | {"chat_template.jinja": b"{{ x }}"})
    options = contract.TokenizerOptions(tokenizer=str(tmp_path))
    wanted = ("chat_template.jinja", CONFIG)
    _, assets = kinds.fetch_tokenizer(options, kinds.storage.read_bytes, companions=wanted)
    assert sorted(assets) == ["chat_template.jinja", "tokenizer.json"]


def test_dropout_is_off(tmp_path):
    assert ids_of(load(folder_of(tmp_path, bpe(dropout=0.9))), "ab ba " * 20) == [3, 4] * 20


def test_an_added_token_that_the_normalizer_changes(tmp_path):
    lower, covid = {"normalizer": {"type": "Lowercase"}}, added_token("COVID", False)
    assert ids_of(load(folder_of(tmp_path, bpe(covid, **lower))), "aCOVIDcovid") == [1, 7, 7]
    with pytest.raises(DataError, match="'COVID' and 'Covid' match the same text"):
        fetch(folder_of(tmp_path, bpe(covid, added_token("Covid", False), **lower)))


@pytest.mark.parametrize("byte_level", [False, True])
@pytest.mark.parametrize(
    ("recipe", "options", "lost"),
    [
        ("lm", {}, 2),
        ("lm", {"inputs": "text", "targets": "label"}, 3),
        ("seq2seq", {"inputs": "text", "targets": "label"}, 3),
        ("classify", {}, 2),
    ],
)
def test_characters_with_no_token_are_counted(tmp_path, recipe, options, lost, byte_level):
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    folder_of(tmp_path, bpe(pre_tokenizer=step) if byte_level else bpe())
    text = "ab \x04z ba" if byte_level else "ab 中文 ba"
    rows = jsonl(tmp_path, [{"text": text, "label": "a?"}, {"text": "a b", "label": "b"}])
    made = jobs.build(tmp_path, recipe, rows, tokenizer=str(tmp_path / "tokenizer.json"), **options)
    assert made.manifest.builds[0].counts.notes["unknown characters lost"] == lost


@pytest.mark.parametrize("kind", ["symbol", "added", "word"])
def test_a_spelt_end_of_text_token_that_is_not_marked_special_stays_text(tmp_path, kind):
    words = {"type": "WordLevel", "vocab": {"?": 0, "a": 1, "<end>": 2}, "unk_token": "?"}
    files = {
        "symbol": {"spiece.model": kinds.sentencepiece_model(user_defined_symbols="<end>")},
        "added": bpe(added_token("<end>", False)),
        "word": bpe(pre_tokenizer={"type": "WhitespaceSplit"}, model=words),
    }
    plain = load(folder_of(tmp_path, files[kind]), eos_token="<end>")
    parsing = load(tmp_path, eos_token="<end>", parse_special_tokens=True)
    assert [ids_of(each, "a <end> a").count(plain.eos) for each in (plain, parsing)] == [0, 1]


@pytest.mark.parametrize("kind", ["t5", "sentencepiece", "llama", "metaspace", "prepend", "bytes"])
def test_no_space_is_added_between_a_prompt_and_its_answer(tmp_path, kind):
    byte_level = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    files = {
        "sentencepiece": {"spiece.model": kinds.sentencepiece_model()},
        "llama": {"tokenizer.model": kinds.llama_model()},
        "metaspace": bpe(pre_tokenizer=METASPACE, decoder=METASPACE),
        "prepend": bpe(normalizer={"type": "Sequence", "normalizers": PREPEND}, decoder=METASPACE),
        "bytes": bpe(pre_tokenizer=byte_level, decoder=byte_level),
    }
    name = T5 if kind == "t5" and ready(T5) else str(folder_of(tmp_path / "t", files[kind]))
    pairs = [("ab", "ba ab"), ("ab", " ba"), ("ab ", "ba"), ("", "ba")]
    rows = jsonl(tmp_path, [{"p": p, "a": a} for p, a in pairs])
    made = jobs.build(tmp_path, "lm", rows, tokenizer=name, inputs="p", targets="a", length=64)
    tokenizer = made.kit.tokenizer
    prompts, answers = zip(*pairs, strict=True)
    sides = tokenizer.encode(prompts), tokenizer.encode_after(prompts, answers)
    joined = [a + b for a, b in zip(*(side.to_pylist() for side in sides), strict=True)]
    wholes = [p + a for p, a in pairs]
    if kind == "bytes":  # whose decoder keeps the first space
        wholes = [f" {whole}" for whole in wholes]
    assert tokenizer.decode(tokenizer.id_lists(joined)).to_pylist() == wholes
    assert [row["inputs"] + row["targets"] for row in jobs.rows(made)] == wholes
    checked = jobs.main("verify", made.folder, "--round-trip")
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_a_book_under_llamas_model_costs_less_than_twice_its_encoding(tmp_path, monkeypatch):
    tokenizer = load(folder_of(tmp_path, {"tokenizer.model": kinds.llama_model()}))
    text = " ".join(random.Random(0).choices(reference.TEXT.split(" "), k=60_000))
    sizes, tokenize = [], tokenizer.tokenize
    monkeypatch.setattr(contract, "LONG_TEXT", 100_000)
    monkeypatch.setattr(tokenizer, "tokenize", lambda t: sizes.extend(map(len, t)) or tokenize(t))
    assert tokenizer.find_cut(text, 256) is None
    ids = lists.values(tokenizer.encode([text])).tolist()
    assert ids == SentencePieceProcessor(model_proto=kinds.llama_model()).encode(text)
    assert max(sizes) < 100_000 < len(text) / 2
    assert sum(sizes) < 1.3 * len(text)


def test_a_giant_word_is_refused_before_it_is_tokenized(monkeypatch):
    monkeypatch.setattr(contract, "LONG_TEXT", 1000)
    monkeypatch.setattr(limits, "UNCUT_CHARACTERS", 5000)
    assert len(ids_of(ready(GPT2), "a" * 5000)) == 1250
    with pytest.raises(DataError, match="more than 5,000 characters stand with no place to cut"):
        ready(GPT2).encode(["a" * 5001])
    assert len(ids_of(ready("bytes"), "a" * 9000)) == 9000


def test_a_missing_folder_names_the_files_that_it_could_hold(tmp_path):
    with pytest.raises(UsageError, match=r"one of tokenizer\.json, .*vocab\.json"):
        fetch(folder_of(tmp_path, {"merges.txt": b"a b\n"}))
