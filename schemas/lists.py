"""Arrow list arrays as NumPy values and offsets, and back, without copies."""

import numpy as np
import pyarrow as pa


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def offsets(lists: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Where each list starts in `values(lists)`, and where the last ends."""
    bounds = to_numpy(whole(lists).offsets).astype(np.int64)
    return bounds - bounds[0]


def lengths(lists: pa.Array | pa.ChunkedArray) -> np.ndarray:
    if isinstance(lists, pa.ChunkedArray):
        return np.concatenate([np.zeros(0, np.int64), *map(lengths, lists.chunks)])
    return np.diff(offsets(lists))


def values(lists: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The numbers of all the lists, end to end."""
    return to_numpy(whole(lists).flatten())


def leaves(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The innermost items of lists of any depth, and the bounds of each row's among them."""
    bounds = np.arange(len(column) + 1)
    while pa.types.is_large_list(column.type) or pa.types.is_list(column.type):
        bounds, column = offsets(column)[bounds], column.flatten()
    return column, bounds


def bounds_of(sizes: np.ndarray) -> np.ndarray:
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=bounds[1:])
    return bounds


def from_offsets(items: np.ndarray | pa.Array, bounds: np.ndarray) -> pa.LargeListArray:
    flat = from_numpy(items) if isinstance(items, np.ndarray) else items
    return pa.LargeListArray.from_arrays(from_numpy(np.asarray(bounds, np.int64)), flat)


def from_lengths(items: np.ndarray | pa.Array, sizes: np.ndarray) -> pa.LargeListArray:
    return from_offsets(items, bounds_of(sizes))


def from_matrix(matrix: np.ndarray) -> pa.LargeListArray:
    """One list per row of a matrix; one list of one per item of a vector."""
    width = matrix.shape[1] if matrix.ndim == 2 else 1
    return from_offsets(matrix.reshape(-1), np.arange(len(matrix) + 1) * width)


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The indices start, start + 1, ... of each span, end to end."""
    bounds = bounds_of(sizes)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes)


def sliced(
    lists: pa.Array, start: np.ndarray | int, stop: np.ndarray | None = None
) -> pa.LargeListArray:
    """Each list of numbers, from its own start to its own stop."""
    bounds = offsets(lists)
    sizes = (np.diff(bounds) if stop is None else stop) - start
    return from_lengths(values(lists)[spans(bounds[:-1] + start, sizes)], sizes)


def shared_start(one: pa.Array, other: pa.Array) -> np.ndarray:
    """How many numbers each pair of lists begins alike with."""
    most = np.minimum(lengths(one), lengths(other))
    left, right = (values(sliced(each, 0, most)) for each in (one, other))
    differ, firsts = np.append(np.flatnonzero(left != right), len(left)), bounds_of(most)[:-1]
    return np.minimum(differ[np.searchsorted(differ, firsts)] - firsts, most)


# pa.array and Array.to_numpy import pandas, which would double the time that `head` takes.


def from_numpy(numbers: np.ndarray) -> pa.Array:
    if numbers.dtype.kind not in "iuf":
        return pa.array(numbers)
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def mask(flags: np.ndarray) -> pa.BooleanArray:
    bits = pa.py_buffer(np.packbits(flags, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, bits])


def to_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    array = whole(column)
    numeric = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    if numeric and len(array) and not array.null_count:
        return np.from_dlpack(array)
    return array.to_numpy(zero_copy_only=False)
