"""What a plugin builds on. docs/extending.md has an example of each kind."""

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Feature, Records, Schema
from corpusmill.transforms.containers.container import Container, OpenShard
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.table_batch import TableBatch
from corpusmill.transforms.readers.reader import Reader
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.recipe import Kit, Recipe, Span
from corpusmill.transforms.steps.helpers.derived import with_column, with_rows
from corpusmill.transforms.steps.step import CorpusStep, Drops, RowStep
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

__all__ = [
    "Batch",
    "Block",
    "Container",
    "Content",
    "CorpusStep",
    "DataError",
    "Detokenizer",
    "Drops",
    "Feature",
    "Kit",
    "OpenShard",
    "Reader",
    "Reading",
    "Recipe",
    "Records",
    "RowStep",
    "Schema",
    "Span",
    "TableBatch",
    "Tokenizer",
    "UsageError",
    "with_column",
    "with_rows",
]
