"""What a plugin builds on. docs/extending.md has an example of each kind."""

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Feature, Records, Schema
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.recipe import Kit, Recipe, Span
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

__all__ = [
    "Batch",
    "Block",
    "DataError",
    "Detokenizer",
    "Feature",
    "Kit",
    "Recipe",
    "Records",
    "Schema",
    "Span",
    "Tokenizer",
    "UsageError",
]
