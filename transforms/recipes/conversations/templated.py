"""What chat and preference share: the model's template, and conversations as located ids."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Self, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import TokenizerSpec
from corpusmill.schemas.options import File, Flag, Repeated
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.recipes.conversations import forms, template
from corpusmill.transforms.recipes.conversations.forms import Conversation
from corpusmill.transforms.recipes.conversations.joints import Parser, learn_joints
from corpusmill.transforms.recipes.conversations.template import Rendered, Template
from corpusmill.transforms.recipes.conversations.tokens import ESCAPE, SpecialTokens
from corpusmill.transforms.recipes.helpers.sequences import TOO_LONG, TRUNCATED_ROWS
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

T = TypeVar("T")
TEMPLATE = "chat_template.jinja"
_TOOL_TEMPLATE = "additional_chat_templates/tool_use.jinja"
# Where transformers keeps a template and its variables. A later file overrides an earlier one.
_SETTINGS = ("special_tokens_map.json", "chat_template.json", "tokenizer_config.json")
_ADVICE = {
    template.UNTRAINED_REASONING: "The reasoning of {:,} turns is not trained: the template's "
    "generation prompt turns thinking off. Try --template-variable enable_thinking=true.",
    template.NO_END: "{:,} of the assistant's turns end in no special token, so they may not teach "
    "the model to stop. Check that the template is this tokenizer's, and see corpusmill head.",
}


class Renderer:
    """A model's templates, with its tokenizer."""

    def __init__(
        self, sources: Mapping[str, str], variables: Mapping[str, Any], special: SpecialTokens
    ) -> None:
        self.special, self._sources, self._variables = special, sources, variables
        self._made = lru_cache(maxsize=64)(self._make)
        self.template = self._made("default", b"null")

    def _make(self, name: str, own: bytes) -> Template:
        variables = {**self._variables, **(msgspec.json.decode(own) or {})}
        return Template(self._sources[name], variables, self.special.pattern)

    def _render(self, conversation: Conversation) -> Rendered:
        name = "tool_use" if conversation.tools and "tool_use" in self._sources else "default"
        return self._made(name, as_json(conversation.variables)).render(conversation)

    def render(self, conversation: Conversation, *, escape: bool) -> Rendered:
        """With `escape`, a special token that the conversation spells will stay text."""
        rendered = self._render(conversation)
        if not (escape and self.special.is_spelt_in(as_json(conversation))):
            return rendered
        escaped = self.special.escaped(
            [conversation.messages, conversation.tools, conversation.variables]
        )
        result = self._render(Conversation(escaped[0], escaped[1], escaped[2], conversation.given))
        if result.text.replace(ESCAPE, "") != rendered.text:
            raise DataError(
                "a message spells a special token that the chat template acts on",
                "Add --parse-special-tokens if such text is meant as the token.",
            )
        return result

    def tokenize(
        self, batch: Batch, texts: list[str], places: Sequence[Sequence[int]]
    ) -> tuple[pa.LargeListArray, np.ndarray]:
        """The ids of a text for each row, and `SpecialTokens.locate` of the places."""
        ids = self.special.encode(texts, batch.counts)
        located, unsound = self.special.locate(texts, ids, places)
        for row in np.flatnonzero(unsound).tolist():
            what = "the tokenizer does not keep the template's special tokens apart from this text"
            batch.reject(row, what, "Check that the template is this tokenizer's.")
        return ids, located


