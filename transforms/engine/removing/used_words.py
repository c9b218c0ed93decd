"""After a removal, a vocabulary that was built from the rows spells only the words that stay."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.record_files import RecordSource
from corpusmill.schemas import lists
from corpusmill.schemas.example.parsing import parse_records
from corpusmill.schemas.manifest import ASSETS
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.tokenizers import VOCABULARY
from corpusmill.transforms.tokenizers.helpers.vocabulary import write_entries


def has_own_vocabulary(dataset: Dataset) -> bool:
    return VOCABULARY in dataset.assets and VOCABULARY not in dataset.manifest.sources


@dataclass(frozen=True, eq=False)
class UsedIds:
    """The token ids that some records hold."""

    bits: np.ndarray

    @classmethod
    def none(cls, dataset: Dataset) -> Self:
        return cls(np.packbits(np.zeros(dataset.kit.tokenizer.size, bool)))

    @classmethod
    def of_shard(cls, dataset: Dataset, place: int) -> Self:
        used, schema = cls.none(dataset), dataset.manifest.record_schema
        shard = dataset.manifest.shards[place]
        [file] = (x for x in RecordSource.of(dataset, shard.split).files if x.shard == shard)
        for batch in file.read():
            used.add(parse_records(schema, batch.payloads), schema)
        return used

    def add(self, records: Records, schema: Schema) -> None:
        for feature in (each for each in schema.features if each.tokens):
            ids = np.unique(lists.to_numpy(lists.leaves(lists.whole(records[feature.key]))[0]))
            np.bitwise_or.at(self.bits, ids >> 3, (128 >> (ids & 7)).astype(np.uint8))


def blanked_vocabulary(dataset: Dataset, used: Iterable[UsedIds]) -> tuple[str, bytes]:
    """The file's name and content. Ids stay, and no line repeats, which Keras would refuse."""
    tokenizer = dataset.kit.tokenizer
    keep = np.unpackbits(np.bitwise_or.reduce([each.bits for each in used]))
    keep[reserved := list(tokenizer.settings["reserved"].values())] = 1
    entries = [word if keep[n] else f"<removed{n}>" for n, word in enumerate(tokenizer.pieces())]
    return f"{ASSETS}/{VOCABULARY}", write_entries(entries, reserved)
