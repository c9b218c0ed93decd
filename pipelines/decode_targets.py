"""The files that `decode -o` writes: their names, and that none of them is an input."""

import os
import re
from collections.abc import Iterator, Sequence

from corpusmill import storage
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.record_file import RecordFile
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.manifest import MANIFEST, PENDING
from corpusmill.transforms.exporters import suffixes

_RECORD_SUFFIX = re.compile(
    r"(?<=[^/])(\.tfr(ec(ords?)?)?|\.parquet|\.array_?record|\.bin)?(\.(gz|zlib|zz?))?$",
    re.IGNORECASE,
)
_OTHER_CODECS = (".zst", ".bz2", ".xz", ".zip", ".lz4")


def suffix_format(out: str, formats: Sequence[str]) -> str | None:
    name = out.lower().removesuffix(".gz")
    return next((each for each in formats if name.endswith(suffixes(each))), None)


def targets_of(out: str, files: Sequence[RecordFile], to: str) -> list[str]:
    """One path, or one for each file where OUT ends in a slash."""
    if not out.endswith("/"):
        if out.lower().endswith(_OTHER_CODECS):
            fix = "End the name in .gz, or pipe standard output to a compressor."
            raise UsageError("decode compresses with gzip alone", fix, file=out)
        if os.path.isdir(out):
            fix = f"Write -o {out}/ for a file per shard, or name one file."
            raise UsageError("this is a folder", fix, file=out)
        return [_real(out)]
    paths = ["/" + storage.absolute(file.path).replace("://", "/") for file in files]
    shared = os.path.commonpath([os.path.dirname(path) for path in paths])
    whole = [os.path.relpath(path, shared) for path in paths]
    for names in ([_RECORD_SUFFIX.sub("", name, count=1) for name in whole], whole):
        if len(set(names)) == len(names):
            return [storage.join(_real(out), name + suffixes(to)[0]) for name in names]
    raise UsageError("a source is given twice", "Name each once, or write to one file.")


def check_target(targets: Sequence[str], source: Source) -> None:
    wanted = {_identity(target): target for target in targets}
    for path, what in _kept(source):
        if clash := wanted.get(_identity(path)):
            raise UsageError(f"the output would replace {what}", "Choose another -o.", file=clash)
    for target in targets:
        if os.path.exists(target) and not os.path.isfile(target):
            what = "the output would replace what is not a plain file"
            raise UsageError(what, "Choose another -o.", file=target)
        name = target.rpartition("/")[2]
        if name in (MANIFEST, PENDING):
            raise UsageError("this name is a dataset's", "Choose another -o.", file=target)


def _kept(source: Source) -> Iterator[tuple[str, str]]:
    for file in source.records.files:
        yield file.path, "a file that is being decoded"
    tokenizer = (source.options.tokenizer or "").removeprefix("fastbpe:")
    for path in filter(None, (tokenizer, source.options.vocab)):
        for each in path, *(storage.join(path, name) for name in (*source.kit.assets, "codes")):
            yield each, "the tokenizer"
    if dataset := source.records.dataset:
        for stored in dataset.manifest.stored():
            yield dataset.path(stored), "a file of the dataset"
        for given in dataset.manifest.inputs:
            for original in given.files:
                yield original.path, "an input of the dataset"


def _real(path: str) -> str:
    return storage.absolute(path) if storage.is_remote(path) else os.path.realpath(path)


def _identity(path: str) -> object:
    """The same for two names of one file, also where the file system ignores case."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return _real(path)
    return found.st_dev, found.st_ino
