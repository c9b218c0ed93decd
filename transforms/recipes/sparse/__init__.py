"""sparse: libsvm and libffm rows, one or a batch to a record, for factorization machines."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PositiveInt

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.example import features as example
from corpusmill.schemas.options import Flag
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.recipes.block import Block, Placement
from corpusmill.transforms.recipes.helpers import row_batches
from corpusmill.transforms.recipes.helpers.numerals import ROUNDED, rounding_notices
from corpusmill.transforms.recipes.helpers.row_batches import SIZE, BatchedRows
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import Span
from corpusmill.transforms.recipes.sparse.fm_features import (
    CORE,
    EXTRAS,
    SHAPE,
    schema_with,
    to_records,
    to_rows,
)
from corpusmill.transforms.recipes.sparse.libsvm import parse_lines, to_lines

_MOST_FEATURES = 2**63 - 1


class SparseRows(BatchedRows):
    line_formats = ("libsvm", "libffm")

    features: Annotated[PositiveInt | None, Flag("N")] = Field(
        None, le=_MOST_FEATURES, description="the feature count (default: from the largest index)"
    )
    index_base: Annotated[int | None, Flag("0|1")] = Field(
        None, ge=0, le=1, description="the first index (default: 0 if any index is 0, else 1)"
    )

    def reading(self, reading: Reading) -> Reading:
        if reading.format not in (None, "text", *self.line_formats):
            what = f"the sparse recipe reads libsvm and libffm, not {reading.format}"
            raise UsageError(what, "Leave out --format, or use the table recipe.")
        return replace(reading, format="text", document="line", columns=())

    def identity(self, batch: Batch) -> Sequence[str]:
        return [" ".join(line.partition("#")[0].split()) for line in batch.texts("text")]

    def prompts(self, batch: Batch) -> Sequence[str]:
        """A row's query, where it has one; and else its features, without the label."""
        rests = (line.partition(" ")[2] for line in self.identity(batch))
        return [rest.partition(" ")[0] if rest.startswith("qid:") else rest for rest in rests]

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        rows = parse_lines(batch)
        # Where the options leave the base open, an index may be as large as base 1 allows.
        known = {"features": self.features or _MOST_FEATURES - 1, "index_base": self.index_base}
        _check_indices(rows, batch, known | dict(kit.facts))
        return rows.append_column(SIZE, lists.from_numpy(3 * lists.lengths(rows["values"]) + 12))

    def survey(self, rows: pa.Table) -> Any:
        indices, votes = lists.values(rows["indices"]), _votes(rows)
        return {
            "zero": not indices.all(),
            "largest": int(indices.max(initial=0)),
            "sizes": row_batches.measure(rows),
            # The rows that have each extra, less those that lack it.
            "votes": {name: int(vote.sum()) for name, vote in votes.items()},
            "first": {name: int(vote[vote != 0][:1].sum()) for name, vote in votes.items()},
            "id": rows["id"].null_count < len(rows),
        }

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        zero, largest, ids, sizes = False, 0, False, [0, 0, 0]
        votes: Counter[str] = Counter()
        firsts: dict[str, dict[int, int]] = {}
        for split, found in surveys:
            zero, ids = zero or found["zero"], ids or found["id"]
            largest = max(largest, found["largest"])
            sizes = row_batches.add_measures(sizes, found["sizes"])
            votes.update(found["votes"])
            for name, vote in found["first"].items():
                if vote:
                    firsts.setdefault(name, {}).setdefault(kit.splits.index(split), vote)
        base = int(not zero) if self.index_base is None else self.index_base
        extras = [name for name in firsts if (votes[name] or min(firsts[name].items())[1]) > 0]
        facts = {
            "index_base": base,
            "features": self.features or max(largest + 1 - base, 1),
            "extras": sorted(extras + ["id"] * ids),
        }
        return facts | dict(kit.facts) | {"sizes": sizes}

    def record_schema(self, kit: Kit) -> Schema:
        return schema_with(kit.facts["extras"])

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        facts = kit.facts
        rows = pa.concat_tables(block.tables, promote_options="permissive")
        _check_rows(rows, block, facts)
        sound = block.sound()
        rows = rows if sound.all() else rows.filter(sound)
        block.write(Placement.of_rows(np.flatnonzero(sound), per_record=self.batch_size))
        block.counts.note(ROUNDED, lists.to_numpy(rows["rounded"]).sum())
        for some, groups in row_batches.in_batches(row_batches.slices(rows), self.batch_size):
            some = some.combine_chunks()
            yield to_records(some, groups, facts["extras"], facts["features"], facts["index_base"])

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        base, count = kit.facts["index_base"], kit.facts["features"]
        notices = []
        if self.index_base is None or self.features is None:
            why = f", since {'no' if base else 'an'} index is 0" if self.index_base is None else ""
            notices.append(
                f"The index base is {base}{why}, and there are {count:,} features. To keep both "
                f"for other files, give --index-base {base} --features {count}."
            )
        return notices + rounding_notices(counts, "The table recipe can keep numbers exact.")

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        return (to_rows(records, kit.facts.get("index_base", 0)) for records in span.records)

    def keep_only(self, records: Records, pieces: Placement, kit: Kit) -> tuple[Records, Placement]:
        firsts = lists.bounds_of(lists.values(records[SHAPE])[::2])
        kept, groups = row_batches.regrouped(firsts, pieces)
        rows, facts = to_rows(records, 0).take(kept), kit.facts
        return to_records(rows, groups, facts["extras"], facts["features"], 0), pieces.closed_up()

    def as_lines(self, rows: pa.Table, to: str, kit: Kit) -> pa.Array:
        return to_lines(rows, to)

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        rows = parse_lines(batch).drop_columns("rounded")
        _check_rows(rows, batch, kit.facts)
        rows = rows.set_column(rows.schema.get_field_index("id"), "id", rows["id"].fill_null(""))
        return rows.drop_columns([f.name for f in EXTRAS if f.name not in kit.facts["extras"]])

    def describe(self, records: Records, kit: Kit) -> dict[str, list[str]]:
        if self.batch_size > 1 or not kit.facts:
            return {}
        return {"label": to_rows(records, 0)["label"].cast(pa.string()).to_pylist()}

    @classmethod
    def recognise(cls, schema: Schema) -> Self | None:
        found = {(each.name, each.kind) for each in schema.features}
        core, extras = ({(each.name, each.kind) for each in some} for some in (CORE, EXTRAS))
        fits = schema.proto == "example" and core <= found <= core | extras
        return cls.model_construct() if fits else None


