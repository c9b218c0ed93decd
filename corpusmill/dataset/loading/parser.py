"""Serialized records to dicts of tensors, as a TensorFlow graph."""

from typing import Any

import tensorflow as tf

from corpusmill.dataset.loading.restoring import (
    Tensors,
    end_to_end,
    join_sparse,
    only_value,
    restore_raw,
)
from corpusmill.schemas.schema import Feature
from corpusmill.schemas.tensorflow_code import DTYPES
from corpusmill.schemas.tensors import Output, Selection


class Parser:
    def __init__(self, selection: Selection, ragged: bool, widths: dict[str, int]) -> None:
        self.selection, self.ragged, self.widths = selection, ragged, widths
        self.schema = selection.schema
        self._padding = {each.feature.key: each.padding for each in selection.outputs}

    def one(self, payload: tf.Tensor) -> Tensors:
        batch = self.batch(tf.expand_dims(payload, 0))
        unpadded = [x.mask for x in self.selection.outputs if not (x.pad_to or x.stores_padding)]
        if self.schema.sparse:
            return batch
        return {name: each[0] for name, each in batch.items() if name not in unpadded}

    def batch(self, payloads: tf.Tensor) -> Tensors:
        parsed, steps = self._parse(payloads)
        if self.schema.sparse:
            return self._rows(parsed)
        out = {}
        for output in self.selection.outputs:
            key = output.feature.key
            out[output.name] = self._shaped(output, parsed, steps.get(key))
            padded = output.pad_to or output.stores_padding or (output.varies and not self.ragged)
            if output.mask and padded:
                out[output.mask] = _mask(output, out[output.name], parsed, steps.get(key))
            if output.present:
                sizes = steps[key] if key in steps else parsed[key].row_lengths()
                out[output.present] = sizes > 0
        for each in out.values():
            if isinstance(each, tf.Tensor):
                each.set_shape(payloads.shape.concatenate(each.shape[1:]))
        return out

    def _parse(self, payloads: tf.Tensor) -> tuple[Tensors, Tensors]:
        """The features by key, and the number of steps of each dense feature list."""
        features = self.schema.features
        context = {each.name: self._spec(each) for each in features if not each.sequence}
        lists = {each.name: self._spec(each) for each in features if each.sequence}
        if not lists and self.schema.proto == "example":
            return tf.io.parse_example(payloads, context), {}
        parsed, stepped, steps = tf.io.parse_sequence_example(payloads, context, lists)
        keys = {each.name: each.key for each in features if each.sequence}
        parsed |= {keys[name]: value for name, value in stepped.items()}
        return parsed, {keys[name]: value for name, value in steps.items()}

    def _spec(self, feature: Feature) -> Any:
        dtype = tf.as_dtype(DTYPES[feature.kind])
        if feature.sequence and feature.length is not None:
            shape = [] if feature.length == 1 else [feature.length]
            return tf.io.FixedLenSequenceFeature(shape, dtype, allow_missing=feature.optional)
        if not feature.sequence and not feature.optional:
            if feature.scalar or feature.raw:
                return tf.io.FixedLenFeature([], dtype)
            if feature.length is not None:
                return tf.io.FixedLenFeature([feature.length], dtype)
            if self.schema.proto == "example" and not (
                self.ragged or self.schema.sparse or feature.tokens
            ):
                padding = self._padding.get(feature.key)
                return tf.io.FixedLenSequenceFeature([], dtype, True, padding)
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)

    def _shaped(self, output: Output, parsed: Tensors, steps: tf.Tensor | None) -> Any:
        feature, value = output.feature, parsed[output.feature.key]
        if feature.raw:
            value, steps = restore_raw(feature.raw, value, parsed, self.schema)
        elif feature.scalar and not feature.sequence:
            value = only_value(value)
        elif isinstance(value, tf.RaggedTensor) and not (self.ragged and output.varies):
            value = value.to_tensor(
                output.padding, shape=None if output.varies else [None, feature.length]
            )
        elif steps is not None and output.pad_value:  # the parser pads steps with 0 alone
            value = tf.RaggedTensor.from_tensor(value, steps).to_tensor(output.pad_value)
        if self.ragged and steps is not None:
            return tf.RaggedTensor.from_tensor(value, steps)
        return _pad(value, output, output.pad_to) if output.pad_to else value

    def _rows(self, parsed: Tensors) -> Tensors:
        """Records that each hold some rows of a sparse matrix: a batch is all their rows."""
        flat = {each.key: end_to_end(each, parsed[each.key]) for each in self.schema.features}
        out = {}
        for each in self.schema.sparse:
            shapes = tf.reshape(flat[each.shape], [-1, 2])
            firsts = tf.cumsum(shapes[:, 0], exclusive=True)
            above = tf.gather(firsts, parsed[each.values].value_rowids())
            flat[each.indices] += above[:, None] * tf.constant([1, 0], tf.int64)
            flat[each.shape] = tf.stack([tf.reduce_sum(shapes[:, 0]), tf.reduce_max(shapes[:, 1])])
            if each in self.selection.sparse:
                out[each.name] = join_sparse(each, flat, self.widths.get(each.name))
        for output in self.selection.outputs:
            out[output.name] = flat[output.feature.key]
            if output.present:
                out[output.present] = parsed[output.feature.key].row_lengths() > 0
        return out


def _mask(output: Output, ids: tf.Tensor, parsed: Tensors, steps: tf.Tensor | None) -> tf.Tensor:
    """0 on the padding, whether the records hold it or the batch adds it."""
    stored, padding = parsed[output.feature.key], output.feature.padding
    if steps is not None or isinstance(stored, tf.RaggedTensor):
        real = tf.sequence_mask(stored.row_lengths() if steps is None else steps, tf.shape(ids)[1])
    elif padding and padding.zero_in:
        real = parsed[padding.zero_in] != 0
    elif padding and padding.stored:
        alike = stored == padding.repeats
        repeated = alike & tf.pad(alike[:, :-1], [[0, 0], [1, 0]])
        if padding.opens:
            repeated &= tf.pad(alike[:, 1:], [[0, 0], [0, 1]], constant_values=True)
        real = ~repeated
    else:
        real = tf.ones_like(stored, tf.bool)
    added = tf.shape(ids)[1] - tf.shape(real)[1]
    return tf.ensure_shape(tf.pad(tf.cast(real, tf.int64), [[0, 0], [0, added]]), ids.shape)


def _pad(value: tf.Tensor, output: Output, length: int) -> tf.Tensor:
    longest = tf.shape(value)[1]
    message = f"pad_to is {length}, and a list of {output.name!r} has"
    with tf.control_dependencies([tf.Assert(longest <= length, [message, longest])]):
        widths = [[0, 0], [0, length - longest], *[[0, 0]] * (len(value.shape) - 2)]
        padded = tf.pad(value, widths, constant_values=tf.cast(output.padding, value.dtype))
    return tf.ensure_shape(padded, [None, length, *value.shape[2:]])
