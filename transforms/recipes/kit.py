"""What a recipe works with, beside its options."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import msgspec

from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.schemas.manifest import TokenizerSpec
from corpusmill.transforms.tokenizers import load_tokenizer
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

T = TypeVar("T")

LIKE = "like"  # a fact: the others are another dataset's, and rows may lack a label
KEPT = "kept"  # a fact: the types of the columns of --keep


@dataclass(frozen=True)
class Kit:
    """The context that a recipe's methods are given: the tokenizer, the assets and the facts."""

    spec: TokenizerSpec | None = None
    assets: Mapping[str, bytes] = field(default_factory=dict)
    # What `settle` has found of the dataset so far. While a build reads its rows, that is what the
    # earlier builds found, and so nothing in a first build.
    facts: Mapping[str, Any] = field(default_factory=dict)
    splits: tuple[str, ...] = ()  # in the order of first mention
    document: str = "file"  # the job's --document

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if self.spec is None:
            raise UsageError("no tokenizer was given", "Add --tokenizer.")
        return load_tokenizer(self.spec, self.assets)

    def token_id(self, token: str, what: str) -> int:
        """The id of a token that an option names. `what` is for the error."""
        number = self.tokenizer.token_id(token)
        if number is None:
            stem = token.lower()[:3]
            near = (piece for piece in self.tokenizer.pieces() if stem in piece[:4].lower())
            raise UsageError(
                f"{what} {token!r} is not in the vocabulary",
                f"{suggest(token, near)}It must be one token, spelt as it is there.",
            )
        return number

    def knowing(self, facts: Mapping[str, Any], assets: Mapping[str, bytes]) -> Self:
        kit = replace(self, facts=facts, assets=assets)
        loaded = vars(self).get("tokenizer")
        if loaded and not loaded.splits_words:  # only a word splitter changes, with its vocabulary
            vars(kit)["tokenizer"] = loaded
        return kit


def read_facts(stored: Any, kind: type[T], noun: str) -> T:
    """Some of a manifest's facts, as that type. `noun` names them in the error."""
    try:
        return msgspec.convert(stored, kind)
    except msgspec.ValidationError as error:
        what = f"the manifest's {noun} are damaged: {error}"
        raise DataError(what, "Restore the manifest from a copy.") from None


def lent_facts(facts: Mapping[str, Any]) -> dict[str, Any]:
    """A dataset's facts, for rows that are to be encoded as its own were: see --like."""
    return {name: fact for name, fact in facts.items() if name != KEPT} | {LIKE: True}
