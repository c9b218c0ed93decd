"""Small made-up inputs, a job for every recipe, and what two runs of one must share."""

import io
import json
import random
import shutil

import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download

from corpusmill import storage
from tests.transforms.readers.test_warc_files import members, page, record
from tests.transforms.steps.models import train_classifier

WORDS = [
    "the",
    "mill",
    "grinds",
    "wheat",
    "rye",
    "and",
    "barley",
    "while",
    "water",
    "turns",
    "a",
    "wheel",
    "all",
    "night",
    "麦子",
    "café",
]
# Small parts and blocks, so that each pass has work for both workers.
JOBS = {
    "lm": "lm {0}/docs --tokenizer openai-community/gpt2 --length 64",
    "shuffled": "lm {0}/docs --tokenizer bytes --length 256 --packing best-fit "
    "--shuffle --dedup --holdout test=0.2 --id n",
    "crawl": "lm {0}/crawl.warc.gz --tokenizer bytes --length 64 --extract fast --language en "
    "--filter gopher-repetition --decontaminate {0}/docs/day0.jsonl:text --near-dedup",
    "ctrl": "ctrl {0}/sentences.txt --tokenizer openai-community/gpt2 "
    "--control-code Links --length 32",
    "classify": "classify {0}/docs --tokenizer whitespace --label topic --dedup --shuffle",
    "table": "table {0}/docs",
    "documents": "documents {0}/docs --language any --dedup --shuffle --dedup-lines 3 --redact all "
    "--score q={0}/quality.bin:prose --top q=60%",
    "relations": "relations {0}/pairs.json",
    "sparse": "sparse {0}/rows.libsvm --batch-size 4",
    "seq2seq": "seq2seq {0}/docs --inputs topic --targets text --tokenizer bytes --length 16,256 "
    "--packing best-fit",
    "chat": "chat {0}/chats.jsonl --tokenizer bytes --chat-template {0}/chat.jinja "
    "--packing best-fit --length 512",
    "preference": "preference {0}/chats.jsonl --tokenizer bytes --chat-template {0}/chat.jinja",
    "tag": "tag {0}/names.conll --tokenizer {0}/vocab.txt",
    "bert": "bert {0}/sentences.txt --tokenizer {0}/vocab.txt --length 32",
}


def job(name, corpora, part_size="8KB"):
    small = ["--part-size", part_size, "--shards", "3"]
    return ["build", *(each.format(corpora) for each in JOBS[name].split()), *small]


def write_corpora(folder):
    """Also brings GPT-2 into the model cache, for the tests that have no network."""
    shutil.copy(hf_hub_download("openai-community/gpt2", "tokenizer.json"), folder)
    dice = random.Random(5)

    def sentence():
        return " ".join(dice.choices(WORDS, k=dice.randint(4, 30)))

    def write(name, lines):
        storage.write_bytes(f"{folder}/{name}", "".join(f"{line}\n" for line in lines).encode())

    rows = [{"text": sentence(), "topic": dice.choice(WORDS[:4]), "n": n} for n in range(900)]
    for day in range(3):
        repeating = rows[day * 250 : day * 250 + 400]
        write(f"docs/day{day}.jsonl", (json.dumps(row, ensure_ascii=False) for row in repeating))
    write("sentences.txt", (sentence() if n % 9 else "" for n in range(1, 600)))
    write("vocab.txt", ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "麦", "子", "cafe"])
    write("rows.libsvm", (f"{n % 2} {n % 7 + 1}:0.5 {n + 9}:{n}" for n in range(2000)))
    spans = {"subj_start": 0, "subj_end": 0, "obj_start": 2, "obj_end": 3}
    spans |= {"subj_type": "PLACE", "obj_type": "GRAIN"}
    kinds = ["no_relation", "grinds", "stores"]
    pairs = [{"token": sentence().split(), "relation": kinds[n % 3], **spans} for n in range(200)]
    write("pairs.json", [json.dumps(pairs)])
    answers = ("completion", "chosen", "rejected")
    chats = ({name: sentence() for name in ("prompt", *answers)} for _ in range(200))
    write("chats.jsonl", map(json.dumps, chats))
    write("chat.jinja", ["{% for m in messages %}{{ m.content }}<eos>{% endfor %}"])
    tagged = ("".join(f"{word} {word[0]}\n" for word in sentence().split()) for _ in range(200))
    write("names.conll", tagged)
    texts = [f"{sentence()} {sentence()}" for _ in range(200)] + [rows[n]["text"] for n in range(9)]
    script = f"<script>{'0' * 30_000}</script>"  # makes batches enough for two workers
    crawl = (record(page(text + more, head=script)) for more in ("", " again") for text in texts)
    storage.write_bytes(f"{folder}/crawl.warc.gz", members(crawl))
    train_classifier(folder)
    return folder


def upload(corpora, url):
    for info in storage.list_files(str(corpora / "docs")):
        name = info.path.removeprefix(str(corpora))
        storage.write_bytes(url + name, storage.read_bytes(info.path))


def contents(folder, *, filled=True):
    """Every file of a dataset. Of the manifest and the ledger, what names no folder and no time."""
    files = {
        info.path.removeprefix(f"{folder}/"): storage.read_bytes(info.path)
        for info in storage.list_files(str(folder))
    }
    manifest = json.loads(files.pop("manifest.json"))
    for name in (name for name in files if name.startswith("ledger/")):
        rows = pq.read_table(io.BytesIO(files[name])).to_pylist()
        files[name] = [row | {"file": row["file"].rpartition("/")[2]} for row in rows]
    assert len(manifest["shards"]) >= 3
    assert not filled or all(shard["records"] for shard in manifest["shards"])
    return files | {part: manifest[part] for part in ("schema", "counts", "shards")}
