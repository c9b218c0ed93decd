"""What a plugin builds on. docs/extending.md describes each kind."""

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.options import Column
from corpusmill.schemas.schema import Feature, Records, Schema
from corpusmill.transforms.containers.container import Container, OpenShard
from corpusmill.transforms.engine.step import CorpusStep, Drops, RowStep
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.derived import with_column, with_rows
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.table_batch import TableBatch
from corpusmill.transforms.readers.reader import Reader
from corpusmill.transforms.recipes.block import Block, Placement
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import Span
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer, TokenizerOptions

__all__ = [
    "Batch",
    "Block",
    "Column",
    "Container",
    "Content",
    "CorpusStep",
    "DataError",
    "Detokenizer",
    "Drops",
    "Feature",
    "Kit",
    "OpenShard",
    "Placement",
    "Reader",
    "Reading",
    "Recipe",
    "Records",
    "RowStep",
    "Schema",
    "Span",
    "TableBatch",
    "Tokenizer",
    "TokenizerOptions",
    "UsageError",
    "lists",
    "with_column",
    "with_rows",
]
