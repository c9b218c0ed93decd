"""`train-tokenizer`: reads and curates as a build does, counts words, and merges them by BPE."""

import json
import tempfile
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import regex
from pydantic import Field, model_validator

from corpusmill import storage
from corpusmill.dataset.dataset import has_manifest
from corpusmill.dataset.folder import locked
from corpusmill.pipelines.job import planning
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.removals.kept_out import removals_in
from corpusmill.runners.events import Listener
from corpusmill.runners.launch import Launch
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import WORK, is_train
from corpusmill.schemas.options import Column, Flag, Repeated
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.engine import files
from corpusmill.transforms.engine.materials import fetch_materials
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.word_counts import PATTERNS, RESULT, Counted
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe

TOKENIZER = "tokenizer.json"
# The options of a build that mean something here.
JOB_OPTIONS = (
    *("split", "exclude", "format", "document", "encoding", "sheet", "holdout", "holdout_key"),
    *("dedup", "on_error", "max_rejects", "workers", "part_size", "overwrite", "without"),
)


class Training(Recipe):
    """The options of the tokenizer. As a recipe, it stages each row's text and no more."""

    effort = 2

    text: Column = Field("text", description="the column that holds the text")
    size: int = Field(32_000, le=1 << 20, description="the ids, with 256 bytes and special tokens")
    pattern: Annotated[str, Flag("P")] = Field(
        "gpt4", description="how text is split into words: gpt4, gpt2, or a regular expression"
    )
    special: Annotated[Repeated, Flag("TOKEN")] = Field(
        (), description="a special token; the first ends a text (default: <|endoftext|>)"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.size <= (least := 256 + len(self.specials)):
            raise UsageError(f"--size {self.size} leaves no id for a merge", f"Give over {least}.")
        if min(map(len, self.specials)) < 2:
            raise UsageError("a special token must have two characters or more", "Try <|end|>.")
        try:
            if self.expression.isalnum() or regex.compile(self.expression).fullmatch(""):
                raise regex.error("it is a plain word, or matches nothing at all")
        except regex.error as error:
            what = f"--pattern cannot be {self.pattern!r}: {error}"
            raise UsageError(what, "Give gpt4, gpt2 or a regular expression.") from None
        return self

    @property
    def expression(self) -> str:
        return PATTERNS.get(self.pattern, self.pattern)

    @property
    def specials(self) -> list[str]:
        return list(dict.fromkeys(self.special or ["<|endoftext|>"]))

    def columns(self) -> tuple[str, ...]:
        return (self.text,)

    def text_columns(self) -> tuple[str, ...]:
        return (self.text,)

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        return pa.table({"text": batch.strings(self.text)})

    def record_schema(self, kit: Kit) -> Schema:
        raise NotImplementedError("a tokenizer's training makes no records")

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        raise NotImplementedError("a tokenizer's training makes no records")


class TrainingJob(Job):
    @cached_property
    def layout(self) -> Training:
        extra = self.model_extra or {}
        return Training.checked(
            {name: extra[name] for name in extra.keys() & Training.model_fields}
        )


def train_tokenizer(job: TrainingJob, listener: Listener | None = None) -> tuple[Counted, int]:
    """Writes the tokenizer's folder. Gives what was counted, and the number of ids."""
    launch, folder = Launch(job.beam, job.workers), storage.absolute(job.output)
    launch.check([*(name for _, name in job.split_inputs), job.output])
    if has_manifest(folder):
        raise UsageError("this folder holds a dataset", "Give -o another folder.", file=folder)
    if storage.stat(storage.join(folder, TOKENIZER)) and not job.overwrite:
        raise UsageError("this folder holds a tokenizer", "Add --overwrite.", file=folder)
    with locked(folder):
        inputs = planning.job_inputs(job, [])
        plan = planning.plan_rows(job, [each.split for each in inputs], inputs=inputs)
        if not any(map(is_train, plan.splits)):
            raise UsageError("a tokenizer is trained on train", "Give a plain INPUT.")
        if not plan.corpus_steps:  # which compare train with the other splits
            inputs = [each for each in inputs if is_train(each.split)]
        materials = fetch_materials(job.layout, job.encoding, None, job.steps)
        kit = planning.checked_kit(plan, materials)
        planning.try_first_rows(inputs, plan, kit)
        removals = removals_in(job.without)
        plan = planning.plan_launch(job, plan, inputs, materials, kit, None, launch, removals)
        launch.run(
            partial(_graph, job.layout.expression, plan),
            size=planning.work_size(job, plan, inputs),
            work=plan.work,
            listener=listener,
            modules=planning.outside_modules(job),
        )
        counted = files.load(plan.path(RESULT), Counted)
        vocabulary, merges = _merged(counted, job.layout)
        for name, content in _files(vocabulary, merges, job.layout).items():
            data = json.dumps(content, ensure_ascii=False, indent=1).encode()
            storage.write_bytes(storage.join(folder, name), data, durable=True)
        storage.delete_tree(storage.join(folder, WORK))
    return counted, len(vocabulary)


def _graph(pattern: str, plan: Plan, pipeline: Any) -> None:
    # Beam's import is the launcher's to time.
    from corpusmill.transforms.count_words import CountWords
    from corpusmill.transforms.curate import Curate
    from corpusmill.transforms.read import PlanParts
    from corpusmill.transforms.tokenize import Tokenize

    rows = pipeline | PlanParts(plan) | Tokenize(plan)
    if plan.corpus_steps:
        rows |= Curate(plan, count(1))
    _ = rows | CountWords(pattern, plan)


def _merged(counted: Counted, options: Training) -> tuple[dict[str, int], list[list[str]]]:
    """The vocabulary and the merges, as the trainer of tokenizers 0.23 would give them."""
    import ffbpe

    if not counted.words:
        raise DataError("train has no text", "Check the input and the steps.")
    trainer = ffbpe.BpeTrainer(
        options.specials, initial_alphabet="byte_level", tie_break="smallest_pair_id"
    )
    words: list[tuple[str, int]] = []
    for path in counted.files:
        table = pa.ipc.open_stream(storage.read_bytes(path)).read_all()
        table = table.filter(pc.field("count") >= counted.least)
        words += zip(*(column.to_pylist() for column in table.columns), strict=True)
    trainer.add_words(words)
    del words
    trainer.train(options.size)
    with tempfile.TemporaryDirectory() as scratch:
        vocabulary, merges = Path(scratch, "vocab.json"), Path(scratch, "merges.txt")
        trainer.save_files(vocabulary, merges, format="gpt2")
        pairs = [line.split(" ")[:2] for line in merges.read_text("utf-8").splitlines()]
        return json.loads(vocabulary.read_text("utf-8")), pairs


def _files(
    vocabulary: dict[str, int], merges: list[list[str]], options: Training
) -> dict[str, Any]:
    """The folder's files. TOKENIZER comes last, since it marks the folder as whole."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [
        {"id": n, "content": x, **flags, "special": True} for n, x in enumerate(options.specials)
    ]
    by_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    by_bytes["use_regex"] = False
    split = {"pattern": {"Regex": options.expression}, "behavior": "Isolated", "invert": False}
    return {
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": options.specials[0],
            "clean_up_tokenization_spaces": False,
        },
        TOKENIZER: {
            "version": "1.0",
            **dict.fromkeys(("truncation", "padding", "normalizer", "post_processor")),
            "added_tokens": added,
            "pre_tokenizer": {
                "type": "Sequence",
                "pretokenizers": [{"type": "Split", **split}, by_bytes],
            },
            "decoder": by_bytes,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
        },
    }
