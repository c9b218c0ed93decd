"""fastBPE and CTRL's windows as plain loops, and a small fastBPE model to try them on."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise

TEXT = (
    "the miller and the mill grind the grain and the river turns the wheel of the mill "
    "a mill is still when the river is low aaaa aaaaaaa abab ababab café cafés naïve 磨坊 磨坊主 "
    "ten\xa0sacks ten\xa0sacks two\xa0sacks a@b @@ @@ @@@ x@@ tab\tbed tab\tbed Books Books 1 22"
)


def merge(word, pair):
    merged = []
    for symbol in word:
        if merged and (merged[-1], symbol) == pair:
            merged[-1] += symbol
        else:
            merged.append(symbol)
    return merged


def spell(symbol):
    return symbol.removesuffix("</w>") if symbol.endswith("</w>") else symbol + "@@"


@cache
def learn(text=TEXT, merges=70):
    """The files codes and vocab. Every fourth merged piece is left out of the vocabulary."""
    words = [[*word[:-1], word[-1] + "</w>"] for word in text.split(" ") if word]
    pieces = sorted({spell(symbol) for word in words for symbol in word})
    codes, made = [], set()
    for rank in range(merges):
        pairs = Counter(p for word in words for p in pairwise(word) if "".join(p) not in made)
        (pair, count), *_ = pairs.most_common(1)
        words = [merge(word, pair) for word in words]
        made.add("".join(pair))
        codes.append(f"{pair[0]} {pair[1]} {count}\n")
        pieces += [spell("".join(pair))] if rank % 4 != 3 else []
    vocab = [f"{piece} 1\n" for piece in dict.fromkeys([*pieces, "Books"])]
    return "".join(codes).encode(), "".join(vocab).encode()


def write_model(folder):
    folder.mkdir(exist_ok=True)
    for name, data in zip(("codes", "vocab"), learn(), strict=True):
        (folder / name).write_bytes(data)
    return f"fastbpe:{folder}"


class PlainFastBpe:
    def __init__(self, codes, vocab):
        pairs = [tuple(line.split(" ")[:2]) for line in codes.decode().split("\n") if line]
        self.ranks = {pair: rank for rank, pair in enumerate(pairs)}
        self.halves = {"".join(pair): pair for pair in pairs}
        entries = [line.split(" ")[0] for line in vocab.decode().split("\n")]
        self.known = set(entries)
        self.ids = {entry: n for n, entry in enumerate([*entries, "<unk>", "\n"])}
        self.unk = self.ids["<unk>"]
        self.word = cache(self._word)

    def _word(self, text):
        word = [*text[:-1], text[-1] + "</w>"]
        while found := [pair for pair in pairwise(word) if pair in self.ranks]:
            word = merge(word, min(found, key=self.ranks.get))
        return " ".join(piece for symbol in word for piece in self._undo(symbol))

    def _undo(self, symbol):
        if spell(symbol) in self.known or symbol not in self.halves:
            return [spell(symbol)]
        return [piece for half in self.halves[symbol] for piece in self._undo(half)]

    def encode(self, text):
        pieces = " ".join(self.word(word) for word in text.split(" ") if word)
        return [self.ids.get(p, self.unk) for p in re.findall(r"\S+|\n", pieces) if p != "@@"]


def ctrl_windows(ids, length, unk):
    """The start of each window that is written, and the N and M of `Skipped N of M`."""
    starts, skipped, total = [], 0, 0
    for start in range(0, len(ids), length - 1):
        window = ids[start : start + length]
        total += 1
        if window.count(unk) > 1:
            skipped += 1
        elif len(window) == length:
            starts.append(start)
    return starts, skipped, total
