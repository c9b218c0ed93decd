"""One JSON object per row."""

import msgspec
import pyarrow as pa

from corpusmill.schemas import wire
from corpusmill.transforms.exporters.exporter import Encoded, Exporter
from corpusmill.transforms.exporters.fragments import Fragment
from corpusmill.transforms.exporters.json_values import json_rows


class Jsonl(Exporter):
    fixed_columns = False
    takes_fragments = True

    def rows(self, table: pa.Table) -> Encoded:
        return wire.contents(json_rows(table, b"\n"))

    def fragment(self, fragment: Fragment) -> Encoded:
        return json_fragment(fragment)


def json_fragment(fragment: Fragment) -> bytes:
    escaped = msgspec.json.encode(fragment.text)[1:-1]
    return b'{"text":"' * fragment.begins + escaped + b'"}\n' * fragment.ends
