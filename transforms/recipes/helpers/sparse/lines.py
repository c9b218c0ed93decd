"""Decoded rows as libsvm or libffm lines."""

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.strings import as_strings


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
