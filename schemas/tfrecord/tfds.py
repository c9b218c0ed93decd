"""The files with which tfds.builder_from_directory opens a dataset."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from corpusmill.schemas.manifest import Shard
from corpusmill.schemas.schema import Feature, Schema
from corpusmill.schemas.tensorflow_code import DTYPES

_CLASSES = "tensorflow_datasets.core.features"


def tfds_files(
    manifest_schema: Schema,
    shards: Sequence[Shard],
    compression: str,
    classes: Mapping[str, list[str]] | None = None,
    supervised: Sequence[str] = (),
) -> dict[str, bytes]:
    """By file name. Empty where TFDS cannot read the records, or would misread them.

    `classes` has the names of some features' ids, and `supervised` an input and its answer.
    """
    splits: dict[str, list[Shard]] = {}
    for shard in shards:
        splits.setdefault(shard.split, []).append(shard)
    if compression != "none" or manifest_schema.proto != "example" or not _named_for_tfds(splits):
        return {}
    info: dict[str, Any] = {
        "name": "corpusmill",
        "version": "1.0.0",
        "fileFormat": "tfrecord",
        "splits": [
            {
                "name": name,
                "numBytes": str(sum(shard.bytes for shard in members)),
                "shardLengths": [str(shard.records) for shard in members],
                "filepathTemplate": "{SPLIT}-{SHARD_INDEX}.{FILEFORMAT}",
            }
            for name, members in splits.items()
        ],
    }
    if supervised:
        info["supervisedKeys"] = {"tuple": {"items": [{"featureKey": x} for x in supervised]}}
    described, named = {x.name: _tensor(x) for x in manifest_schema.features}, {}
    for name, names in (classes or {}).items():
        feature = manifest_schema.find(name)
        if feature and feature.scalar and re.fullmatch(r"\w[\w-]*", name):
            described[name] = {
                "pythonClassName": f"{_CLASSES}.class_label_feature.ClassLabel",
                "classLabel": {"numClasses": str(len(names))},
            }
            named[f"{name}.labels.txt"] = "".join(f"{each}\n" for each in names).encode()
    features = {
        "pythonClassName": f"{_CLASSES}.features_dict.FeaturesDict",
        "featuresDict": {"features": described},
    }
    files = {"dataset_info.json": info, "features.json": features}
    return named | {name: json.dumps(x, indent=1).encode() + b"\n" for name, x in files.items()}


def _named_for_tfds(splits: dict[str, list[Shard]]) -> bool:
    return all(
        re.fullmatch(r"[\w-]+", name)
        and name != "all"
        and shard.name == f"{name}-{number:05d}.tfrecord"
        for name, members in splits.items()
        for number, shard in enumerate(members)
    )


def _tensor(feature: Feature) -> dict[str, Any]:
    # TFDS fails on a record that lacks a feature of fixed shape, and reads an open one as empty.
    if feature.optional or (feature.length is None and not feature.raw):
        dimensions = ["-1"]
    else:
        dimensions = [] if feature.scalar or feature.raw else [str(feature.length)]
    return {
        "pythonClassName": f"{_CLASSES}.tensor_feature.Tensor",
        "tensor": {
            "dtype": DTYPES[feature.kind],
            "shape": {"dimensions": dimensions},
            "encoding": "none",
        },
    }
