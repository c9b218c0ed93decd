"""Small datasets with ids, and their ledgers as DuckDB and the commands see them."""

import json

import duckdb

from corpusmill.dataset.dataset import Dataset
from tests import jobs

LM = {"tokenizer": "bytes", "length": 16, "id": "id"}


def documents(mark, count):
    return [{"id": f"{mark}{n}", "text": f"<{mark}{n}:{'xyz' * (n % 9)}>"} for n in range(count)]


def write(path, rows):
    """A row that is a string is a line as it stands."""
    lines = (row if isinstance(row, str) else json.dumps(row) for row in rows)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def lm(tmp_path, inputs, **options):
    return jobs.build(tmp_path, "lm", inputs, **LM | options)


def entries(dataset):
    found = duckdb.sql("FROM read_parquet(?) ORDER BY row", params=[f"{dataset.folder}/ledger/*"])
    return [dict(zip(found.columns, each, strict=True)) for each in found.fetchall()]


def ran(*arguments):
    with jobs.in_process():
        result = jobs.main(*arguments)
    assert result.returncode == 0, result.stderr
    return result


def refused(*arguments):
    with jobs.in_process():
        result = jobs.main(*arguments)
    assert result.returncode != 0, result.stdout
    return " ".join(result.stderr.split())


def traced(dataset, *question):
    return list(
        map(json.loads, ran("trace", dataset.folder, *question, "--json").stdout.splitlines())
    )


def whole(dataset, *options):
    printed = ran("decode", dataset.folder, "--whole", "--to", "jsonl", *options).stdout
    return list(map(json.loads, printed.splitlines()))


def texts(rows):
    return [row["text"] for row in rows]


def verified(dataset):
    """The dataset as it now is."""
    ran("verify", dataset.folder)
    return Dataset.find(dataset.folder)


def digests(dataset):
    return {shard.name: shard.sha256 for shard in dataset.manifest.shards}
