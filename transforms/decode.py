"""Records back to rows on Beam: into files, or into a pipeline of your own."""

import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import apache_beam as beam
import msgspec
import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset.decoding import parts
from corpusmill.dataset.decoding.parts import PART_BYTES, RecordPart
from corpusmill.dataset.decoding.rows import Decoded, Decoding, open_rows
from corpusmill.runners import events
from corpusmill.transforms.engine.stage import Gather, Stage
from corpusmill.transforms.exporters import compressed, exporter_class
from corpusmill.transforms.exporters.exporter import Style

DECODING, _WRITING = "Decoding", "Writing"


@dataclass(frozen=True)
class DecodePlan:
    """Everything that a decoding job fixes before launch."""

    decoding: Decoding
    targets: list[str]  # one file, or one for each of the source's
    per_file: bool
    work: str  # a folder for the encoded parts
    summary: str  # where the launcher reads the job's `Decoded`
    part_size: int = PART_BYTES


@dataclass(frozen=True)
class EncodedPart:
    """A part's rows, staged in the output's format."""

    order: tuple[int, int]
    path: str
    size: int
    columns: bytes | None  # their serialized Arrow schema
    decoded: Decoded


@dataclass(frozen=True)
class OutputFile:
    """One file to write, and the encoded parts that it joins, in order."""

    path: str
    columns: bytes | None
    parts: list[EncodedPart]


class Decode(beam.PTransform):
    """The whole of `decode -o`. Gives the path of each file that it wrote."""

    def __init__(self, plan: DecodePlan) -> None:
        super().__init__()
        self._plan = plan

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        plan = self._plan
        return (
            begin
            | PlanRecordParts(plan.decoding, plan.part_size, per_file=plan.per_file)
            | DecodeParts(plan)
            | PlanOutputs(plan)
            | WriteOutputs(plan)
        )


class ReadDataset(beam.PTransform):
    """A dataset's decoded rows, as dicts, in no order. A `split` of None reads every split."""

    def __init__(self, path: str | os.PathLike[str], split: str | None = "train") -> None:
        super().__init__()
        self._decoding = open_rows(os.fspath(path), split).portable()
        if self._decoding.mends():
            self._decoding = replace(self._decoding, whole=True)
        elif reason := self._decoding.why_in_pieces():
            warnings.warn(f"The rows of {path} are not whole texts: {reason}.", stacklevel=2)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        return begin | PlanRecordParts(self._decoding) | beam.ParDo(_ReadRows(self._decoding))


@beam.typehints.with_output_types(RecordPart)
class PlanRecordParts(beam.PTransform):
    """Bundles small files and divides large ones. With `per_file`, no part spans two files."""

    def __init__(self, decoding: Decoding, size: int = PART_BYTES, per_file: bool = False) -> None:
        super().__init__()
        self._files = decoding.source.records.files
        self._whole = decoding.ledger_parts(divided=True) if decoding.whole else None
        self._bundle_size = 0 if per_file else size
        # Damage may have moved any record from where the index has it.
        self._range_size = None if decoding.salvage else size

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        if self._whole is not None:
            return begin | beam.Create(self._whole)
        bundles = begin | beam.Create(list(parts.bundles(self._files, self._bundle_size)))
        if self._range_size is None:
            return bundles
        divided = bundles | beam.FlatMap(parts.divide, self._files, self._range_size)
        return divided | beam.Reshuffle()


@beam.typehints.with_input_types(RecordPart)
@beam.typehints.with_output_types(EncodedPart)
class DecodeParts(beam.ParDo):
    """Decodes each part, and stages its rows in the output's format."""

    def __init__(self, plan: DecodePlan) -> None:
        super().__init__(_DecodePart(plan))


@beam.typehints.with_input_types(EncodedPart)
@beam.typehints.with_output_types(OutputFile)
class PlanOutputs(beam.PTransform):
    """Waits for every part, puts them in order in their files, and writes the summary."""

    def __init__(self, plan: DecodePlan) -> None:
        super().__init__()
        self._stage = _PlanOutputs(plan)

    def expand(self, encoded: beam.PCollection) -> beam.PCollection:
        return encoded | Gather() | beam.ParDo(self._stage) | beam.Reshuffle()


@beam.typehints.with_input_types(OutputFile)
@beam.typehints.with_output_types(str)
class WriteOutputs(beam.ParDo):
    """Joins each file's parts. The file appears whole or not at all."""

    def __init__(self, plan: DecodePlan) -> None:
        super().__init__(_WriteOutput(plan))


class _ReadRows(beam.DoFn):
    def __init__(self, decoding: Decoding) -> None:
        self._decoding = decoding

    def process(self, part: RecordPart) -> Iterator[dict[str, Any]]:
        for table in self._decoding.whole_rows(part):
            yield from table.to_pylist()


class _DecodePart(Stage):
    def __init__(self, plan: DecodePlan) -> None:
        super().__init__(plan.work)
        self._decoding = plan.decoding

    def run(self, part: RecordPart, *_: Any) -> Iterator[EncodedPart]:
        decoding, decoded = self._decoding, Decoded()
        exporter, path = decoding.exporter(), storage.join(self.work, "{}-{}".format(*part.order))
        with storage.create(path) as stream:
            size = sum(map(stream.write, exporter.encode(decoding.tables(part, decoded))))
        decoded.rows = exporter.count
        events.advance(self.work, DECODING, decoding.size(part))
        columns = None if exporter.schema is None else exporter.schema.serialize().to_pybytes()
        yield EncodedPart(part.order, path, size, columns, decoded)


class _PlanOutputs(Stage):
    def __init__(self, plan: DecodePlan) -> None:
        super().__init__(plan.work)
        self._targets, self._per_file, self._summary = plan.targets, plan.per_file, plan.summary

    def run(self, gathered: Iterable[EncodedPart], *_: Any) -> list[OutputFile]:
        encoded, total = sorted(gathered, key=lambda each: each.order), Decoded()
        columns = next((each.columns for each in encoded if each.columns), None)
        outputs = [OutputFile(path, columns, []) for path in self._targets]
        for each in encoded:
            outputs[each.order[0] if self._per_file else 0].parts.append(each)
            total += each.decoded
        storage.write_bytes(self._summary, msgspec.json.encode(total))
        events.begin(self.work, _WRITING, sum(each.size for each in encoded))
        return outputs


class _WriteOutput(Stage):
    def __init__(self, plan: DecodePlan) -> None:
        super().__init__(plan.work)
        self._to, self._exact = plan.decoding.to, plan.decoding.exact

    def run(self, output: OutputFile, *_: Any) -> Iterator[str]:
        columns = output.columns and pa.ipc.read_schema(pa.py_buffer(output.columns))
        exporter = exporter_class(self._to)(Style(exact=self._exact))
        with storage.create(output.path) as file, compressed(file, output.path) as stream:
            exporter.join(columns or pa.schema([]), self._opened(output.parts), stream)
        yield output.path

    def _opened(self, encoded: list[EncodedPart]) -> Iterator[BinaryIO]:
        for each in encoded:
            with storage.open_read(each.path) as stream:
                yield stream
            events.advance(self.work, _WRITING, each.size)
