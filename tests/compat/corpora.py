"""The inputs and options of the pinned builds. Changing one voids its pin."""

import csv
import gzip
import hashlib
import json
import random
import warnings
import zlib
from pathlib import Path

import corpusmill

HERE = Path(__file__).parent
_SYLLABLES = ["ka", "mi", "lo", "ren", "tu", "sa", "vé", "or", "ni", "水"]
WORDS = [first + second for first in _SYLLABLES for second in _SYLLABLES]


class Dice:
    """Draws with `random()` alone, the one method whose sequence Python promises to keep."""

    def __init__(self, seed):
        self._random = random.Random(seed).random

    def below(self, count):
        return int(self._random() * count)

    def pick(self, choices):
        return choices[self.below(len(choices))]

    def words(self, least, most):
        return [self.pick(WORDS) for _ in range(least + self.below(most - least + 1))]

    def text(self, least=3, most=12):
        return " ".join(self.words(least, most))


def document(dice):
    return {"text": dice.text(3, 30), "site": f"site{dice.below(25)}"}


def sentences(dice):
    return {"text": "\n".join(dice.text() + "." for _ in range(3 + dice.below(5)))}


def pair(dice):
    return {"inputs": dice.text(2, 5), "targets": dice.text(2, 5)}


def labelled(dice):
    return {"text": dice.text(), "label": dice.pick(["sun", "rain", "fog"]), "by": dice.pick("ab")}


def order(dice):
    return {
        "name": dice.text(1, 3),
        "items": [dice.below(1000) for _ in range(1 + dice.below(4))],
        "buyer": {"years": dice.below(40), "town": dice.pick(WORDS)},
        "price": dice.below(400) / 4 + 0.125,
        "paid": dice.pick([True, False]),
    }


def entities(dice):
    kinds = ["Person", "Firm", "Town"]
    return {
        "tokens": dice.words(7, 12),
        "entities": [{"type": dice.pick(kinds), "start": at, "end": at + 1} for at in (0, 3, 5)],
        "relations": [{"type": dice.pick(["owns", "near"]), "head": 0, "tail": 1 + dice.below(2)}],
    }


def libsvm(dice):
    cells = (f"{10 * n + 1 + dice.below(9)}:{(1 + dice.below(8)) / 4}" for n in range(4))
    return f"{dice.below(2)} {' '.join(cells)}"


def rows(make, seed=1, count=120):
    """With every tenth row repeated at the end."""
    dice = Dice(seed)
    made = [make(dice) for _ in range(count)]
    return made + made[::10]


def long_documents(count):
    """Of 1 to 3 kB. Two blocks of the default size take 5,100 of them."""
    dice = Dice(2)
    stock = [dice.text(150, 450) for _ in range(50)]
    return [{"text": f"{n} {dice.pick(stock)}"} for n in range(count)]


def write(path, made):
    with open(path, "w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, list(made[0]))
            writer.writeheader()
            writer.writerows(made)
        else:
            spell = json.dumps if path.suffix == ".jsonl" else str
            file.writelines(spell(row) + "\n" for row in made)
    return path


SIFTED = {"holdout": ["dev=0.2", "test=0.1"], "dedup": True, "shuffle": True, "seed": 7}
_LM = {"recipe": "lm", "tokenizer": "bytes", "length": 64, "block_size": 2000}
_WORDS = {"tokenizer": "whitespace", "block_size": 200, **SIFTED}
_SIDES = {"inputs": "inputs", "targets": "targets"}

# Name: the input's name, what makes its rows, and the options.
CASES = {
    "lm-concat": ("a.jsonl", document, _LM | SIFTED),
    "lm-best-fit": ("a.jsonl", document, _LM | SIFTED | {"packing": "best-fit"}),
    "lm-unpacked": ("a.jsonl", document, _LM | SIFTED | {"packing": "none"}),
    "lm-answers": ("a.jsonl", pair, _LM | SIFTED | _SIDES | {"packing": "best-fit", "length": 128}),
    "lm-answers-concat": ("a.jsonl", pair, _LM | SIFTED | _SIDES | {"packing": "concat"}),
    "lm-in-order": ("a.jsonl", document, _LM | {"tail": "drop", "shard_size": "4kB"}),
    "lm-holdout-key": (
        "a.jsonl",
        document,
        _LM | SIFTED | {"holdout_key": "site", "compression": "gzip", "shards": 2},
    ),
    "lm-default-blocks": (
        "a.jsonl",
        None,
        {"recipe": "lm", "tokenizer": "bytes", "length": 4096, "shuffle": True},
    ),
    "ctrl": ("a.jsonl", document, _WORDS | {"recipe": "ctrl", "control_code": "Ka", "length": 8}),
    "classify": ("a.csv", labelled, _WORDS | {"recipe": "classify", "label": ["label", "by"]}),
    "table": ("a.jsonl", order, SIFTED | {"recipe": "table", "block_size": 500}),
    "table-batches": (
        "a.csv",
        labelled,
        SIFTED | {"recipe": "table", "batch_size": 4, "block_size": 16, "compression": "zlib"},
    ),
    "relations": ("a.jsonl", entities, _WORDS | {"recipe": "relations", "negatives": True}),
    "sparse": (
        "a.libsvm",
        libsvm,
        SIFTED | {"recipe": "sparse", "batch_size": 4, "block_size": 16},
    ),
    "seq2seq": ("a.jsonl", pair, _WORDS | {"recipe": "seq2seq"}),
    "seq2seq-best-fit": (
        "a.jsonl",
        pair,
        _WORDS | {"recipe": "seq2seq", "packing": "best-fit", "length": "16,16"},
    ),
    "bert": (
        "a.jsonl",
        sentences,
        _WORDS | {"recipe": "bert", "length": 32, "passes": 2, "block_size": 1000},
    ),
}


def build(**options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return corpusmill.build(workers=1, **options)


def build_case(name, folder):
    file, make, options = CASES[name]
    made = rows(make) if make else long_documents(5400)
    build(input=write(folder / file, made), output=folder / "out", **options)
    return folder / "out"


def contents(folder):
    """What is pinned of a dataset: its counts, and the sha256 of its shards, assets and keys."""
    manifest = json.loads((folder / "manifest.json").read_text("utf-8"))
    files = {}
    for path in sorted([*folder.glob("*.tf*"), *folder.glob("assets/*")]):
        inflate = {".gz": gzip.decompress, ".zlib": zlib.decompress}.get(path.suffix, bytes)
        files[path.relative_to(folder).as_posix()] = _sha256(inflate(path.read_bytes()))
    stored = b"".join(path.read_bytes() for path in folder.glob("keys/*"))
    keys = sorted(stored[at : at + 16] for at in range(0, len(stored), 16))
    counts = manifest["counts"]
    return {
        "files": files,
        "keys": _sha256(b"".join(keys)),
        "records": {shard["name"]: shard["records"] for shard in manifest["shards"]},
        "counts": {name: counts[name] for name in counts if name.startswith(("rows", "tokens"))},
        "job": manifest["job"],
    }


def pinned(name):
    return json.loads((HERE / "pins" / f"{name}.json").read_text("utf-8"))


def assert_same(found, wanted):
    """Options and counts may be added, but those that were there keep their values."""
    for part in "records", "files", "keys":
        assert found[part] == wanted[part], part
    for part in "counts", "job":
        assert {name: found[part].get(name) for name in wanted[part]} == wanted[part], part


def _sha256(data):
    return hashlib.sha256(data).hexdigest()
