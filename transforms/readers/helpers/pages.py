"""A web page's bytes to its article."""

import codecs
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from corpusmill.schemas.extras import import_extra

# trafilatura can download pages too, and on import it asks for a proxy library.
warnings.filterwarnings("ignore", "SOCKS support in urllib3")
_DEEPEST = 1000  # elements within elements
# What these names mean on the web.
_SUPERSETS = {"gbk": "gb18030", "gb2312": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}


def library(module: str) -> Any:
    return import_extra(module, "crawl", "reading a WARC file")


def decode_page(body: bytes, charset: str | None) -> tuple[str, bool]:
    """The page's text, and whether all its bytes decoded. As in a browser, the rest are U+FFFD.

    Servers often name the wrong charset, so a page that is valid UTF-8 is taken as that.
    """
    if b"\x1b" not in body:  # ISO-2022-JP is valid UTF-8 too
        with suppress(UnicodeDecodeError):
            # A crawler may cut a long page within a character.
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(body)
            if body.isascii() or not text.isascii():
                return text, True
    encodings = library("resiliparse.parse.encoding")
    named = charset and encodings.map_encoding_to_html5(charset, fallback_utf8=False)
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        named = "utf-16"
    encoding = named or encodings.detect_encoding(body, from_html_meta=True)
    if not named and encoding.startswith("utf-16"):  # a <meta> that could be read is not in it
        encoding = "utf-8"
    text = body.decode(_SUPERSETS.get(codecs.lookup(encoding).name, encoding), "replace")
    return text.removeprefix("\ufeff"), "\ufffd" not in text


def _precise(html: str) -> str:
    extract = library("trafilatura").extract
    return extract(html, include_comments=False, favor_precision=True) or ""


def _fast(html: str) -> str:
    extract = library("resiliparse.extract.html2text").extract_plain_text
    tree = library("resiliparse.parse.html").HTMLTree.parse(html)
    # Its time grows with the square of the depth. trafilatura finds no text in such a page either.
    level = [tree.body] if tree.body and html.count("<") > 4 * _DEEPEST else []
    for _ in range(_DEEPEST):
        if not (level := [child for node in level for child in _children(node)]):
            return extract(tree, main_content=True, list_bullets=False, alt_texts=False)
    return ""


def _children(element: Any) -> Iterator[Any]:
    """Iterating over `child_nodes` takes cubic time."""
    child = element.first_element_child
    while child is not None:
        yield child
        child = child.next_element


EXTRACTORS: dict[str, Callable[[str], str]] = {"precise": _precise, "fast": _fast}
