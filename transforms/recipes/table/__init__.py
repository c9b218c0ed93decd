"""table: any columns, a row or a batch of rows to a record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, Self

import pyarrow as pa
from pydantic import Field, model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.schema import Records
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.header import by_number
from corpusmill.transforms.recipes.block import Placement
from corpusmill.transforms.recipes.helpers import row_batches
from corpusmill.transforms.recipes.helpers.row_batches import BatchedRows
from corpusmill.transforms.recipes.helpers.sequences import Sequences, bare
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.table.choices import Choices
from corpusmill.transforms.recipes.table.columns import ROW, Columns, Names, root_of
from corpusmill.transforms.recipes.table.conforming import Conformer
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions


class Table(BatchedRows, Columns, TokenizerOptions):
    text: Names = Field((), description="store these columns as the tokenizer's ids")
    proto: Literal["example", "sequence"] | None = Field(
        None, description="sequence puts lists in feature lists (default: example)"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self._choices.texts) != bool(self.tokenizer):
            fix = "Give both. To curate text and store it as text, use the recipe documents."
            raise UsageError("--text and --tokenizer go together", fix)
        return self

    @cached_property
    def _choices(self) -> Choices:
        return Choices.parse(self.keep, self.drop, self.text, self.column)

    @property
    def _form(self) -> tuple[str | None, int]:
        return self.proto, self.batch_size

    def reading(self, reading: Reading) -> Reading:
        reading = replace(reading, columns=self.columns(), stored=True)
        if by_number(self.text) and reading.format is None:
            return replace(reading, format="csv-noheader")
        return reading

    def text_columns(self) -> tuple[str, ...]:
        return tuple(self._choices.texts)

    def is_known_by_text(self) -> bool:
        """A text here may be a title or a name, which many different rows share."""
        return False

    def prompts(self, batch: Batch) -> Sequence[str | bytes]:
        """Which column is the answer is not known, so all the texts count."""
        return self.plain_texts(batch) if self.has_text() else self.identity(batch)

    def token_columns(self) -> tuple[str, ...]:
        return tuple(f"/{name}" if name[:1] == "_" else name for name in self._choices.texts)

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        rows = super().prepare(batch, kit)
        for name, path in zip(self.token_columns(), self._choices.texts, strict=True):
            texts = Conformer(None).texts(lists.whole(rows[ROW]), path)
            tokens = kit.tokenizer.encode(texts, batch.counts)
            if any(around := kit.tokenizer.around):
                tokens = Sequences.of(bare(tokens, kit, *around)).framed(*around).as_lists()
            rows = rows.append_column(name, tokens)
        return rows

    def keep_only(self, records: Records, pieces: Placement, kit: Kit) -> tuple[Records, Placement]:
        if self.batch_size == 1:
            return super().keep_only(records, pieces, kit)
        codec = self._codec(root_of(kit))
        listed = codec.decode_as_stored(records)
        kept, groups = row_batches.regrouped(lists.offsets(listed), pieces)
        return codec.encode(listed.flatten().take(kept), groups), pieces.closed_up()
