"""Lists of equal-length lists as shapes and numbers, and back. A single value has the shape [1]."""

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.example import features as example
from corpusmill.transforms.recipes.helpers.table.arrays import Runs


def flatten(tensors: pa.Array, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Each tensor's shape, all 0 for a null, and their numbers end to end."""
    if not depth:
        return example.valid(tensors).astype(np.int64)[:, None], _numbers(tensors.drop_null())
    shapes = np.zeros((len(tensors), depth), np.int64)
    bounds, items = np.arange(len(tensors) + 1), tensors
    for axis in range(depth):
        items, runs = Runs.of(items)
        reached = np.diff(bounds) > 0
        shapes[reached, axis] = runs.sizes[bounds[:-1][reached]]
        bounds = runs.bounds[bounds]
    return shapes, _numbers(items)


def nest(shapes: np.ndarray, numbers: np.ndarray, depth: int) -> pa.Array:
    items = lists.from_numpy(numbers)
    for axis in reversed(range(depth)):
        items = lists.from_lengths(items, np.repeat(shapes[:, axis], shapes[:, :axis].prod(1)))
    return items


def _numbers(items: pa.Array) -> np.ndarray:
    return np.ascontiguousarray(lists.to_numpy(items))
