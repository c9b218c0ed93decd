"""Curates a story once, tokenizes it later, and trains a model of the next byte on it.

python examples/documents.py OUT
"""

import sys
from pathlib import Path

import numpy as np

import corpusmill

STORY = Path(__file__).parent / "data" / "mill.txt"


def main(out: str) -> tuple[float, float]:
    curated, tokens = f"{out}/curated", f"{out}/tokens"
    steps = {"language": "en", "where": "length(text) >= 40", "near_dedup": True}
    corpusmill.build(recipe="documents", input=STORY, output=curated, document="paragraph", **steps)
    corpusmill.build(recipe="lm", input=curated, output=tokens, tokenizer="bytes", length=64)

    counts, losses = np.full((258, 258), 0.01), []
    for batch in corpusmill.stream(tokens, batch_size=8, epochs=2):
        real = batch["text_mask"][:, 1:] > 0
        before, after = batch["text"][:, :-1][real], batch["text"][:, 1:][real]
        losses.append(-np.log(counts[before, after] / counts[before].sum(1)).mean())
        np.add.at(counts, (before, after), 1)
    return losses[0], losses[-1]


if __name__ == "__main__":
    print("loss: {:.3f} -> {:.3f}".format(*main(sys.argv[1])))
