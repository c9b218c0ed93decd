"""fastBPE's `codes` and `vocab`, as tables that turn words into ids."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists
from corpusmill.schemas.strings import as_strings, buffers, mask_of, strings
from corpusmill.transforms.tokenizers.fastbpe.fastbpe_merges import Merges

WHITESPACE = "".join(char for char in map(chr, range(0x3001)) if char.isspace())
CONTINUES, _FINAL = "@@", "</w>"


class BadLine(ValueError):
    def __init__(self, what: str, line: int) -> None:
        super().__init__(what)
        self.line = line


def read_entries(vocab: bytes) -> pa.LargeStringArray:
    """CTRL's vocabulary: each line's first field, then the unknown token and the newline."""
    fields = pc.split_pattern(_lines(vocab), " ", max_splits=1)
    firsts = fields.values.take(lists.from_numpy(lists.offsets(fields)[:-1]))
    return pa.concat_arrays([firsts, as_strings(["<unk>", "\n"])])


class Codes:
    def __init__(self, codes: bytes, entries: pa.LargeStringArray) -> None:
        left, right = _read_pairs(codes)
        merged = _join(left, right)
        # Symbols: the merges, one for any unknown character, then each known one in both forms.
        self._unknown = len(merged)
        chars = np.union1d(_code_points(codes + WHITESPACE.encode()), _code_points(_data(entries)))
        self._symbol_of = np.zeros(2 * 0x110000, np.int32)  # above `_unknown`
        self._symbol_of[(2 * chars[:, None] + (0, 1)).ravel()] = np.arange(1, 2 * len(chars) + 1)
        forms = [chr(char) + end for char in chars.tolist() for end in ("", _FINAL)]
        symbols = pa.concat_arrays([merged, as_strings(["", *forms])])

        found = _index(pa.concat_arrays([left, right, merged]), symbols).reshape(3, -1)
        _check_order(found)
        self._merges = Merges(found[0], found[1])
        self._ids = _ids_of_symbols(symbols, found[:2], entries)
        self._joins = np.zeros(len(symbols), bool)
        self._joins[found[:2]] = True

    def encode(self, words: pa.LargeBinaryArray) -> pa.LargeListArray:
        """The ids of words that each end in a space, or in a newline where the word goes on."""
        chars = _chars(_data(words))
        spaces = chars == ord(" ")
        ends = np.flatnonzero(spaces | (chars == ord("\n"))) + 1
        forms = 2 * chars + np.append(spaces[1:], False)
        symbols = self._symbol_of[forms] + self._unknown
        # A character that no merge takes parts its word, so Chinese makes no long runs. The
        # space is one, and it gives no id.
        loose = ~self._joins[symbols]
        runs = np.flatnonzero(np.concatenate([[True], loose[:-1] | loose[1:], [True]]))
        symbols = self._merges.apply(symbols, np.diff(runs))
        kept = np.flatnonzero(symbols >= 0)
        ids = self._ids.take(lists.from_numpy(symbols[kept]))
        return _regroup(ids, np.searchsorted(kept, np.append(0, ends)))


def _read_pairs(codes: bytes) -> tuple[pa.Array, pa.Array]:
    fields = pc.split_pattern(_lines(codes.rstrip(b"\n")), " ")
    if len(wrong := np.flatnonzero(lists.lengths(fields) != 3)):
        raise BadLine("the line is not `left right count`", int(wrong[0]) + 1)
    firsts = np.arange(len(fields)) * 3
    left, right = (fields.values.take(lists.from_numpy(firsts + n)) for n in (0, 1))
    return left, right


def _check_order(found: np.ndarray) -> None:
    merged = found[2]
    ranks, count = np.arange(len(merged)), len(merged)
    for wrong, what in (
        (merged != ranks, "an earlier line makes the same piece"),
        (
            ((found[:2] < 0) | ((found[:2] >= ranks) & (found[:2] <= count))).any(axis=0),
            "the line joins a piece that no earlier line makes",
        ),
    ):
        if wrong.any():
            raise BadLine(what, int(wrong.argmax()) + 1)


def _ids_of_symbols(
    symbols: pa.LargeStringArray, halves: np.ndarray, entries: pa.LargeStringArray
) -> pa.LargeListArray:
    count, unk = halves.shape[1], len(entries) - 2
    marks = as_strings([CONTINUES, ""]).take(pc.ends_with(symbols, _FINAL).cast(pa.uint8()))
    pieces = _join(pc.replace_substring(symbols, _FINAL, ""), marks)
    # CTRL cuts the pieces at whitespace, and drops what is left of a bare mark.
    odd = mask_of(pc.match_substring_regex(pieces, f"[{WHITESPACE}]|^{CONTINUES}$")).copy()
    odd[count] = False
    parts = [
        [part for part in re.findall(r"\S+|\n", piece) if part != CONTINUES]
        for piece in pieces.take(lists.from_numpy(np.flatnonzero(odd))).to_pylist()
    ]
    wanted = pa.concat_arrays([pieces, as_strings([part for each in parts for part in each])])
    ids, part_ids = np.split(_last_index(wanted, entries), [len(pieces)])
    ids[count] = unk
    sizes = np.ones(len(ids), np.int64)
    sizes[odd] = [len(each) for each in parts]
    flat = np.repeat(ids, sizes)
    flat[np.repeat(odd, sizes)] = part_ids
    table = lists.from_lengths(np.where(flat < 0, unk, flat).astype(np.uint32), sizes)

    # A piece that is not in the file is split back into the pair that made it.
    undone = ((ids < 0) | (ids >= unk)) & (np.arange(len(ids)) < count)
    leaves, bounds = np.arange(len(ids)), np.arange(len(ids) + 1)
    while len(places := np.flatnonzero(undone[leaves])):
        left, right = halves[:, leaves[places]]
        leaves[places] = left
        leaves = np.insert(leaves, places + 1, right)
        bounds += np.searchsorted(places, bounds)
    return _regroup(table.take(lists.from_numpy(leaves)), bounds)


def _regroup(rows: pa.LargeListArray, bounds: np.ndarray) -> pa.LargeListArray:
    return lists.from_offsets(rows.flatten(), lists.offsets(rows)[bounds])


def _lines(data: bytes) -> pa.LargeStringArray:
    text = strings(np.frombuffer(data, np.uint8), np.array([0, len(data)]))
    text.validate(full=True)
    return pc.split_pattern(text, "\n").flatten()


def _join(left: pa.Array, right: pa.Array) -> pa.LargeStringArray:
    return pc.binary_join_element_wise(left, right, as_strings([""])[0])


def _index(wanted: pa.Array, among: pa.Array) -> np.ndarray:
    """The first place of each, or -1."""
    missing = lists.from_numpy(np.array([-1], np.int32))[0]
    return lists.to_numpy(pc.coalesce(pc.index_in(wanted, among), missing)).astype(np.int64)


def _last_index(wanted: pa.Array, among: pa.Array) -> np.ndarray:
    found = _index(wanted, among.take(lists.from_numpy(np.arange(len(among))[::-1])))
    return np.where(found < 0, -1, len(among) - 1 - found)


def _data(items: pa.Array) -> bytes:
    return buffers(items)[0].tobytes()


def _chars(data: bytes) -> np.ndarray:
    return np.frombuffer(data.decode().encode("utf-32-le"), np.int32)


def _code_points(data: bytes) -> np.ndarray:
    seen = np.zeros(0x110000, bool)
    seen[_chars(data)] = True
    return np.flatnonzero(seen)
