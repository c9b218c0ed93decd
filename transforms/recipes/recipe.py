"""What a recipe is: its options, and the steps from rows to records and back."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from pydantic import model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.schemas.manifest import TokenizerSpec
from corpusmill.schemas.options import Options
from corpusmill.schemas.schema import Records, Schema
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.recipes.block import Block, Cut, Placement
from corpusmill.transforms.tokenizers import load_tokenizer
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer, TokenizerOptions

T = TypeVar("T")

SOURCE_ROW = "_row"  # see `Recipe.prepare`
LIKE = "like"  # a fact: the others are another dataset's, and rows may lack a label
MORE = "_more"  # see `Recipe.unshape`


@dataclass(frozen=True)
class Kit:
    """What a recipe works with, beside its options."""

    spec: TokenizerSpec | None = None
    assets: Mapping[str, bytes] = field(default_factory=dict)
    # What `settle` gave. Until then: what it gave for the dataset being added to, or nothing.
    facts: Mapping[str, Any] = field(default_factory=dict)
    splits: tuple[str, ...] = ()  # in the order of first mention
    document: str = "file"  # the job's --document

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if self.spec is None:
            raise UsageError("no tokenizer was given", "Add --tokenizer.")
        return load_tokenizer(self.spec, self.assets)

    def token_id(self, token: str, what: str) -> int:
        """The id of a token that an option names. `what` is for the error."""
        number = self.tokenizer.token_id(token)
        if number is None:
            stem = token.lower()[:3]
            near = (piece for piece in self.tokenizer.pieces() if stem in piece[:4].lower())
            raise UsageError(
                f"{what} {token!r} is not in the vocabulary",
                f"{suggest(token, near)}It must be one token, spelt as it is there.",
            )
        return number

    def knowing(self, facts: Mapping[str, Any], assets: Mapping[str, bytes]) -> Self:
        kit = replace(self, facts=facts, assets=assets)
        loaded = vars(self).get("tokenizer")
        if loaded and not loaded.splits_words:  # only a word splitter changes, with its vocabulary
            vars(kit)["tokenizer"] = loaded
        return kit


@dataclass(frozen=True)
class Span:
    """A run of records to decode. A text belongs to the span in which it starts.

    A stream is one build's records of one split, or all of someone else's files.
    """

    records: Iterable[Records]
    first: int = 0  # the first record's place in its stream
    before: "Records | None" = None  # the record before it, unless it opens the stream
    after: Iterable[Records] = ()  # the rest of the stream, read only as far as it is asked for
    ordered: bool = True  # False where the records were shuffled
    starts: Sequence[int] | None = None  # the stream's `Block.starts`, where a manifest has them


class Analyzing:
    """Optional: facts that only the whole input can give, such as the ids of labels."""

    def survey(self, rows: pa.Table) -> Any:
        """What `settle` needs to know of some staged rows: small, and fit for JSON."""
        return None

    def merge_surveys(self, surveys: list[Any]) -> list[Any]:
        """Fewer surveys that settle as these neighbours do. Workers call it in a large job."""
        return surveys

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        """The facts of the whole input, fit for JSON, from (split, survey) in input order."""
        return {}

    def assets(self, kit: Kit) -> dict[str, bytes]:
        """More files for assets/, such as NAME.labels.txt."""
        return {}

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        """What a person should know of the finished build."""
        return []


class Decoding:
    """Optional: the way from records back to rows."""

    default_output: ClassVar[str] = "jsonl"
    # `--to` formats, beside "text", whose lines come from `as_lines`.
    line_formats: ClassVar[tuple[str, ...]] = ()

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        """The span's rows, in tables of one Arrow schema. By default, its features.

        Where a boolean column MORE is true, the row's "text" goes on in the next row. With no
        `kit.spec`, as for other people's files, ids stand in place of text.
        """
        return (pa.table(dict(records)) for records in span.records)

    def as_lines(self, rows: pa.Table, to: str, kit: Kit) -> pa.Array:
        """Decoded rows as strings, with their line ends, for `--to text` and `line_formats`."""
        if "text" not in rows.column_names:
            raise UsageError("these rows are not plain text", "Use --to jsonl or --to csv.")
        return end_lines(rows, "\n")

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        """For `verify --round-trip`: the rows that `unshape` gives back if nothing is lost.

        They line up with the batch as those of `prepare` do.
        """
        raise UsageError("this recipe has no round trip", "Verify without --round-trip.")

    def plain_features(self, kit: Kit) -> dict[str, tuple[bool, bool]]:
        """For typed containers: of some features, whether each is one value, and is UTF-8 text."""
        return {}

    def describe(self, records: Records, kit: Kit) -> dict[str, list[str]]:
        """For `head` and `inspect`: a name for each record under some heading, such as a label."""
        return {}

    @classmethod
    def recognise(cls, schema: Schema) -> Self | None:
        """The recipe that can `unshape` someone else's records of this schema, with no facts."""
        return None


