"""What the tests of classify and relations share."""

import json
import struct
from pathlib import Path

from tests.jobs import shard_bytes


def jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def asset(dataset, name):
    return dataset.assets[name].decode().split("\n")[:-1]


def notices(dataset):
    return "\n".join(dataset.manifest.builds[-1].notices)


def rejects(dataset):
    lines = Path(dataset.folder, "rejects.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def payloads(dataset):
    """Each shard's records."""
    shards = []
    for data in shard_bytes(dataset).values():
        shards.append([])
        at = 0
        while at < len(data):
            [size] = struct.unpack_from("<Q", data, at)
            shards[-1].append(data[at + 12 : at + 12 + size])
            at += size + 16
    return shards


def tensorflow_rows(dataset, context, steps=None):
    """Every record, as TensorFlow's reader and parser give it."""
    import tensorflow as tf

    def parse(record):
        if steps is None:
            found = tf.io.parse_single_example(record, context)
            return {n: x.values if isinstance(x, tf.SparseTensor) else x for n, x in found.items()}
        first, second = tf.io.parse_single_sequence_example(record, context, steps)
        return first | second

    records = tf.data.TFRecordDataset([dataset.path(shard) for shard in dataset.shards()])
    return [
        {name: value if isinstance(value, bytes) else value.tolist() for name, value in row.items()}
        for row in records.map(parse).as_numpy_iterator()
    ]
