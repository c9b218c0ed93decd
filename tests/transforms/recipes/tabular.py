"""What the tests of table and sparse share."""

import json
import struct
from pathlib import Path
from tempfile import mkdtemp
from unittest import mock

from hypothesis import settings

from tests.jobs import shard_bytes

# Each example is a build or several.
fewer = settings(max_examples=settings().max_examples // 4)


def write(tmp_path, name, text):
    path = Path(mkdtemp(dir=tmp_path)) / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def jsonl(tmp_path, rows):
    return write(tmp_path, "rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def batches_of(size):
    return mock.patch("corpusmill.transforms.readers.batch.BATCH_BYTES", size)


def payloads(dataset):
    found = []
    for data in shard_bytes(dataset).values():
        at = 0
        while at < len(data):
            (size,) = struct.unpack_from("<Q", data, at)
            found.append(data[at + 12 : at + 12 + size])
            at += size + 16
    return found


def rejects(dataset):
    path = Path(dataset.folder) / "rejects.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def notices(dataset):
    return "\n".join(dataset.manifest.builds[-1].notices)


def features(dataset):
    return {feature.key: feature for feature in dataset.manifest.record_schema.features}
