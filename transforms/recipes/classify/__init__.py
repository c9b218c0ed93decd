"""classify: the ids of a text or a pair, with its labels and targets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PositiveInt, model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.counts import EMPTY, Counts
from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.schemas.manifest import is_train
from corpusmill.schemas.options import Column, Flag, Repeated
from corpusmill.schemas.schema import Feature, Records, Schema
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.recipes.block import Block, Cut, Placement
from corpusmill.transforms.recipes.classify.answers import (
    SINGLE,
    as_flags,
    check_several,
    from_flags,
    has_single,
    read_targets,
)
from corpusmill.transforms.recipes.classify.pairs import PairFrame, longest_first, type_ids
from corpusmill.transforms.recipes.helpers.sequences import (
    Sequences,
    admit,
    bare,
    check_room,
    tokens_admitted,
)
from corpusmill.transforms.recipes.kit import LIKE, Kit, read_facts
from corpusmill.transforms.recipes.labels.files import LabelFiles, file_name
from corpusmill.transforms.recipes.labels.label_counts import (
    LabelCounts,
    settle_labels,
    survey_labels,
)
from corpusmill.transforms.recipes.labels.numbering import (
    HIDDEN,
    UNLABELLED,
    Labels,
    allowed_labels,
    reject_listed_labels,
    stored_labels,
)
from corpusmill.transforms.recipes.labels.sources import (
    FOLDER,
    label_columns,
    optional_strings,
    read_labels,
)
from corpusmill.transforms.recipes.optional.decoding import Span
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

TYPES, PAIR_START = "token_type_ids", "pair_start"  # a pair has one of these features
_FROM_FOLDER = "labels that are a folder's name"
_FLAGS = 1 << 21  # of listed labels, in a batch of records


class Classify(Recipe, TokenizerOptions):
    tokenizer_advice = "Name one, such as --tokenizer whitespace, or jieba for Chinese."
    heeds_folders = True
    cannot_remove = None

    text: Column = Field("text", description="where the text is: a name, dotted path or number")
    pair: Column | None = Field(None, description="a second text, framed as the tokenizer does it")
    label: Annotated[Repeated, Flag("[NAME=]COLUMN")] = Field(
        (),
        description=f"where a label or a list of them is, or {FOLDER} for the file's subfolder "
        "(default: the column label, else the subfolder)",
    )
    target: Annotated[Repeated, Flag("[NAME=]COLUMN")] = Field(
        (), description="where a number to predict is"
    )
    labels: Annotated[Repeated, Flag("[NAME=]FILE", path=True)] = Field(
        (), description="a label's values in id order, or the names of integer labels"
    )
    unlabelled: Annotated[str | None, Flag("VALUE")] = Field(
        None, description="the value that means no label, such as -1; it is stored as -1"
    )
    length: Annotated[PositiveInt | None, Flag("L")] = Field(
        None, le=1 << 30, description="the most ids in a text, its special tokens included"
    )
    proto: Literal["sequence", "example"] = Field(
        "sequence", description="a SequenceExample, or an Example with the ids in one list"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in self._files.paths.keys() - self._sources.keys():
            fix = f"{suggest(name, self._sources)}The labels are {', '.join(self._sources)}."
            raise UsageError(f"--labels is for {name!r}, and there is no such label", fix)
        taken = ["pair", TYPES, PAIR_START] if self.pair else []
        for name in (*self._sources, *self._targets):
            if name in taken:
                what = f"a label or target cannot be called {name!r}: the name is taken"
                raise UsageError(what, "Give it another, as NAME=COLUMN.")
            taken.append(name)
        return self

    @cached_property
    def _sources(self) -> dict[str, str | None]:
        """Each label's column, by its name. None leaves it to the input."""
        return {**label_columns(self.label, "label")} or ({} if self.target else {"label": None})

    @cached_property
    def _targets(self) -> dict[str, str]:
        return label_columns(self.target, "target")

    @cached_property
    def _files(self) -> LabelFiles:
        return LabelFiles(
            self.labels, next(iter(self._sources)) if len(self._sources) == 1 else None
        )

    def _along_text(self, name: str) -> Feature:
        if self.proto == "example":
            return Feature(name, "int64", tokens=name == "text")
        return Feature(name, "int64", 1, sequence=True, scalar=True, tokens=name == "text")

    def option_files(self) -> dict[str, str]:
        return self._files.option_files()

    def check(self, kit: Kit) -> None:
        check_room(self.length, *kit.tokenizer.around)
        if self.pair:
            frame = PairFrame.of(kit)
            check_room(self.length, frame.opening, [*frame.middle, *frame.closing, 0])
        for name in self._sources:
            self._files.names(name, kit.assets)

    def columns(self) -> tuple[str, ...]:
        labels = (each for each in self._sources.values() if each and each != FOLDER)
        return (*self.text_columns(), *labels, *self._targets.values())

    def reading(self, reading: Reading) -> Reading:
        optional = (*reading.optional, *(name for name, at in self._sources.items() if at is None))
        return replace(reading, columns=self.columns(), optional=optional)

    def label_columns(self) -> tuple[str, ...]:
        return self.columns()[len(self.text_columns()) :]

    def token_columns(self) -> tuple[str, ...]:
        return ("text", "pair") if self.pair else ("text",)

    def text_columns(self) -> tuple[str, ...]:
        return (self.text, self.pair) if self.pair else (self.text,)

    def identity(self, batch: Batch) -> Sequence[str | bytes]:
        columns = list(map(batch.texts, self.text_columns()))
        for column in self._sources.values():
            labels, listed, _ = read_labels(batch, column, optional=True)
            pairs = zip(labels.to_pylist(), listed, strict=True)
            columns.append([each if several else each[0] for each, several in pairs])
        columns += [optional_strings(batch, x).to_pylist() for x in self._targets.values()]
        return list(map(msgspec.json.encode, zip(*columns, strict=True)))

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        rows = {}
        for name, column in zip(self.token_columns(), self.text_columns(), strict=True):
            tokens = kit.tokenizer.encode(batch.texts(column), batch.counts)
            rows[name] = bare(tokens, kit, *kit.tokenizer.around)
            batch.drop(lists.lengths(rows[name]) == 0, EMPTY)
        for name, source in self._sources.items():
            rows |= self._prepare_label(name, source, batch, kit)
        return pa.table(rows | self._read_targets(batch, kit))

    def _read_targets(self, batch: Batch, kit: Kit) -> dict[str, pa.Array]:
        optional = LIKE in kit.facts
        return {
            _staged(name): read_targets(
                batch,
                optional_strings(batch, at) if optional else batch.strings(at),
                at,
                optional=optional,
            )
            for name, at in self._targets.items()
        }

    def _prepare_label(
        self, name: str, column: str | None, batch: Batch, kit: Kit
    ) -> dict[str, pa.Array]:
        """Every label is staged as a list, since only the whole input shows if any is one."""
        labels, listed, from_folder = read_labels(batch, column, optional=LIKE in kit.facts)
        allowed = allowed_labels(name, self._files, kit)
        unlabelled = self.unlabelled if is_train(batch.split) else self.unlabelled or HIDDEN
        if LIKE in kit.facts:
            labels, unlabelled = allowed[0].marking_unlabelled(labels)
        reject_listed_labels(labels, batch.reject, allowed, unlabelled=unlabelled)
        for row in np.flatnonzero(listed).tolist() if kit.facts and not allowed[0].several else ():
            what = f"{name!r} holds a list, and the dataset has one class a row"
            batch.reject(row, what, "Give one, or build again with --overwrite.")
        rows = {_staged(name): labels, f"listed {name}": lists.from_numpy(listed.view(np.uint8))}
        if column is None:
            rows["from_folder"] = lists.from_numpy(from_folder.view(np.uint8))
            batch.counts.note(_FROM_FOLDER, from_folder.sum())
        return rows

    def survey(self, rows: pa.Table) -> Any:
        found = []
        for name in self._sources:
            labels, listed = (
                lists.whole(rows[_staged(name)]),
                lists.to_numpy(rows[f"listed {name}"]),
            )
            sizes = np.unique(lists.lengths(labels)[listed > 0]).tolist()
            sizes += [SINGLE] * has_single(labels, listed)
            found.append([survey_labels(labels.flatten()), sizes])
        by_default = "from_folder" in rows.column_names
        return [found, pc.unique(rows["from_folder"]).to_pylist() if by_default else []]

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        earlier = {name: stored_labels(name, kit) for name in self._sources if kit.facts}
        counts = {
            name: LabelCounts(
                repr(name), _none(earlier[name], kit) if LIKE in kit.facts else self.unlabelled
            )
            for name in self._sources
        }
        origins, sizes = set(), {name: set[int]() for name in self._sources}
        for split, (found, from_folder) in surveys:
            origins.update(from_folder)
            for name, (survey, listed) in zip(self._sources, found, strict=True):
                counts[name].add(split, survey)
                sizes[name].update(listed)
        if len(origins) > 1:
            raise DataError(
                "some rows have a column 'label', and others have only their folder's name",
                f"Say which is meant: --label label, or --label {FOLDER}.",
            )
        settled, notices = {}, []
        for name, counted in counts.items():
            labels = self._settle_label(name, counted, sizes[name], earlier.get(name), kit)
            settled[name] = msgspec.to_builtins(labels)
            notices += [] if LIKE in kit.facts else counted.notices(labels, adding=bool(kit.facts))
        frame = {"pair": vars(PairFrame.of(kit))} if self.pair else {}
        return {"labels": settled, "notices": notices, **frame}

    def _settle_label(
        self, name: str, counted: LabelCounts, sizes: set[int], earlier: Labels | None, kit: Kit
    ) -> Labels:
        given = self._files.names(name, kit.assets)
        unlabelled = counted.settle_unlabelled(earlier, given)
        if not (earlier or given or self._sources[name] == FOLDER):
            counted.refuse_fractions(f"--target {self._sources[name] or name}")
        labels = settle_labels(name, counted, self._files, kit).leaving_out(unlabelled)
        if sizes - {SINGLE} and not earlier:
            check_several(name, labels, counted, sizes)
            return msgspec.structs.replace(labels, several=True)
        return labels

    def cut(self, kit: Kit) -> Cut:
        return Cut(size=1 << 19)

    def tokens_kept(self, rows: pa.Table, kit: Kit) -> np.ndarray:
        if self.pair:
            sizes = lists.lengths(rows["text"]), lists.lengths(rows["pair"])
            return np.add(*longest_first(*sizes, PairFrame.of(kit).room(self.length)))
        room = self.length and self.length - sum(map(len, kit.tokenizer.around))
        return tokens_admitted([rows["text"]], [room])

    def record_schema(self, kit: Kit) -> Schema:
        features = [_label_feature(name, stored_labels(name, kit)) for name in self._sources]
        features += [Feature(name, "float", 1, scalar=True) for name in self._targets]
        if self.pair and not _frame(kit).typed:
            features.append(Feature(PAIR_START, "int64", 1, scalar=True))
        along = ["text", TYPES] if self.pair and _frame(kit).typed else ["text"]
        return Schema((*features, *map(self._along_text, along)), self.proto)

    def assets(self, kit: Kit) -> dict[str, bytes]:
        files = {file_name(name): stored_labels(name, kit).as_file() for name in self._sources}
        return {name: data for name, data in files.items() if data}

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        labels = {name: stored_labels(name, kit) for name in self._sources}
        for name, each in labels.items():
            column = lists.whole(block.rows[_staged(name)])
            if each.ids(column.flatten()).min(initial=0) < 0:
                reject_listed_labels(column, block.reject, [each], unlabelled=_none(each, kit))
        rows, records = self._shape_texts(block, kit)
        width = sum(each.classes for each in labels.values() if each.several)
        step = max(_FLAGS // width if width else len(rows), 1)
        for start in range(0, len(rows), step):
            some, answers = rows[start : start + step], {}
            for name, each in labels.items():
                column = lists.whole(block.rows[_staged(name)]).take(lists.from_numpy(some))
                answers[name] = (
                    as_flags(column, each) if each.several else each.ids(column.flatten())[:, None]
                )
            lacking = np.any([(each < 0).any(axis=1) for each in answers.values()], axis=0)
            block.counts.note(UNLABELLED, np.sum(lacking))
            answers |= {x: lists.to_numpy(block.rows[_staged(x)])[some] for x in self._targets}
            texts = {key: column[start : start + step] for key, column in records.items()}
            yield texts | {name: lists.from_matrix(each) for name, each in answers.items()}

    def _shape_texts(self, block: Block, kit: Kit) -> tuple[np.ndarray, Records]:
        """The rows that are written, and their features of text."""
        texts, records = Sequences.of(block.rows["text"]), {}
        if self.pair:
            frame, second = _frame(kit), Sequences.of(block.rows["pair"])
            texts, tokens, starts = frame.join(block, texts, second, self.length)
            if frame.typed:
                records[self._along_text(TYPES).key] = lists.from_lengths(
                    type_ids(texts, starts), texts.sizes
                )
            else:
                records[PAIR_START] = lists.from_matrix(starts)
        else:
            [texts] = admit(
                block, [texts.framed(*kit.tokenizer.around)], [self.length], generated=False
            )
            tokens = texts.tokens
        block.write(Placement.of_rows(texts.rows, tokens))
        return texts.rows, {self._along_text("text").key: texts.as_lists(), **records}

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        return list(kit.facts["notices"])

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        for records in span.records:
            both = Sequences.of(records[self._along_text("text").key])
            if not self.pair:
                sides: Sequence[Sequences] = [both.unframed(*kit.tokenizer.around)]
            elif _frame(kit).typed:
                types = records[self._along_text(TYPES).key]
                seconds = np.diff(lists.bounds_of(lists.values(types))[lists.offsets(types)])
                sides = _frame(kit).part(both, both.sizes - seconds)
            else:
                sides = _frame(kit).part(both, lists.values(records[PAIR_START]))
            texts = (kit.tokenizer.decode(each.as_lists()) for each in sides)
            rows = dict(zip(self.token_columns(), texts, strict=True)) | self._names(records, kit)
            yield pa.table(rows | {name: records[name].flatten() for name in self._targets})

    def _names(self, records: Records, kit: Kit) -> dict[str, pa.Array]:
        names = {}
        for name in self._sources:
            labels, ids = stored_labels(name, kit), lists.values(records[name])
            names[name] = (
                from_flags(ids.reshape(len(records[name]), labels.classes), labels)
                if labels.several
                else labels.decode(ids)
            )
        return names

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        rows = dict(zip(self.token_columns(), map(batch.strings, self.text_columns()), strict=True))
        for name, column in self._sources.items():
            labels = stored_labels(name, kit)
            found = read_labels(batch, column, optional=LIKE in kit.facts)[0]
            if labels.several:
                rows[name] = from_flags(as_flags(found, labels), labels)
            else:
                rows[name] = labels.decode(
                    labels.ids(pc.binary_join(found, pa.scalar("", pa.large_string())))
                )
        return pa.table(
            rows | dict(zip(self._targets, self._read_targets(batch, kit).values(), strict=True))
        )

    def describe(self, records: Records, kit: Kit) -> dict[str, list[str]]:
        return {
            name: [
                ", ".join(map(str, x)) if isinstance(x, list) else str(x) for x in each.to_pylist()
            ]
            for name, each in self._names(records, kit).items()
        }


def _staged(name: str) -> str:
    return f"label {name}"


def _none(labels: Labels, kit: Kit) -> str | None:
    """The value that means no label."""
    return (labels.no_label or "") if LIKE in kit.facts else labels.no_label


def _frame(kit: Kit) -> PairFrame:
    return read_facts(kit.facts.get("pair"), PairFrame, "special ids of a pair")


def _label_feature(name: str, labels: Labels) -> Feature:
    return Feature(
        name, "int64", labels.classes if labels.several else 1, scalar=not labels.several
    )
