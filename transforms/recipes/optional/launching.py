"""What a job needs to know of its recipe before it starts."""

from typing import ClassVar, Self

from pydantic import model_validator

from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.recipes.contract import Contract
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions


class Launching(Contract):
    """Says which tokenizer and files to fetch, and checks the options against them."""

    # What to try when the input makes no record.
    too_short: ClassVar[str] = "Check that the input holds rows."

    # Its work for each byte of input, beside lm's. A job of little work gets no worker processes.
    effort: ClassVar[int] = 1
    container: ClassVar[str | None] = None  # its default, where that is not TFRecord
    heeds_folders: ClassVar[bool] = False  # its records may depend on `Batch.subfolder`

    # Where a tokenizer is needed: what to say if none is given.
    tokenizer_advice: ClassVar[str | None] = None

    @model_validator(mode="after")
    def _has_tokenizer(self) -> Self:
        if self.tokenizer_advice and not self.tokenizer_options():
            raise UsageError("--tokenizer is needed", self.tokenizer_advice)
        return self

    def tokenizer_options(self) -> TokenizerOptions | None:
        return self if isinstance(self, TokenizerOptions) and self.tokenizer else None

    def reserved_words(self) -> tuple[str, ...]:
        """What a word vocabulary holds after padding and unknown."""
        return ()

    def companions(self) -> tuple[str, ...]:
        """Files that come into `Kit.assets` if they stand beside the tokenizer."""
        return ()

    def option_files(self) -> dict[str, str]:
        """Text files that options name, by the name they get in `Kit.assets`, as clean UTF-8."""
        return {}

    def check(self, kit: Kit) -> None:
        """Raises where the options do not suit the tokenizer or the option files."""
