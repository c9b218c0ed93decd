"""--keep COLUMN: input columns beside the ids, for any recipe that has one row in each record."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import tee
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.recipes.block import Block, Placement
from corpusmill.transforms.recipes.contract import SOURCE_ROW
from corpusmill.transforms.recipes.helpers.row_batches import SIZE
from corpusmill.transforms.recipes.kit import KEPT, Kit
from corpusmill.transforms.recipes.optional.decoding import Span
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.recipes.table.column_types import check_features
from corpusmill.transforms.recipes.table.columns import ROW, Columns, Names, root_of


@cache
def with_keeping(kind: type[Recipe]) -> type[Recipe]:
    return type(kind.__name__, (Keeping, kind), {"__module__": kind.__module__})


def _unpickled(kind: type[Recipe], options: dict[str, Any]) -> Recipe:
    return with_keeping(kind).checked(options)


class Keeping(Recipe):
    """Stands before a recipe among a class's bases. The columns are laid out as in `table`."""

    keep: Names = Field((), description="store this input column beside the ids")

    @model_validator(mode="after")
    def _has_a_record_a_row(self) -> Self:
        what = "--keep needs one row in each record"
        if self.cannot_remove or getattr(self, "batch_size", 1) > 1:
            raise UsageError(what, "Leave it out. --id keeps a column in the ledger.")
        if getattr(self, "packing", "none") != "none":
            raise UsageError(what, "Add --packing none. Or --id keeps a column in the ledger.")
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        options = {name: getattr(self, name) for name in type(self).model_fields}
        given = {name: options[name] for name in self.model_fields_set}
        return _unpickled, (type(self).__bases__[1], given)

    @cached_property
    def _kept(self) -> Columns:
        return Columns.checked({"keep": self.keep})

    def stores(self, annotation: str) -> bool:
        return annotation in self.keep

    def reading(self, reading: Reading) -> Reading:
        return replace(reading := super().reading(reading), keys=(*reading.keys, *self.keep))

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        return _beside(super().prepare(batch, kit), self._kept.prepare(batch, kit))  # type: ignore[safe-super]

    def survey(self, rows: pa.Table) -> Any:
        return [super().survey(_own(rows)), self._kept.survey(rows)]

    def merge_surveys(self, surveys: list[Any]) -> list[Any]:
        return surveys

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        first, second = tee(surveys)
        kept = self._kept.settle(((split, both[1]) for split, both in first), _kit(kit))
        return super().settle(((split, both[0]) for split, both in second), kit) | {KEPT: kept}

    def record_schema(self, kit: Kit) -> Schema:
        own: Schema = super().record_schema(kit)  # type: ignore[safe-super]
        singles = {name for name, (single, _) in self.plain_features(kit).items() if single}
        kept = (replace(x, scalar=x.name in singles) for x in self._kept_schema(kit).features)
        check_features(schema := replace(own, features=(*own.features, *kept)))
        return schema

    def _kept_schema(self, kit: Kit) -> Schema:
        return self._kept.record_schema(_kit(kit))

    def plain_features(self, kit: Kit) -> dict[str, tuple[bool, bool]]:
        return self._kept.plain_features(_kit(kit))

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        root, rows = root_of(_kit(kit)), []
        for table in block.tables:
            conformed, conformer = self._kept.conform(table, root)
            for problem in conformer.problems.values():
                raise DataError(problem.what, "Give the column one type, with --set or --map.")
            rows.append(conformed)
        block.tables = list(map(_own, block.tables))
        shaped = list(super().shape(block, kit))  # type: ignore[safe-super]
        placement, start = block.provenance()[0], 0
        if (placement.record != np.arange(len(placement))).any():
            raise UsageError("--keep needs one row in each record", "Leave it out.")
        kept = pa.concat_arrays(rows).take(placement.row)
        for records in shaped:
            count = len(next(iter(records.values())))
            some, start = kept[start : start + count], start + count
            yield records | self._kept._codec(root).encode(some, np.arange(count + 1))

    def _kept_rows(self, records: Records, kit: Kit) -> pa.Table:
        own = {each.key: records[each.key] for each in self._kept_schema(kit).features}
        [rows] = self._kept.unshape(Span([own]), _kit(kit))
        return rows

    def _without_kept(self, records: Records, kit: Kit) -> Records:
        kept = {each.key for each in self._kept_schema(kit).features}
        return {key: column for key, column in records.items() if key not in kept}

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        for records in span.records:
            own = super().unshape(Span([self._without_kept(records, kit)], ordered=False), kit)
            yield _beside(pa.concat_tables(own), self._kept_rows(records, kit))

    def keep_only(self, records: Records, pieces: Placement, kit: Kit) -> tuple[Records, Placement]:
        return Recipe.keep_only(self, records, pieces, kit)

    def excerpts(self, records: Records, pieces: Placement, kit: Kit) -> pa.Table:
        return Recipe.excerpts(self, records, pieces, kit)

    def rejoin(self, excerpts: pa.Table, counts: np.ndarray, kit: Kit) -> pa.Table:
        return excerpts

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        return _beside(super().originals(batch, kit), self._kept.originals(batch, _kit(kit)))


def _kit(kit: Kit) -> Kit:
    return Kit(facts=kit.facts.get(KEPT, {}), splits=kit.splits)


def _own(rows: pa.Table) -> pa.Table:
    return rows.drop_columns([x for x in rows.column_names if x.startswith((ROW, SIZE))])


def _beside(rows: pa.Table, kept: pa.Table) -> pa.Table:
    """The recipe's rows, and the kept columns of the input row behind each."""
    if SOURCE_ROW in rows.column_names:
        kept = kept.take(lists.whole(rows[SOURCE_ROW]))
    for field, column in zip(kept.schema, kept.columns, strict=True):
        if field.name not in rows.column_names:
            rows = rows.append_column(field, column)
    notes = (rows.schema.metadata or {}) | (kept.schema.metadata or {})
    return rows.replace_schema_metadata(notes or None)
