"""Builds conversations with a loss mask, and trains a model on the assistant's bytes alone.

python examples/chat.py OUT
"""

import sys
from pathlib import Path

import keras

import corpusmill

DATA = Path(__file__).parent / "data"
IDS = 258


def main(out: str) -> tuple[float, float]:
    # With a real model, its name as the tokenizer brings its template too.
    corpusmill.build(
        recipe="chat",
        input=DATA / "chats.jsonl",
        output=out,
        tokenizer="bytes",
        chat_template=DATA / "mill_chat.jinja",
        packing="best-fit",
        length=256,
    )
    batches = corpusmill.load(out, batch_size=4, shuffle=8, seed=0, epochs=None)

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

    def teach(batch: dict) -> tuple:
        """The mask is on the token that is predicted, so it shifts with the targets."""
        return batch["text"][:, :-1], batch["text"][:, 1:], batch["loss_mask"][:, 1:]

    history = model.fit(batches.map(teach), epochs=4, steps_per_epoch=8, shuffle=False, verbose=0)
    return history.history["loss"][0], history.history["loss"][-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
