"""What a plugin builds on. docs/extending.md has an example of each kind."""

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Feature, Records, Schema
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.table_batch import TableBatch
from corpusmill.transforms.readers.reader import Reader
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.recipe import Kit, Recipe, Span
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

__all__ = [
    "Batch",
    "Block",
    "Content",
    "DataError",
    "Detokenizer",
    "Feature",
    "Kit",
    "Reader",
    "Reading",
    "Recipe",
    "Records",
    "Schema",
    "Span",
    "TableBatch",
    "Tokenizer",
    "UsageError",
]
