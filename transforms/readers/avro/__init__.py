"""Avro container files, by blocks."""

from collections.abc import Iterator

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.table_batch import typed_batch
from corpusmill.transforms.readers.reader import Reader


class Avro(Reader):
    suffixes = (".avro",)
    magic = rb"Obj\x01"

    def splittable(self, content: Content, reading: Reading) -> bool:
        return True

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        from corpusmill.schemas import avro
        from corpusmill.transforms.readers.avro.avro_blocks import FAULTS, Container, joined

        done = 0
        try:
            file = Container(content)
            schema = file.schema
            taken = columns.taken(reading, avro.to_arrow(schema).names)
            for count, body in joined(file.blocks()):
                step = count * 2 * batch.BATCH_BYTES // (len(body) + count) + 1
                for rows in avro.decode(body, count, schema, taken, step=step):
                    yield typed_batch(done + 1, rows)
                    done += len(rows)
        except FAULTS as error:
            if getattr(error, "errno", None):
                raise
            what = f"the Avro file is cut short or damaged: {str(error)[:200]}"
            raise DataError(what.removesuffix(": "), "Copy or download it again.") from None
        content.source.lines = done