class Tracing(Decoding):
    """Optional: single rows within stored records, for `remove` and `decode --whole`.

    `pieces` is some of what `shape` gave to `Block.write`, in the same order, with `record`
    counted among the `records` given. Only `record`, `start` and `size` are read.
    """

    # Why `remove` is refused. None where `shape` calls `Block.write` and `keep_only` is right.
    cannot_remove: ClassVar[str | None] = "it does not say which rows its records hold"

    def keep_only(self, records: Records, pieces: Placement, kit: Kit) -> tuple[Records, Placement]:
        """The records with nothing in them but one or more pieces, and where those now lie.

        A record with no piece is left out. This default suits records of one row.
        """
        kept = lists.from_numpy(pieces.record)
        return {key: column.take(kept) for key, column in records.items()}, pieces.renumbered()

    def excerpts(self, records: Records, pieces: Placement, kit: Kit) -> pa.Table:
        """A row for each piece, with what `rejoin` needs of it. By default, the decoded row."""
        kept, _ = self.keep_only(records, pieces, kit)
        return pa.concat_tables(self.unshape(Span([kept], ordered=False), kit))

    def rejoin(self, excerpts: pa.Table, counts: np.ndarray, kit: Kit) -> pa.Table:
        """Decoded rows from excerpts in input order. `counts` has each input row's pieces."""
        return excerpts


