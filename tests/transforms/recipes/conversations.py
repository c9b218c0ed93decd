"""Small models and conversations for the tests of chat and preference."""

import json

from corpusmill.dataset.record_files import RecordSource
from corpusmill.schemas.example.parsing import parse_records

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def records_of(dataset, split="train"):
    found = []
    for batch in RecordSource.open(dataset.folder, split).read():
        columns = parse_records(dataset.manifest.record_schema, batch.payloads)
        values = (column.to_pylist() for column in columns.values())
        found += [dict(zip(columns, each, strict=True)) for each in zip(*values, strict=True)]
    return found
