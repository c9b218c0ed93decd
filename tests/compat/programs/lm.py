"""Packs a story into windows of bytes, and trains a model to predict each next byte.

python examples/lm.py OUT
"""

import sys
from pathlib import Path

import keras

import corpusmill

STORY = Path(__file__).parent / "data" / "mill.txt"
IDS, LENGTH = 258, 33  # the model sees all of a window but its last id


def main(out: str) -> tuple[float, float]:
    corpusmill.build(
        recipe="lm", input=STORY, output=out, tokenizer="bytes", length=LENGTH, tail="drop"
    )
    batches = corpusmill.load(out, batch_size=16, shuffle=100, seed=0, epochs=None)

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.layers.Embedding(IDS, 16),
            keras.layers.Conv1D(32, 3, padding="causal", activation="relu"),
            keras.layers.Dense(IDS),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss)
    pairs = batches.map(lambda batch: (batch["text"][:, :-1], batch["text"][:, 1:]))
    losses = model.fit(pairs, epochs=4, steps_per_epoch=8, shuffle=False, verbose=0).history["loss"]
    return losses[0], losses[-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
