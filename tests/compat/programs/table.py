"""Builds orders with a list, a nested record and nulls, and learns which ones are returned.

python examples/table.py OUT
"""

import sys
from pathlib import Path

import keras

import corpusmill

ORDERS = Path(__file__).parent / "data" / "orders.jsonl"  # made up


def main(out: str) -> tuple[float, float]:
    corpusmill.build(recipe="table", input=ORDERS, output=out)
    batches = corpusmill.load(out, batch_size=20, shuffle=60, seed=0, pad_to=6, epochs=None)

    keras.utils.set_random_seed(0)
    items, years = keras.Input([6], dtype="int64"), keras.Input([1])
    basket = keras.layers.GlobalMaxPooling1D()(keras.layers.Embedding(20, 8)(items))
    logit = keras.layers.Dense(1)(keras.layers.concatenate([basket, years / 10]))
    model = keras.Model([items, years], logit)
    model.compile(keras.optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
    pairs = batches.map(lambda row: ((row["items"], row["customer/years"]), row["returned"]))
    losses = model.fit(pairs, epochs=4, steps_per_epoch=9, shuffle=False, verbose=0).history["loss"]
    return losses[0], losses[-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
