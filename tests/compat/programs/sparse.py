"""Builds libsvm rows in batches, and trains a factorization machine on them.

python examples/sparse.py OUT
"""

import sys
from pathlib import Path

import keras
import tensorflow as tf

import corpusmill

CLICKS = Path(__file__).parent / "data" / "clicks.libsvm"  # made up


class FactorizationMachine(keras.Model):
    def __init__(self, features: int, rank: int) -> None:
        super().__init__()
        self.linear = self.add_weight(shape=(features, 1), initializer="zeros")
        self.factors = self.add_weight(shape=(features, rank), initializer="random_normal")

    def call(self, rows: tf.SparseTensor) -> tf.Tensor:
        times = tf.sparse.sparse_dense_matmul
        pairs = times(rows, self.factors) ** 2 - times(tf.square(rows), self.factors**2)
        return times(rows, self.linear) + tf.reduce_sum(pairs, 1, keepdims=True) / 2


def main(out: str) -> tuple[float, float]:
    manifest = corpusmill.build(recipe="sparse", input=CLICKS, output=out, batch_size=32)
    pairs = corpusmill.load(out, epochs=None).map(lambda each: (each["fm_feat"], each["labels"]))

    keras.utils.set_random_seed(0)
    model = FactorizationMachine(manifest.facts["features"], rank=4)
    model.compile(keras.optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
    losses = model.fit(pairs, epochs=4, steps_per_epoch=9, shuffle=False, verbose=0).history["loss"]
    return losses[0], losses[-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
