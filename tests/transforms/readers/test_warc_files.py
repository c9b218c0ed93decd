"""WARC files that warcio writes, sound and damaged, and real ones."""

import base64
import binascii
import gzip
import hashlib
import io
import json
import random
import re
import sys
import zipfile
import zlib
from unittest import mock

import apache_beam as beam
import brotli
import pytest
from apache_beam.testing.util import assert_that, equal_to
from backports import zstd
from hypothesis import given
from hypothesis import strategies as st
from warcio import ArchiveIterator, StatusAndHeaders, WARCWriter

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms import ReadRows
from corpusmill.transforms.readers.warc import pages
from tests import jobs
from tests.transforms.readers import reading

FAST = {"options": {"extract": "fast"}}


def record(body, kind="response", status="200 OK", headers=None, url="http://mill.example/"):
    out = io.BytesIO()
    writer, http = WARCWriter(out, gzip=False), None
    if kind == "response":
        listed = list(({"Content-Type": "text/html"} | (headers or {})).items())
        http = StatusAndHeaders(status, listed, protocol="HTTP/1.1")
    made = writer.create_warc_record(
        url, kind, io.BytesIO(body), len(body), "text/plain" * (not http), http_headers=http
    )
    writer.write_record(made)
    return out.getvalue()


def page(text, encoding="utf-8", head=""):
    return f"<html><head>{head}</head><body><p>{text}</p></body></html>".encode(encoding)


def fates(data, name="crawl"):
    """Each row's text, its reason for a drop, or None for a bad row."""
    return [
        None if row in batch.problems else batch.dropped.get(row, text)
        for batch in reading.batches(data, name, **FAST)
        for row, text in enumerate(batch.texts("text"))
    ]


def members(records):
    return b"".join(map(gzip.compress, records))


def zipped(records):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("a.warc.gz", members(records))
    return out.getvalue()


TEXTS = [f"Page {n} of the mill." for n in range(5)]
PAGES = [record(page(text)) for text in TEXTS]


@pytest.mark.parametrize(
    "pack",
    [
        b"".join,
        members,
        zipped,
        lambda records: gzip.compress(b"".join(records)),
        lambda records: gzip.compress(members(records)),
        lambda records: zstd.compress(b"".join(records)),
        lambda records: b"\r\n".join(records)[:-4],
    ],
)
def test_every_record_is_a_row_or_has_a_reason(pack):
    chunk = gzip.compress(page("Packed twice."))
    coded = {"Content-Encoding": "gzip", "Transfer-Encoding": "chunked"}
    cases = [
        (PAGES[0], TEXTS[0]),
        (record(b"A WET file's\r\ntext", "conversion"), "A WET file's\ntext"),
        (record(b"%x\r\n%b\r\n0\r\n\r\n" % (len(chunk), chunk), headers=coded), "Packed twice."),
        (record(b"fetchTimeMs: 3", "metadata"), "not a page"),
        (record(page("Gone."), status="404 Not Found"), "not a page"),
        (
            record(b"%PDF-1.4\r\n\r\n" + PAGES[1], headers={"Content-Type": "application/pdf"}),
            "not a page",
        ),
        (record(page("<script>go()</script>")), "no text"),
        (record(b""), "no text"),
    ]
    with reading.batch_bytes(1000):
        assert fates(pack([data for data, _ in cases])) == [fate for _, fate in cases]


@pytest.mark.parametrize(
    ("text", "encoding", "charset", "head"),
    [
        ("Café “crème”", "cp1252", "ISO-8859-1", ""),
        ("Café “crème”", "utf-8", "ISO-8859-1", ""),
        ("Café “crème”", "utf-8-sig", None, ""),
        ("Café “crème”", "utf-16", None, ""),
        ("磨坊在河边，朱镕基", "gbk", "gb2312", ""),
        ("Мельница у брода", "cp1251", None, '<meta charset="windows-1251">'),
        (
            "Мельница у брода",
            "koi8-r",
            "nonsense",
            '<meta http-equiv="Content-Type" content="text/html; charset=koi8-r">',
        ),
        ("水車小屋です", "iso-2022-jp", "iso-2022-jp", ""),
        ("水車小屋①です", "cp932", "Shift_JIS", ""),
        ("물레방아 똠", "cp949", "euc-kr", ""),
    ],
)
def test_a_page_is_read_in_its_encoding(text, encoding, charset, head):
    headers = {"Content-Type": f"text/html; charset={charset}"} if charset else {}
    assert fates(record(page(text, encoding, head), headers=headers)) == [text]


