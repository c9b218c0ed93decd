"""The first pass: a part is read, taken through the row steps, tokenized and staged."""

from collections.abc import Iterator

import apache_beam as beam

from corpusmill import storage
from corpusmill.runners import events
from corpusmill.transforms.engine import files
from corpusmill.transforms.engine.chunks import Chunk, ChunkWriter, number_chunks
from corpusmill.transforms.engine.parts import Part
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.row_keys import with_continued
from corpusmill.transforms.engine.rows import prepare_rows
from corpusmill.transforms.engine.stage import Apply, Gather, PlanTransform, Stage, report
from corpusmill.transforms.inputs.digests import opening_digest, packed, partial_digests
from corpusmill.transforms.read import READING
from corpusmill.transforms.readers.opening import open_batches

_TURN_BATCHES = 4
_CHUNK_BYTES, _CHUNK_REJECTS = 32 << 20, 2000


class Tokenize(PlanTransform):
    """Parts in; chunks of staged rows out, each with its position in the input.

    The rows are tokenized here, unless a later phase of `Curate` needs their text.
    """

    def expand(self, parts: beam.PCollection[Part]) -> beam.PCollection[Chunk]:
        plan = self._plan
        chunks = parts | beam.ParDo(TokenizeFn(plan)) | Gather()
        numbered = chunks | Apply(plan.work, number_chunks, plan.first_row)
        return numbered | beam.Reshuffle() if plan.corpus_steps else numbered


class TokenizeFn(Stage):
    """A part that an earlier attempt finished is not tokenized again."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.work)
        self._plan = plan

    def load(self) -> None:
        self._kit = self._plan.kit()
        if self._kit.spec:
            self._kit.tokenizer.check_encodes()

    def run(self, part: Part) -> Iterator[Chunk]:
        name = storage.join(self.work, "parts", part.name(self._plan.key))
        chunks = files.reuse(f"{name}.json", list[Chunk])
        if chunks and all(files.is_intact(chunk.path, chunk.checksum) for chunk in chunks):
            events.emit(self.work, {"stage": READING, "done": part.size, "reused": 1})
        else:
            chunks = list(self._stage(part, name))
            files.save(f"{name}.json", chunks)
        for chunk in chunks:
            chunk.part, chunk.source = part.number, part.inputs[0].source or ""
            chunk.goes_on = part.start > 0 or bool(part.label)
            report(chunk.counts)
            yield chunk

    def _stage(self, part: Part, name: str) -> Iterator[Chunk]:
        plan, kit = self._plan.of(part.inputs[0].source).phase(0), self._kit
        reading = plan.reading_with(kit)
        writer, turn, shown = ChunkWriter(plan.stager, kit), part.lane, 0
        openings, libraries = [], set[str]()
        for file in part.inputs:
            with open_batches(file, reading, part.start, part.stop) as (source, batches):
                for number, batch in enumerate(with_continued(batches, file, reading, plan)):
                    full = writer.size > _CHUNK_BYTES or len(writer.rejects) > _CHUNK_REJECTS
                    due = number // _TURN_BATCHES if part.lanes > 1 else turn + full
                    if due % part.lanes != part.lane:
                        continue
                    if due != turn:
                        yield writer.write(name, turn)
                        writer, turn = ChunkWriter(plan.stager, kit), due
                    path = part.label or file.path
                    writer.add(prepare_rows(batch, path, plan, kit, writer.counts.rows_read))
                    if len(part.inputs) == 1 and (number + 1) % _TURN_BATCHES == 0:
                        done = min(part.size, (source.stream.tell() - part.start) // part.lanes)
                        events.advance(self.work, READING, max(done - shown, 0))
                        shown = max(done, shown)
            libraries |= source.libraries
            if not (part.start or part.lane or file.twin):
                openings.append(opening_digest(file, source))
        last = writer.write(name, turn)
        last.lines = source.lines
        ranges = partial_digests(part.inputs, part.start, part.stop, part.lane, part.lanes)
        last.digests = packed(ranges + openings)
        last.libraries = sorted(libraries)
        events.advance(self.work, READING, part.size - shown)
        yield last
