"""lm: documents, each followed by the end-of-text id, in windows for a language model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt, model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.counts import EMPTY, PADDING
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import Column, Flag
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.block import Block, Cut, Placement
from corpusmill.transforms.recipes.helpers.documents import Documents
from corpusmill.transforms.recipes.helpers.packing import LOSS_MASK, Packer
from corpusmill.transforms.recipes.helpers.sequences import Sequences, admit
from corpusmill.transforms.recipes.helpers.texts import pair_lines
from corpusmill.transforms.recipes.recipe import Kit, Recipe, Span, end_lines
from corpusmill.transforms.tokenizers.tokenizer import END_OF_TEXT, TokenizerOptions

# A staged row's flags: it begins its document, it ends it, it came from plain text.
_BEGINS, _ENDS, _PLAIN = 1, 2, 4


class Lm(Recipe, TokenizerOptions):
    default_output = "text"
    too_short = "Give more text, or a smaller --length, or leave out --tail drop."
    cannot_remove = None

    text: Column = Field("text", description="where the text is: a name, dotted path or number")
    inputs: Column | None = Field(None, description="a prompt, to join with its answer")
    targets: Column | None = Field(None, description="the answer, on which loss_mask is 1")
    length: Annotated[PositiveInt | None, Flag("L")] = Field(
        None, le=1 << 24, description="tokens per record (default: 1024; with no packing, all)"
    )
    packing: Literal["concat", "best-fit", "none"] = Field(
        "concat", description="one stream; whole documents in each window; a record a document"
    )
    tail: Literal["pad", "drop"] = Field("pad", description="the stream's last, short window")
    feature: Annotated[str, Flag("NAME")] = Field(
        "text", pattern=r"^[^\x00-\x1f]+$", description="the feature's name"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.tokenizer:
            fix = "Name one, such as --tokenizer openai-community/gpt2 or --tokenizer bytes."
            raise UsageError("--tokenizer is needed", fix)
        if bool(self.inputs) != bool(self.targets):
            raise UsageError("--inputs and --targets go together", "Give both, or --text alone.")
        if self.inputs and (self.text != "text" or self.feature == LOSS_MASK):
            what = f"--inputs and --targets take the place of --text, and add {LOSS_MASK}"
            raise UsageError(what, "Leave out --text, and give --feature another name.")
        if self.tail == "drop" and self.packing != "concat":
            raise UsageError(f"--packing {self.packing} leaves no tail", "Leave out --tail.")
        return self

    @property
    def window(self) -> int:
        return self.length or 1024

    def reserved_words(self) -> tuple[str, ...]:
        return (END_OF_TEXT,)

    def check(self, kit: Kit) -> None:
        if not kit.tokenizer.splits_words and kit.tokenizer.eos is None:
            what = f"the tokenizer {self.tokenizer} has no end-of-text token"
            raise UsageError(what, "Name one to stand between documents: --eos-token TOKEN.")

    def columns(self) -> tuple[str, ...]:
        return (self.inputs, self.targets) if self.inputs and self.targets else (self.text,)

    def follows(self, column: str) -> str | None:
        return "inputs" if column == "targets" else None

    def token_columns(self) -> tuple[str, ...]:
        return ("inputs", "targets") if self.inputs else ("text",)

    def takes_fragments(self) -> bool:
        return self.packing == "concat" and not self.inputs

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        first, *answers = map(batch.texts, self.columns())
        tokens = [kit.tokenizer.encode(first, batch.counts)]
        tokens += [kit.tokenizer.encode_after(first, each, batch.counts) for each in answers]
        flags = (_BEGINS * batch.begins + _ENDS * batch.ends + _PLAIN * batch.plain).astype(
            np.uint8
        )
        rows = pa.Table.from_arrays(
            [*tokens, lists.from_numpy(flags)], [*self.token_columns(), "flags"]
        )
        batch.drop((self.count_tokens(rows) == 0) & batch.begins & batch.ends, EMPTY)
        return rows

    def weights(self, rows: pa.Table) -> np.ndarray:
        return self.count_tokens(rows) + _flag(rows, _ENDS)

    def survey(self, rows: pa.Table) -> Any:
        return [int(_flag(rows, _ENDS).sum()), bool(_flag(rows, _PLAIN).all())]

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        count, plain = kit.facts.get("documents", 0), kit.facts.get("plain", True)
        for _, (more, all_plain) in surveys:
            count, plain = count + more, plain and all_plain
        return {"documents": count, "plain": plain, "end_of_text": _eos(kit)}

    def cut(self, kit: Kit) -> Cut:
        return Cut(multiple=self.window, within_rows=True) if self.packing == "concat" else Cut()

    def _packer(self, kit: Kit) -> Packer:
        return Packer(self.feature, self.packing, self.window, _eos(kit), bool(self.inputs))

    def record_schema(self, kit: Kit) -> Schema:
        return Schema(
            Packer(self.feature, self.packing, self.window, 0, bool(self.inputs)).features()
        )

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        begins, ends = _flag(block.rows, _BEGINS), _flag(block.rows, _ENDS)
        texts = self._sequences(block.rows).framed(None, _eos(kit), begins, ends)
        if self.packing == "concat":
            kept = self._count_stream(block, texts, begins, ends)
            return self._packer(kit).cut(texts, block.skip, block.skip + kept)
        [texts] = admit(block, [texts], [self.length if self.packing == "none" else None])
        if self.packing == "best-fit":
            block.counts.note("documents longer than a window", np.sum(texts.sizes > self.window))
        return self._packer(kit).pack(block, texts)

    def _sequences(self, rows: pa.Table) -> Sequences:
        if not self.inputs:
            return Sequences.of(rows["text"])
        prompts, answers = Sequences.of(rows["inputs"]), Sequences.of(rows["targets"])
        sizes = np.column_stack([prompts.sizes, answers.sizes])
        mask = np.repeat(np.tile([False, True], len(rows)), sizes.ravel())
        ids = np.empty(len(mask), prompts.ids.dtype)
        ids[~mask], ids[mask] = prompts.ids, answers.ids
        return Sequences(prompts.rows, sizes.sum(axis=1), ids, mask.view(np.uint8))

    def _count_stream(
        self, block: Block, stream: Sequences, begins: np.ndarray, ends: np.ndarray
    ) -> int:
        """Accounts for the block's part of the stream, and gives the number of ids to write.

        A document is counted by the block in which it begins.
        """
        kept = block.size - block.size % self.window if self.tail == "drop" else block.size
        bounds = stream.bounds - block.skip
        firsts = np.union1d([0], np.flatnonzero(begins))
        starts = np.arange(0, kept, self.window)
        stops = np.minimum(starts + self.window, kept)
        pieces = Placement.of_windows(firsts, np.append(bounds[firsts], bounds[-1]), starts, stops)

        added = np.sort(np.append(bounds[:-1][begins & bool(stream.opening)], bounds[1:][ends] - 1))

        def tokens(start: Any, stop: Any) -> Any:
            return stop - start - (np.searchsorted(added, stop) - np.searchsorted(added, start))

        low = pieces.record * self.window + pieces.start
        own = begins & (bounds[:-1] >= 0)
        written = own & (bounds[:-1] < kept)
        block.write(replace(pieces, tokens=tokens(low, low + pieces.size)), rows=written.sum())
        block.drop(np.flatnonzero(own & ~written), "short tail", tokens=tokens(kept, block.size))
        block.counts.note(PADDING, -kept % self.window)
        block.count_unknown(stream.ids[block.skip : block.skip + kept])
        return kept

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        return Documents(kit.tokenizer, _eos(kit)).of_span(span, self._packer(kit))

    def keep_only(self, records: Records, pieces: Placement, kit: Kit) -> tuple[Records, Placement]:
        return self._packer(kit).keep_only(records, pieces)

    def excerpts(self, records: Records, pieces: Placement, kit: Kit) -> pa.Table:
        found = self._packer(kit).unpack(records, pieces)
        columns = {"ids": found.as_lists()}
        if found.mask is not None:
            columns["mask"] = lists.from_lengths(found.mask, found.sizes)
        return pa.table(columns)

    def rejoin(self, excerpts: pa.Table, counts: np.ndarray, kit: Kit) -> pa.Table:
        found = Sequences.of(*excerpts.columns)
        ends = found.bounds[np.cumsum(counts)]
        return Documents(kit.tokenizer, _eos(kit)).decode(found, ends)

    def as_lines(self, rows: pa.Table, to: str, kit: Kit) -> pa.Array:
        if self.inputs:
            return pair_lines(rows["inputs"], rows["targets"])
        document = kit.document if kit.facts.get("plain") else "line"
        if document != "file":
            return end_lines(rows, "\n" if document == "line" else "\n\n")
        # One file comes back as it was. Several must not run into each other.
        return end_lines(rows, "\n" if kit.facts["documents"] > 1 else "", unless_there=True)

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        texts = [batch.strings(column) for column in self.columns()]
        return pa.table(texts, list(self.token_columns()))


def _flag(rows: pa.Table, bit: int) -> np.ndarray:
    return lists.to_numpy(rows["flags"]) & bit > 0


def _eos(kit: Kit) -> int:
    eos = kit.facts.get("end_of_text")
    eos = kit.tokenizer.eos if eos is None else eos
    if eos is None:
        what = "the vocabulary has no end-of-text entry"
        raise UsageError(what, f"Add a line {END_OF_TEXT} to the --vocab file.")
    return int(eos)