def test_undecodable_bytes_are_noted():
    data = record(
        page("Café au lait", "cp1252"), headers={"Content-Type": "text/html; charset=utf-8"}
    )
    assert reading.notes(data, **FAST) == {"pages with undecodable bytes": 1}


@pytest.mark.parametrize("pack", [b"".join, members])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data.replace(b"Content-Length: ", b"Content-Length: 1"),
        lambda data: data.replace(b"Content-Length: ", b"Content-Length: 999999999"),
        lambda data: data.replace(b"Content-Length: ", b"Content-Length: x"),
        lambda data: data.replace(b"of the", b"of all the"),
        lambda data: data.replace(b"mill.<", b"hill.<"),
        lambda data: data.replace(b"WARC/1.0", b"W#RC/1.0"),
        lambda data: data[:-30],
        lambda data: data[:60],
    ],
)
def test_a_damaged_record_costs_no_other(pack, damage):
    assert fates(pack([*PAGES[:2], damage(PAGES[2]), *PAGES[3:]])) == [*TEXTS[:2], None, *TEXTS[3:]]


@given(st.integers(0, 4), st.integers(10, 200), st.booleans())
def test_a_damaged_gzip_member_costs_no_other(number, place, cut):
    packed = list(map(gzip.compress, PAGES))
    member = packed[number]
    packed[number] = member[:place] + (
        b"" if cut else bytes([member[place] ^ 85]) + member[place + 1 :]
    )
    wanted = [None if n == number else text for n, text in enumerate(TEXTS)]
    assert fates(b"".join(packed), "a.warc.gz") == wanted


def test_damage_that_hides_many_records_fails_the_file():
    with pytest.raises(DataError, match="cut short, and does not hold each record by itself"):
        fates(gzip.compress(b"".join(PAGES))[:-20])


def test_a_large_page_is_a_bad_row_and_a_large_video_is_not_a_page():
    noise, bomb = random.Random(0).randbytes(200_000), gzip.compress(page("a " * 100_000))
    large = [
        record(noise, headers={"Content-Type": "video/mp4"}),
        record(noise),
        record(bomb, headers={"Content-Encoding": "gzip"}),
    ]
    with mock.patch.object(limits, "PAGE_BYTES", 100_000):
        assert fates(members([*large, PAGES[0]])) == ["not a page", None, None, TEXTS[0]]


def test_a_page_that_nests_without_end_has_no_text():
    wide, deep = page("<br>" * 5000 + "Wide."), page("<div>" * 5000 + "Deep.")
    assert fates(record(wide) + record(deep)) == ["Wide.", "no text"]


def test_a_batch_that_is_passed_over_is_not_extracted():
    extract = mock.Mock(return_value="text")
    with mock.patch.dict(pages.EXTRACTORS, fast=extract), reading.batch_bytes(1):
        found = reading.batches(members(PAGES), **FAST)
        assert found[3].texts("text") == ["text"]
    assert extract.call_count == 1


def test_a_build_names_a_damaged_record_or_sets_it_aside(tmp_path):
    (path := tmp_path / "a.warc").write_bytes(PAGES[0] + PAGES[1][:-30] + PAGES[2])
    options = {"tokenizer": "bytes", "extract": "fast"}
    with pytest.raises(DataError, match=r"a\.warc, line 2: the WARC record is damaged"):
        jobs.build(tmp_path, "lm", path, **options)
    dataset = jobs.build(tmp_path, "lm", path, on_error="skip", **options)
    assert [row["text"] for row in jobs.rows(dataset)] == [TEXTS[0], TEXTS[2]]
    assert dataset.manifest.counts.rows_dropped == {"bad row": 1}


def test_a_missing_library_names_the_extra():
    missing = mock.patch.dict(sys.modules, {"fastwarc.warc": None})
    with missing, pytest.raises(UsageError, match=r"corpusmill\[crawl\]"):
        fates(PAGES[0])


@pytest.mark.parametrize(
    "name",
    [
        "whirlwind.warc.gz",
        "whirlwind.warc.wet.gz",
        "dolma_sample.warc.gz",
        "warcio_example.warc.gz",
    ],
)
def test_real_files_have_the_records_that_warcio_finds(real, name):
    data = (real / "web" / name).read_bytes()
    wanted = [
        [
            each.rec_headers.get(key, "").strip("<>")
            for key in ("WARC-Target-URI", "WARC-Date", "WARC-Record-ID")
        ]
        for each in ArchiveIterator(io.BytesIO(data))
    ]
    found = reading.rows(data, name, **FAST)
    assert [[row["url"], row["date"], row["id"]] for row in found] == wanted
    assert any(row["text"] for row in found)


