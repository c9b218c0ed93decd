"""Builds entity pairs with their negatives, and trains a small convolutional classifier.

python examples/relations.py OUT
"""

import sys
from pathlib import Path

import keras

import corpusmill

SENTENCES = Path(__file__).parent / "data" / "relations.jsonl"  # made up, and model-labelled
DISTANCE = 10


def main(out: str) -> tuple[float, float]:
    corpusmill.build(
        recipe="relations", input=SENTENCES, output=out, negatives=True, max_distance=DISTANCE
    )
    batches = corpusmill.load(out, batch_size=12, shuffle=100, pad_to=8, epochs=None)

    def entries(name: str) -> int:
        return Path(out, "assets", name).read_bytes().count(b"\n")

    types, positions = entries("et_ids.labels.txt"), 2 * DISTANCE + 2
    sizes = {"word_ids": entries("vocab.txt"), "chunks": 4, "spath_ids": 2}
    sizes |= {"et_ids1": types, "et_ids2": types}
    sizes |= {"position_ids1": positions, "position_ids2": positions}

    keras.utils.set_random_seed(0)
    inputs = {name: keras.Input([8], dtype="int64", name=name) for name in sizes}
    embedded = [keras.layers.Embedding(size, 8)(inputs[name]) for name, size in sizes.items()]
    windows = keras.layers.Conv1D(16, 3, activation="relu")(keras.layers.Add()(embedded))
    pooled = keras.layers.GlobalMaxPooling1D()(windows)
    model = keras.Model(inputs, keras.layers.Dense(entries("label.labels.txt"))(pooled))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss)
    pairs = batches.map(lambda batch: ({name: batch[name] for name in sizes}, batch["label"]))
    losses = model.fit(pairs, epochs=5, steps_per_epoch=6, shuffle=False, verbose=0).history["loss"]
    return losses[0], losses[-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
