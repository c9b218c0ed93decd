"""manifest.json, which defines a dataset."""

import json
import re
import time
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.limits import RECORD_BYTES
from corpusmill.schemas.schema import RAW_DTYPES, Schema

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
PENDING = "manifest.pending.json"
REJECTS = "rejects.jsonl"
CARD = "README.md"  # once it is edited, it belongs to the user
TFX_SCHEMA = "schema.pbtxt"
ASSETS, LEDGER = "assets", "ledger"
KEYS, STATE = "keys", "state"  # folders of what corpus steps keep between additions
WORK = "_work"
TRAIN = "train"
SUFFIXES = {"none": ".tfrecord", "gzip": ".tfrecord.gz", "zlib": ".tfrecord.zlib"}
Compression = Literal["none", "gzip", "zlib"]  # of a TFRecord file
Gone = Literal["removed", "replaced"]  # the fate of a row that `remove` or --refresh took out


def inside(name: str) -> str:
    """Lets through only a relative path that stays in its folder."""
    if re.search(r"[\\:\x00-\x1f]", name) or {"", ".", ".."} & set(name.split("/")):
        raise ValueError(f"{name!r} is not a path inside the dataset's folder")
    return name


def describes(name: str) -> bool:
    """Whether a dataset's file is there for other libraries, and follows from the manifest."""
    fixed = CARD, TFX_SCHEMA, "dataset_info.json", "features.json"
    return name in fixed or (name.endswith(".labels.txt") and "/" not in name)


def split_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_][\w.-]{0,99}", name):
        raise ValueError(
            f"{name!r} cannot name a split: use letters and digits, with . - or _ after the first"
        )
    return name


def _sound(schema: Schema) -> Schema:
    """Readers, and the parsing code that is printed, take a manifest's schema at its word."""
    keys = {feature.key for feature in schema.features}
    named = [name for each in schema.sparse for name in (each.indices, each.values, each.shape)]
    for feature in schema.features:
        raw = feature.raw
        named += [raw.shape_feature] if raw and raw.shape_feature else []
        named += [padding.zero_in] if (padding := feature.padding) and padding.zero_in else []
        if raw and (feature.kind != "bytes" or raw.dtype not in RAW_DTYPES):
            raise ValueError(f"the feature {feature.name!r} is no raw tensor of a known type")
        if not 0 <= (feature.length or 0) <= RECORD_BYTES:
            raise ValueError(f"the feature {feature.name!r} cannot have that length")
    if len(keys) < len(schema.features) or not keys.issuperset(named):
        raise ValueError("a feature is listed twice, or is named and not listed")
    return schema


Inside = Annotated[str, AfterValidator(inside)]
SplitName = Annotated[str, AfterValidator(split_name)]


def is_train(split: str) -> bool:
    """`train`, or a task's, such as `ace.train`."""
    return split.rpartition(".")[2] == TRAIN


class _Entry(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, serialize_by_alias=True, populate_by_name=True
    )


class StoredFile(_Entry):
    name: Inside
    bytes: NonNegativeInt
    sha256: str


class Shard(StoredFile):
    split: SplitName
    records: NonNegativeInt
    build: NonNegativeInt  # which of `Manifest.builds` wrote it
    index: StoredFile | None = None


class LedgerFile(StoredFile):
    first_row: NonNegativeInt
    rows: NonNegativeInt
    records: dict[str, tuple[int, int]]  # by split: the first and the last that hold its rows

    def __hash__(self) -> int:
        return hash((self.name, self.sha256))


class Archive(_Entry):
    """Which members of an archive an input stands for."""

    exclude: list[str] | None = None  # the globs of --exclude
    # Where the members go to several splits: the split of each member or folder. The longest wins.
    splits: dict[str, str] | None = None
    unlisted: bool | None = None  # too large to list before launch, so names are checked as read


class Input(_Entry):
    """One input file, as it was when it was read."""

    path: str
    split: SplitName
    bytes: int
    modified: float
    source: str | None = None  # the name of its source, in a mixture
    digest: str | None = None  # of its content; format 1 has none
    head: str | None = None  # LENGTH:HASH of its first bytes, decompressed
    unpacked: str | None = None  # BYTES:DIGEST of a compressed file's content
    etag: str | None = None  # from a web server that gives no time
    commit: str | None = None  # of a data set on the Hub, when the file was read
    subfolder: str | None = None  # the first folder below the INPUT that named it, or its split
    below: str | None = None  # its path below the INPUT, where the job takes the column `path`
    dataset: bool | None = None  # it is a file of another dataset, which the build follows
    archive: Archive | None = None
    read_as: str | None = None  # its path in the ledger, where it has moved since
    removed: bool | None = None  # by `remove --file`
    twin: "Input | None" = None  # the second of two aligned files

    @property
    def identity(self) -> tuple[str, str, str, str]:
        return self.path, self.twin.path if self.twin else "", self.split, self.source or ""

    @property
    def files(self) -> "tuple[Input, ...]":
        return (self, self.twin) if self.twin else (self,)