def test_the_precise_extractor_leaves_out_what_surrounds_an_article(real):
    name, truth = next(iter(json.loads((real / "web/pages_truth.json").read_text()).items()))
    [row] = reading.rows(record(gzip.decompress((real / f"web/pages/{name}.html.gz").read_bytes())))
    assert row["text"].startswith(truth["articleBody"][:25])
    assert len(row["text"]) == pytest.approx(len(truth["articleBody"]), rel=0.1)


def test_read_rows_gives_only_the_pages(tmp_path):
    (path := tmp_path / "a.wet").write_bytes(
        record(b"software: mill", "warcinfo") + record(b"A page.", "conversion")
    )
    with beam.Pipeline("FnApiRunner") as pipeline:
        texts = pipeline | ReadRows(path) | beam.Map(lambda row: row["text"])
        assert_that(texts, equal_to(["A page."]))


BODY = page(TEXTS[0])


def chunked(body):
    return b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


@pytest.mark.parametrize(
    ("coding", "transfer", "body"),
    [
        ("gzip", "", BODY),
        ("br", "chunked", BODY),
        ("deflate", "", BODY),
        ("none", "", BODY),
        ("UTF-8", "", BODY),
        ("x-gzip", "", gzip.compress(BODY)),
        ("GZIP", "chunked", chunked(gzip.compress(BODY))),
        ("gzip", "", gzip.compress(BODY)[:-6]),
        ("deflate", "", zlib.compress(BODY)),
        ("deflate", "", zlib.compress(BODY, wbits=-15)),
        ("br", "", brotli.compress(BODY)),
        ("zstd", "", zstd.compress(BODY)),
        ("", "chunked", chunked(BODY + b" " * 40)[:-30]),
    ],
    ids=range(13),
)
def test_a_page_is_read_however_its_codings_were_stored(coding, transfer, body):
    headers = {"Content-Encoding": coding, "Transfer-Encoding": transfer}
    assert fates(record(body, headers={k: v for k, v in headers.items() if v})) == TEXTS[:1]


@pytest.mark.parametrize(
    ("label", "data", "text"),
    [
        ("big5", b"\xf9\xd8\xad\xb1\xa3\xe1\xa4\xa4\x88\x40\xa4\xa4", "裏面€中㇀中"),
        ("euc-jp", b"\xad\xa1\xc6\xfc\xfc\xe2\xcb\xdc\xa9\xa1\xcb\xdc", "①日髙本\ufffd本"),
        ("iso-2022-jp", b"\x1b$B-!F|\x1b(B", "①日"),
        ("shift_jis", b"\x87\x40\x93\xfa", "①日"),
        ("tis-620", b"\x93\xa1\x94", "“ก”"),
        ("iso-8859-9", b"\x93\xf0\x94", "“ğ”"),
        ("latin1", b"\x93\xe9\x94", "“é”"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isascii() else "",
)
def test_a_label_means_what_it_means_to_a_browser(label, data, text):
    meta = f'<meta charset="{label}">'
    assert pages.decode_page(data, label)[0] == text
    assert pages.decode_page(meta.encode() + data, None)[0] == meta + text


@pytest.mark.parametrize("label", ["SHA-1", "sha-256", "sha512", "MD5"])
@pytest.mark.parametrize("spell", [base64.b32encode, base64.b64encode, binascii.hexlify])
def test_a_digest_is_checked_however_it_is_spelt(label, spell):
    block = PAGES[0].partition(b"\r\n\r\n")[2][:-4]
    digest = spell(hashlib.new(label.replace("-", "").lower(), block).digest())
    data = re.sub(rb"(?<=Block-Digest: )\S+", label.encode() + b":" + digest, PAGES[0])
    assert fates(data + data.replace(b"Page 0", b"Page 1")) == [TEXTS[0], None]


def test_a_zstd_dictionary_is_refused_for_what_it_is():
    data = b"\x5d\x2a\x4d\x18\x04\0\0\0mill" + zstd.compress(PAGES[0])
    assert "zstd dictionary" in reading.refusal(data, "a.warc.zst")
