"""Small inputs and record files, and `decode` in pieces with no Beam."""

import io
import json
import struct
import tempfile
from pathlib import Path

from corpusmill.dataset.decoding.options import DecodeOptions
from corpusmill.pipelines import decode
from corpusmill.runners.launch import Launch
from corpusmill.schemas import wire
from tests.jobs import build, in_process, main

DOCUMENTS = [f"Sack {n} of wheat, 磨坊 🌾 {'é' * (n % 23)}" for n in range(40)]


def jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def lm(folder, documents=DOCUMENTS, **options):
    source = jsonl(
        Path(tempfile.mkdtemp(dir=folder)) / "in.jsonl", [{"text": t} for t in documents]
    )
    return build(folder, "lm", source, **{"tokenizer": "bytes", "length": 16, **options})


def printed(*arguments):
    result = main("decode", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def objects(*arguments):
    return [json.loads(line) for line in printed(*arguments, "--to", "jsonl").split("\n")[:-1]]


def streamed(source, **options):
    out = io.BytesIO()
    done = decode.decode_to_stream(decode.prepare([str(source)], DecodeOptions(**options)), out)
    return out.getvalue(), done.lost


def in_parts(source, out, part_size, **options):
    decoding = decode.prepare([str(source)], DecodeOptions(**options), str(out))
    with in_process():
        return decode.decode_to_files(decoding, str(out), Launch(), part_size=part_size)


def _field(number, data):
    return wire.opening(number, 0, data)


def _feature(values):
    if values is None:
        return b""
    if all(isinstance(each, bytes) for each in values):
        return _field(1, b"".join(_field(1, each) for each in values))
    if all(isinstance(each, int) for each in values):
        return _field(3, _field(1, b"".join(wire.varint(each % 2**64) for each in values)))
    return _field(2, _field(1, struct.pack(f"<{len(values)}f", *values)))


def _entries(items):
    return b"".join(_field(1, _field(1, name.encode()) + _field(2, data)) for name, data in items)


def example(context, feature_lists=None):
    """A value of None names a feature and sets no list."""
    data = _field(1, _entries((name, _feature(values)) for name, values in context.items()))
    if feature_lists is None:
        return data
    steps = {n: b"".join(_field(1, _feature(s)) for s in each) for n, each in feature_lists.items()}
    return data + _field(2, _entries(steps.items()))
