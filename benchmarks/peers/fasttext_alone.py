"""Prints the seconds that a fastText model takes for a file's texts, once they are in memory.

python fasttext_alone.py CORPUS.jsonl MODEL.bin
"""

import json
import sys
import time

import fasttext

if __name__ == "__main__":
    model = fasttext.load_model(sys.argv[2])
    with open(sys.argv[1]) as lines:
        texts = [json.loads(line)["text"].replace("\n", " ") for line in lines]
    began = time.perf_counter()
    model.predict(texts, -1)
    print(time.perf_counter() - began)
