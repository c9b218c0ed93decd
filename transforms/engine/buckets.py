"""Divides arrays into buckets, to send them through an `Exchange`."""

from typing import TypeAlias

import numpy as np

Parcels: TypeAlias = list[tuple[str, bytes]]  # a key ends in a number: "7" or "train/7"
_BUCKET_ENTRIES = 500_000


def count_buckets(entries: int) -> int:
    """Returns a number of buckets at which one worker can hold and sort each."""
    return 2 + entries // _BUCKET_ENTRIES


def grouped(entries: np.ndarray, keys: np.ndarray) -> Parcels:
    """Returns (key, the bytes of its entries) for each distinct key. Keys are integers."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    groups = zip(distinct.tolist(), np.split(entries[order], starts[1:]), strict=False)
    return [(str(key), group.tobytes()) for key, group in groups]
