"""Cuts a story into CTRL's windows, and trains a model to predict `output` from `input`.

python examples/ctrl.py OUT
"""

import sys
from pathlib import Path

import keras

import corpusmill

STORY = Path(__file__).parent / "data" / "mill.txt"


def main(out: str) -> tuple[float, float]:
    # For CTRL itself, the tokenizer is "fastbpe:DIR" and the length 256 or 512.
    corpusmill.build(
        recipe="ctrl",
        input=STORY,
        output=out,
        tokenizer="whitespace",
        control_code="Books",
        length=16,
    )
    batches = corpusmill.load(out, batch_size=8, shuffle=100, seed=0, epochs=None)
    ids = Path(out, "assets", "vocab.txt").read_bytes().count(b"\n")

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.layers.Embedding(ids, 16),
            keras.layers.Conv1D(32, 3, padding="causal", activation="relu"),
            keras.layers.Dense(ids),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss)
    pairs = batches.map(lambda batch: (batch["input"], batch["output"]))
    losses = model.fit(pairs, epochs=4, steps_per_epoch=8, shuffle=False, verbose=0).history["loss"]
    return losses[0], losses[-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
