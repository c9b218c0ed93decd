"""A SOURCE, opened: its files, their schema, and the recipe and tokenizer that read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from corpusmill import storage
from corpusmill.dataset.decoding import features
from corpusmill.dataset.decoding.options import NO_RECIPE, SourceOptions
from corpusmill.dataset.record_files import RecordSource
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.example.inference import Survey
from corpusmill.schemas.schema import Schema
from corpusmill.transforms.containers import TFRECORD
from corpusmill.transforms.recipes import RECIPES, recipe_class
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers import TOKENIZERS, fetch_tokenizer
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

SAMPLE_BYTES = 2 << 20


@dataclass(frozen=True)
class Source:
    records: RecordSource
    options: SourceOptions
    # Features that hold ids have `tokens`, and those of --raw have `raw`. None: other payloads.
    schema: Schema | None
    kit: Kit  # with no `spec`, there is no tokenizer
    recipe: Recipe | None = None
    recipe_name: str | None = None
    survey: Survey | None = None  # of other people's files, as far as they were sampled
    notices: tuple[str, ...] = ()
    texts: frozenset[str] = frozenset()  # the features of bytes that are UTF-8 in every record

    @classmethod
    def open(
        cls,
        paths: str | Sequence[str],
        options: SourceOptions,
        *,
        sample_bytes: int | None = SAMPLE_BYTES,
        salvage: bool = False,
        most_values: int | None = None,
    ) -> Self:
        """Other people's files get the schema of a sample, or of every record with None."""
        records = RecordSource.open(paths, options.split)
        if records.dataset:
            if salvage and records.dataset.container != TFRECORD:
                raise UsageError("only TFRecords can be salvaged", "Leave out --on-error skip.")
            manifest = records.dataset.manifest
            source = cls(records, options, manifest.record_schema, records.dataset.kit)
        else:
            source = cls(records, options, None, Kit())
        if options.tokenizer:
            source = replace(source, kit=_with_tokenizer(source.kit, options))
        if records.dataset:
            return source._of_dataset()
        survey = records.survey(sample_bytes, "skip" if salvage else "stop", most_values)
        return source.surveyed(survey)

    def surveyed(self, survey: Survey) -> Self:
        """Other people's files, as this survey shows them."""
        if survey.others and survey.others == survey.records:
            notice = "The records are neither Examples nor SequenceExamples."
            return replace(self, schema=None, survey=survey, notices=(notice,))
        stored = replace(survey, others=0).schema(skip_mixed=True)
        source = replace(self, survey=survey, recipe=None, recipe_name=None, notices=())
        source = replace(source, records=self.records.batched_for(stored))
        whole = not (survey.others or survey.mixed or self._by_feature)
        name, recipe = _recognise(stored, self.options.recipe) if whole else (None, None)
        schema = features.marked(stored, self.options, guess=True)
        if recipe is None:
            return replace(source, schema=schema)._with_hints()
        notice = f"The features are those of the {name} recipe. --recipe none shows them as stored."
        source = replace(source, schema=schema, recipe=recipe, recipe_name=name, notices=(notice,))
        return source._with_hints()

    @cached_property
    def spelt_floats(self) -> set[str]:
        """The features that are read as digits, and that the shards hold as floats."""
        typed = (dataset := self.records.dataset) and dataset.container == "parquet"
        names = self.recipe.spelt_floats(self.kit) if typed and self.recipe else set()
        return names & {each.key for each in self.schema.features} if self.schema else set()

    @property
    def _by_feature(self) -> bool:
        """--text and --raw speak of features, which a recipe's rows do not show."""
        return self.options.recipe == NO_RECIPE or bool(self.options.text or self.options.raw)

    def _of_dataset(self) -> Self:
        dataset, options = self.records.dataset, self.options
        assert dataset and self.schema
        name = dataset.manifest.recipe
        if options.recipe not in (None, NO_RECIPE, name):
            what = f"this dataset was built by the {name} recipe"
            raise UsageError(
                what, "Leave out --recipe, or give --recipe none.", file=dataset.folder
            )
        brings_tokenizer = bool(options.tokenizer) and not dataset.manifest.tokenizer
        source = replace(self, schema=features.marked(self.schema, options, guess=brings_tokenizer))
        spec, unknown = self.kit.spec, []
        if name not in RECIPES and not self._by_feature:
            unknown.append(f"recipe {name!r}")
        if spec and spec.kind not in TOKENIZERS:
            unknown.append(f"tokenizer {spec.kind!r}")
            source = replace(source, kit=replace(self.kit, spec=None))
        if unknown:
            notice = (
                f"This corpusmill lacks the {' and the '.join(unknown)}, so it can give only the "
                "features as they are stored. Install the package that built the dataset."
            )
            source = replace(source, notices=(notice,))
        if self._by_feature or brings_tokenizer or unknown:
            return source._with_hints()
        return replace(source, recipe=dataset.recipe, recipe_name=name)

    def _with_hints(self) -> Self:
        found = self.schema.features if self.schema else ()
        ids = [feature.name for feature in found if feature.tokens]
        if self.options.tokenizer and found and not ids:
            raise UsageError("no feature has a usual name for ids", features.choose_ids(found))
        if ids and not self.kit.spec:
            if self.options.text:
                raise UsageError(f"the feature {ids[0]!r} holds ids", "Add --tokenizer.")
            hint = f"Add --tokenizer to see the ids of {', '.join(ids)} as text."
            return replace(self, notices=(*self.notices, hint))
        return self


def _with_tokenizer(kit: Kit, options: SourceOptions) -> Kit:
    asked = TokenizerOptions.checked({"tokenizer": options.tokenizer, "vocab": options.vocab})
    spec, assets = fetch_tokenizer(asked, storage.read_bytes)
    kit = replace(kit, spec=spec, assets={**kit.assets, **assets})
    if kit.tokenizer.splits_words and not options.vocab:
        what = f"--tokenizer {options.tokenizer} has no ids of its own"
        raise UsageError(what, "Add --vocab FILE, with the word of each id on a line.")
    return kit


def _recognise(schema: Schema, wanted: str | None) -> tuple[str | None, Recipe | None]:
    for name in [wanted] if wanted else RECIPES:
        if recipe := recipe_class(name).recognise(schema):
            return name, recipe
    if wanted:
        what = f"the features are not those by which the {wanted} recipe is known"
        raise UsageError(what, "Leave out --recipe. `corpusmill inspect` lists the features.")
    return None, None
