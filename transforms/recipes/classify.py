"""classify: a text's ids, with an id for each of its labels."""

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
from corpusmill.transforms.recipes.helpers.sequences import (
    Sequences,
    admit,
    bare,
    check_room,
    tokens_admitted,
)
from corpusmill.transforms.recipes.labels.files import LabelFiles, file_name
from corpusmill.transforms.recipes.labels.label_counts import (
    LabelCounts,
    settle_labels,
    survey_labels,
)
from corpusmill.transforms.recipes.labels.numbering import (
    HIDDEN,
    UNLABELLED,
    allowed_labels,
    reject_labels,
    stored_labels,
)
from corpusmill.transforms.recipes.labels.sources import FOLDER, label_columns, read_labels
from corpusmill.transforms.recipes.recipe import Kit, Recipe, Span
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

_FROM_FOLDER = "labels that are a folder's name"


class Classify(Recipe, TokenizerOptions):
    tokenizer_advice = "Name one, such as --tokenizer whitespace, or jieba for Chinese."
    heeds_folders = True
    cannot_remove = None

    text: Column = Field("text", description="where the text is: a name, dotted path or number")
    label: Annotated[Repeated, Flag("[NAME=]COLUMN")] = Field(
        (),
        description=f"where a label is, or {FOLDER} for the file's subfolder "
        "(default: the column label, else the subfolder)",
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
        return self

    @cached_property
    def _sources(self) -> dict[str, str | None]:
        return label_columns(self.label)

    @cached_property
    def _files(self) -> LabelFiles:
        first, *others = self._sources
        return LabelFiles(self.labels, None if others else first)

    @property
    def _ids(self) -> Feature:
        if self.proto == "example":
            return Feature("text", "int64", tokens=True)
        return Feature("text", "int64", 1, sequence=True, scalar=True, tokens=True)

    def option_files(self) -> dict[str, str]:
        return self._files.option_files()

    def check(self, kit: Kit) -> None:
        check_room(self.length, *kit.tokenizer.around)
        for name in self._sources:
            self._files.names(name, kit.assets)

    def columns(self) -> tuple[str, ...]:
        return (self.text, *(each for each in self._sources.values() if each and each != FOLDER))

    def reading(self, reading: Reading) -> Reading:
        optional = (*reading.optional, *(name for name, at in self._sources.items() if at is None))
        return replace(reading, columns=self.columns(), optional=optional)

    def token_columns(self) -> tuple[str, ...]:
        return ("text",)

    def text_columns(self) -> tuple[str, ...]:
        return (self.text,)

    def identity(self, batch: Batch) -> Sequence[str | bytes]:
        labels = (read_labels(batch, each)[0].to_pylist() for each in self._sources.values())
        return list(map(msgspec.json.encode, zip(batch.texts(self.text), *labels, strict=True)))

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        tokens = kit.tokenizer.encode(batch.texts(self.text), batch.counts)
        rows = {"text": bare(tokens, kit, *kit.tokenizer.around)}
        for name, column in self._sources.items():
            labels, from_folder = read_labels(batch, column)
            allowed = allowed_labels(name, self._files, kit)
            unlabelled = self.unlabelled if is_train(batch.split) else self.unlabelled or HIDDEN
            reject_labels(labels, batch.reject, allowed, unlabelled=unlabelled)
            rows[_staged(name)] = labels
            if column is None:
                rows["from_folder"] = lists.from_numpy(from_folder.view(np.uint8))
                batch.counts.note(_FROM_FOLDER, from_folder.sum())
        batch.drop(lists.lengths(rows["text"]) == 0, EMPTY)
        return pa.table(rows)

    def survey(self, rows: pa.Table) -> Any:
        labels = [survey_labels(rows[_staged(name)]) for name in self._sources]
        return [labels, [] if self.label else pc.unique(rows["from_folder"]).to_pylist()]

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        label_counts = {name: LabelCounts(repr(name), self.unlabelled) for name in self._sources}
        origins = set()
        for split, (found, from_folder) in surveys:
            origins.update(from_folder)
            for counted, survey in zip(label_counts.values(), found, strict=True):
                counted.add(split, survey)
        if len(origins) > 1:
            raise DataError(
                "some rows have a column 'label', and others have only their folder's name",
                f"Say which is meant: --label label, or --label {FOLDER}.",
            )
        settled, notices = {}, []
        for name, counted in label_counts.items():
            earlier = stored_labels(name, kit) if kit.facts else None
            unlabelled = counted.settle_unlabelled(earlier, self._files.names(name, kit.assets))
            labels = settle_labels(name, counted, self._files, kit).leaving_out(unlabelled)
            settled[name] = msgspec.to_builtins(labels)
            notices += counted.notices(labels, adding=bool(kit.facts))
        return {"labels": settled, "notices": notices}

    def cut(self, kit: Kit) -> Cut:
        return Cut(size=1 << 19)

    def tokens_kept(self, rows: pa.Table, kit: Kit) -> np.ndarray:
        room = self.length and self.length - sum(map(len, kit.tokenizer.around))
        return tokens_admitted([rows["text"]], [room])

    def record_schema(self, kit: Kit) -> Schema:
        labels = (Feature(name, "int64", 1, scalar=True) for name in self._sources)
        return Schema((*labels, self._ids), self.proto)

    def assets(self, kit: Kit) -> dict[str, bytes]:
        files = {file_name(name): stored_labels(name, kit).as_file() for name in self._sources}
        return {name: data for name, data in files.items() if data}

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        ids = {}
        for name in self._sources:
            labels, column = stored_labels(name, kit), block.rows[_staged(name)]
            ids[name] = labels.ids(column)
            if ids[name].min() < 0:
                reject_labels(column, block.reject, [labels], unlabelled=labels.no_label)
        texts = Sequences.of(block.rows["text"]).framed(*kit.tokenizer.around)
        [texts] = admit(block, [texts], [self.length], generated=False)
        block.write(Placement.of_rows(texts.rows, texts.tokens))
        block.counts.note(UNLABELLED, np.sum(np.min(list(ids.values()), axis=0)[texts.rows] < 0))
        records = {name: lists.from_matrix(each[texts.rows]) for name, each in ids.items()}
        yield {self._ids.key: texts.as_lists(), **records}

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        return list(kit.facts["notices"])

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        labels = {name: stored_labels(name, kit) for name in self._sources}
        for records in span.records:
            names = {
                name: each.decode(lists.values(records[name])) for name, each in labels.items()
            }
            ids = Sequences.of(records[self._ids.key]).unframed(*kit.tokenizer.around)
            yield pa.table({"text": kit.tokenizer.decode(ids.as_lists()), **names})

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        rows = {"text": batch.strings(self.text)}
        for name, column in self._sources.items():
            labels = stored_labels(name, kit)
            rows[name] = labels.decode(labels.ids(read_labels(batch, column)[0]))
        return pa.table(rows)

    def describe(self, records: Records, kit: Kit) -> dict[str, list[str]]:
        names = {n: stored_labels(n, kit).decode(lists.values(records[n])) for n in self._sources}
        return {name: list(map(str, each.to_pylist())) for name, each in names.items()}


def _staged(name: str) -> str:
    return f"label {name}"
