"""CSV with a header. Text is always quoted, so an empty string differs from null."""

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists, wire
from corpusmill.transforms.exporters import json_values as json
from corpusmill.transforms.exporters.exporter import Encoded, Exporter
from corpusmill.transforms.exporters.fragments import Fragment

_FORMULA = r"^([\t\r]|\s*[-=+@])"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class Csv(Exporter):
    takes_fragments = True

    def opening(self, schema: pa.Schema) -> Encoded:
        names = self._quoted(wire.from_bytes([name.encode() for name in schema.names]))
        return b",".join(names.to_pylist()) + b"\n" if schema.names else b""

    def rows(self, table: pa.Table) -> Encoded:
        # A row of one null would be a blank line, which readers pass over.
        null = b'""' if table.num_columns == 1 else b""
        pieces: list[pa.Array | bytes] = []
        for field, column in zip(table.schema, table.columns, strict=True):
            pieces += [json.or_else(self._cells(column, field), null), b","]
        return wire.contents(json.joined(*pieces[:-1], b"\n")) if pieces else b"\n" * len(table)

    def fragment(self, fragment: Fragment) -> Encoded:
        text = wire.from_bytes([fragment.text.encode()])
        text = self._guarded(text) if fragment.begins else text
        escaped = text[0].as_py().replace(b'"', b'""')
        return b'"' * fragment.begins + escaped + b'"\n' * fragment.ends

    def _cells(self, column: pa.ChunkedArray, field: pa.Field) -> pa.LargeBinaryArray:
        array = json.plain(lists.whole(column))
        if json.is_text(array.type):
            return self._quoted(array.cast(pa.large_binary()))
        if json.is_bytes(array.type):
            return self._quoted(_readable(array.cast(pa.large_binary()), field))
        values = json.json_values(array, field)
        if pa.types.is_nested(array.type):
            return self._quoted(values)
        return pc.replace_substring(values, '"', "") if pa.types.is_floating(array.type) else values

    def _quoted(self, texts: pa.LargeBinaryArray) -> pa.LargeBinaryArray:
        return json.joined(b'"', pc.replace_substring(self._guarded(texts), '"', '""'), b'"')

    def _guarded(self, texts: pa.LargeBinaryArray) -> pa.LargeBinaryArray:
        """An apostrophe makes a spreadsheet show a formula, and not run it."""
        if self.style.exact:
            return texts
        formulas = pc.match_substring_regex(texts, _FORMULA)
        if not formulas.true_count:
            return texts
        formulas = pc.and_not(formulas, pc.match_substring_regex(texts, _NUMBER))
        return pc.if_else(formulas, json.joined(b"'", texts), texts)


def _readable(items: pa.LargeBinaryArray, field: pa.Field) -> pa.LargeBinaryArray:
    """Bytes as they are where they are UTF-8, and else as JSON has them."""
    values = json.json_values(items, field)
    return pc.if_else(pc.starts_with(values, "{"), values, items)
