"""The trainer of tokenizers 0.23, with the pre-tokenizer of ours. It saves its file as OUT.

python bpe_trainer.py CORPUS.jsonl OURS/tokenizer.json OUT
"""

import json
import sys

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

if __name__ == "__main__":
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = Tokenizer.from_file(sys.argv[2]).pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=32_000,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|endoftext|>"],
        show_progress=False,
    )
    with open(sys.argv[1]) as lines:
        tokenizer.train_from_iterator((json.loads(line)["text"] for line in lines), trainer)
    tokenizer.save(sys.argv[3])