class Templated(Recipe, TokenizerOptions):
    cannot_remove = None
    effort = 4

    chat_template: File | None = Field(None, description="a Jinja file (default: the model's own)")
    template_variable: Annotated[Repeated, Flag("NAME=VALUE")] = Field(
        (), description="a variable for the template, such as enable_thinking=false"
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.tokenizer:
            fix = "Name the model, such as --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct."
            raise UsageError("--tokenizer is needed", fix)
        for given in self.template_variable:
            if "=" not in given or not given.partition("=")[0].isidentifier():
                raise UsageError(f"--template-variable cannot be {given!r}", "Write NAME=VALUE.")
        return self

    def companions(self) -> tuple[str, ...]:
        return (TEMPLATE, _TOOL_TEMPLATE, *_SETTINGS)

    def option_files(self) -> dict[str, str]:
        return {TEMPLATE: self.chat_template} if self.chat_template else {}

    def check(self, kit: Kit) -> None:
        if "parse_special_tokens" not in kit.tokenizer.takes:
            what = f"the tokenizer {self.tokenizer} has no special tokens for a chat template"
            raise UsageError(what, "Give the tokenizer of the model that is to be trained.")
        self.renderer(kit).template.check()

    def reading(self, reading: Reading) -> Reading:
        return replace(reading, columns=())  # which columns a row needs depends on its form

    def sources(self, kit: Kit) -> dict[str, str]:
        """The templates by name: "default", and perhaps "tool_use"."""
        given = None if self.chat_template else _settings(kit).get("chat_template")
        sources = {"default": given} if isinstance(given, str) else {}
        with suppress(TypeError, KeyError):
            sources = sources or {each["name"]: each["template"] for each in given or ()}
        for name, file in ("default", TEMPLATE), ("tool_use", _TOOL_TEMPLATE):
            if file in kit.assets and (name == "default" or not self.chat_template):
                sources[name] = kit.assets[file].decode("utf-8-sig", errors="replace")
        return sources

    def renderer(self, kit: Kit) -> Renderer:
        sources = self.sources(kit)
        if not isinstance(sources.get("default"), str):
            raise UsageError(
                f"{self.tokenizer} has no chat template",
                "Name the model's chat or instruct variant, or give --chat-template FILE.",
            )
        if isinstance(_value(sources["default"]), dict):
            fix = "Give a file of Jinja alone. A model's folder goes with --tokenizer."
            raise UsageError("this is JSON, not a chat template", fix, file=self.chat_template)
        tokenizer, variables = kit.tokenizer, {}
        if tokenizer.eos is not None:
            variables["eos_token"] = tokenizer.piece(tokenizer.eos)
        settings = _settings(kit)
        extra = (settings.get(x) for x in ("extra_special_tokens", "model_specific_special_tokens"))
        named = {name: each for name, each in settings.items() if name.endswith("_token")}
        for name, token in (
            x for some in (named, *extra) if isinstance(some, dict) for x in some.items()
        ):
            token = token.get("content") if isinstance(token, dict) else token
            if isinstance(token, str):
                variables.setdefault(name, token)
        for name, _, value in (given.partition("=") for given in self.template_variable):
            variables[name] = _value(value)
        return _renderer(as_json([sources, variables]), self.special(kit))

    def special(self, kit: Kit) -> SpecialTokens:
        assert kit.spec
        file = kit.assets.get("tokenizer.json")
        files = [("tokenizer.json", file)] if file else kit.assets.items()
        return _special(kit.spec.model_dump_json(), tuple(files))

    @abstractmethod
    def read_row(self, row: dict[str, Any]) -> Any:
        """What one of the batch's objects holds. Raises DataError for a bad row."""

    def parsed(self, batch: Batch) -> list[Any]:
        """`read_row` of each row, or None for a bad one."""
        if batch.parsed is None:
            rows = batch.objects()
            if batch.form == "typed":
                rows = [{name: forms.without_nulls(x) for name, x in row.items()} for row in rows]
            batch.parsed = self.each_row(batch, self.read_row, rows)
        return batch.parsed

    def identity(self, batch: Batch) -> Sequence[bytes]:
        return list(map(as_json, self.parsed(batch)))

    def each_row(self, batch: Batch, work: Callable[[Any], T], rows: list[Any]) -> list[T | None]:
        """`work` for each of `rows`. A DataError makes the row bad."""
        done: list[T | None] = []
        for number, row in enumerate(rows):
            try:
                done.append(None if number in batch.problems else work(row))
            except DataError as error:
                batch.reject(number, error.what, error.fix)
                done.append(None)
        return done

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        renderer = self.renderer(kit)
        return {"joints": learn_joints(renderer.template, renderer.special)}

    def assets(self, kit: Kit) -> dict[str, bytes]:
        source = None if TEMPLATE in kit.assets else self.sources(kit).get("default")
        return {TEMPLATE: source.encode()} if source else {}

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        notices = [text.format(counts.notes[n]) for n, text in _ADVICE.items() if n in counts.notes]
        long = counts.notes.get(TRUNCATED_ROWS, 0) + counts.rows_dropped.get(TOO_LONG, 0)
        if long * 20 > counts.rows_read:
            what = f"{long:,} of {counts.rows_read:,} rows are longer than --length"
            notices.append(f"{what}. A greater length keeps them whole.")
        return notices

    def parse(self, ids: pa.LargeListArray, kit: Kit) -> list[list[forms.Message]]:
        return list(map(Parser(kit.facts.get("joints")).messages, self.special(kit).decode(ids)))


def as_json(value: Any) -> bytes:
    return msgspec.json.encode(value)


def _value(text: str) -> Any:
    """As JSON, where it is that."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text.lower() if text in ("True", "False") else text)
    return text


def _settings(kit: Kit) -> dict[str, Any]:
    files = (_parsed(kit.assets[name]) for name in _SETTINGS if name in kit.assets)
    return {name: value for file in files for name, value in file.items() if value is not None}


@lru_cache(maxsize=8)
def _parsed(data: bytes) -> dict[str, Any]:
    settings = _value(data.decode("utf-8-sig", errors="replace"))
    if not isinstance(settings, dict):
        raise DataError("a JSON file beside the tokenizer is damaged", "Mend or remove it.")
    return settings


@lru_cache(maxsize=4)
def _special(spec: str, files: tuple[tuple[str, bytes], ...]) -> SpecialTokens:
    return SpecialTokens(TokenizerSpec.model_validate_json(spec), dict(files))


@lru_cache(maxsize=4)
def _renderer(given: bytes, special: SpecialTokens) -> Renderer:
    sources, variables = msgspec.json.decode(given)
    return Renderer(sources, variables, special)
