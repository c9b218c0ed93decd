import bz2
import codecs
import gzip
import lzma
import zlib
from itertools import groupby

import pytest
from backports import zstd
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms import readers
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.readers.helpers.encoding import READ_AS_UTF8, decode_text
from tests.transforms.readers import reading as r

STORY = "The café opens early.\nIts bread is warm.\n\n磨坊在河边。\n"
PIECES = ["a", "bc", "é", "磨", "😀", " ", "\t", "\n", "\n", "\n\n", " \n", "\u2028", "long" * 9]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=60).map("".join)
SAVED = st.tuples(st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig"]))
PACKERS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress, zlib.compress]


def texts(data, name="a.txt", cuts=(), **options):
    found = r.rows(data, name, cuts, columns=("text",), **options)
    return [row[0] if len(row) == 1 else row for row in found]


def before_space(text, start):
    place = text.find(" ", start)
    return place if place > 0 else None


@given(TEXTS, SAVED, r.CUTS, r.BATCH_SIZES, st.sampled_from(["line", "paragraph"]))
def test_any_ranges_give_the_documents_of_a_plain_loop(text, saved, cuts, size, document):
    numbered = list(enumerate(text.split("\n"), 1))
    runs = groupby(numbered, lambda pair: bool(pair[1].strip(" \t")))
    groups = [list(group) for filled, group in runs if filled]
    if document == "line":
        groups = [[pair] for group in groups for pair in group]
    data = text.replace("\n", saved[0]).encode(saved[1])
    with r.batch_bytes(size):
        found = texts(data, cuts=cuts, document=document, format="text")
        lines = r.lines(data, cuts=cuts, document=document, format="text")
    assert found == ["\n".join(line for _, line in group) for group in groups]
    assert lines == [group[0][0] for group in groups]


@given(TEXTS, SAVED, r.CUTS, r.BATCH_SIZES, st.booleans())
def test_any_ranges_give_the_same_fragments_of_one_document(text, saved, cuts, size, exact):
    data = text.replace("\n", saved[0]).encode(saved[1])
    options = {"format": "text", "find_cut": before_space, "exact": exact}
    with r.batch_bytes(size):
        whole, made = texts(data, **options), r.batches(data, cuts=cuts, **options)
        assert r.lines(data, cuts=cuts, **options) == r.lines(data, **options)
    assert [each.texts("text")[0] for each in made] == whole
    assert "".join(whole) == (data.decode() if exact else text)
    assert all(fragment.startswith(" ") for fragment in whole[1:])
    assert [each.begins[0] for each in made] == [True] + [False] * (len(made) - 1)
    assert [each.ends[0] for each in made] == [False] * (len(made) - 1) + [True]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_bom_and_any_line_ends_give_the_clean_text(codec, end):
    data = ("\ufeff" + STORY.replace("\n", end)).encode(codec)
    assert texts(data) == [STORY]
    assert decode_text(gzip.compress(data), "words.txt") == STORY


@pytest.mark.parametrize(
    ("name", "codec", "text"),
    [
        ("gbk", "gbk", "磨坊在河边，水车整夜转个不停，村里的人都来这里磨面。\n"),
        ("big5", "big5", "磨坊在河邊，水車整夜轉個不停，村裡的人都來這裡磨麵。\n"),
        ("shift-jis", "cp932", "①水車は川のそばで、一晩中まわりつづけています。\n"),
        ("cp1252", "cp1252", "The café’s crème brûlée costs €4, and it is very good.\n"),
        ("cp1251", "cp1251", "Мельница стоит у реки, и колесо её крутится всю ночь.\n"),
    ],
)
def test_another_encoding_is_suggested_and_never_guessed(name, codec, text):
    data = ("plain\n" + text * 5).encode(codec)
    assert texts(data, encoding=name) == ["plain\n" + text * 5]
    [made] = r.batches(data, format="text")
    assert made.lines[0] == 2
    assert f"--encoding {name}" in made.problems[0].fix
    with pytest.raises(DataError, match="line 2"):
        decode_text(data, "words.txt")


def test_text_that_would_decode_wrongly_is_refused():
    assert "--encoding utf-16-le" in r.refusal(STORY.encode("utf-16-le"))
    assert "valid UTF-8" in r.refusal(STORY.encode(), encoding="cp1252")
    assert texts(codecs.BOM_UTF8 + STORY.encode(), encoding="cp1252") == [STORY]
    with pytest.raises(UsageError, match="no encoding 'hex'"):
        texts(b"a", encoding="hex")


