"""The versions of the code on which a build's bytes depend, for its manifest."""

from collections.abc import Iterable
from importlib.metadata import version

from corpusmill import __version__
from corpusmill.schemas.manifest import TokenizerSpec
from corpusmill.transforms.tokenizers import tokenizer_class


def versions(tokenizer: TokenizerSpec | None, libraries: Iterable[str] = ()) -> dict[str, str]:
    """By package: corpusmill, NumPy, whose random numbers shuffle, the tokenizer's library, and
    those `libraries` that decide a row's text or fate."""
    own = tokenizer_class(tokenizer.kind).library if tokenizer else None
    names = sorted({"numpy", *filter(None, [own]), *libraries})
    return {"corpusmill": __version__, **{name: version(name) for name in names}}