def _votes(rows: pa.Table) -> dict[str, np.ndarray]:
    """For each row, 1 where it has the extra, -1 where it lacks it, and 0 where it cannot tell."""
    entries, fields = (lists.lengths(rows[name]) > 0 for name in ("indices", "fields"))
    return {"fields": 2 * fields - entries, "qid": 2 * example.valid(rows["qid"]) - 1}


def _check_rows(rows: pa.Table, judge: Batch | Block, facts: Mapping[str, Any]) -> None:
    _check_indices(rows, judge, facts)
    votes = _votes(rows) | {"id": example.valid(rows["id"])}
    for name, vote in votes.items():
        wanted = name in facts["extras"]
        thing = {"fields": "fields", "qid": "qid:", "id": "%id"}[name]
        what = f"the line {'lacks' if wanted else 'has'} {thing}, unlike the other lines"
        for row in np.flatnonzero(vote == (-1 if wanted else 1)).tolist():
            judge.reject(row, what, "Write all the lines in one form.")


def _check_indices(rows: pa.Table, judge: Batch | Block, facts: Mapping[str, Any]) -> None:
    base, count = facts["index_base"], facts["features"]
    least, most = base or 0, count - (base == 0)
    found = pc.min_max(pc.list_flatten(rows["indices"])).as_py()
    if found["min"] is None or least <= found["min"] <= found["max"] <= most:
        return
    indices = lists.values(rows["indices"]).astype(np.int64)
    at = np.flatnonzero((indices < least) | (indices > most))
    owners = lists.offsets(rows["indices"]).searchsorted(at, "right") - 1
    for row, first in zip(*np.unique(owners, return_index=True), strict=True):
        if (index := indices[at[first]]) < least:
            judge.reject(
                row, "an index is 0, and the index base is 1", "Build with --index-base 0."
            )
        else:
            what = f"the index {index} is beyond the feature count of {count}"
            judge.reject(row, what, "Build with a larger --features.")
