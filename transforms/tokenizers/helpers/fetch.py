"""From what --tokenizer says to a kind of tokenizer and its files."""

from dataclasses import replace

from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.schemas.manifest import TokenizerSpec
from corpusmill.schemas.options import flag
from corpusmill.transforms.tokenizers import KINDS, is_builtin, is_hub_name, tokenizer_class
from corpusmill.transforms.tokenizers.helpers.hub import HubFiles
from corpusmill.transforms.tokenizers.helpers.request import Request
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

# What a model's folder or repository may call its tokenizer, best first.
_MODEL_FILES = (
    "tokenizer.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "vocab.txt",
)
_CHOICES = f"--tokenizer takes {TokenizerOptions.model_fields['tokenizer'].description}."


def fetch(request: Request) -> tuple[TokenizerSpec, dict[str, bytes]]:
    name = request.options.tokenizer
    if not name:
        raise UsageError("no tokenizer was given", _CHOICES)
    prefix, _, rest = name.partition(":")
    if is_builtin(name):
        kind = name
    elif prefix in KINDS and KINDS[prefix][1] == "prefix":
        kind, request = prefix, replace(request, path=rest)
    else:
        request = _from_hub(request, name) if is_hub_name(name) else _from_path(request, name)
        kind = _recognise(request)
    _check_options(request.options, kind)
    settings, assets = tokenizer_class(kind).fetch(request)
    return TokenizerSpec(kind=kind, settings=settings), assets


def _in_folder(request: Request, folder: str) -> Request | None:
    for name in _MODEL_FILES:
        path = f"{folder.rstrip('/')}/{name}"
        if (data := request.find(path)) is not None:
            return replace(request, path=path, data=data)
    return None


def _from_hub(request: Request, name: str) -> Request:
    if found := _in_folder(replace(request, read=HubFiles(name).read), name):
        return found
    raise UsageError(
        f"{name!r} is not a local path, and Hugging Face gave no tokenizer of that name",
        f"{_nearest(name)}Check the spelling; a private or gated model needs HF_TOKEN. {_CHOICES}",
    )


def _from_path(request: Request, path: str) -> Request:
    if (data := request.find(path)) is not None:
        return replace(request, path=path, data=data)
    if found := _in_folder(request, path):
        return found
    if request.find(f"{path.rstrip('/')}/codes") is not None:
        raise UsageError("this folder holds fastBPE's files", f"Write fastbpe:{path}.", file=path)
    what = "there is no such file, nor a folder with a tokenizer in it"
    raise UsageError(what, _nearest(path) + _CHOICES, file=path)


def _nearest(name: str) -> str:
    return suggest(name.lower(), filter(is_builtin, KINDS))


def _recognise(request: Request) -> str:
    what = "this file is no tokenizer that corpusmill knows"
    try:
        for kind, (_, named_by) in KINDS.items():
            if named_by == "file" and tokenizer_class(kind).recognises(request):
                return kind
    except DataError as error:
        what += f" (read as a vocabulary, {error.what})"
    raise DataError(
        what,
        f"{_CHOICES} A plain list of words goes with a word splitter, as --vocab.",
        file=request.path,
    )


def _check_options(options: TokenizerOptions, kind: str) -> None:
    for name, field in TokenizerOptions.model_fields.items():
        given = name != "tokenizer" and getattr(options, name) != field.default
        if given and name not in tokenizer_class(kind).takes:
            suited = [other for other in KINDS if name in tokenizer_class(other).takes]
            raise UsageError(
                f"{flag(name)} does not apply to a {kind} tokenizer",
                f"Leave it out. It is for these: {', '.join(suited)}.",
            )
