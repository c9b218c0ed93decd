"""The ids of recent words, looked up by the batch, in fixed memory."""

import threading
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, wire

KEY_BYTES = 16
_LOW_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_KEY, _SLOT = np.dtype((np.void, KEY_BYTES)), np.dtype((np.void, KEY_BYTES + 8))
_MASKS = np.stack(
    [_LOW_BYTES[np.clip(np.arange(KEY_BYTES + 1) - skip, 0, 8)] for skip in (0, 8)], axis=1
)


class WordCache:
    """A word is its own key, so a hit is exact.

    Where its slot is taken, most likely by a commoner word, it displaces the one next to that.

    Every word must end in a byte other than 0 that no word holds elsewhere, so that neither
    padding nor cutting makes two keys equal.
    """

    def __init__(
        self, encode: Callable[[pa.LargeBinaryArray], pa.LargeListArray], bits: int = 20
    ) -> None:
        self._encode, self._bits = encode, bits
        # The key's two halves, and where the word's ids start in the pool and how many they are.
        self._slots = np.zeros((1 << bits, 3), np.uint64)
        self._pool = np.zeros(8 << bits, np.uint32)
        self._used = 0
        self._lock = threading.Lock()

    def look_up(self, data: np.ndarray, ends: np.ndarray, words: np.ndarray) -> pa.LargeListArray:
        """The ids of some of the spans between `ends`. KEY_BYTES of padding must follow them."""
        starts = ends[words]
        sizes = ends[words + 1] - starts
        windows = np.ndarray(len(data) - KEY_BYTES + 1, _KEY, data.data, strides=(1,))
        keys = windows[starts].view(np.uint64).reshape(-1, 2)
        keys &= _MASKS.take(np.minimum(sizes, KEY_BYTES), axis=0)
        mixed = keys[:, 0] * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(29)) ^ keys[:, 1]) * np.uint64(0xC2B2AE3D27D4EB4F)
        slots = (mixed >> np.uint64(64 - self._bits)).view(np.int64)
        with self._lock:
            if self._used > 7 << self._bits:
                self._slots[:], self._used = 0, 0
            found = self._slots.take(slots, axis=0)
            moved = np.flatnonzero(_differ(found, keys))
            places, keys, slots = found[:, 2].copy(), keys.take(moved, axis=0), slots[moved]
            second = self._slots.take(slots ^ 1, axis=0)
            places[moved] = second[:, 2]
            if len(missed := np.flatnonzero(_differ(second, keys))):
                new = moved[missed]
                places[new] = self._add(wire.binary(data, ends).take(lists.from_numpy(words[new])))
                free = slots[missed] ^ (found[:, 2][new] > 0)
                entries = np.column_stack([keys.take(missed, axis=0), places[new]])
                short = sizes[new] <= KEY_BYTES
                self._slots.view(_SLOT).put(free[short], entries.view(_SLOT)[short])
            firsts, counts = places.view(np.int64) >> 32, places.view(np.int64) & 0xFFFFFFFF
            return lists.from_lengths(self._pool.take(lists.spans(firsts, counts)), counts)

    def _add(self, words: pa.LargeBinaryArray) -> np.ndarray:
        distinct = words.dictionary_encode()
        encoded = self._encode(distinct.dictionary)
        bounds = lists.offsets(encoded) + self._used
        if bounds[-1] > len(self._pool):
            self._pool = np.resize(self._pool, bounds[-1])
        self._pool[self._used : bounds[-1]] = lists.values(encoded)
        self._used = int(bounds[-1])
        places = (bounds[:-1] << 32 | np.diff(bounds)).view(np.uint64)
        return places.take(lists.to_numpy(distinct.indices))


def _differ(slots: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return (slots[:, 0] != keys[:, 0]) | (slots[:, 1] != keys[:, 1])
