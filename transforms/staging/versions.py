"""The versions of the code on which a build's bytes depend, for its manifest."""

from importlib.metadata import version

from corpusmill import __version__
from corpusmill.schemas.manifest import TokenizerSpec
from corpusmill.transforms.tokenizers import tokenizer_class


def versions(tokenizer: TokenizerSpec | None) -> dict[str, str]:
    """By package: corpusmill, NumPy, whose random numbers shuffle, and the tokenizer's library."""
    found = {"corpusmill": __version__, "numpy": version("numpy")}
    if tokenizer and (library := tokenizer_class(tokenizer.kind).library):
        found[library] = version(library)
    return found
