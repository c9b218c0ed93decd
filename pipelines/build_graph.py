"""A build's Beam pipeline: three passes, each after a small plan, and Publish."""

import apache_beam as beam

from corpusmill.pipelines.publish import publish
from corpusmill.pipelines.setting import Setting
from corpusmill.transforms.exchange import Exchange
from corpusmill.transforms.stage import Apply, Gather
from corpusmill.transforms.staging import dedup
from corpusmill.transforms.staging.blocks import plan_blocks
from corpusmill.transforms.staging.encode import encode_block
from corpusmill.transforms.staging.parts import digest_part, plan_parts
from corpusmill.transforms.staging.shards import plan_shards
from corpusmill.transforms.staging.shuffle import mix, plan_shuffle, scatter
from corpusmill.transforms.staging.staging import tokenize_part
from corpusmill.transforms.staging.tally import tally_records
from corpusmill.transforms.staging.write import WriteShards


class Passes(beam.PTransform):
    def __init__(self, setting: Setting, by_reference: bool) -> None:
        super().__init__("Build")
        self._setting, self._by_reference = setting, by_reference

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        setting = self._setting
        work, root = setting.work, setting.work.root
        parts = begin | beam.Impulse() | Apply(root, plan_parts, work) | "Parts" >> beam.Reshuffle()
        pieces = parts | Apply(root, tokenize_part, work)
        digests = parts | Apply(root, digest_part)
        if work.rules.dedup:
            pieces = self._without_repeats(pieces)
        runs = (
            pieces
            | "Pieces" >> Gather()
            | Apply(root, plan_blocks, work)
            | "Blocks" >> beam.Reshuffle()
            | Apply(root, encode_block, work)
            | "Encoded" >> Gather()
            | Apply(root, tally_records, work)
        )
        if work.rules.shuffle:
            runs = (
                runs
                | Apply(root, plan_shuffle, work)
                | "Runs" >> beam.Reshuffle()
                | Apply(root, scatter, work)
                | "Records" >> Exchange(root, self._by_reference)
                | Apply(root, mix, work)
                | "Mixed" >> Gather()
            )
        shards = (
            runs
            | Apply(root, plan_shards, work, setting.shards, setting.number)
            | "Shards" >> beam.Reshuffle()
            | WriteShards(work)
        )
        return (
            (shards, digests)
            | "Shards and digests" >> beam.Flatten()
            | "Written" >> Gather()
            | Apply(root, publish, work, setting.heading)
        )

    def _without_repeats(self, pieces: beam.PCollection) -> beam.PCollection:
        setting = self._setting
        work, root = setting.work, setting.work.root
        keys = pieces | Apply(root, dedup.send_keys, setting.buckets)
        if setting.earlier_keys:
            paths = pieces.pipeline | beam.Create(setting.earlier_keys)
            earlier = paths | Apply(root, dedup.send_earlier_keys, setting.buckets)
            keys = (keys, earlier) | "All keys" >> beam.Flatten()
        repeats = (
            keys
            | "Keys" >> Exchange(root, self._by_reference)
            | Apply(root, dedup.find_repeats, work)
        )
        summaries = pieces | Apply(root, dedup.send_summary)
        return (
            (summaries, repeats)
            | "Pieces and repeats" >> beam.Flatten()
            | "Repeats" >> Exchange(root, self._by_reference)
            | Apply(root, dedup.drop_repeats, work)
        )
