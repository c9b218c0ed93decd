"""Avro schemas as Arrow schemas and back, and tables as Avro data and back."""

from corpusmill.schemas.avro.datums import block, decode, encode, header
from corpusmill.schemas.avro.mapping import KEY, from_arrow, to_arrow

__all__ = ["KEY", "block", "decode", "encode", "from_arrow", "header", "to_arrow"]
