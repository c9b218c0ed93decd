"""A Beam pipeline of your own: filter the rows, and hand the rest to corpusmill's steps.

python examples/own_pipeline.py OUT
"""

import sys
from pathlib import Path

import apache_beam as beam

from corpusmill.transforms import EncodeRecords, Layout, ReadRows, ShapeRecords, TokenizeRows

STORY = Path(__file__).parent / "data" / "mill.txt"


def run(out: str) -> None:
    layout = Layout("lm", tokenizer="bytes", length=64)
    # Beam's DirectRunner would first try to download another runner.
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = (
            pipeline
            | ReadRows(STORY, document="paragraph")
            | beam.Filter(lambda row: "sparrows" in row["text"])
            | TokenizeRows(layout)
            | ShapeRecords(layout)
            | EncodeRecords()
            | beam.io.WriteToTFRecord(f"{out}/sparrows", file_name_suffix=".tfrecord")
        )


if __name__ == "__main__":
    run(sys.argv[1])
