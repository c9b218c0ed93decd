"""Random histories of a folder, against a simple model of what it must then hold."""

import gzip
import json
import random
from collections import Counter

import pytest

from corpusmill.dataset.dataset import Dataset
from tests import jobs
from tests.dataset.ledgers import ran, verified
from tests.pipelines.test_remove import every_byte


class History:
    """The model is the input files' rows, less the texts that were removed."""

    def __init__(self, folder, seed):
        self.folder, self.chance, self.count = folder, random.Random(seed), 0
        self.files = {}  # rows, by name
        self.removed_texts = set()
        self.options = {
            "tokenizer": "bytes",
            "dedup": self.chance.random() < 0.5,
            "shuffle": self.chance.random() < 0.5,
            "holdout": "dev=0.3",
            "id": "id",
            "output": folder / "out",
        }
        (folder / "in").mkdir()
        self.add(rows=12)

    def fresh(self):
        self.count += 1
        return self.count

    def row(self):
        """One in four has an earlier row's text, and prompts repeat in other spellings."""
        earlier = [row for rows in self.files.values() for row in rows]
        prompt = self.chance.choice(["Q{}", "q{} ", "q{}"]).format(self.chance.randrange(12))
        row = {"inputs": prompt, "targets": f"<{self.fresh():04}>"}
        copied = earlier and self.chance.random() < 0.25
        return (self.chance.choice(earlier) if copied else row) | {"id": f"id{self.fresh()}"}

    def save(self, name, rows):
        data = "".join(json.dumps(row) + "\n" for row in rows).encode()
        (self.folder / "in" / name).write_bytes(gzip.compress(data) if ".gz" in name else data)
        self.files[name] = rows

    def take(self):
        name = self.chance.choice(sorted(self.files))
        (self.folder / "in" / name).unlink()
        return name, self.files.pop(name)

    def build(self, **options):
        jobs.build(self.folder, "seq2seq", self.folder / "in", **self.options | options)

    def add(self, rows=4):
        self.save(f"f{self.fresh()}.jsonl", [self.row() for _ in range(rows)])
        self.build()

    def rename(self):
        name, rows = self.take()
        self.save(f"f{self.fresh()}.{name.partition('.')[2]}", rows)
        self.build()

    def recompress(self):
        name, rows = self.take()
        self.save(name.removesuffix(".gz") if ".gz" in name else f"{name}.gz", rows)
        self.build()

    def edit(self):
        name, rows = self.take()
        self.save(name, [*self.chance.sample(rows, len(rows) - 1), self.row(), self.row()])
        self.build(refresh=True)

    def append_and_rename(self):
        _, rows = self.take()
        self.save(f"f{self.fresh()}.jsonl", [*rows, self.row()])
        self.build(refresh=True)

    def overwrite(self):
        self.options["seed"] = self.fresh()
        if len(self.expected()) > 3:
            self.build(overwrite=True)
        else:
            self.options["seed"] = Dataset.find(str(self.folder / "out")).manifest.job["seed"]

    def remove(self):
        name = self.chance.choice(sorted(self.files))
        line, row = self.chance.choice(list(enumerate(self.files[name], 1)))
        by_id, by_line = ["--id", row["id"]], ["--file", f"{self.folder}/in/{name}:{line}"]
        ran("remove", self.folder / "out", *self.chance.choice([by_id, by_line]))
        self.removed_texts.add(row["targets"])

    def expected(self):
        rows = (row for rows in self.files.values() for row in rows)
        kept = Counter(x["targets"] for x in rows if x["targets"] not in self.removed_texts)
        return Counter(set(kept)) if self.options["dedup"] else kept

    def check(self):
        dataset = Dataset.find(str(self.folder / "out"))
        splits = [jobs.rows(dataset, split) for split in dataset.manifest.splits]
        assert Counter(row["targets"] for rows in splits for row in rows) == self.expected()
        prompts = Counter(
            x for rows in splits for x in {row["inputs"].lower().strip() for row in rows}
        )
        assert max(prompts.values(), default=1) == 1
        stored = every_byte(dataset)
        assert not [text for text in self.removed_texts if text.encode() in stored]


def run_history(folder, seed, steps):
    history = History(folder, seed)
    moves = [
        "add",
        "rename",
        "recompress",
        "edit",
        "append_and_rename",
        "overwrite",
        *["remove"] * 2,
    ]
    for move in history.chance.choices(moves, k=steps):
        print(move)
        getattr(history, move)()
        history.check()
    verified(Dataset.find(str(folder / "out")))


@pytest.mark.parametrize("seed", range(2))
def test_a_short_history(tmp_path, seed):
    run_history(tmp_path, seed, 10)


@pytest.mark.slow
@pytest.mark.looped
@pytest.mark.parametrize("seed", range(100, 120))
def test_a_long_history(tmp_path, seed):
    run_history(tmp_path, seed, 30)
