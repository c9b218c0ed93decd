"""Each recipe writes the ids that the model's own tokenizer gives, cut or whole."""

import json
import subprocess

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import corpusmill
from corpusmill.schemas.errors import UsageError
from tests import jobs
from tests.dataset.ledgers import ran, texts, whole, write
from tests.engines.servers import engine
from tests.pipelines.samples import GPT2

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FAMILIES = {
    "bert": "google-bert/bert-base-uncased",
    "roberta": "FacebookAI/roberta-base",
    "xlm-r": "FacebookAI/xlm-roberta-base",
    "bart": "facebook/bart-large-cnn",
    "t5": "google-t5/t5-small",
    "gpt2": GPT2,
    "llama": None,
}
SHORT, LONG = "good film", "the mill turns all night and the river runs past it to the sea"
CUT = 8


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """SmolLM2's vocabulary, with the post-processor that Llama's files have."""
    folder = tmp_path_factory.mktemp("llama")
    with open(hf_hub_download(SMOL, "tokenizer.json")) as stream:
        file = json.load(stream)
    start = {"SpecialToken": {"id": "<|im_start|>", "type_id": 0}}
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    file["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [start, first],
        "pair": [start, first, start, second],
        "special_tokens": {
            "<|im_start|>": {"id": "<|im_start|>", "ids": [1], "tokens": ["<|im_start|>"]}
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(file))
    config = {"eos_token": "<|im_end|>", "tokenizer_class": "PreTrainedTokenizerFast"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return str(folder)


def stored(dataset, name):
    return [record[name].tolist() for record in corpusmill.records(dataset.folder)]


def compare_recipes(tmp_path, name, judged):
    """`judged` has the judge's ids of SHORT and LONG, and of LONG as it cuts that."""
    short, long, cut = judged
    rows = [
        {"text": x, "label": "a", "words": x.split(), "tags": ["O"] * len(x.split())}
        for x in (SHORT, LONG)
    ]
    path = write(tmp_path / "a.jsonl", rows)

    def build(recipe, **options):
        return jobs.build(tmp_path, recipe, path, tokenizer=name, **options)

    dataset = build("classify")
    eos = dataset.kit.tokenizer.eos
    assert stored(dataset, "text") == [short, long] and texts(jobs.rows(dataset)) == [SHORT, LONG]
    assert stored(build("classify", length=CUT), "text") == [short, cut]
    ended = [ids if ids[-1] == eos else [*ids, eos] for ids in (short, long)]
    dataset = build("lm", packing="none", length=CUT)
    assert stored(dataset, "text") == [ended[0], long[:CUT]]
    assert texts(jobs.rows(dataset))[0] == SHORT and LONG.startswith(texts(whole(dataset))[1])
    dataset = build("seq2seq", inputs="text", targets="text", length=CUT)
    assert stored(dataset, "targets") == [ended[0], long[:CUT]]
    assert stored(dataset, "inputs") == [ended[0], cut if cut[-1] == eos else [*cut[:-1], eos]]
    assert jobs.rows(dataset)[0] == {"inputs": SHORT, "targets": SHORT}
    dataset = build("lm", length=5)
    assert [x for ids in stored(dataset, "text") for x in ids][: sum(map(len, ended))] == ended[
        0
    ] + ended[1]
    assert texts(jobs.rows(dataset)) == texts(whole(dataset)) == [SHORT, LONG]
    dataset = build("table", text="text", keep="label")
    assert stored(dataset, "text") == [short, long] and texts(jobs.rows(dataset)) == [SHORT, LONG]
    specials = [number for number in short if number in long]
    assert [x for x in stored(build("tag"), "input_ids")[0] if x in specials] == specials
    head, _, tail = LONG.partition(" all")
    write(path, [{"prompt": head, "chosen": f" all{tail}", "rejected": " not"}])
    dataset = build("preference")
    assert stored(dataset, "prompt")[0] + stored(dataset, "chosen")[0] == ended[1]
    assert jobs.rows(dataset)[0]["prompt"] == head


@pytest.mark.parametrize("family", ["bert", "roberta", "t5", "llama"])
def test_the_ids_are_those_of_tokenizers(tmp_path, llama, family):
    name = FAMILIES[family] or llama
    file = hf_hub_download(name, "tokenizer.json") if name != llama else f"{llama}/tokenizer.json"
    judge = Tokenizer.from_file(file).compile()
    short, long = (list(judge.encode(text).ids) for text in (SHORT, LONG))
    closing = long[-1:] if long[-1] == short[-1] else []
    compare_recipes(tmp_path, name, [short, long, long[: CUT - len(closing)] + closing])


_JUDGE = """
import json, sys, transformers
names, short, long, cut = json.loads(sys.argv[1])
loaded = map(transformers.AutoTokenizer.from_pretrained, names)
calls = [(short, {}), (long, {}), (long, {"truncation": True, "max_length": cut})]
print(json.dumps([[each(text, **how)["input_ids"] for text, how in calls] for each in loaded]))
"""


@pytest.fixture(scope="module")
def transformers_ids(llama):
    names = [name or llama for name in FAMILIES.values()]
    call = [engine("transformers/bin/python"), "-c", _JUDGE, json.dumps([names, SHORT, LONG, CUT])]
    return dict(zip(FAMILIES, json.loads(subprocess.check_output(call)), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_ids_are_those_of_transformers(tmp_path, llama, transformers_ids, family):
    compare_recipes(tmp_path, FAMILIES[family] or llama, transformers_ids[family])


_PAIR_JUDGE = """
import json, sys, transformers
names, pairs, lengths = json.loads(sys.argv[1])
def ids(tokenizer, length):
    made = tokenizer(*map(list, zip(*pairs)), truncation=bool(length), max_length=length)
    return [made["input_ids"], made.get("token_type_ids")]
loaded = map(transformers.AutoTokenizer.from_pretrained, names)
print(json.dumps([[ids(each, length) for length in lengths] for each in loaded]))
"""


@pytest.mark.slow
def test_pairs_are_framed_and_cut_as_transformers_does_it(tmp_path, llama):
    sides = [" ".join(LONG.split()[:count]) for count in (1, 3, 4, 5, 7, 14)]
    pairs, lengths = [(a, b) for a in sides for b in sides], [None, 11, 12]
    names = [name or llama for name in FAMILIES.values()]
    call = [
        engine("transformers/bin/python"),
        "-c",
        _PAIR_JUDGE,
        json.dumps([names, pairs, lengths]),
    ]
    path = write(tmp_path / "a.jsonl", [{"text": a, "b": b, "label": 0} for a, b in pairs])
    for name, judged in zip(names, json.loads(subprocess.check_output(call)), strict=True):
        for length, (ids, types) in zip(lengths, judged, strict=True):
            dataset = jobs.build(
                tmp_path, "classify", path, tokenizer=name, pair="b", length=length
            )
            assert stored(dataset, "text") == ids, (name, length)
            typed = dataset.schema.find("token_type_ids")
            assert (typed and stored(dataset, "token_type_ids")) == types, (name, length)


def test_no_special_tokens_leaves_them_out(tmp_path):
    path = write(tmp_path / "a.jsonl", [{"text": SHORT, "label": 0}])
    options = {"tokenizer": FAMILIES["bert"]}
    assert stored(jobs.build(tmp_path, "classify", path, **options), "text") == [
        [101, 2204, 2143, 102]
    ]
    bare = jobs.build(tmp_path, "classify", path, no_special_tokens=True, **options)
    assert stored(bare, "text") == [[2204, 2143]]
    with pytest.raises(UsageError, match="Give 3 or more"):
        jobs.build(tmp_path, "classify", path, length=2, **options)


@pytest.mark.parametrize("recipe", ["lm", "seq2seq"])
def test_special_tokens_that_a_text_spells_do_not_come_twice(tmp_path, llama, recipe):
    rows = [{"text": text} for text in ("<|im_start|>The tide<|im_end|>", "The tide")]
    options = {"packing": "none"} if recipe == "lm" else {"inputs": "text", "targets": "text"}
    path = write(tmp_path / "a.jsonl", rows)
    dataset = jobs.build(
        tmp_path, recipe, path, tokenizer=llama, parse_special_tokens=True, **options
    )
    spelt, plain = stored(dataset, "text" if recipe == "lm" else "targets")
    assert spelt == plain and (plain[0], plain[-1], len(plain)) == (1, 2, 4)


def test_a_pair_stays_in_one_window_and_one_that_is_cut_does_not_end(tmp_path):
    pairs = [
        ("Is it safe? ", "It is safe only if boiled."),
        ("Capital of Italy? ", "Rome"),
        (None, "x"),
    ]
    path = write(tmp_path / "a.jsonl", [{"q": q, "a": a} for q, a in pairs])
    dataset = jobs.build(
        tmp_path, "lm", path, tokenizer="bytes", inputs="q", targets="a", length=24
    )
    assert stored(dataset, "text") == [
        [*b"Is it safe? It is safe o"],
        [*b"Capital of Italy? Rome", 257, 257],
    ]
    counts = dataset.manifest.counts
    assert (counts.tokens_dropped["truncated"], counts.rows_dropped) == (14, {"empty": 1})
    assert [row["targets"] for row in jobs.rows(dataset)] == ["It is safe o", "Rome"]


def test_a_prompt_and_its_answer_are_one_text(tmp_path):
    row = {"prompt": "The fare is ", "chosen": "46 pence", "rejected": "$46"}
    path = write(tmp_path / "a.jsonl", [row])
    pair = jobs.build(tmp_path, "preference", path, tokenizer=GPT2)
    assert stored(pair, "prompt") + stored(pair, "chosen") == [
        [464, 14505, 318],
        [6337, 279, 594, 50256],
    ]
    lm = jobs.build(
        tmp_path, "lm", path, tokenizer=GPT2, inputs="prompt", targets="chosen", length=7
    )
    assert stored(lm, "text") == [[464, 14505, 318, 6337, 279, 594, 50256]]
    assert stored(lm, "loss_mask") == [[0, 0, 0, 1, 1, 1, 1]]
    for dataset in pair, lm:
        ran("verify", dataset.folder, "--round-trip")


def test_packed_pairs_need_a_length(tmp_path):
    path = write(tmp_path / "a.jsonl", [{"inputs": "q", "targets": "a"}])
    with pytest.raises(UsageError, match="Add --length"):
        jobs.build(tmp_path, "seq2seq", path, tokenizer="bytes", packing="best-fit")
