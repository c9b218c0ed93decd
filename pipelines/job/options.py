"""A build's options. The recipe's own stand beside them, and the recipe checks those."""

import codecs
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from corpusmill.pipelines.job import sources
from corpusmill.pipelines.job.like import with_options_of_like
from corpusmill.pipelines.job.values import closing_steps, plain_options
from corpusmill.schemas import limits
from corpusmill.schemas.addresses import redacted
from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.schemas.manifest import TRAIN, Compression, split_name
from corpusmill.schemas.options import Column, Flag, Options, Repeated, explain, flag, path_options
from corpusmill.transforms.containers import CONTAINERS, TFRECORD
from corpusmill.transforms.engine.step import CorpusStep, Step
from corpusmill.transforms.readers.helpers.columns import fold
from corpusmill.transforms.readers.reader import READERS, reader_fields, reader_options
from corpusmill.transforms.recipes import recipe_class
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps import STEPS

# These say what to read and how to run. Every other option decides the dataset's bytes.
_INCIDENTAL = {
    *("recipe", "input", "split", "exclude", "output", "beam"),
    *("workers", "part_size", "overwrite", "refresh", "max_rejects", "without", "like"),
}


def _bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(I?))?B?", value.strip().upper())
    if not found:
        raise ValueError("Give a size such as 128MB or 1GiB")
    number, unit, binary = found.groups()
    return int(float(number) * (1024 if binary else 1000) ** " KMGT".index(unit or " "))


Size = Annotated[PositiveInt, BeforeValidator(_bytes), Flag("SIZE")]


