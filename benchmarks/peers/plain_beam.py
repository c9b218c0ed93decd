"""A Beam job as people write it: an element a row, tf.train.Example, WriteToTFRecord.

python plain_beam.py CORPUS.jsonl TOKENIZER.json OUT
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.window import GlobalWindows

LENGTH, END_OF_TEXT = 1024, 50256


class Windows(beam.DoFn):
    def __init__(self, path: str) -> None:
        self.path = path

    def setup(self) -> None:
        import tokenizers

        tokenizers.set_max_threads(1)
        self.tokenizer = tokenizers.Tokenizer.from_file(self.path).compile()
        self.ids: list[int] = []

    def process(self, line: str) -> Iterator[list[int]]:
        self.ids += [*self.tokenizer.encode(json.loads(line)["text"]).ids, END_OF_TEXT]
        while len(self.ids) >= LENGTH:
            yield self.ids[:LENGTH]
            del self.ids[:LENGTH]

    def finish_bundle(self) -> Iterator[Any]:
        if self.ids:
            yield GlobalWindows.windowed_value((self.ids + [END_OF_TEXT] * LENGTH)[:LENGTH])
            self.ids = []


def example(ids: list[int]) -> bytes:
    import tensorflow as tf

    text = tf.train.Feature(int64_list=tf.train.Int64List(value=ids))
    return tf.train.Example(features=tf.train.Features(feature={"text": text})).SerializeToString()


if __name__ == "__main__":
    from corpusmill.runners.local.runner import on_loopback

    corpus, tokenizer, out = sys.argv[1:]
    options = PipelineOptions(["--direct_num_workers=2", "--direct_running_mode=multi_processing"])
    with on_loopback(), beam.Pipeline("FnApiRunner", options) as pipeline:
        _ = (
            pipeline
            | beam.io.ReadFromText(corpus)
            | beam.ParDo(Windows(tokenizer))
            | beam.Map(example)
            | beam.io.WriteToTFRecord(f"{out}/train", file_name_suffix=".tfrecord")
        )
