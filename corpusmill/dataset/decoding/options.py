"""How a SOURCE is to be read. The commands that read records share these options."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from corpusmill.schemas.options import File, Flag, Options, Repeated

NO_RECIPE = "none"


class SourceOptions(Options):
    split: Annotated[str | None, Flag("NAME")] = Field(None, description="this split alone")
    recipe: Annotated[str | None, Flag("NAME")] = Field(
        None, description="none: the features as they are stored, whatever recipe they fit"
    )
    tokenizer: Annotated[str | None, Flag("T", path=True)] = Field(
        None, description="turn ids into text with this tokenizer; a dataset has its own"
    )
    vocab: File | None = Field(None, description="the words of a word splitter's ids")
    text: Annotated[Repeated, Flag("NAME")] = Field(
        (), description="a feature that holds ids, where its name is not a usual one"
    )
    raw: Annotated[Repeated, Flag("NAME:TYPE[SHAPE]")] = Field(
        (), description="unpack a raw tensor, such as pairs:int64[-1,2] or image:uint8"
    )


class DecodeOptions(SourceOptions):
    to: Annotated[str | None, Flag("FORMAT")] = Field(
        None,
        description="text, jsonl, csv, avro, parquet, or a recipe's own, such as libsvm "
        "(default: by OUT's suffix, else text for lm and ctrl, else jsonl)",
    )
    whole: bool = Field(False, description="whole documents in input order, by the ledger")
    exact: bool = Field(False, description="CSV: put no apostrophe before a formula-like cell")
    on_error: Literal["fail", "skip"] = Field(
        "fail", description="skip goes on after damage, and reports each byte range lost"
    )
    workers: PositiveInt | None = Field(
        None, description="with -o: local processes (default: every core, or none for a small job)"
    )
