"""Prints the records a second in shuffled batches: stream.py FOLDER stream|grain."""

import sys
import time
from itertools import islice
from pathlib import Path

BATCH, STEPS = 256, 200


def with_grain(folder):
    """As MaxText reads ArrayRecord: each Example is parsed by protobuf."""
    import grain
    import numpy as np
    from tensorflow.core.example.example_pb2 import Example

    def parse(payload):
        ids = Example.FromString(payload).features.feature["text"].int64_list.value
        return {"text": np.array(ids, np.int64)}

    source = grain.sources.ArrayRecordDataSource(sorted(Path(folder).glob("*.array_record")))
    records = grain.MapDataset.source(source).shuffle(seed=0).repeat().map(parse)
    return iter(records.batch(BATCH).to_iter_dataset(grain.ReadOptions(2, 4)))


def with_corpusmill(folder):
    import corpusmill

    return corpusmill.stream(folder, batch_size=BATCH)


batches = (with_grain if sys.argv[2] == "grain" else with_corpusmill)(sys.argv[1])
next(batches)
began = time.perf_counter()
shapes = {batch["text"].shape for batch in islice(batches, STEPS)}
print(BATCH * STEPS / (time.perf_counter() - began), "x".join(map(str, *shapes)))