class Job(Options):
    """The options of `corpusmill build`, with `_` for `-`: Job(recipe="lm", length=1024, ...)."""

    model_config = ConfigDict(extra="allow")

    recipe: str
    input: Annotated[Repeated, Flag("INPUT", path=True)] = ()
    output: Annotated[str, Flag("DIR", path=True)] = Field(min_length=1)
    beam: Repeated = ()
    step: Repeated = ()  # in order, each as NAME or NAME=ARGUMENT
    source: tuple[dict[str, Any], ...] = ()  # the tables of a mixture
    tokens: sources.TokenCount | None = None  # the size of its train

    split: Annotated[Repeated, Flag("NAME=INPUT", path=True)] = Field(
        (), description="a split from its own files, whatever their names"
    )
    exclude: Annotated[Repeated, Flag("GLOB")] = Field(
        (), description="pass over the files and folders that match, such as '*.tmp'"
    )
    format: Annotated[str | None, Flag("F")] = Field(
        None,
        description=f"one of {', '.join(READERS)}, where the content and suffix do not settle it",
    )
    document: Literal["file", "paragraph", "line"] = Field(
        "file", description="what a document is in plain text"
    )
    encoding: Annotated[str | None, Flag("E")] = Field(
        None, description="such as gbk or cp1252, for input that is not UTF-8 and has no BOM"
    )
    sheet: Annotated[str | None, Flag("NAME")] = Field(
        None, description="the sheet to read in a workbook (default: all that have the columns)"
    )
    holdout: Annotated[Repeated, Flag("NAME=FRACTION")] = Field(
        (), description="a split taken from train by a stable hash of each row's prompt"
    )
    holdout_key: Column | None = Field(None, description="hash this column, not the prompt")
    id: Column | None = Field(None, description="keep this column in the ledger, as each row's id")
    no_ledger: bool = Field(False, description="leave out the ledger, which trace and remove need")
    dedup: bool = Field(
        False, description="drop exact repeats; a held-out copy stays, or else the earliest"
    )
    shuffle: bool = Field(False, description="shuffle records across all shards of a split")
    seed: NonNegativeInt = Field(0, description="for shuffling and other random choices")
    shards: PositiveInt | None = Field(
        None, description="this many shards a split, if it has as many records"
    )
    shard_size: Size = Field("128MB", validate_default=True, description="or by size")
    container: Annotated[str, Flag("NAME")] = Field(
        TFRECORD, description=f"the shards' format: {', '.join(CONTAINERS)}"
    )
    compression: Compression = Field("none", description="of the shards")
    on_error: Literal["fail", "skip"] = Field(
        "fail", description="skip writes each bad row to rejects.jsonl"
    )
    max_rejects: Annotated[str | None, Flag("N|P%")] = Field(
        None, pattern=r"^\d+$|^\d+(\.\d+)?%$", description="fail a run that skips more rows"
    )
    workers: PositiveInt | None = Field(
        None, description="local processes (default: every core, or none for a small job)"
    )
    part_size: Size | None = Field(
        None, description="input that a worker takes at a time; it changes no output"
    )
    overwrite: bool = Field(False, description="build afresh, and replace the dataset there")
    refresh: bool = Field(False, description="replace the rows of the inputs that have changed")
    without: Annotated[Repeated, Flag("DATASET", path=True)] = Field(
        (), description="keep out all that was removed from that dataset"
    )
    like: Annotated[str | None, Flag("DATASET", path=True)] = Field(
        None, description="take that dataset's recipe options, tokenizer, vocabulary and labels"
    )
    # Part of the format, and only there to let small tests cross blocks.
    block_size: PositiveInt | None = None

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise explain(error, list(Job.model_fields)) from None

    @model_validator(mode="before")
    @classmethod
    def _plain(cls, values: Any) -> Any:
        """Takes paths as strings, a table wherever NAME=VALUE may be repeated, and steps."""
        if not isinstance(values, Mapping):
            return values
        options = with_options_of_like(plain_options(values, cls.model_fields))
        if isinstance(recipe := options.get("recipe"), str):
            options.setdefault("container", recipe_class(recipe).container or TFRECORD)
        return options

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError("Name one such as gbk, big5, shift_jis, cp1252 or utf-16") from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.source and (self.input or self.split):
            fix = "Move them into a source, which has an input and a split of its own."
            raise UsageError("the job has sources, and files outside them too", fix)
        if self.tokens and not (self.source and TRAIN in dict(self.split_inputs)):
            fix = "Put the input in a [[source]] table."
            raise UsageError("tokens is the size of a mixture, and no source has an input", fix)
        if self.tokens and any("epochs" in table for table in self.source):
            raise UsageError(
                "tokens and epochs both set the mixture's size", "Give one or the other."
            )
        self.steps, self.reader_options  # noqa: B018 (checks these options now)
        if not self.split_inputs:
            raise UsageError("there is no input", "Give files, folders or globs, or --split.")
        if self.shards and "shard_size" in self.model_fields_set:
            raise UsageError("--shards and --shard-size are both given", "Choose one.")
        if self.shards and self.shards > limits.SHARDS:
            what = f"--shards {self.shards} is over the limit of {limits.SHARDS:,}"
            raise UsageError(what, "Ask for fewer, or give --shard-size.")
        if self.max_rejects and self.on_error != "skip":
            raise UsageError("--max-rejects limits skipped rows", "Add --on-error skip.")
        if self.holdout_key and not self.holdout:
            raise UsageError("--holdout-key is for --holdout", "Add --holdout NAME=FRACTION.")
        if self.no_ledger and (self.id or self.refresh):
            needy = "--id" if self.id else "--refresh"
            raise UsageError(f"{needy} needs the ledger", f"Leave out {needy}, or --no-ledger.")
        if self.holdouts and TRAIN not in dict(self.split_inputs):
            raise UsageError("--holdout takes rows from train", "Give a plain INPUT too.")
        if (total := sum(self.holdouts.values())) > 1 - 1e-9:
            what = f"the --holdout fractions sum to {total:g}, which leaves nothing for train"
            raise UsageError(what, "Make them sum to less than 1.")
        return self

    @cached_property
    def source_jobs(self) -> dict[str, "Job"]:
        """For each source by name, the job that would read it alone."""
        if self.source:
            sources.check_sources(self.source, self.recipe)
        given, jobs = self.model_dump(exclude_unset=True), {}
        for table in self.source:
            try:
                jobs[table["name"]] = Job.checked(sources.source_options(table, given))
            except UsageError as error:
                error.what = f"in the source {table['name']!r}, {error.what}"
                raise
        return jobs

    @property
    def weights(self) -> dict[str, float]:
        return {table["name"]: table["weight"] for table in self.source if "weight" in table}

    @property
    def epochs(self) -> dict[str, float]:
        return {table["name"]: table["epochs"] for table in self.source if "epochs" in table}

    @cached_property
    def layout(self) -> Recipe:
        """The recipe, with its options. In a mixture, it has the first source's columns."""
        for job in self.source_jobs.values():
            return job.layout
        extra = self.model_extra or {}
        kind = recipe_class(self.recipe, keeping="keep" in extra)
        known = [*kind.model_fields, *reader_fields(), *Job.model_fields]
        for name in sorted(extra.keys() - known):
            near = suggest(name, [*known, *STEPS])
            fix = f"{near}`corpusmill build {self.recipe} --help` lists the options."
            raise UsageError(f"the {self.recipe} recipe has no option {name!r}", fix)
        given = {name: extra[name] for name in extra if name in kind.model_fields}
        container = CONTAINERS.load(self.container)
        container.check(self.recipe, given | {"compression": self.compression})
        return kind.checked({**container.recipe_defaults.get(self.recipe, {}), **given})

    @cached_property
    def reader_options(self) -> dict[str, Any]:
        """Those that are a reader's own, and are not at their defaults."""
        return reader_options(self.model_extra or {})

    @cached_property
    def steps(self) -> list[Step]:
        if self.source:
            return [step for job in self.source_jobs.values() for step in job.steps]
        recipe = self.layout
        made: list[Step] = []
        at = closing_steps(self.step)
        for each in (*self.step[:at], *["dedup"] * self.dedup, *self.step[at:]):
            name, _, argument = each.partition("=")
            kind = STEPS.load(name)
            if bool(argument) != bool(kind.metavar):
                fix = f"Give it {kind.metavar}." if kind.metavar else "It takes no argument."
                raise UsageError(f"{flag(name)} cannot be {argument!r}", fix)
            if issubclass(kind, CorpusStep) and any(step.name == name for step in made):
                raise UsageError(f"{flag(name)} is given twice", "Give it once.")
            made.append(kind(name, argument, recipe))
        for place, step in enumerate(made, 1):
            step.asked = [name for name in step.offers() if self.takes(name, made[place:])]
        return made

    def takes(self, annotation: str, steps: Sequence[Step]) -> bool:
        """Whether such a column, as `path` or `language`, is read by those steps or stored."""
        read = [step.columns() for step in steps]
        named = [self.id, self.holdout_key, *(name for each in read for name in each or ())]
        if annotation in map(fold, filter(None, named)) or self.layout.stores(annotation):
            return True
        return None in read and bool(self.layout.columns())

    @property
    def split_inputs(self) -> list[tuple[str, str]]:
        """(split, INPUT), in order."""
        if self.source:
            return [each for job in self.source_jobs.values() for each in job.split_inputs]
        named = [_named("--split", "INPUT", each) for each in self.split]
        return [(TRAIN, each) for each in self.input] + named

    @property
    def holdouts(self) -> dict[str, float]:
        fractions: dict[str, float] = {}
        for each in self.holdout:
            name, text = _named("--holdout", "FRACTION", each)
            try:
                fraction = float(text[:-1]) / 100 if text.endswith("%") else float(text)
            except ValueError:
                fraction = 0
            if not fraction > 0:
                raise UsageError(f"--holdout cannot be {each!r}", f"Write it as {name}=0.05.")
            if name == TRAIN or name in fractions:
                what = f"--holdout cannot make the split {name!r}: the name is taken"
                raise UsageError(what, "Give each holdout a name of its own, other than train.")
            fractions[name] = fraction
        return fractions

    def deciding(self) -> dict[str, Any]:
        """The options that decide the dataset's bytes, with their defaults filled in."""
        own = self.model_dump(mode="json", include=set(Job.model_fields) - _INCIDENTAL)
        own["holdout"] = [f"{name}={fraction:.12g}" for name, fraction in self.holdouts.items()]
        given = self.steps[len(self.steps) - len(self.step) - self.dedup :]
        given = [step for step in given if not (self.dedup and step.name == "dedup")]
        own["source"] = [
            sources.recorded_source(table, job.deciding())
            for table, job in zip(self.source, self.source_jobs.values(), strict=True)
        ]
        own["step"] = [f"{step.name}={step.recorded()}".removesuffix("=") for step in given]
        recipe = self.layout.model_dump(mode="json")
        for name in path_options(type(self.layout)):
            paths = recipe[name]
            recipe[name] = (
                [*map(redacted, paths)] if isinstance(paths, list) else paths and redacted(paths)
            )
        return own | self.reader_options | recipe


def _named(flag: str, what: str, text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not value:
        raise UsageError(f"{flag} cannot be {text!r}", f"Write it as NAME={what}.")
    try:
        return split_name(name), value
    except ValueError as error:
        raise UsageError(str(error)) from None
