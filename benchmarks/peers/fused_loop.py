"""What `lm` would cost with no Beam, ledger, index or resuming: one pass in each of two processes.

python fused_loop.py CORPUS.jsonl TOKENIZER.json OUT
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from multiprocessing import Process

import google_crc32c
import msgspec
import numpy as np
import tokenizers

WINDOW, END = 1024, np.array([50256], np.uint16)
Row = msgspec.defstruct("Row", [("text", str)], gc=False)


def varint(number: int) -> bytes:
    low = bytes([number & 127 | 128 * (number > 127)])
    return low + varint(number >> 7) if number > 127 else low


def checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


@cache
def before(size: int) -> tuple[bytes, bytes]:
    """What stands before so many bytes of ids: in the frame, and in the Example."""
    example = b""
    for field in b"\n", b"\x1a", b"\n\x04text\x12", b"\n", b"\n":
        example = field + varint(size + len(example)) + example
    length = (size + len(example)).to_bytes(8, "little")
    return length + checksum(length), example


def runs(path: str, half: int) -> Iterator[bytes]:
    middle = os.path.getsize(path) // 2
    with open(path, "rb") as lines:
        lines.seek(middle)
        middle += len(lines.readline())
        lines.seek(middle * half)
        while data := lines.read(1 << 20 if half else min(1 << 20, middle - lines.tell())):
            yield data if data.endswith(b"\n") else data + lines.readline()


def write(path: str, tokenizer_file: str, out: str, half: int) -> None:
    tokenizers.set_max_threads(1)
    tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file).compile()
    codes = list(map(varint, range(END[0] + 1)))
    # Each varint is filled to four bytes with zeros, which are then deleted. The id 0 is mended.
    table = np.frombuffer(b"".join(x.ljust(4, b"\0") for x in [b"\1", *codes[1:]]), "<u4")
    widths = np.array(list(map(len, codes)), np.uint8)
    decoder, digest, held = msgspec.json.Decoder(Row), hashlib.sha256(), END[:0]
    with open(f"{out}/{half}.tfrecord", "wb") as shard:
        for data in runs(path, half):
            pieces = [held]
            for each in tokenizer.encode_batch([row.text for row in decoder.decode_lines(data)]):
                pieces += np.from_dlpack(each.ids_dlpack), END
            ids = np.concatenate(pieces, dtype=np.uint16, casting="unsafe")
            ids, held = np.split(ids, [len(ids) - len(ids) % WINDOW])
            packed, sizes = (
                bytearray(table.take(ids).tobytes().translate(None, b"\0")),
                widths.take(ids),
            )
            if len(zeros := np.flatnonzero(ids == 0)):
                np.frombuffer(packed, np.uint8)[sizes.cumsum(dtype=np.int32)[zeros] - 1] = 0
            ends = sizes.reshape(-1, WINDOW).sum(1, dtype=np.int32).cumsum().tolist()
            frames: list[bytes] = []
            for start, stop in pairwise([0, *ends]):
                header, example = before(stop - start)
                example += packed[start:stop]
                frames += header, example, checksum(example)
            digest.update(written := b"".join(frames))
            shard.write(written)
        shard.flush()
        os.fsync(shard.fileno())


if __name__ == "__main__":
    os.makedirs(sys.argv[3])
    halves = [Process(target=write, args=[*sys.argv[1:], half]) for half in (0, 1)]
    for process in halves:
        process.start()
    for process in halves:
        process.join()
    sys.exit(any(process.exitcode for process in halves))
