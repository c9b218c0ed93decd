"""Builds Chinese news with two labels, and trains a bag-of-words classifier on both.

python examples/classify.py OUT
"""

import sys
from pathlib import Path

import keras

import corpusmill

NEWS = Path(__file__).parent / "data" / "news.csv"  # made up, and model-labelled
LABELS = ("industry_label", "use_label")


def main(out: str) -> tuple[float, float]:
    corpusmill.build(
        recipe="classify",
        input=NEWS,
        output=out,
        tokenizer="jieba",
        text="content with title",
        label=LABELS,
        shuffle=True,
    )
    batches = corpusmill.load(out, batch_size=256, shuffle=1280, pad_to=110, epochs=None)

    def entries(name: str) -> int:
        return Path(out, "assets", name).read_bytes().count(b"\n")

    keras.utils.set_random_seed(0)
    text = keras.Input([110], dtype="int64")
    words = keras.layers.Embedding(entries("vocab.txt"), 16, mask_zero=True)(text)
    mean = keras.layers.GlobalAveragePooling1D()(words)
    logits = [keras.layers.Dense(entries(f"{name}.labels.txt"))(mean) for name in LABELS]
    model = keras.Model(text, logits)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.05), [loss, loss])
    pairs = batches.map(lambda batch: (batch["text"], tuple(batch[name] for name in LABELS)))
    losses = model.fit(pairs, epochs=4, steps_per_epoch=4, shuffle=False, verbose=0).history["loss"]
    return losses[0], losses[-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
