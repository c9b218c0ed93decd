"""Raw tensors and sparse matrices, put together again from their parsed features."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from corpusmill.schemas.schema import Feature, Raw, Schema, Sparse

Tensors = dict[str, Any]


def only_value(value: Any) -> tf.Tensor:
    """The one value of each record; 0 or "" where it is absent."""
    return value.to_tensor(shape=[None, 1])[:, 0] if isinstance(value, tf.RaggedTensor) else value


def _decode(raw: Raw, strings: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_raw(tf.strings.reduce_join(strings), tf.as_dtype(raw.dtype))


def end_to_end(feature: Feature, value: Any) -> tf.Tensor:
    flat = value.flat_values if isinstance(value, tf.RaggedTensor) else tf.reshape(value, [-1])
    raw = feature.raw
    return tf.reshape(_decode(raw, flat), [-1, *raw.shape[1:]]) if raw else flat


def restore_raw(raw: Raw, value: Any, parsed: Tensors, schema: Schema) -> tuple[Any, Any]:
    """Raw tensors, padded to the largest; and their lengths, where only the first axis varies."""
    strings, optional = only_value(value), isinstance(value, tf.RaggedTensor)
    flat, count = _decode(raw, strings), tf.shape(strings, tf.int64)[0]
    items = tf.cast(tf.strings.length(strings), tf.int64) // flat.dtype.size
    if raw.shape_feature:
        shapes, stored = parsed[raw.shape_feature], schema.find(raw.shape_feature)
        rank = (stored and stored.length) or len(raw.shape)
        if isinstance(shapes, tf.RaggedTensor):
            shapes = shapes.to_tensor(shape=[None, rank])
        return _scatter(flat, tf.reshape(shapes, [count, rank]), [None] * rank), None
    lengths = items // max(abs(math.prod(raw.shape)), 1)
    if raw.shape[:1] == (-1,):
        rows = tf.reshape(flat, [-1, *raw.shape[1:]])
        return tf.RaggedTensor.from_row_lengths(rows, lengths, validate=False).to_tensor(), lengths
    if -1 in raw.shape:
        shapes = tf.where(np.array(raw.shape) < 0, lengths[:, None], np.array(raw.shape, np.int64))
        return _scatter(flat, shapes, [None if n < 0 else n for n in raw.shape]), None
    if not optional:
        return tf.reshape(flat, [-1, *raw.shape]), None
    rows = tf.RaggedTensor.from_row_lengths(tf.reshape(flat, [-1, *raw.shape]), lengths)
    return rows.to_tensor(shape=[None, 1, *raw.shape])[:, 0], None


def _scatter(flat: tf.Tensor, shapes: tf.Tensor, known: list[int | None]) -> tf.Tensor:
    """Lays tensors of these shapes, whose items stand end to end, into one padded tensor."""
    largest, rank = tf.reduce_max(shapes, 0), len(known)
    shape = tf.concat([tf.shape(shapes, tf.int64)[:1], largest], 0)

    def padded() -> tf.Tensor:
        inside = tf.ones([1] * (rank + 1), tf.bool)
        for axis in range(rank):
            mask = tf.sequence_mask(shapes[:, axis], largest[axis])
            sizes = [largest[axis] if each == axis else 1 for each in range(rank)]
            inside &= tf.reshape(mask, [shape[0], *sizes])
        return tf.scatter_nd(tf.where(inside), flat, shape)

    alike = tf.reduce_all(shapes == largest)
    return tf.ensure_shape(tf.cond(alike, lambda: tf.reshape(flat, shape), padded), [None, *known])


def join_sparse(parts: Sparse, flat: Tensors, width: int | None) -> tf.SparseTensor:
    """Sorted, with repeated indices summed."""
    shape = flat[parts.shape]
    entries = tf.sparse.reorder(tf.SparseTensor(flat[parts.indices], flat[parts.values], shape))
    indices, values = entries.indices, entries.values
    fresh = tf.reduce_any(indices[1:] != indices[:-1], 1)

    def summed() -> tuple[tf.Tensor, tf.Tensor]:
        first = tf.concat([[True], fresh], 0)
        groups = tf.cumsum(tf.cast(first, tf.int64)) - 1
        return tf.boolean_mask(indices, first), tf.math.segment_sum(values, groups)

    unique = tf.cond(tf.reduce_all(fresh), lambda: (indices, values), summed)
    if width is None:
        return tf.SparseTensor(*unique, shape)
    message = f"{parts.name!r} has more columns than the {width} of its first record"
    with tf.control_dependencies([tf.Assert(shape[1] <= width, [message])]):
        return tf.SparseTensor(*unique, tf.stack([shape[0], width]))
