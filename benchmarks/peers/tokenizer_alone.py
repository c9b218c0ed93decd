"""The limit: two processes that do nothing but encode. Prints the seconds that this took.

python tokenizer_alone.py CORPUS.jsonl TOKENIZER.json|TOKENIZER.model
"""

import multiprocessing
import sys
import time
from functools import partial
from itertools import islice
from typing import Any

import orjson
import sentencepiece
import tokenizers

BATCH = 320  # documents: about 1 MB


def encode(half: int, ready: Any) -> None:
    if sys.argv[2].endswith(".model"):
        model = sentencepiece.SentencePieceProcessor(sys.argv[2])
        tokenize = partial(model.encode, return_type="numpy", num_threads=1)
    else:
        tokenizers.set_max_threads(1)
        tokenizer = tokenizers.Tokenizer.from_file(sys.argv[2]).compile()
        tokenize = partial(tokenizer.encode_batch, add_special_tokens=False)
    with open(sys.argv[1], "rb") as lines:
        texts = [orjson.loads(line)["text"] for line in islice(lines, half, None, 2)]
    ready.wait()
    for start in range(0, len(texts), BATCH):
        tokenize(texts[start : start + BATCH])
    ready.wait()


if __name__ == "__main__":
    ready = multiprocessing.Barrier(3)
    for half in range(2):
        multiprocessing.Process(target=encode, args=(half, ready)).start()
    ready.wait()
    began = time.perf_counter()
    ready.wait()
    print(time.perf_counter() - began)