class Recipe(Analyzing, Tracing, Options):
    """A record layout. Its fields are its options.

    A recipe gives `columns`, `prepare`, `record_schema` and `shape`. All else has a default.
    No result may depend on where batches or parts begin, since shards must not.
    """

    # What to try when the input makes no record.
    too_short: ClassVar[str] = "Check that the input holds rows."

    # Its work for each byte of input, beside lm's. A job of little work gets no worker processes.
    effort: ClassVar[int] = 1
    container: ClassVar[str | None] = None  # its default, where that is not TFRecord
    heeds_folders: ClassVar[bool] = False  # its records may depend on `Batch.subfolder`

    # Where a tokenizer is needed: what to say if none is given.
    tokenizer_advice: ClassVar[str | None] = None

    # Before launch.

    @model_validator(mode="after")
    def _has_tokenizer(self) -> Self:
        if self.tokenizer_advice and not self.tokenizer_options():
            raise UsageError("--tokenizer is needed", self.tokenizer_advice)
        return self

    def tokenizer_options(self) -> TokenizerOptions | None:
        return self if isinstance(self, TokenizerOptions) and self.tokenizer else None

    def reserved_words(self) -> tuple[str, ...]:
        """What a word vocabulary holds after padding and unknown."""
        return ()

    def companions(self) -> tuple[str, ...]:
        """Files that come into `Kit.assets` if they stand beside the tokenizer."""
        return ()

    def option_files(self) -> dict[str, str]:
        """Text files that options name, by the name they get in `Kit.assets`, as clean UTF-8."""
        return {}

    def check(self, kit: Kit) -> None:
        """Raises where the options do not suit the tokenizer or the option files."""

    # The first pass: rows.

    def columns(self) -> tuple[str, ...]:
        """The input columns that it takes; none means all."""
        return ()

    def reading(self, reading: Reading) -> Reading:
        return replace(reading, columns=self.columns())

    def label_columns(self) -> tuple[str, ...]:
        """Those of `columns` that rows may lack under --like."""
        return ()

    def stand_ins(self, row: Mapping[str, Any], kit: Kit) -> tuple[dict[str, Any], tuple[str, ...]]:
        """For `encode`: values for the answer that a new row lacks, and the features they make."""
        return {}, ()

    def stores(self, annotation: str) -> bool:
        """Whether it takes a column that the input lacks and the job can add, such as `path`."""
        return False

    def takes_fragments(self) -> bool:
        """Whether `prepare` heeds `Batch.begins` and `Batch.ends`."""
        return False

    def identity(self, batch: Batch) -> Sequence[str | bytes]:
        """Each row's content, for --dedup. It is part of the format."""
        if not self.columns():
            what = "--dedup and --holdout hash a row's columns, and this recipe names none"
            raise UsageError(what, "Give the recipe a `columns` or an `identity` method.")
        first, *others = (batch.texts(column) for column in self.columns())
        if not others:
            return first
        return [
            "".join(f"{len(text)}:{text}" for text in row)
            for row in zip(first, *others, strict=True)
        ]

    def text_columns(self) -> tuple[str, ...]:
        """The input columns that hold its text."""
        return self.columns() if self.token_columns() else ()

    def plain_texts(self, batch: Batch) -> list[str]:
        """Each row's text, as curation judges it and as a removal knows it."""
        first, *others = map(batch.texts, self.text_columns())
        return list(map("\n".join, zip(first, *others, strict=True))) if others else first

    def has_text(self) -> bool:
        return bool(self.text_columns()) or type(self).plain_texts is not Recipe.plain_texts

    def is_known_by_text(self) -> bool:
        """Whether rows of equal text are copies, so that removing one takes the others."""
        return self.has_text()

    def sides(self, batch: Batch) -> list[list[str]]:
        """Where a row has several texts, a list for each: the prompts, and then the answers."""
        if len(self.text_columns()) < 2 or type(self).plain_texts is not Recipe.plain_texts:
            return [self.plain_texts(batch)]
        return list(map(batch.texts, self.text_columns()))

    def prompts(self, batch: Batch) -> Sequence[str | bytes]:
        """What the model is given of each row. --holdout keeps rows of one prompt together."""
        prompts = self.sides(batch)[0] if self.has_text() else [""] * len(batch)
        if all(prompts):
            return prompts
        return [x or whole for x, whole in zip(prompts, self.identity(batch), strict=True)]

    @abstractmethod
    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        """The rows to stage, in order: one for each of the batch's, rejected or dropped or not.

        Or any number for each, with a column SOURCE_ROW that says whose they are; a row that
        gets none must be rejected or dropped. Other names that begin with `_` are taken.
        """

    def follows(self, column: str) -> str | None:
        """The token column from whose text this one carries on, as in `encode_after`."""
        return None

    def token_columns(self) -> tuple[str, ...]:
        """The staged columns that came from `Tokenizer.encode`.

        The pipeline counts their tokens as read, counts their words for a vocabulary, and turns
        them into ids before `shape` sees them.
        """
        return ()

    def weights(self, rows: pa.Table) -> np.ndarray:
        """Each staged row's length in the stream that `cut` divides."""
        return self.count_tokens(rows) + 1

    def count_tokens(self, rows: pa.Table) -> np.ndarray:
        sizes = (lists.lengths(rows[name]) for name in self.token_columns())
        return sum(sizes, np.zeros(len(rows), np.int64))

    def tokens_kept(self, rows: pa.Table, kit: Kit) -> np.ndarray:
        """Each staged row's tokens that `shape` will write. A recipe with this can mix sources."""
        raise NotImplementedError

    def shorten(self, row: pa.Table, tokens: int) -> pa.Table | None:
        """A staged row cut to so many tokens, for a mixture; None where it cannot be cut."""
        return None

    # The second pass: records.

    def cut(self, kit: Kit) -> Cut:
        return Cut()

    @abstractmethod
    def record_schema(self, kit: Kit) -> Schema: ...

    @abstractmethod
    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        """A block's records, a few MB at a time.

        It accounts for each row and token with `block.write` and `block.drop`.
        """


def read_facts(stored: Any, kind: type[T], noun: str) -> T:
    """Some of a manifest's facts, as that type. `noun` names them in the error."""
    try:
        return msgspec.convert(stored, kind)
    except msgspec.ValidationError as error:
        what = f"the manifest's {noun} are damaged: {error}"
        raise DataError(what, "Restore the manifest from a copy.") from None


def misfit(expected: str, why: str) -> DataError:
    """For records that a recipe is asked to decode, and that do not have its layout."""
    fix = "Add --recipe none to see the features as they are."
    return DataError(f"these are not {expected}: {why}", fix)


def end_lines(rows: pa.Table, ending: str, *, unless_there: bool = False) -> pa.Array:
    """The "text" column, with an ending after each row that does not go on in the next."""
    import pyarrow.compute as pc

    texts = lists.whole(rows["text"]).cast(pa.large_string())
    bare = pc.ends_with(texts, ending) if unless_there else lists.mask(np.zeros(len(texts), bool))
    if MORE in rows.column_names:
        bare = pc.or_(bare, lists.whole(rows[MORE]))
    nothing, end = as_strings(["", ending])
    return pc.binary_join_element_wise(texts, pc.if_else(bare, nothing, end), nothing)
