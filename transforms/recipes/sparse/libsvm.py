"""libsvm and libffm lines to rows, with no Python object per entry, and back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.strings import as_strings, buffers, mask_of, strings
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.helpers.numerals import fit_int64, narrow, read_floats

COMMENT = "comment line"
_SEPARATORS = bytes(range(ord(" ") + 1)) + b":"
_PARTS_WORDS = np.isin(np.arange(256), list(b" \t\r\f\v:\n"))
_FORM = "Write each line as `label index:value ...` or as `label field:index:value ...`."


def parse_lines(batch: Batch) -> pa.Table:
    """`label`, `qid`, `fields`, `indices`, `values` and `id`; null for what a line lacks.

    `rounded` counts the line's numbers that float32 does not hold.
    """
    lines, comments = _cut_at(batch.strings("text"), "#")
    lines, ids = _cut_at(lines, "%")
    words = _Words(lines, batch)
    has_words = np.diff(words.bounds) > 0
    blank = ~has_words & mask_of(ids.is_null())
    batch.drop(blank & mask_of(comments.is_valid()), COMMENT)
    for row in np.flatnonzero(~has_words).tolist():
        if row not in batch.dropped:
            batch.reject(row, "the line has no label", _FORM)

    firsts = words.bounds[:-1][has_words]
    words.refuse(firsts[words.pieces[firsts] > 1], "the line starts with {}, not with a label")
    labels = np.zeros(len(batch), np.float32)
    labels[has_words] = words.floats(firsts, "the label {} is not one number that float32 holds")

    with_qid = np.flatnonzero(np.diff(words.bounds) > 1)
    with_qid = with_qid[words.are_qids(words.bounds[with_qid] + 1)]
    seconds = words.bounds[with_qid] + 1
    qids = np.full(len(batch), -1)
    qids[with_qid] = words.integers(seconds, 0, "{} is not qid: and a whole number from 0")

    sizes = np.diff(words.bounds) - has_words
    sizes[with_qid] -= 1
    is_entry = np.ones(len(words.pieces), bool)
    is_entry[firsts] = is_entry[seconds] = False
    columns = {"label": labels, "qid": pa.array(qids, mask=qids < 0)}
    columns |= _entries(words, np.flatnonzero(is_entry), sizes)
    return pa.table(columns | {"id": pc.ascii_trim_whitespace(ids), "rounded": words.rounded})


def _cut_at(lines: pa.Array, mark: str) -> tuple[pa.Array, pa.Array]:
    """What stands before each line's first mark, and what follows it or null."""
    if mark.encode() not in bytes(wire.contents(lines)):
        return lines, pa.nulls(len(lines), lines.type)
    halves = pc.split_pattern(lines, mark, max_splits=1)
    starts, flat = lists.offsets(halves)[:-1], halves.flatten()
    return flat.take(starts), flat.take(pa.array(starts + 1, mask=lists.lengths(halves) == 1))


def _entries(words: "_Words", at: np.ndarray, sizes: np.ndarray) -> dict[str, pa.Array]:
    pieces, bounds = words.pieces[at], lists.bounds_of(sizes)
    has_fields = sizes > 0
    has_fields[has_fields] = pieces[bounds[:-1][has_fields]] == 3
    fielded = np.repeat(has_fields, sizes)
    words.refuse(at[~fielded & (pieces != 2)], "{} is not index:value")
    words.refuse(at[fielded & (pieces != 3)], "{} is not field:index:value")
    fields = words.integers(at[fielded], 2, "the field in {} is not a whole number from 0")
    indices = words.integers(at, 1, "the index in {} is not a whole number from 0")
    values = words.floats(at, "the value in {} is not a number that float32 holds")
    return {
        "fields": lists.from_lengths(_compact(fields), sizes * has_fields),
        "indices": lists.from_offsets(_compact(indices), bounds),
        "values": lists.from_offsets(values, bounds),
    }


def _compact(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.uint32) if numbers.max(initial=0) < 1 << 32 else numbers


