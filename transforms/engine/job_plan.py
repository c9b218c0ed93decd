"""The part of a plan that decides the records: the recipe, the steps and the options."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from corpusmill.schemas.manifest import (
    TRAIN,
    Compression,
    StoredFile,
    TokenizerSpec,
)
from corpusmill.transforms.containers import TFRECORD, container_class
from corpusmill.transforms.containers.container import Container
from corpusmill.transforms.engine.carrying import Carrier
from corpusmill.transforms.engine.step import CorpusStep, RowStep, Step, phases_of
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.derived import select
from corpusmill.transforms.recipes.block import Cut
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe


@dataclass(frozen=True)
class JobPlan:
    """A job's checked options. The same inputs and JobPlan give the same shards."""

    recipe: Recipe
    reading: Reading
    splits: tuple[str, ...] = (TRAIN,)
    steps: tuple[Step, ...] = ()  # in the order in which they run
    carries: bool = False  # in a `phase`: another follows, so rows are staged as they are
    holdouts: tuple[tuple[str, float], ...] = ()
    holdout_key: str | None = None
    shuffle: bool = False
    seed: int = 0
    shards: int | None = None
    shard_size: int = 1 << 27
    container: str = TFRECORD
    compression: Compression = "none"
    max_rejects: str | None = None
    block_size: int | None = None
    ledger: bool = False
    id: str | None = None  # the column
    sources: Mapping[str, "JobPlan"] = field(default_factory=dict)  # of a mixture: see `of`
    weights: Mapping[str, float] = field(default_factory=dict)  # by source
    epochs: Mapping[str, float] = field(default_factory=dict)  # likewise
    tokens: int | None = None  # the size of the mixture's train
    tokenizer: TokenizerSpec | None = None
    assets: tuple[StoredFile, ...] = ()  # staged before launch
    borrowed_labels: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # path and sha256
    heading: Mapping[str, Any] = field(default_factory=dict)  # the manifest's keys about the job

    @property
    def row_steps(self) -> tuple[RowStep, ...]:
        return tuple(step for step in self.steps if isinstance(step, RowStep))

    @property
    def corpus_steps(self) -> tuple[CorpusStep, ...]:
        return tuple(step for step in self.steps if isinstance(step, CorpusStep))

    @property
    def phases(self) -> int:
        """How many passes the rows take before they are encoded: see `phases_of`."""
        return len(phases_of(self.steps))

    def phase(self, number: int) -> Self:
        """The plan with only the steps of that pass."""
        phases = phases_of(self.steps)
        return replace(self, steps=phases[number], carries=number + 1 < len(phases))

    @property
    def stager(self) -> Recipe:
        """What turns a batch into staged rows: the recipe, unless a later phase needs the rows."""
        return Carrier() if self.carries else self.recipe

    def of(self, source: str | None) -> Self:
        """The plan by which a source of a mixture is read: with its columns, options and steps."""
        if not source:
            return self
        own = "recipe", "reading", "steps", "holdout_key", "id"
        return replace(self, **{name: getattr(self.sources[source], name) for name in own})

    def reading_with(self, kit: Kit) -> Reading:
        """Steps, holdouts and mixtures see whole rows. Else long documents come in fragments."""
        whole = self.steps or self.holdouts or self.sources
        if self.recipe.takes_fragments() and not whole:
            return replace(self.reading, find_cut=kit.tokenizer.find_cut)
        return self.reading

    def sampled(self, batch: Batch) -> Batch:
        """As much of a batch as the steps can take in a moment, before launch."""
        most = min(filter(None, (step.sample_rows for step in self.steps)), default=len(batch))
        return select(batch, np.arange(min(most, len(batch))))

    def cut(self, kit: Kit) -> Cut:
        cut = self.recipe.cut(kit)
        size = self.block_size or cut.size
        return replace(cut, size=max(size // cut.multiple, 1) * cut.multiple)

    @property
    def suffixes(self) -> tuple[str, str | None]:
        """Those of a shard and of its index."""
        return container_class(self.container).suffixes(self.compression)

    def container_with(self, kit: Kit) -> Container:
        kind, schema = container_class(self.container), self.recipe.record_schema(kit)
        return kind(self.heading["recipe"], schema, kit, self.compression, self.recipe)