def test_a_file_that_is_plainly_utf8_is_read_so_beside_files_that_are_not():
    data = STORY.encode() * 9
    assert texts(data, encoding="gbk") == [STORY * 9]
    assert r.notes(data, encoding="gbk") == {READ_AS_UTF8: 1}


def test_a_bad_byte_costs_only_its_own_line():
    data = b"one\ntw\xff\nthree"
    assert texts(data, document="line") == ["one", (2, "byte 0xff is not UTF-8"), "three"]
    assert texts(data, document="line", encoding="gbk")[1] == (2, "some bytes are not gb18030")


@pytest.mark.parametrize("pack", PACKERS)
def test_compression_is_told_by_content_and_read_through_every_member(pack):
    data = STORY.encode()
    assert texts(pack(data[:9]) + pack(b"") + pack(data[9:]) + bytes(9), "a") == [STORY]
    assert texts(gzip.compress(pack(data)), "A.TXT.GZ") == [STORY]
    assert not r.splittable(pack(data), document="line")
    assert texts(data, "a.txt.gz") == [STORY]


@pytest.mark.parametrize("pack", PACKERS)
def test_a_compressed_file_cut_anywhere_is_refused(pack):
    one = pack(STORY.encode())
    for size in set(range(2 * len(one))) - {len(one)}:
        if pack is not zlib.compress or size > len(one):
            assert "a.gz: the" in r.refusal((one + one)[:size], "a.gz", skip=True)
    assert "cut short" in r.refusal(one[:-1], "a")
    assert "stream is" in r.refusal(one + b"something else, appended")


def test_text_that_starts_like_a_compressed_stream_is_text():
    for text in ("x^2 + y^2 is a circle", "BZh9 is a password", "PAR1 is a receptor"):
        assert texts(text.encode()) == [text]


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"%PDF-1.7\n", "a PDF file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "not text"),
    ],
)
def test_other_kinds_of_file_are_named(data, kind):
    assert kind in r.refusal(data)


def test_a_row_past_the_limit_is_bad_and_the_rest_is_read(monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 100)
    data = b"one\n" + b"word " * 50 + b"\nthree\n"
    with r.batch_bytes(16):
        first, (line, what), last = texts(data, document="line")
        assert (first, line, last) == ("one", 2, "three")
        assert "longer than the limit" in what
        assert "".join(texts(data, find_cut=before_space)) == data.decode()
        assert "no place to cut" in r.refusal(b"x" * 300, find_cut=before_space)


def aligned(left, right):
    first = r.source(left, "a.de")
    first.twin = r.source(right, "a.en")
    return [row for made in readers.read(first, Reading()) for row in made.objects()]


def test_aligned_files_pair_by_line_however_each_is_saved():
    left = gzip.compress("ei\rns\u2028\n\ndrei\n\n".encode())
    assert aligned(left, "one\r\ntwo\r\nthree".encode("utf-16")) == [
        {"inputs": "ei\rns\u2028", "targets": "one"},
        {"inputs": None, "targets": "two"},
        {"inputs": "drei", "targets": "three"},
    ]
    with pytest.raises(DataError, match=r"a\.de: it has 1 line, and a\.en has 3"):
        aligned(b"eins\n", b"one\ntwo\nthree\n")


def test_the_encoding_of_a_real_word_list_is_suggested(real):
    data = (real / "chinese" / "stopwords_gbk.txt").read_bytes()
    with pytest.raises(DataError, match="--encoding gbk"):
        decode_text(data, "stopwords_gbk.txt")


def test_a_dump_in_xml_is_refused_and_a_document_in_xml_is_not():
    dump = b'<?xml version="1.0"?>\n<mediawiki xmlns="x">\n<page>Mill</page></mediawiki>'
    document = b'<?xml version="1.0"?>\n<project><name>Mill</name></project>'
    for data, name in (dump, "pages.xml"), (gzip.compress(document), "all.xml.gz"):
        assert "--format text" in r.refusal(data, name, columns=("text",))
        assert len(r.rows(data, name, columns=("text",), format="text")) == 1
    assert r.rows(document, "pom.xml", columns=("text",)) == [(document.decode(),)]
