"""Two collections, compared in any order and in fixed memory: one is added, one taken away."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import xxhash

from corpusmill.schemas import lists, wire
from corpusmill.transforms.exporters.fragments import Fragment, regroup
from corpusmill.transforms.exporters.json_values import is_text, json_rows
from corpusmill.transforms.exporters.jsonl import json_fragment

_BUCKETS = 1 << 22
_CODE_POINTS = 0x110000
_REPLACEMENT = 0xFFFD


class RowBag:
    def __init__(self) -> None:
        self._counts = np.zeros(_BUCKETS, np.int64)
        self._sum = 0

    def add(self, tables: Iterable[pa.Table], sign: int) -> int:
        """Returns how many rows there were."""
        count, running = 0, xxhash.xxh3_64()
        for item in regroup(tables, fragments=True):
            if isinstance(item, Fragment):
                running = xxhash.xxh3_64() if item.begins else running
                running.update(json_fragment(item))
                found = [running.intdigest()] * item.ends
            else:
                found = list(map(xxhash.xxh3_64_intdigest, json_rows(item, b"\n").to_pylist()))
            np.add.at(self._counts, np.array(found, np.uint64) % np.uint64(_BUCKETS), sign)
            self._sum += sign * sum(found)
            count += len(found)
        return count

    def differences(self) -> tuple[int, int]:
        """Rows that were only added, and rows that were only taken away."""
        more, fewer = _surpluses(self._counts)
        # Two rows of one bucket cancel there, but not in the sum.
        return (1, 1) if self._sum and not more and not fewer else (more, fewer)


class CharacterBag:
    def __init__(self) -> None:
        self.counts = np.zeros(_CODE_POINTS, np.int64)

    def add(self, texts: pa.Array, sign: int) -> None:
        texts = lists.leaves(lists.whole(texts))[0]
        if is_text(texts.type):
            data = bytes(wire.contents(texts.drop_null().cast(pa.large_string())))
            found = np.bincount(np.frombuffer(data.decode().encode("utf-32-le"), "<u4"))
            self.counts[: len(found)] += sign * found

    def differences(self) -> tuple[int, int]:
        """A cut may lose a space, and may leave U+FFFD for a character, so those do not count."""
        counts = self.counts.copy()
        broken = max(-int(counts[_REPLACEMENT]), 0)
        counts[[ord(" "), _REPLACEMENT]] = 0
        more, fewer = _surpluses(counts)
        return max(more - broken, 0), fewer


def _surpluses(counts: np.ndarray) -> tuple[int, int]:
    return int(counts[counts > 0].sum()), -int(counts[counts < 0].sum())
