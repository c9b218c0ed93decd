"""Connected components of matched rows."""

import numpy as np


def followers(pairs: np.ndarray) -> np.ndarray:
    """In order, each row that is not the least of its cluster, paired with the least."""
    rows, places = _numbered(pairs.ravel())
    least = np.arange(len(rows), dtype=places.dtype)  # a forest, as places in `rows`
    left, right = places.reshape(-1, 2).T
    while (apart := left != right).any():
        left, right = left[apart], right[apart]
        np.minimum.at(least, np.maximum(left, right), np.minimum(left, right))
        while ((further := least[least]) != least).any():
            least = further
        left, right = least[left], least[right]
    follows = least != np.arange(len(rows), dtype=places.dtype)
    return np.stack([rows[follows], rows[least[follows]]], axis=1)


def _numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique with its inverse, in half the memory."""
    kind = np.min_scalar_type(len(values))
    order = values.argsort().astype(kind)
    values = values[order]
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    places = np.empty_like(order)
    places[order] = first.cumsum(dtype=kind) - 1
    return values[first], places