class _Words:
    """What white space parts in some lines. Colons part a word into pieces."""

    def __init__(self, lines: pa.Array, batch: Batch) -> None:
        self._batch = batch
        self.rounded = np.zeros(len(batch), np.uint32)  # by line, of what `floats` has read
        nothing, newline = (pa.scalar(each, lines.type) for each in ("", "\n"))
        data = bytes(wire.contents(pc.binary_join_element_wise(lines, nothing, newline)))
        view = np.frombuffer(data, np.uint8)
        stops = np.flatnonzero((view <= ord(" ")) | (view == ord(":")))
        separators, starts = view.take(stops), np.arange(1, -len(stops), -1)
        starts[0] = 0
        starts[1:] += stops
        self._texts = strings(np.frombuffer(data.translate(None, _SEPARATORS), np.uint8), starts)
        last = np.flatnonzero(separators != ord(":"))
        pieces = np.diff(last, prepend=-1)
        single = np.flatnonzero(pieces == 1)
        if len(gaps := single[starts[last[single] + 1] == starts[last[single]]]):
            last, pieces = np.delete(last, gaps), np.delete(pieces, gaps)
        self._last = last  # each word's last piece
        self.pieces = pieces  # how many each has
        line_ends = np.flatnonzero(separators == ord("\n"))
        odd = np.flatnonzero(~_PARTS_WORDS.take(separators))
        for row in line_ends.searchsorted(odd):
            batch.reject(row, "the line holds a control character", _FORM)
        self.bounds = np.searchsorted(self._last, np.append(-1, line_ends), side="right")

    def are_qids(self, words: np.ndarray) -> np.ndarray:
        return (self.pieces[words] == 2) & mask_of(pc.equal(self._piece(words, 1), "qid"))

    def floats(self, words: np.ndarray, what: str) -> np.ndarray:
        exact, wrong = read_floats(self._piece(words, 0))
        values, _ = narrow(exact)
        rounded = words[(values != exact) & ~np.isnan(exact)]
        self.rounded += np.diff(rounded.searchsorted(self.bounds)).astype(np.uint32)
        self.refuse(words[wrong | ~np.isfinite(values)], what)
        return values

    def integers(self, words: np.ndarray, back: int, what: str) -> np.ndarray:
        digits = self._piece(words, back)
        wrong = ~mask_of(pc.ascii_is_decimal(digits))
        if np.diff(buffers(digits)[1]).max(initial=0) > 18:
            wrong |= ~fit_int64(pc.ascii_ltrim(digits, "0"))
        if wrong.any():
            self.refuse(words[wrong], what)
            digits = pc.if_else(wrong, "0", digits)
        return lists.to_numpy(digits.cast(pa.int64()))

    def refuse(self, words: np.ndarray, what: str) -> None:
        """Rejects the words' lines. `what` has a place for the word."""
        rows, firsts = np.unique(self.bounds.searchsorted(words, "right") - 1, return_index=True)
        for row, word in zip(rows, words[firsts], strict=True):
            count = self.pieces[word]
            pieces = self._texts.slice(self._last[word] + 1 - count, min(count, 40))
            self._batch.reject(row, what.format(repr(":".join(pieces.to_pylist())[:40])), _FORM)

    def _piece(self, words: np.ndarray, back: int) -> pa.Array:
        """Each word's last piece, or one so many before it."""
        at = self._last.take(words)
        at -= back
        return pc.take(self._texts, lists.from_numpy(at.clip(0, out=at)), boundscheck=False)


def to_lines(rows: pa.Table, to: str) -> pa.Array:
    """The format "text" is the one that the rows were read from."""
    names = rows.column_names
    if to == "libffm" and "fields" not in names:
        raise UsageError("these rows have no fields, which libffm needs", "Use --to libsvm.")
    wanted = ["fields"] * (to != "libsvm" and "fields" in names) + ["indices", "values"]
    pieces = [_spelt(lists.whole(rows[name]).flatten()) for name in wanted]
    entries = lists.from_offsets(_joined(":", *pieces), lists.offsets(rows["values"]))
    line = [_spelt(rows["label"])]
    if "qid" in names:
        line.append(_after(" qid:", _spelt(rows["qid"])))
    line.append(_after(" ", pc.binary_join(entries, _text(" "))))
    if "id" in names:
        # libsvm's readers know no %id, and pass over a comment.
        ids = pc.replace_substring_regex(lists.whole(rows["id"]), r"[\r\n]", " ")
        line.append(_after(" # " if to == "libsvm" and "fields" in names else "%", ids))
    return _joined("", *line, _text("\n"))


def _spelt(numbers: pa.Array | pa.ChunkedArray) -> pa.Array:
    return lists.whole(numbers).cast(pa.large_string())


def _text(text: str) -> pa.Scalar:
    return as_strings([text])[0]


def _joined(separator: str, *pieces: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, _text(separator))


def _after(start: str, texts: pa.Array) -> pa.Array:
    """Empty texts stay empty."""
    return pc.if_else(pc.equal(texts, _text("")), texts, _joined("", _text(start), texts))