class Removal(_Entry):
    """The rows of earlier builds that a build took out."""

    fate: Gone
    rows: NonNegativeInt
    inputs: list[str] = []  # the paths of those that went whole
    ranges: list[tuple[int, int]] | None = None  # of the replaced rows: the first, and the stop


class Build(_Entry):
    """One run that changed the dataset. No document runs on from one build to the next."""

    id: str
    time: str
    inputs: int  # how many of `Manifest.inputs` it read; builds take them in order
    versions: dict[str, str] | None = None  # by package; format 1 has none
    counts: Counts
    notices: list[str] = []
    starts: dict[str, list[int]] = {}  # by split: its records that begin a new text
    ledger: list[LedgerFile] | None = None  # in row order; None in format 1 and with --no-ledger
    removal: Removal | None = None

    @classmethod
    def now(cls, **fields: Any) -> Self:
        return cls(time=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), **fields)


class TokenizerSpec(_Entry):
    """Enough to load a tokenizer from a dataset's assets."""

    kind: str
    settings: dict[str, Any] = {}


class Manifest(_Entry):
    format_version: int = FORMAT_VERSION
    rules: int = 1  # which of corpusmill's rules made its records: see pipelines/rules.py
    recipe: str
    job: dict[str, Any]  # the options that decide the records, the recipe's among them
    sources: dict[str, str] = {}  # sha256 of the tokenizer's and the options' files, by asset
    code: dict[str, str] | None = None  # digests of the plugins' and functions' source
    tokenizer: TokenizerSpec | None = None
    facts: dict[str, Any] = {}  # what the recipe settled from the whole input
    record_schema: Annotated[Schema, Field(alias="schema"), AfterValidator(_sound)]
    container: str | None = None  # None: TFRecord
    compression: Compression = "none"
    counts: Counts
    builds: Annotated[list[Build], Field(min_length=1)]
    replaced_builds: NonNegativeInt | None = None  # those before `builds`, which were overwritten
    shards: list[Shard]  # in record order within each split
    files: list[StoredFile] = []  # all else that corpusmill wrote: assets, rejects, metadata
    inputs: list[Input]

    @property
    def schema(self) -> Schema:  # type: ignore[override]
        """The manifest's key. A field cannot have this name, which is a method of pydantic's."""
        return self.record_schema

    @property
    def splits(self) -> dict[str, int]:
        """Records in each split."""
        records: dict[str, int] = {}
        for shard in self.shards:
            records[shard.split] = records.get(shard.split, 0) + shard.records
        return records

    @property
    def steps(self) -> list[str]:
        """As NAME or NAME=ARGUMENT, in order: those of each source, then those of the whole job."""
        tables = [*self.job.get("source", ()), self.job]
        return [step for table in tables for step in table.get("step", ())]

    @property
    def ledger(self) -> list[LedgerFile]:
        return [file for build in self.builds for file in build.ledger or ()]

    def inputs_by_build(self) -> list[list[Input]]:
        inputs = iter(self.inputs)
        return [list(islice(inputs, build.inputs)) for build in self.builds]

    def stored(self) -> list[StoredFile]:
        """Every file of the dataset but the manifest."""
        indexes = [shard.index for shard in self.shards if shard.index]
        return [*self.shards, *indexes, *self.files, *self.ledger]

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1, exclude_none=True).encode() + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes, path: str) -> Self:
        fix = "Restore it from a copy, or build the dataset again into a new folder."
        try:
            version = json.loads(data)["format_version"]
            if version > FORMAT_VERSION:
                raise DataError(
                    f"the dataset has format version {version}, and this corpusmill reads up to "
                    f"{FORMAT_VERSION}",
                    "Upgrade corpusmill.",
                    file=path,
                )
            return cls.model_validate_json(data)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            what = f"the manifest is damaged at {place}: {first['msg']}"
            raise DataError(what, fix, file=path) from None
        except (ValueError, KeyError, TypeError, RecursionError):
            what = "the manifest is damaged, or is not corpusmill's"
            raise DataError(what, fix, file=path) from None


def unknown_keys(model: BaseModel, data: bytes) -> list[str]:
    """The keys of the JSON from which `model` was read that writing it again would erase."""
    return list(_missing_keys(json.loads(data), model.model_dump(mode="json"), ""))


def _missing_keys(read: Any, kept: Any, place: str) -> Iterator[str]:
    if isinstance(read, list):
        read, kept = dict(enumerate(read)), dict(enumerate(kept))
    for key, value in read.items():
        if key not in kept:
            yield f"{place}{key}"
        elif isinstance(value, dict | list):
            yield from _missing_keys(value, kept[key], f"{place}{key}.")
