"""ctrl: each file in overlapping windows behind a control code, as Salesforce CTRL reads them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from corpusmill.schemas import lists
from corpusmill.schemas.counts import EMPTY, Counts
from corpusmill.schemas.options import Column, Flag
from corpusmill.schemas.schema import Feature, Records, Schema
from corpusmill.schemas.strings import as_strings
from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.recipes.block import Block, Cut, Placement
from corpusmill.transforms.recipes.ctrl.running_text import (
    Follower,
    running_texts,
    without_overlap,
)
from corpusmill.transforms.recipes.ctrl.windows import LOOKAHEAD, SKIPPED_WINDOWS, Windows
from corpusmill.transforms.recipes.helpers.packing import BATCH_TOKENS
from corpusmill.transforms.recipes.helpers.sequences import Sequences
from corpusmill.transforms.recipes.helpers.texts import text_rows
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import Span, end_lines
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers.helpers.detokenize import check_ids
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

_FEATURES = ("input", "output")
_LOST = " lost"  # ends the name of each note of characters that the tokenizer leaves out


class Ctrl(Recipe, TokenizerOptions):
    tokenizer_advice = (
        "For CTRL's own, give --tokenizer fastbpe:DIR, where DIR holds codes and vocab."
    )
    default_output = "text"
    cannot_remove = "its windows overlap, and have no padding to take the place of a row"
    too_short = (
        "A file needs --length tokens in a row with at most one unknown. Give more text, a "
        "smaller --length, or a tokenizer that knows the language."
    )

    control_code: Annotated[str, Flag("C")] = Field(
        min_length=1, description="the token that opens each input, such as Books"
    )
    length: Annotated[int, Flag("L")] = Field(
        256, ge=2, le=1 << 20, description="tokens per record"
    )
    text: Column = Field("text", description="where the text is: a name, dotted path or number")

    def reserved_words(self) -> tuple[str, ...]:
        return () if self.vocab else (self.control_code,)

    def check(self, kit: Kit) -> None:
        self._code(kit)

    def _code(self, kit: Kit) -> int:
        return kit.token_id(self.control_code, "the control code")

    def columns(self) -> tuple[str, ...]:
        return (self.text,)

    def reading(self, reading: Reading) -> Reading:
        return replace(reading, columns=self.columns(), exact=reading.document == "file")

    def takes_fragments(self) -> bool:
        return True

    def token_columns(self) -> tuple[str, ...]:
        return ("text",)

    def _texts(self, batch: Batch, kit: Kit) -> list[str]:
        texts = batch.texts(self.text)
        if batch.plain and kit.document == "file":
            return texts
        ends = batch.ends.tolist()
        return [
            f"{text}\n" if text and end else text for text, end in zip(texts, ends, strict=True)
        ]

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        texts = self._texts(batch, kit)
        tokens = kit.tokenizer.encode(texts, batch.counts)
        batch.drop((lists.lengths(tokens) == 0) & batch.begins & batch.ends, EMPTY)
        begins = lists.from_numpy(batch.begins.astype(np.uint8))
        return pa.Table.from_arrays([tokens, begins], ["text", "begins"])

    def weights(self, rows: pa.Table) -> np.ndarray:
        return self.count_tokens(rows)

    def cut(self, kit: Kit) -> Cut:
        return Cut(within_rows=True, overlap=LOOKAHEAD * self.length)

    def record_schema(self, kit: Kit) -> Schema:
        return Schema(tuple(Feature(n, "int64", self.length, tokens=True) for n in _FEATURES))

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        ids = np.concatenate([lists.values(chunk) for chunk in block.rows["text"].chunks])
        ids = ids[block.skip : block.skip + block.size + LOOKAHEAD * self.length]
        bounds = lists.bounds_of(self.weights(block.rows)) - block.skip
        files = np.concatenate([[0], bounds[1:-1][np.diff(block.files) != 0], [len(ids)]])
        unknown = np.flatnonzero(ids == kit.tokenizer.unk if kit.tokenizer.unk is not None else [])
        windows = Windows.find(files, block.file_offset + block.skip, unknown, self.length)
        block.unknown = 0
        own = int(np.searchsorted(windows.starts, block.size))
        windows.count(own, bounds, lists.to_numpy(block.rows["begins"]) > 0, block)

        kept = np.flatnonzero(windows.kept[:own])
        # Only this block can see that a text ends in it, so it marks the record that follows.
        closes = ~windows.next_kept[kept]
        follows = np.flatnonzero(closes) + 1
        block.starts += follows[follows < len(kept) + (not block.last)].tolist()
        code, step = self._code(kit), max(BATCH_TOKENS // self.length, 1)
        for first in range(0, len(kept), step):
            starts = windows.starts[kept[first : first + step]]
            outputs = np.lib.stride_tricks.sliding_window_view(ids, self.length)[starts]
            inputs = np.insert(outputs[:, :-1], 0, code, axis=1)
            block.count_unknown(outputs[:, :-1])
            block.count_unknown(outputs[closes[first : first + step], -1])
            yield {"input": lists.from_matrix(inputs), "output": lists.from_matrix(outputs)}

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        notices = [
            f"{count:,} {note.removesuffix(_LOST)} are lost: fastBPE has no token for them, "
            "here as in CTRL's script."
            for note, count in counts.notes.items()
            if note.endswith(_LOST) and kit.spec and kit.spec.kind == "fastbpe"
        ]
        skipped = counts.notes.get(SKIPPED_WINDOWS, 0)
        if skipped * 10 > counts.records + skipped:
            notices.append(
                f"{skipped:,} of {plural(counts.records + skipped, 'window')} "
                f"{'was' if skipped == 1 else 'were'} skipped, since each "
                "holds more than one unknown token. The vocabulary may not suit this text."
            )
        return notices

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        if kit.spec:
            return running_texts(span, kit.tokenizer)
        follow = Follower(span).follow
        ids = (without_overlap(*follow(records)) for records in span.records)
        return (pa.Table.from_arrays([each], ["text"]) for each in ids)

    def excerpts(self, records: Records, pieces: Placement, kit: Kit) -> pa.Table:
        found = Sequences.of(records["output"]).sliced(pieces.record, pieces.start, pieces.size)
        return pa.table(found.as_columns("ids"))

    def rejoin(self, excerpts: pa.Table, counts: np.ndarray, kit: Kit) -> pa.Table:
        found = Sequences.of(excerpts["ids"])
        texts = lists.from_offsets(found.ids, found.bounds[lists.bounds_of(counts)])
        return text_rows(kit.tokenizer.decode(texts))

    def as_lines(self, rows: pa.Table, to: str, kit: Kit) -> pa.Array:
        if kit.spec:
            return end_lines(rows, "\n", unless_there=True)
        return as_strings([" ".join(map(str, ids)) + "\n" for ids in rows["text"].to_pylist()])

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        return pa.Table.from_arrays([as_strings(self._texts(batch, kit))], ["text"])

    def describe(self, records: Records, kit: Kit) -> dict[str, list[str]]:
        codes = lists.values(records["input"])[lists.offsets(records["input"])[:-1]]
        if not kit.spec:
            return {"control code": [f"id {code}" for code in codes.tolist()]}
        check_ids(codes, kit.tokenizer.size)
        return {"control code": [kit.tokenizer.piece(code) for code in codes.tolist()]}

    @classmethod
    def recognise(cls, schema: Schema) -> Self | None:
        names = sorted(feature.name for feature in schema.features)
        if schema.proto != "example" or names != [*_FEATURES]:
            return None
        (kind, length, optional), *others = {
            (f.kind, f.length, f.optional) for f in schema.features
        }
        if others or kind != "int64" or optional or (length or 0) < 2:
            return None
        return cls.model_construct(control_code="", length=length)
