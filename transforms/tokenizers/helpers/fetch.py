"""From what --tokenizer says to a kind of tokenizer and its files."""

from dataclasses import replace

from corpusmill.registry import Registry
from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.schemas.manifest import TokenizerSpec
from corpusmill.schemas.options import flag
from corpusmill.transforms.tokenizers.helpers.hub import HubFiles, is_repository
from corpusmill.transforms.tokenizers.helpers.request import Request, TokenizerOptions
from corpusmill.transforms.tokenizers.helpers.special import SIDES
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

Kinds = Registry[type[Tokenizer]]
# What a model's folder or repository may call its tokenizer, best first.
_MODEL_FILES = (
    "tokenizer.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "vocab.txt",
    "vocab.json",
)
_CHOICES = f"--tokenizer takes {TokenizerOptions.model_fields['tokenizer'].description}."


def fetch(
    request: Request, kinds: Kinds, companions: tuple[str, ...]
) -> tuple[TokenizerSpec, dict[str, bytes]]:
    name, origin = request.options.tokenizer, {}
    if not name:
        raise UsageError("no tokenizer was given", _CHOICES)
    kind, colon, path = name.partition(":")
    if kind in kinds and kinds.load(kind).named_by == ("prefix" if colon else "name"):
        request = replace(request, path=path)
    else:
        hub = HubFiles(name) if is_repository(name, kinds) else None
        request = _find_file(request, name, hub, kinds)
        kind, origin = _recognise(request, kinds), {"commit": hub.revision} if hub else {}
    _check_options(request.options, kind, kinds)
    settings, assets = kinds.load(kind).fetch(request)
    if request.options.no_special_tokens:
        settings = {key: value for key, value in settings.items() if key not in SIDES}
    for companion in companions if request.data else ():
        if (data := request.beside(companion)) is not None:
            assets[companion] = data
    return TokenizerSpec(kind=kind, settings=settings | origin), assets


def _find_file(request: Request, name: str, hub: HubFiles | None, kinds: Kinds) -> Request:
    request, folder = replace(request, read=hub.read) if hub else request, name.rstrip("/")
    for path in [*([] if hub else [name]), *(f"{folder}/{file}" for file in _MODEL_FILES)]:
        if (data := request.find(path)) is not None:
            return replace(request, path=path, data=data)
    near = suggest(name.lower(), [kind for kind in kinds if kinds.load(kind).named_by == "name"])
    if hub:
        raise UsageError(
            f"{name!r} is not a local path, and Hugging Face gave no tokenizer of that name",
            f"{near}Check the spelling; a private or gated model needs HF_TOKEN. {_CHOICES}",
        )
    if request.find(f"{folder}/codes") is not None:
        raise UsageError("this folder holds fastBPE's files", f"Write fastbpe:{name}.", file=name)
    what = f"there is no such file, nor a folder with one of {', '.join(_MODEL_FILES)}"
    raise UsageError(what, near + _CHOICES, file=name)


def _recognise(request: Request, kinds: Kinds) -> str:
    what = "this file is no tokenizer that corpusmill knows"
    for kind in kinds:
        try:
            if kinds.load(kind).recognises(request):
                return kind
        except DataError as error:  # it is not text, which a later kind may not mind
            what = f"{what.partition(' (')[0]} (read as a vocabulary, {error.what})"
    fix = f"{_CHOICES} A plain list of words goes with a word splitter, as --vocab."
    raise DataError(what, fix, file=request.path)


def _check_options(options: TokenizerOptions, kind: str, kinds: Kinds) -> None:
    for name, field in TokenizerOptions.model_fields.items():
        given = (
            name not in ("tokenizer", "no_special_tokens")
            and getattr(options, name) != field.default
        )
        if given and name not in kinds.load(kind).takes:
            suited = [other for other in kinds if name in kinds.load(other).takes]
            raise UsageError(
                f"{flag(name)} does not apply to a {kind} tokenizer",
                f"Leave it out. It is for these: {', '.join(suited)}.",
            )
