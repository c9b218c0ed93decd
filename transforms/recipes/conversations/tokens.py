"""Rendered text to ids, and places in the text to places among the ids."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.manifest import TokenizerSpec
from corpusmill.transforms.tokenizers import load_tokenizer
from corpusmill.transforms.tokenizers.helpers.special import encode_spelt
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

# Noncharacters, put inside a special token that a message spells, so that it stays text.
ESCAPE = "\ufdd0\ufdef\ufdd1"
_ALIAS = ESCAPE[::-1]
_FILE = "tokenizer.json"


class SpecialTokens:
    """A tokenizer for text in which special tokens are spelt out, unless they are escaped."""

    def __init__(self, spec: TokenizerSpec, assets: Mapping[str, bytes]) -> None:
        self._spec, self._assets = spec, assets
        self.tokenizer = self._load(assets, parse=True)
        self._ids = self._find()
        self.pattern = any_of(self._ids)
        as_json = any_of(orjson.dumps(token)[1:-1].decode() for token in self._ids)
        self._in_json = re.compile(as_json.pattern.encode())
        self._is_special = np.isin(np.arange(self.tokenizer.size), list(self._ids.values()))

    def _load(self, assets: Mapping[str, bytes], *, parse: bool, **more: int) -> Tokenizer:
        settings = {**self._spec.settings, "parse_special_tokens": parse, **more}
        return load_tokenizer(self._spec.model_copy(update={"settings": settings}), assets)

    def _find(self) -> dict[str, int]:
        tokenizer = self.tokenizer
        if _FILE in self._assets:
            added = orjson.loads(self._assets[_FILE]).get("added_tokens") or ()
            found = [each["id"] for each in added if each["special"] or each["id"] == tokenizer.eos]
        else:
            tags = {p: n for n, p in enumerate(tokenizer.pieces()) if re.fullmatch("<.+>", p)}
            parsed = tokenizer.encode(list(tags)).to_pylist()
            found = [n for n, ids in zip(tags.values(), parsed, strict=True) if ids == [n]]
        return {tokenizer.piece(number): number for number in found}

    def is_spelt_in(self, json: bytes) -> bool:
        return self._in_json.search(json) is not None or ESCAPE.encode() in json

    def escaped(self, value: Any) -> Any:
        """With every special token in its texts escaped."""
        if isinstance(value, dict):
            return {self.escaped(key): self.escaped(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.escaped, value))
        if isinstance(value, str):
            return self.pattern.sub(lambda found: found[0][0] + ESCAPE + found[0][1:], value)
        return value

    def encode(self, texts: list[str], counts: Counts | None = None) -> pa.LargeListArray:
        rare = [row for row, text in enumerate(texts) if ESCAPE in text]
        if not rare:
            return self.tokenizer.encode(texts, counts)
        usual = self.tokenizer.encode(["" if ESCAPE in text else text for text in texts], counts)
        # The other way round: what is to be a special token gets a mark, and the rest stay text.
        marked = [
            self.pattern.sub(_ALIAS + r"\g<0>", texts[row]).replace(ESCAPE, "") for row in rare
        ]
        order = np.arange(len(texts))
        order[rare] = len(texts) + np.arange(len(rare))
        both = pa.concat_arrays([usual, self._encode_marked(marked, counts).cast(usual.type)])
        return both.take(lists.from_numpy(order))

    def _encode_marked(self, texts: list[str], counts: Counts | None) -> pa.LargeListArray:
        aliases = {_ALIAS + token: number for token, number in self._ids.items()}
        if _FILE not in self._assets:
            return encode_spelt(texts, aliases, lambda runs: self._aliased.encode(runs, counts))
        true_ids = np.arange(self._aliased.size)
        true_ids[lists.values(self._aliased.encode(list(aliases)))] = list(aliases.values())
        ids = self._aliased.encode(texts, counts)
        return lists.from_offsets(true_ids[lists.values(ids)], lists.offsets(ids))

    @cached_property
    def _aliased(self) -> Tokenizer:
        """It keeps special tokens as text. An alias of each treats spaces as the token does."""
        if _FILE not in self._assets:
            return self._load(self._assets, parse=False)
        file, size = orjson.loads(self._assets[_FILE]), self.tokenizer.size
        special = [token for token in file["added_tokens"] if token["content"] in self._ids]
        for number, token in enumerate(special, size):
            alias = {"id": number, "content": _ALIAS + token["content"], "normalized": False}
            file["added_tokens"].append(token | alias | {"special": False})
        return self._load({_FILE: orjson.dumps(file)}, parse=False, size=size + len(special))

    def locate(
        self, texts: list[str], ids: pa.LargeListArray, places: Sequence[Sequence[int]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each text's places, start and stop by turns, as places in all the ids end to end.

        A token that lies across a start or a stop is within. The second result marks the rows
        whose ids lack a special token of their text, and whose places are therefore unsound.

        The library gives no offsets. But the nth special token of a text is the nth among its
        ids, and the little text from there to a place is as wide as its own tokens.
        """
        values, bounds = lists.values(ids), lists.offsets(ids)
        anchors = np.flatnonzero(self._is_anchor[values])
        firsts = np.searchsorted(anchors, bounds).tolist()
        unsound = np.zeros(len(texts), bool)
        stubs: dict[str, int] = {}
        found: list[tuple[int, int, int]] = []  # the row, the anchor or -1, and the stub
        for row, (text, own) in enumerate(zip(texts, places, strict=True)):
            starts = [each.start() for each in self._anchor.finditer(text)]
            if len(starts) != firsts[row + 1] - firsts[row]:
                unsound[row], starts = True, []
            for place in own:
                before = bisect_left(starts, place)
                stub = stubs.setdefault(text[before and starts[before - 1] : place], len(stubs))
                found.append((row, firsts[row] + before - 1 if before else -1, stub))
        rows, anchor, stub_of = np.array(found, np.int64).reshape(-1, 3).T
        stub_ids = self.encode(list(stubs))
        stub_edges = lists.bounds_of(self._widths[lists.values(stub_ids)])
        edges = lists.bounds_of(self._widths[values])
        wanted = edges[np.where(anchor < 0, bounds[rows], np.append(anchors, 0)[anchor])]
        wanted += np.diff(stub_edges[lists.offsets(stub_ids)])[stub_of]
        located = np.searchsorted(edges, wanted)
        located[::2] = np.searchsorted(edges, wanted[::2], side="right") - 1
        return np.minimum(located, bounds[rows + 1]), unsound

    def decode(self, ids: pa.LargeListArray) -> list[str]:
        """The way back from `encode`."""
        values, bounds = lists.values(ids), lists.offsets(ids)
        special = self._is_special[np.minimum(values, len(self._is_special) - 1)]
        cuts = np.union1d(np.flatnonzero(special), bounds)
        runs = self.tokenizer.decode(lists.from_offsets(values, cuts)).to_pylist()
        for number, (run, opens) in enumerate(zip(runs, special[cuts[:-1]].tolist(), strict=True)):
            if self.pattern.search(run, opens):
                runs[number] = run[:opens] + self.escaped(run[opens:])
        edges = np.searchsorted(cuts, bounds).tolist()
        return ["".join(runs[start:stop]) for start, stop in pairwise(edges)]

    @cached_property
    def _widths(self) -> np.ndarray:
        return np.maximum(np.fromiter(map(len, self.tokenizer.pieces()), np.int64), 1)

    @cached_property
    def _is_anchor(self) -> np.ndarray:
        """The unknown token is no anchor, since it stands for other text too."""
        return self._is_special & (np.arange(self.tokenizer.size) != self.tokenizer.unk)

    @cached_property
    def _anchor(self) -> re.Pattern[str]:
        return any_of(token for token, number in self._ids.items() if number != self.tokenizer.unk)


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Of two that match at one place, the longer wins."""
    return re.compile("|".join([*map(re.escape, sorted(texts, key=len, reverse=True))] or ["(?!)"]))
