"""Builds pairs of answers, and trains a reward model to score the chosen one higher.

python examples/preference.py OUT
"""

import sys
from pathlib import Path

import keras

import corpusmill

DATA = Path(__file__).parent / "data"
IDS, LENGTH = 258, 64
NAMES = ("prompt", "chosen", "rejected")


def main(out: str) -> tuple[float, float]:
    corpusmill.build(
        recipe="preference",
        input=DATA / "preferences.jsonl",
        output=out,
        tokenizer="bytes",
        chat_template=DATA / "mill_chat.jinja",
    )
    batches = corpusmill.load(out, batch_size=4, shuffle=8, seed=0, pad_to=LENGTH, epochs=None)

    keras.utils.set_random_seed(0)
    reward = keras.Sequential(
        [keras.layers.Embedding(IDS, 8), keras.layers.Flatten(), keras.layers.Dense(1)]
    )
    ids = {name: keras.Input([LENGTH], dtype="int64") for name in NAMES}
    chosen, rejected = (reward(keras.ops.hstack([ids["prompt"], ids[n]])) for n in NAMES[1:])
    model = keras.Model(ids, chosen - rejected)
    model.compile(keras.optimizers.Adam(0.01), keras.losses.BinaryCrossentropy(from_logits=True))

    wins = batches.map(lambda batch: (batch, keras.ops.ones_like(batch["prompt"][:, :1])))
    losses = model.fit(wins, epochs=4, steps_per_epoch=4, shuffle=False, verbose=0).history["loss"]
    return losses[0], losses[-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
