"""`corpusmill.load` beside hand-tuned tf.data, on the shards of an lm dataset.

python load.py DATASET tuned|corpusmill [EPOCHS]

Both ways read the train split in batches of 256, with no shuffle buffer. The checksum does not
depend on the records' order, which the tuned pipeline gives up for speed.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

BATCH = 256


def tuned(folder: Path) -> Any:
    """What TensorFlow's guide to input performance advises, with the layout known in advance."""
    import tensorflow as tf

    manifest = json.loads((folder / "manifest.json").read_text())
    files = [str(folder / s["name"]) for s in manifest["shards"] if s["split"] == "train"]
    compression = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}[manifest["compression"]]
    spec = {
        each["name"]: tf.io.FixedLenFeature([each["length"]], tf.int64)
        for each in manifest["schema"]["features"]
    }
    auto = tf.data.AUTOTUNE
    return (
        tf.data.Dataset.from_tensor_slices(files)
        .interleave(
            lambda file: tf.data.TFRecordDataset(file, compression, 1 << 20).batch(BATCH),
            num_parallel_calls=auto,
            deterministic=False,
        )
        .map(lambda batch: tf.io.parse_example(batch, spec), auto, deterministic=False)
        .prefetch(auto)
    )


def ours(folder: Path) -> Any:
    import corpusmill

    return corpusmill.load(folder, batch_size=BATCH)


def drain(dataset: Any) -> tuple[int, int]:
    """The records, and the sum of all their ids."""
    import numpy as np

    records = checksum = 0
    for batch in dataset:
        ids = np.asarray(memoryview(batch["text"]))
        records += len(ids)
        checksum += int(ids.sum())
    return records, checksum


def main(folder: str, way: str, epochs: str = "3") -> None:
    dataset = {"tuned": tuned, "corpusmill": ours}[way](Path(folder))
    drain(dataset.take(4))  # the first batches pay for TensorFlow's start
    began = time.perf_counter()
    records, checksum = drain(dataset.repeat(int(epochs)))
    rate = records / (time.perf_counter() - began)
    print(f"{rate:.0f} records/s, checksum {checksum}")


if __name__ == "__main__":
    main(*sys.argv[1:])
