"""An Avro container file. Every block ends in the same marker, so blocks join as bytes."""

import hashlib
from typing import Any

import pyarrow as pa
from isal import isal_zlib

from corpusmill.schemas import avro
from corpusmill.transforms.exporters.exporter import Encoded, Exporter

_SYNC = hashlib.sha256(b"corpusmill").digest()[:16]


class Avro(Exporter):
    binary = True
    _layout: dict[str, Any] | None = None

    def opening(self, schema: pa.Schema) -> Encoded:
        return avro.header(avro.from_arrow(schema), "deflate", _SYNC)

    def rows(self, table: pa.Table) -> Encoded:
        self._layout = self._layout or avro.from_arrow(table.schema)
        body = isal_zlib.compress(avro.encode(table, self._layout), wbits=-15)
        return avro.block(len(table), body, _SYNC)
