"""Shards and datasets of any schema, written with no pipeline."""

import gzip
import hashlib
import struct
import zlib

import google_crc32c
import pyarrow as pa

from corpusmill.schemas import wire
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.example.codec import encode_records
from corpusmill.schemas.manifest import SUFFIXES, Build, Manifest, Shard, StoredFile
from corpusmill.schemas.tfrecord import framing

TYPES = {"int64": pa.int64(), "float": pa.float32(), "bytes": pa.large_binary()}
COMPRESS = {"none": bytes, "gzip": gzip.compress, "zlib": zlib.compress}


def masked(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def framed(*payloads):
    """TFRecord framing, as its specification gives it."""
    lengths = [struct.pack("<Q", len(each)) for each in payloads]
    return b"".join(n + masked(n) + p + masked(p) for n, p in zip(lengths, payloads, strict=True))


def columns(schema, rows):
    """Rows are dicts by feature key; a key that is left out is an absent feature."""
    out = {}
    for feature in schema.features:
        kind = pa.large_list(TYPES[feature.kind])
        nested = feature.sequence and feature.length != 1
        values = [row.get(feature.key) for row in rows]
        out[feature.key] = pa.array(values, pa.large_list(kind) if nested else kind)
    return out


def file_bytes(schema, rows):
    return framed(*encode_records(schema, columns(schema, rows)).to_pylist())


def write_dataset(folder, schema, *train, compression="none", **others):
    """Each of `train` is one shard's rows; each other split has one shard."""
    folder.mkdir(exist_ok=True)

    def store(name, data):
        (folder / name).write_bytes(data)
        return {"name": name, "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}

    shards = []
    for split, groups in {
        "train": train,
        **{name: [rows] for name, rows in others.items()},
    }.items():
        for number, rows in enumerate(groups):
            records = framing.frame(encode_records(schema, columns(schema, rows)))
            stem, index = f"{split}-{number:05d}", None
            if compression == "none":
                lines = framing.index_lines(wire.sizes(records), 0)
                index = StoredFile(**store(f"{stem}.tfindex", lines))
            data = COMPRESS[compression](wire.contents(records))
            stored = store(stem + SUFFIXES[compression], data)
            shards.append(Shard(**stored, split=split, records=len(rows), build=0, index=index))
    manifest = Manifest(
        recipe="any",
        job={},
        schema=schema,
        compression=compression,
        counts=Counts(),
        builds=[Build(id="0", time="", inputs=0, counts=Counts())],
        shards=shards,
        inputs=[],
    )
    (folder / "manifest.json").write_bytes(manifest.to_bytes())
    return str(folder)
