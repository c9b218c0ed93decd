"""A web page's bytes to its article."""

import codecs
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from corpusmill.schemas import limits
from corpusmill.schemas.extras import import_extra

# trafilatura can download pages too, and on import it asks for a proxy library.
warnings.filterwarnings("ignore", "SOCKS support in urllib3")
_DEEPEST = 1000  # elements within elements
# What these names mean to a browser, by WHATWG's Encoding Standard.
_SUPERSETS = {
    **dict.fromkeys(("gbk", "gb2312"), "gb18030"),
    **dict.fromkeys(("iso8859-11", "tis-620"), "cp874"),
    **{"big5": "big5hkscs", "euc_kr": "cp949", "iso8859-9": "cp1254", "shift_jis": "cp932"},
    "iso2022_jp": "iso2022_jp_ext",
}


def _as_a_browser(error: UnicodeError) -> tuple[str, int]:
    """A browser's Big5 and JIS tables have Windows' characters too, which Python's lack."""
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.start + 2]
    if error.encoding.startswith("iso2022") and error.end - error.start == 2:
        pair = bytes(byte | 0x80 for byte in pair)
    if len(pair) < 2 or min(pair) < 0xA1 or not error.encoding.startswith(("big5", "euc", "iso2")):
        return "\ufffd", error.end
    codec = "cp950"
    if error.encoding != "big5hkscs":  # the same place in Shift JIS
        lead, trail = divmod((pair[0] - 0xA1) * 94 + pair[1] - 0xA1, 188)
        pair = bytes([lead + (0x81 if lead < 0x1F else 0xC1), trail + 0x40 + (trail >= 0x3F)])
        codec = "cp932"
    return pair.decode(codec, "replace")[0], error.start + 2


codecs.register_error("corpusmill.browser", _as_a_browser)


def library(module: str) -> Any:
    return import_extra(module, "crawl", "reading a WARC file")


def sent_body(stored: bytes, headers: Any) -> bytes:
    """A response's body without HTTP's codings, up to one byte past the limit on a page.

    Many crawlers store the body decoded, and leave the headers that say it is not.
    """
    if "chunked" in headers.get("Transfer-Encoding", "").lower():
        stored = library("warcio.bufferedreaders").ChunkedDataReader(io.BytesIO(stored)).read()
    if not (coding := headers.get("Content-Encoding")):
        return stored
    urllib3 = library("urllib3")
    coded = {"Content-Encoding": coding}
    response = urllib3.HTTPResponse(io.BytesIO(stored), coded, preload_content=False)
    try:
        return response.read(limits.PAGE_BYTES + 1)
    except urllib3.exceptions.DecodeError:
        if b"<" not in stored[:1024] or b"\0" in stored[:1024]:
            raise ValueError(f"its body is not sound {coding} data") from None
        return stored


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
    text = body.decode(_SUPERSETS.get(codecs.lookup(encoding).name, encoding), "corpusmill.browser")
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
