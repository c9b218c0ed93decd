"""Builds masked pairs from a story's paragraphs, and trains a model on both of BERT's tasks.

python examples/bert.py OUT
"""

import sys
from pathlib import Path

import keras

import corpusmill

STORY = Path(__file__).parent / "data" / "mill.txt"
LENGTH, PREDICTIONS = 32, 5


def main(out: str) -> tuple[float, float]:
    # For BERT itself, the tokenizer is the model's vocab.txt or its Hugging Face name.
    corpusmill.build(
        recipe="bert",
        input=STORY,
        output=out,
        tokenizer="whitespace",
        length=LENGTH,
        max_predictions=PREDICTIONS,
    )
    batches = corpusmill.load(out, batch_size=32, shuffle=256, seed=0, epochs=None)
    size = Path(out, "assets", "vocab.txt").read_bytes().count(b"\n")

    keras.utils.set_random_seed(0)
    ids, segments, positions = (
        keras.Input([length], dtype="int64") for length in (LENGTH, LENGTH, PREDICTIONS)
    )
    tokens = keras.layers.Embedding(size, 16)(ids) + keras.layers.Embedding(2, 16)(segments)
    states = keras.layers.Conv1D(32, 5, padding="same", activation="relu")(tokens)
    words = keras.layers.Dense(size)(keras.ops.matmul(keras.ops.one_hot(positions, LENGTH), states))
    is_random = keras.layers.Dense(2)(keras.layers.GlobalMaxPooling1D()(states))
    model = keras.Model([ids, segments, positions], [words, is_random])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), [loss, loss])

    def teach(batch: dict) -> tuple:
        given = batch["input_ids"], batch["segment_ids"], batch["masked_lm_positions"]
        labels = batch["next_sentence_labels"][:, 0]
        weights = batch["masked_lm_weights"], keras.ops.ones_like(labels, "float32")
        return given, (batch["masked_lm_ids"], labels), weights

    history = model.fit(batches.map(teach), epochs=4, steps_per_epoch=8, shuffle=False, verbose=0)
    return history.history["loss"][0], history.history["loss"][-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
