"""An inspection as JSON, for programs."""

import json
import math
import re
from collections import Counter
from typing import Any

from corpusmill.dataset.inspecting.distributions import Lengths
from corpusmill.dataset.inspecting.inspection import Balance, FeatureFacts, Inspection
from corpusmill.transforms.containers import TFRECORD
from corpusmill.views import tables
from corpusmill.views.terminal import visible
from corpusmill.views.wording import label


def as_json(found: Inspection) -> str:
    source, dataset = found.source, found.source.records.dataset
    tokenizer = source.kit.spec and {
        "name": tables.tokenizer(found),
        "kind": source.kit.spec.kind,
        "size": source.kit.tokenizer.size,
    }
    document = {
        "records": found.records,
        "records_read": found.read,
        "other_payloads": found.others,
        "bytes": found.size,
        "proto": source.schema.proto if source.schema and found.read else None,
        "dataset": bool(dataset),
        "container": dataset.container if dataset else TFRECORD,
        "recipe": dataset.manifest.recipe if dataset else source.recipe_name,
        "tokenizer": tokenizer,
        "splits": {
            each.name: {"records": each.records, "shards": len(each.files), "bytes": each.size}
            for each in found.splits
            if each.name
        },
        "shards": [
            {
                "path": file.path,
                "split": file.split,
                "records": file.records,
                "bytes": file.size,
                "compression": file.compression,
            }
            for file in found.files
        ],
        "passed_over": source.records.passed_over,
        "record_bytes": _distribution(found.record_bytes),
        "features": {each.key: _feature(each, bool(tokenizer)) for each in found.features},
        "labels": {heading: _labels(each) for heading, each in found.labels.items()},
        "counts": dataset.manifest.counts.as_json() if dataset else None,
        "code": found.code,
    }
    # JSON's own escapes stop at U+001F, and this may be printed to a terminal.
    text = json.dumps(document, indent=2, ensure_ascii=False)
    return re.sub(r"[^\0-~]", lambda found: _escaped(found[0]), text)


def _escaped(character: str) -> str:
    return character if visible(character) == character else f"\\u{ord(character):04x}"


def _feature(facts: FeatureFacts, tokenized: bool) -> dict[str, Any]:
    survey, feature, values = facts.survey, facts.feature, facts.values
    out: dict[str, Any] = {
        "name": survey.name,
        "feature_list": survey.sequence,
        "kind": feature and feature.kind,
        "present": survey.present,
        "length": _distribution(facts.lengths),
    }
    if len(survey.kinds) > 1:
        out["kinds"] = dict(sorted(survey.kinds.items()))
    if survey.sequence and values:
        out["step_length"] = _distribution(Lengths(survey.step_lengths or {1: 1}))
    if feature and feature.raw:
        out["raw"] = {"dtype": feature.raw.dtype, "shape": feature.raw.shape}
    if not values:
        return out
    if values.sizes:
        out["items" if values.feature.raw else "value_bytes"] = _distribution(Lengths(values.sizes))
    if values.sizes and not values.feature.raw:
        out["text"] = values.text
    if (numbers := values.numbers).count:
        mean = numbers.mean if math.isfinite(numbers.mean) else None
        out["values"] = {"min": numbers.least, "max": numbers.most, "mean": mean}
    if numbers.not_finite:
        out["not_finite"] = numbers.not_finite
    if facts.ids:
        out["tokens"] = {
            "ids": facts.ids,
            "padding": facts.padding,
            "unknown": values.unknown if tokenized else None,
            "length": _distribution(facts.unpadded),
        }
    return out


def _distribution(lengths: Lengths) -> dict[str, float] | None:
    return {**lengths.percentiles(), "mean": lengths.mean} if lengths else None


def _labels(labels: Balance) -> dict[str, Any]:
    def listed(counts: Counter[Any]) -> dict[str, int]:
        return {label(value): counts[value] for value in tables.ranked(counts)}

    by_split = {split: listed(counts) for split, counts in labels.items() if split}
    return {"counts": listed(sum(labels.values(), Counter())), "splits": by_split}
