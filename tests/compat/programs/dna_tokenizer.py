"""A tokenizer in one file: DNA, three bases to a token. See docs/extending.md."""

from itertools import product

from corpusmill.extend import Tokenizer

PIECES = ["<eos>", "<unk>", *("".join(p) for n in (1, 2, 3) for p in product("ACGT", repeat=n))]
IDS = {piece: number for number, piece in enumerate(PIECES)}


class Codons(Tokenizer):
    size, eos, unk = len(PIECES), 0, 1

    def pieces(self):
        return PIECES

    def tokenize(self, texts):
        return self.id_lists(
            [[IDS.get(text[n : n + 3], self.unk) for n in range(0, len(text), 3)] for text in texts]
        )
