"""lm: documents, each followed by the end-of-text id, in windows for a language model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt, model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.counts import EMPTY, PADDING, SHORT_TAIL, Counts
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import Column, Flag
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.columns import dig
from corpusmill.transforms.recipes.block import Block, Cut, Placement
from corpusmill.transforms.recipes.helpers.packing import LOSS_MASK, Packer
from corpusmill.transforms.recipes.helpers.sequences import (
    UNTRAINED,
    Sequences,
    admit,
    check_room,
    too_long_notices,
    truncated,
)
from corpusmill.transforms.recipes.helpers.texts import pair_lines
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.lm.documents import Documents
from corpusmill.transforms.recipes.lm.tokenized import read_tokenized, unframed
from corpusmill.transforms.recipes.optional.decoding import Span, end_lines
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers.tokenizer import END_OF_TEXT, TokenizerOptions

# A staged row's flags: it begins its document, it ends it, it came from plain text.
# With --mask, its end-of-text id is trained on. The bits from _OPENING up count its opening ids.
_BEGINS, _ENDS, _PLAIN, _TRAINED_END, _OPENING = 1, 2, 4, 8, 16


class Lm(Recipe, TokenizerOptions):
    tokenizer_advice = "Name one, such as --tokenizer openai-community/gpt2 or --tokenizer bytes."
    default_output = "text"
    too_short = "Give more text, or a smaller --length, or leave out --tail drop."
    cannot_remove = None

    text: Column = Field("text", description="where the text is: a name, dotted path or number")
    inputs: Column | None = Field(None, description="a prompt, to join with its answer")
    targets: Column | None = Field(None, description="the answer, on which loss_mask is 1")
    ids: Column | None = Field(
        None, description="lists of ids, for rows that are tokenized already"
    )
    mask: Column | None = Field(None, description="with --ids: lists of 0 and 1, as loss_mask")
    bos_token: Annotated[str | None, Flag("TOKEN")] = Field(
        None, min_length=1, description="a token before each document (default: the model's own)"
    )
    length: Annotated[PositiveInt | None, Flag("L")] = Field(
        None, le=1 << 24, description="tokens per record (default: 1024; with no packing, all)"
    )
    packing: Literal["concat", "best-fit", "none"] = Field(
        "concat",
        description="one stream (the default, but for pairs); whole documents in each window; "
        "a record a document",
    )
    too_long: Literal["truncate", "drop"] | None = Field(
        None, description="a document beyond --length (default: truncated; best-fit divides a text)"
    )
    tail: Literal["pad", "drop"] = Field("pad", description="the stream's last, short window")
    feature: Annotated[str, Flag("NAME")] = Field(
        "text", pattern=r"^[^\x00-\x1f]+$", description="the feature's name"
    )

    @model_validator(mode="before")
    @classmethod
    def _keep_pairs_whole(cls, given: dict[str, Any]) -> dict[str, Any]:
        """An answer must stand in a window with its question. A manifest has every key."""
        if not (given.get("inputs") or given.get("mask")) or given.get("tail") == "drop":
            return given
        packing = given.get("packing", "best-fit")
        return {
            "packing": packing,
            "too_long": "truncate" if packing == "best-fit" else None,
        } | given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.inputs) != bool(self.targets):
            raise UsageError("--inputs and --targets go together", "Give both, or --text alone.")
        if self.mask and not self.ids:
            raise UsageError("--mask goes with --ids", "For text, give --inputs and --targets.")
        if sum(map(bool, (self.text != "text", self.inputs, self.ids))) > 1:
            what = "--inputs and --ids take the place of --text, and of each other"
            raise UsageError(what, "Give one of the three.")
        if self._masked and self.feature == LOSS_MASK:
            raise UsageError(f"the mask is named {LOSS_MASK}", "Give --feature another name.")
        if self.tail == "drop" and self.packing != "concat":
            raise UsageError(f"--packing {self.packing} leaves no tail", "Leave out --tail.")
        if self.too_long and self.packing == "concat":
            what = "no document is too long for --packing concat, which runs them across windows"
            raise UsageError(what, "Add --packing best-fit or none, or leave out --too-long.")
        if self.too_long and self.packing == "none" and not self.length:
            raise UsageError(f"--too-long {self.too_long} has no limit to go by", "Add --length L.")
        return self

    @property
    def window(self) -> int:
        return self.length or 1024

    @property
    def _limit(self) -> int | None:
        """The most ids that a document may have."""
        if self.packing == "none":
            return self.length
        return self.window if self.too_long else None

    @property
    def _masked(self) -> bool:
        return bool(self.inputs or self.mask)

    def reserved_words(self) -> tuple[str, ...]:
        return (
            (END_OF_TEXT, self.bos_token) if self.bos_token and not self.vocab else (END_OF_TEXT,)
        )

    def check(self, kit: Kit) -> None:
        if not kit.tokenizer.splits_words and kit.tokenizer.eos is None:
            what = f"the tokenizer {self.tokenizer} has no end-of-text token"
            raise UsageError(what, "Name one to stand between documents: --eos-token TOKEN.")
        if self.ids and kit.tokenizer.splits_words:
            what = f"--ids needs a tokenizer whose ids are fixed, and {self.tokenizer} splits words"
            raise UsageError(what, "Name the model's tokenizer, or use the table recipe.")
        if opening := self._opening(kit):
            check_room(self._limit, opening, [0])

    def _opening(self, kit: Kit) -> tuple[int, ...]:
        """Ids that are given are the user's own, and get only the token that was asked for."""
        if self.bos_token:
            return (kit.token_id(self.bos_token, "--bos-token"),)
        return () if self.ids else kit.tokenizer.opening

    def columns(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.inputs, self.targets, self.ids, self.mask))) or (self.text,)

    def reading(self, reading: Reading) -> Reading:
        return replace(reading, columns=self.columns(), stored=bool(self.ids))

    def token_columns(self) -> tuple[str, ...]:
        return ("inputs", "targets") if self.inputs else ("text",)

    def follows(self, column: str) -> str | None:
        return "inputs" if column == "targets" else None

    def takes_fragments(self) -> bool:
        return self.packing == "concat" and not self.inputs and not self.ids

    def text_columns(self) -> tuple[str, ...]:
        return () if self.ids else self.columns()

    def identity(self, batch: Batch) -> Sequence[str | bytes]:
        if not self.ids:
            return super().identity(batch)
        found = read_tokenized(batch, self.ids, self.mask, 1 << 32)
        values = found.ids.astype("<u8") * 2 + (1 if found.mask is None else found.mask)
        return [each.tobytes() for each in np.split(values, found.bounds[1:])[:-1]]

    def prompts(self, batch: Batch) -> Sequence[str | bytes]:
        if not (self.ids and self.mask):
            return super().prompts(batch)
        found = read_tokenized(batch, self.ids, self.mask, 1 << 32)
        ids, masks = (
            np.split(np.asarray(x), found.bounds[1:])[:-1] for x in (found.ids, found.mask)
        )
        given = (x if mask.all() else x[mask == 0] for x, mask in zip(ids, masks, strict=True))
        return [each.astype("<u4").tobytes() for each in given]

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        opening = 1 if self.bos_token else len(self._opening(kit))
        flags = (_BEGINS + _OPENING * opening) * batch.begins + _ENDS * batch.ends
        flags += _PLAIN * batch.plain
        if self.ids:
            found, trained_end = self._tokenized(batch, kit)
            columns, trained = found.as_columns("text"), found.trained()
            flags += _TRAINED_END * trained_end
        else:
            tokens = self._encoded(batch, kit)
            columns = dict(zip(self.token_columns(), tokens, strict=True))
            trained = (lists.lengths(tokens[-1]) > 0) | (not self.inputs)
        columns["flags"] = lists.from_numpy(flags.astype(np.uint8))
        rows = pa.Table.from_arrays(list(columns.values()), list(columns))
        batch.drop((self.count_tokens(rows) == 0) & batch.begins & batch.ends, EMPTY)
        batch.drop(~trained, UNTRAINED)
        return rows

    def _encoded(self, batch: Batch, kit: Kit) -> list[pa.Array]:
        tokenizer, (first, *answers) = kit.tokenizer, map(batch.texts, self.columns())
        if self.inputs:
            if not all(first):  # an empty text may be meant, but an absent one is not
                absent = [dig(row, self.inputs) is None for row in batch.objects()]
                batch.drop(np.array(absent), EMPTY)
            tokens = tokenizer.encode_continued(first, answers, batch.counts)
        else:
            tokens = [tokenizer.encode(first, batch.counts)]
        if self.parse_special_tokens and not tokenizer.splits_words:  # or they would come twice
            tokens[0] = (
                Sequences.of(tokens[0]).unframed(self._opening(kit), [], batch.begins).as_lists()
            )
            tokens[-1] = (
                Sequences.of(tokens[-1]).unframed([], [_eos(kit)], ends=batch.ends).as_lists()
            )
        return tokens

    def _tokenized(self, batch: Batch, kit: Kit) -> tuple[Sequences, np.ndarray]:
        found = read_tokenized(batch, self.ids or "", self.mask, kit.tokenizer.size)
        found = replace(found, ids=found.ids.astype(kit.tokenizer.id_type))
        return unframed(found, self._opening(kit), _eos(kit))

    def weights(self, rows: pa.Table) -> np.ndarray:
        opening = lists.to_numpy(rows["flags"]) // _OPENING
        return self.count_tokens(rows) + _flag(rows, _ENDS) + opening

    def tokens_kept(self, rows: pa.Table, kit: Kit) -> np.ndarray:
        tokens = self.count_tokens(rows)
        if not self._limit:
            return tokens
        room = self._limit - len(self._opening(kit))
        return tokens * (tokens < room) if self.too_long == "drop" else tokens.clip(0, room)

    def shorten(self, row: pa.Table, tokens: int) -> pa.Table | None:
        if self._masked:
            return None
        return row.set_column(0, "text", truncated(row["text"], tokens))

    def survey(self, rows: pa.Table) -> Any:
        return [int(_flag(rows, _ENDS).sum()), bool(_flag(rows, _PLAIN).all())]

    def merge_surveys(self, surveys: list[Any]) -> list[Any]:
        return [[sum(count for count, _ in surveys), all(plain for _, plain in surveys)]]

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        count, plain = kit.facts.get("documents", 0), kit.facts.get("plain", True)
        for _, (more, all_plain) in surveys:
            count, plain = count + more, plain and all_plain
        return {"documents": count, "plain": plain, "end_of_text": _eos(kit)}

    def cut(self, kit: Kit) -> Cut:
        return Cut(multiple=self.window, within_rows=True) if self.packing == "concat" else Cut()

    def _packer(self, kit: Kit) -> Packer:
        return Packer(self.feature, self.packing, self.window, _eos(kit), self._masked)

    def _documents(self, kit: Kit) -> Documents:
        paired, cut = bool(self.inputs), bool(self._limit)
        return Documents(kit.tokenizer, _eos(kit), self._opening(kit), paired, cut)

    def record_schema(self, kit: Kit) -> Schema:
        opens = self._opening(kit)[:1] == (_eos(kit),)
        return Schema(self._packer(kit).features(kit.tokenizer.padding, opens=opens))

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        begins, ends = _flag(block.rows, _BEGINS), _flag(block.rows, _ENDS)
        texts = self._sequences(block.rows).framed(self._opening(kit), [_eos(kit)], begins, ends)
        if self.mask and texts.mask is not None:
            texts.mask[texts.bounds[1:] - 1] = _flag(block.rows, _TRAINED_END)
        if self.packing == "concat":
            kept = self._count_stream(block, texts, begins, ends)
            return self._packer(kit).cut(texts, block.skip, block.skip + kept)
        [texts] = admit(block, [texts], [self._limit], self.too_long)
        if self.packing == "best-fit":
            block.counts.note("documents longer than a window", (texts.sizes > self.window).sum())
        return self._packer(kit).pack(block, texts)

    def _sequences(self, rows: pa.Table) -> Sequences:
        if not self.inputs:
            return Sequences.of(rows["text"], rows["mask"] if self.mask else None)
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

        opening = bounds[:-1][begins, None] + np.arange(stream.opening)
        added = np.sort(np.append(opening, bounds[1:][ends] - 1))

        def tokens(start: Any, stop: Any) -> Any:
            return stop - start - (np.searchsorted(added, stop) - np.searchsorted(added, start))

        low = pieces.record * self.window + pieces.start
        own = begins & (bounds[:-1] >= 0)
        written = own & (bounds[:-1] < kept)
        block.write(replace(pieces, tokens=tokens(low, low + pieces.size)), rows=written.sum())
        block.drop(np.flatnonzero(own & ~written), SHORT_TAIL, tokens=tokens(kept, block.size))
        block.counts.note(PADDING, -kept % self.window)
        block.count_unknown(stream.ids[block.skip : block.skip + kept])
        return kept

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        return too_long_notices(counts, "document", str(self._limit))

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        return self._documents(kit).of_span(span, self._packer(kit))

    def keep_only(self, records: Records, pieces: Placement, kit: Kit) -> tuple[Records, Placement]:
        return self._packer(kit).keep_only(records, pieces)

    def excerpts(self, records: Records, pieces: Placement, kit: Kit) -> pa.Table:
        return pa.table(self._packer(kit).unpack(records, pieces).as_columns("ids"))

    def rejoin(self, excerpts: pa.Table, counts: np.ndarray, kit: Kit) -> pa.Table:
        found = Sequences.of(*excerpts.columns)
        ends = found.bounds[np.cumsum(counts)]
        return self._documents(kit).decode(found, ends)

    def as_lines(self, rows: pa.Table, to: str, kit: Kit) -> pa.Array:
        if self.inputs:
            return pair_lines(rows["inputs"], rows["targets"])
        document = kit.document if kit.facts.get("plain") else "line"
        if document != "file":
            return end_lines(rows, "\n" if document == "line" else "\n\n")
        # One file comes back as it was. Several must not run into each other.
        return end_lines(rows, "\n" if kit.facts["documents"] > 1 else "", unless_there=True)

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        if self.ids:
            return pa.table(
                {"text": kit.tokenizer.decode(self._tokenized(batch, kit)[0].as_lists())}
            )
        texts = [batch.strings(column) for column in self.columns()]
        if (self.inputs or self.parse_special_tokens) and not kit.tokenizer.splits_words:
            texts = self._as_recut(texts, batch, kit)
        return pa.table(texts, list(self.token_columns()))

    def _as_recut(self, texts: list[pa.Array], batch: Batch, kit: Kit) -> list[pa.Array]:
        """A row whose tokens are not those of its own texts is expected back as they spell it."""
        import pyarrow.compute as pc

        tokenizer, tokens = kit.tokenizer, self._encoded(batch, kit)
        first, *answers = (each.to_pylist() for each in texts)
        alone = [tokenizer.encode(first), *(tokenizer.encode_after(first, x) for x in answers)]
        sizes = (lists.lengths(a) != lists.lengths(b) for a, b in zip(tokens, alone, strict=True))
        recut = lists.mask(np.any(list(sizes), axis=0))
        spelt = [
            tokenizer.decode(tokens[0]),
            *(tokenizer.decode_after(tokens[0], x) for x in tokens[1:]),
        ]
        return [pc.if_else(recut, new, old) for new, old in zip(spelt, texts, strict=True)]


def _flag(rows: pa.Table, bit: int) -> np.ndarray:
    return lists.to_numpy(rows["flags"]) & bit > 0


def _eos(kit: Kit) -> int:
    eos = kit.facts.get("end_of_text")
    eos = kit.tokenizer.eos if eos is None else eos
    if eos is None:
        what = "the vocabulary has no end-of-text entry"
        raise UsageError(what, f"Add a line {END_OF_TEXT} to the --vocab file.")
    return int(eos)
