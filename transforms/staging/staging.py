"""The first pass: a part is read, prepared and staged."""

import contextlib
from collections.abc import Iterator

from corpusmill import storage
from corpusmill.runners import events
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import Input
from corpusmill.transforms import readers
from corpusmill.transforms.readers.batch import Batch, Reading, Source
from corpusmill.transforms.staging.parts import READING, Part, opened
from corpusmill.transforms.staging.pieces import Piece, PieceWriter, Reject
from corpusmill.transforms.staging.rows import prepare_rows
from corpusmill.transforms.staging.work import Work, reuse, save

_TURN_BATCHES = 4
_PIECE_BYTES = 32 << 20
_SHOWN = 10_000  # characters of a rejected row
_SKIP = "Or add --on-error skip, to set bad rows aside in rejects.jsonl."


def tokenize_part(part: Part, work: Work) -> Iterator[Piece]:
    """A part that an earlier attempt finished is not read again."""
    name = storage.join(work.root, "parts", part.name(work.key))
    pieces = reuse(f"{name}.json", list[Piece])
    if pieces and all(_whole(piece) for piece in pieces):
        events.emit(work.root, {"stage": READING, "done": part.size, "reused": 1})
    else:
        pieces = _Staging(part, work, name).run()
        save(f"{name}.json", pieces)
    for piece in pieces:
        piece.part, piece.goes_on = part.number, part.start > 0
        yield piece


def _whole(piece: Piece) -> bool:
    found = storage.stat(piece.path)
    return found is not None and found.size == piece.size


class _Staging:
    def __init__(self, part: Part, work: Work, name: str) -> None:
        self._part, self._work, self._name = part, work, name
        self._kit = work.kit("launch")
        self._reading = work.rules.reading_with(self._kit)
        self._writer = PieceWriter(work.rules, self._kit)
        self._pieces: list[Piece] = []
        self._turn = part.lane
        self._shown = 0

    def run(self) -> list[Piece]:
        part, lines = self._part, 0
        for file in part.inputs:
            with (
                opened(file, part.start, part.stop) as source,
                placing_errors(file, part, self._reading),
            ):
                self._read(file, source)
                lines = source.lines
        self._close()
        self._pieces[-1].lines = lines
        self._show(part.size)
        return self._pieces

    def _read(self, file: Input, source: Source) -> None:
        part = self._part
        for number, batch in enumerate(batches(file, source, self._reading)):
            if part.lanes > 1:
                turn = number // _TURN_BATCHES
                if turn % part.lanes != part.lane:
                    continue
                if turn != self._turn:
                    self._close()
                    self._turn = turn
            elif self._writer.size > _PIECE_BYTES or len(self._writer.rejects) > 2000:
                self._close()
                self._turn += 1
            self._stage(batch, file)
            if len(part.inputs) == 1 and (number + 1) % _TURN_BATCHES == 0:
                self._show(min(part.size, (source.stream.tell() - part.start) // part.lanes))

    def _stage(self, batch: Batch, file: Input) -> None:
        writer, label = self._writer, label_of(file, batch)
        prepared = prepare_rows(batch, label, file.split, self._work.rules, self._kit, writer.rows)
        writer.rejects += rejects_of(batch, label, self._reading.skip)
        writer.counts += prepared.counts
        for split, table in prepared.tables.items():
            writer.add(split, table)

    def _close(self) -> None:
        piece = self._writer.write(f"{self._name}-{self._turn}.rows")
        piece.turn = self._turn
        self._pieces.append(piece)
        self._writer = PieceWriter(self._work.rules, self._kit)

    def _show(self, done: int) -> None:
        if done > self._shown:
            events.advance(self._work.root, READING, done - self._shown)
            self._shown = done


def batches(file: Input, source: Source, reading: Reading) -> Iterator[Batch]:
    for batch in readers.read(source, reading):
        batch.subfolder = batch.subfolder or file.subfolder
        yield batch


def label_of(file: Input, batch: Batch) -> str:
    return f"{file.path}/{batch.member}" if batch.member else file.path


def rejects_of(batch: Batch, label: str, skip: bool) -> list[Reject]:
    """The batch's bad rows. Unless they are skipped, the first is an error."""
    rejects = []
    for row, problem in sorted(batch.problems.items()):
        reject = Reject(label, int(batch.lines[row]), problem.what, problem.fix)
        if not skip:
            raise refusal(reject)
        reject.row = batch.show(row)[:_SHOWN].encode(errors="backslashreplace").decode()
        rejects.append(reject)
    return rejects


def refusal(reject: Reject) -> DataError:
    fix = reject.fix if "--on-error" in reject.fix else f"{reject.fix} {_SKIP}"
    return DataError(reject.reason, fix.strip(), file=reject.file, line=reject.line)


@contextlib.contextmanager
def placing_errors(file: Input, part: Part, reading: Reading) -> Iterator[None]:
    """Only a failing part counts the lines before it, so the others need not know their place."""
    try:
        yield
    except DataError as error:
        if error.line is not None and part.start:
            with opened(file, 0, part.start) as source:
                for _ in readers.read(source, reading):
                    pass
                error.line += source.lines
        raise
