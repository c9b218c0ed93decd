"""What CTRL's make_tf_records.py does: a `ctrl` build of one file, to one file."""

import os
import uuid
from dataclasses import dataclass

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.pipelines.build import run_build
from corpusmill.pipelines.job.options import Job
from corpusmill.runners.events import Listener
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.recipes.ctrl.windows import SKIPPED_WINDOWS, UNKNOWN_TAILS


@dataclass(frozen=True)
class Made:
    path: str
    records: int
    skipped: int
    windows: int
    notices: list[str]


def make_tf_records(
    text_file: str, control_code: str, length: int, tokenizer: str, listener: Listener | None = None
) -> Made:
    if not storage.stat(text_file):
        fix = "--text_file takes one file. `corpusmill build ctrl` takes folders and globs."
        raise DataError("there is no such file", fix, file=text_file)
    target = _target(text_file)
    # Beside the target, so that the shard moves into place in one step.
    folder = storage.join(os.path.dirname(target), f".corpusmill-{uuid.uuid4().hex[:12]}")
    options = {"control_code": control_code, "length": length, "tokenizer": tokenizer}
    places = {"input": text_file, "format": "text", "output": folder, "shards": 1}
    try:
        outcome = run_build(Job.checked({"recipe": "ctrl", **options, **places}), listener=listener)
        dataset = Dataset.find(folder)
        assert dataset is not None
        storage.rename(dataset.path(dataset.shards()[0]), target)
    except DataError as error:
        if "--" in error.fix:  # the advice names flags that this command lacks
            error.fix = "Mend the file, or use `corpusmill build ctrl`, which has options for this."
        raise
    finally:
        storage.delete_tree(folder)
    counts = dataset.manifest.counts
    skipped = sum(counts.notes.get(note, 0) for note in (SKIPPED_WINDOWS, UNKNOWN_TAILS))
    windows = -(-counts.tokens_read // (length - 1))
    return Made(target, counts.records, skipped, windows, outcome.notices)


def _target(text_file: str) -> str:
    """The script lower-cases the whole path, and fails where that names no folder."""
    folder, name = os.path.split(text_file)
    folder = folder.lower() if os.path.isdir(folder.lower()) else folder
    return os.path.join(folder or ".", f"{name.lower()}.tfrecords")
