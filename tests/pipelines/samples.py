"""Small inputs of our own, and the judges that read what a build made of them."""

import json
import random

from tests.conftest import ROOT

STORY = ROOT / "examples" / "data" / "mill.txt"
GPT2 = "openai-community/gpt2"
_WORDS = [*STORY.read_text().split(), "磨坊", "naïve", "🌾"]


def texts(count, seed=0, longest=30):
    draw = random.Random(seed)
    return [
        f"{seed}.{n} " + " ".join(draw.choices(_WORDS, k=draw.randint(1, longest)))
        for n in range(count)
    ]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = ({"text": row} if isinstance(row, str) else row for row in rows)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return path


def parsed(dataset, split="train"):
    """By TensorFlow's own reader and parser: each record as a dict of lists."""
    import tensorflow as tf

    compression = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}[dataset.manifest.compression]
    paths = [dataset.path(shard) for shard in dataset.shards(split)]
    found = []
    for record in tf.data.TFRecordDataset(paths, compression).as_numpy_iterator():
        features = tf.train.Example.FromString(record).features.feature
        found.append({name: list(each.int64_list.value) for name, each in features.items()})
    return found


def files_of(folder):
    """Every file's bytes but the manifest's, which holds the time."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "manifest.json")
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
