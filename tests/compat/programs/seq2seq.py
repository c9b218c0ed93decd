"""Builds English and German phrases as pairs, and trains a model to translate them.

python examples/seq2seq.py OUT
"""

import sys
from pathlib import Path

import keras

import corpusmill

PHRASES = Path(__file__).parent / "data" / "phrases.tsv"
LENGTH = 10


def main(out: str) -> tuple[float, float]:
    corpusmill.build(
        recipe="seq2seq",
        input=PHRASES,
        output=out,
        tokenizer="whitespace",
        inputs="english",
        targets="german",
    )
    batches = corpusmill.load(out, batch_size=8, shuffle=16, seed=0, pad_to=LENGTH, epochs=None)
    ids = Path(out, "assets", "vocab.txt").read_bytes().count(b"\n")

    keras.utils.set_random_seed(0)
    source, so_far = (keras.Input([LENGTH], dtype="int64") for _ in range(2))
    embed = keras.layers.Embedding(ids, 16)
    meaning = keras.layers.RepeatVector(LENGTH)(keras.layers.Flatten()(embed(source)))
    logits = keras.layers.Dense(ids)(keras.layers.Concatenate()([meaning, embed(so_far)]))
    model = keras.Model([source, so_far], logits)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
    model.compile(keras.optimizers.Adam(0.02), loss)

    def teach(batch: dict) -> tuple:
        shifted = keras.ops.pad(batch["targets"][:, :-1], [[0, 0], [1, 0]])
        return (batch["inputs"], shifted), batch["targets"]

    history = model.fit(batches.map(teach), epochs=4, steps_per_epoch=8, shuffle=False, verbose=0)
    return history.history["loss"][0], history.history["loss"][-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
