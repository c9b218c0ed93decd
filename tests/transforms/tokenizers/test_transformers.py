"""For each family of tokenizer files, the ids are transformers' own, or the files are refused."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.tokenizers import load_tokenizer
from corpusmill.transforms.tokenizers.helpers.model_config import CONFIG
from tests import jobs
from tests.conftest import ROOT
from tests.engines.servers import engine
from tests.transforms.tokenizers import kinds
from tests.transforms.tokenizers.kinds import BERT, GPT2, T5, folder_of, hub_file

pytestmark = pytest.mark.slow

XLMR, ROBERTA = "FacebookAI/xlm-roberta-base", "FacebookAI/roberta-base"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# None begins with a space, where transformers departs from Llama's own SentencePiece model.
PLAIN = ["The miller's  Café,\nnaïve 磨坊 1234567 😀", "COVID and covid\x04", "unhappy", ""]
MARKED = ["a</s>b <extra_id_1> [SEP] <mask> c<|endoftext|>d [END] e<|im_end|>"]
JUDGE = """
import json, sys
from transformers import AutoTokenizer
folders, texts = json.load(sys.stdin)
loaded = map(AutoTokenizer.from_pretrained, folders)
print(json.dumps([[t(texts, add_special_tokens=False).input_ids, t.eos_token_id] for t in loaded]))
"""
COVID = {"added_tokens_decoder": {"30522": {"content": "COVID", "normalized": True}}}
T5_END = {"eos_token": "[END]", "added_tokens_decoder": {"1": {"content": "</s>", "special": True}}}
PAIR = "vocab.json merges.txt"
# The model, the files kept of it, and what is changed in its tokenizer_config.json.
LOADED = {
    "gpt2 pair": (GPT2, PAIR, {}),
    "gpt2 pair, spaced": (GPT2, PAIR, {"add_prefix_space": True, "eos_token": "[END]"}),
    "roberta, spaced": (ROBERTA, "tokenizer.json", {"add_prefix_space": True}),
    "roberta pair": (ROBERTA, PAIR, {}),
    "smol": (SMOL, "tokenizer.json", {}),
    "bert, accents": (BERT, "tokenizer.json", {"strip_accents": False}),
    "bert, added": (BERT, "tokenizer.json", COVID),
    "bert vocab": (BERT, "vocab.txt", {}),
    "bert vocab, cased": (BERT, "vocab.txt", {"do_lower_case": False, "strip_accents": True}),
    "bert vocab, added": (BERT, "vocab.txt", COVID | {"eos_token": "[END]"}),
    "bert vocab, chinese": (BERT, "vocab.txt", {"tokenize_chinese_chars": False}),
    "t5": (T5, "tokenizer.json", {}),
    "t5 model": (T5, "spiece.model", {}),
    "t5 model, added": (T5, "spiece.model", T5_END),
    "xlm-r": (XLMR, "tokenizer.json", {}),
    "llama model": (None, "", {}),
    "llama model, unspaced": (None, "", {"add_prefix_space": False}),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    made = {}
    for case, (model, names, changes) in LOADED.items():
        if model:
            files = {name: hub_file(model, name) for name in (*names.split(), "config.json")}
            config = json.loads(hub_file(model, CONFIG).read_text())
        else:
            files = {"tokenizer.model": kinds.llama_model()}
            config = {"tokenizer_class": "LlamaTokenizer", "legacy": True}
        made[case] = folder_of(tmp_path_factory.mktemp("model"), files | {CONFIG: config | changes})
    return made


def results(folder):
    found = {}
    for parse, texts in (False, PLAIN), (True, MARKED):
        spec, assets = kinds.fetch(folder, parse_special_tokens=parse)
        tokenizer = load_tokenizer(spec, assets)
        found[f"ids {parse}"] = tokenizer.encode(texts).to_pylist()
        found[f"stored {parse}"] = hashlib.sha256(repr((spec, assets)).encode()).hexdigest()
        if not parse:  # enough texts to be encoded in one call
            found["joined"] = tokenizer.encode((PLAIN + MARKED) * 3).to_pylist()
    return found | {"eos": tokenizer.eos}


@pytest.fixture(scope="module")
def ours(folders):
    return {case: results(folder) for case, folder in folders.items()}


@pytest.fixture(scope="module")
def theirs(folders):
    asked = json.dumps([list(map(str, folders.values())), PLAIN + MARKED])
    command = [engine("transformers/bin/python"), "-I", "-c", JUDGE]
    answers = json.loads(subprocess.check_output(command, input=asked, text=True))
    return dict(zip(folders, answers, strict=True))


@pytest.mark.parametrize("case", LOADED)
def test_the_ids_are_transformers_own(case, ours, theirs):
    (ids, eos), found = theirs[case], ours[case]
    assert found["ids False"] == ids[: len(PLAIN)]
    assert found["ids True"] == ids[len(PLAIN) :]
    assert found["eos"] == (102 if eos is None else eos)


def test_xlm_r_without_its_tokenizer_json_is_refused(tmp_path):
    names = ("sentencepiece.bpe.model", "config.json", CONFIG)
    with pytest.raises(DataError, match=r"(?s)xlm-roberta.*Give the model's tokenizer\.json"):
        kinds.fetch(folder_of(tmp_path, {name: hub_file(XLMR, name) for name in names}))


@pytest.fixture
def older(tmp_path):
    """The variables under which Python finds tokenizers 0.23."""
    (tmp_path / "site").mkdir()
    for path in Path(engine("transformers")).glob("lib/*/site-packages/tokenizers*"):
        (tmp_path / "site" / path.name).symlink_to(path)
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(ROOT)])}


def test_tokenizers_0_23_gives_the_same_ids_and_files(folders, ours, older):
    cases = ["gpt2 pair, spaced", "smol", "bert vocab, added", "t5"]
    code = f"import json, sys, {__name__} as t; print(json.dumps([*map(t.results, sys.argv[1:])]))"
    command = [sys.executable, "-c", code, *(folders[case] for case in cases)]
    found = json.loads(subprocess.check_output(command, env=os.environ | older))
    assert found == [ours[case] for case in cases]


def test_tokenizers_0_23_builds_the_same_shards_and_says_once_that_it_is_slow(tmp_path, older):
    story, shards = ROOT / "examples/data/mill.txt", []
    for name, variables, notices in ("old", older, 1), ("new", {}, 0):
        ran = jobs.cli(
            "build", "lm", story, "-o", tmp_path / name, "--tokenizer", T5, env=variables
        )
        assert (ran.stdout + ran.stderr).count("tokenizers 1.x") == notices, ran.stderr
        shards.append((tmp_path / name / "train-00000.tfrecord").read_bytes())
    assert shards[0] == shards[1]


@pytest.mark.parametrize(
    ("wanted", "expected"), [("", "tokenizers==1."), ("transformers", "transformers==5.")]
)
def test_it_installs_alone_and_beside_a_current_transformers(wanted, expected):
    command = [sys.executable, "-m", "uv", "pip", "compile", "--python", sys.executable, "-q"]
    command += [ROOT / "pyproject.toml", "-"]
    assert f"\n{expected}" in subprocess.check_output(command, input=wanted, text=True)
