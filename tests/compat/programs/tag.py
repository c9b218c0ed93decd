"""Builds sentences with the names in them tagged, and trains a model to tag each word.

python examples/tag.py OUT
"""

import sys
from pathlib import Path

import keras

import corpusmill

SENTENCES = Path(__file__).parent / "data" / "names.conll"
IDS, LENGTH, IGNORED = 258, 64, -100


def main(out: str) -> tuple[float, float]:
    corpusmill.build(recipe="tag", input=SENTENCES, output=out, tokenizer="bytes", length=LENGTH)
    batches = corpusmill.load(
        out,
        batch_size=4,
        shuffle=8,
        seed=0,
        pad_to=LENGTH,
        pad_value={"labels": IGNORED},
        epochs=None,
    )
    tags = Path(out, "assets", "labels.labels.txt").read_text().split()

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.layers.Embedding(IDS, 16),
            keras.layers.Conv1D(32, 7, padding="same", activation="relu"),
            keras.layers.Dense(len(tags)),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=IGNORED)
    model.compile(keras.optimizers.Adam(0.02), loss)
    pairs = batches.map(lambda batch: (batch["input_ids"], batch["labels"]))
    losses = model.fit(pairs, epochs=4, steps_per_epoch=8, shuffle=False, verbose=0).history["loss"]
    return losses[0], losses[-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
