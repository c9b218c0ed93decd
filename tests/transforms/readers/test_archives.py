import gzip
import io
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas.errors import DataError
from tests import jobs
from tests.transforms.readers import reading as r


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def tarred(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            if data is None:
                info.type, info.linkname = tarfile.SYMTYPE, "elsewhere"
            info.size = len(data or b"")
            archive.addfile(info, io.BytesIO(data or b""))
    return out.getvalue()


def gzipped_tar(files):
    return gzip.compress(tarred(files))


PACKERS = pytest.mark.parametrize("pack", [zipped, tarred, gzipped_tar])


@PACKERS
@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"]
)
def test_a_table_with_a_log_is_refused_as_in_a_folder(pack, log):
    with pytest.raises(DataError, match=r"/t: this is an? \w+ table"):
        r.batches(pack({"t/a.jsonl": b'{"text": "Old"}', f"t/{log}": b"{}"}), columns=("text",))


@PACKERS
def test_members_are_read_as_the_files_of_a_folder_are(pack):
    files = {
        "./news/.DS_Store": b"\0\1",
        "__MACOSX/news/x": b"\0\1",
        "news/_SUCCESS": b"",
        "news/_temporary/0/1.txt": b"A failed attempt",
        "news/_committed_123": b'{"added": []}',
        "news/desktop.ini": b"[.ShellClassInfo]",
        "news/~$draft.txt": b"A lock file",
        "news/天气/1.txt": "Rain\r\n".encode("utf-16"),
        "news/食物/2.jsonl.gz": gzip.compress(b'{"text": "Soup"}'),
        "other.zip": zipped({"3.csv": b"text,n\nTea,1\n"}),
    }
    made = r.batches(pack(files), columns=("text",))
    assert [(each.member, each.subfolder, *each.texts("text")) for each in made] == [
        ("news/天气/1.txt", "天气", "Rain\n"),
        ("news/食物/2.jsonl.gz", "食物", "Soup"),
        ("other.zip/3.csv", None, "Tea"),
    ]


@given(st.lists(st.text("ab\n", max_size=40), max_size=9), r.CUTS)
def test_any_ranges_of_a_zip_give_its_members_in_sorted_order(texts, cuts):
    data = zipped({f"{n}.txt": text for n, text in reversed(list(enumerate(texts)))})
    assert r.rows(data, cuts=cuts) == [{"text": text} for text in texts]
    assert r.splittable(data) == (len(texts) > 1)


@pytest.mark.parametrize("codec", ["utf-8", "gbk"])
def test_zip_names_in_a_systems_own_encoding_are_read(codec):
    name = "天气".encode(codec)
    data = zipped({"x" * len(name) + "/1.txt": "Rain"}).replace(b"x" * len(name), name)
    assert r.batches(data, encoding="gbk")[0].subfolder == "天气"


@PACKERS
def test_a_bad_row_names_its_member_and_line(pack, tmp_path):
    path = tmp_path / "corpus"
    path.write_bytes(pack({"a.jsonl": b'{"text": "a"}\n' * 9, "b.jsonl": b'{"text": "b"}\n{'}))
    with pytest.raises(r.DataError, match=r"corpus/b\.jsonl, line 2: the JSON is broken"):
        jobs.build(tmp_path, "lm", path, tokenizer="bytes", part_size=64)


def test_a_cut_or_damaged_archive_is_refused():
    files = {"a.txt": b"one", "b.txt": b"two"}
    tar = tarred(files)
    for data in (tar[:514], tar[:1024], tar[:1100], tar.replace(b"b.txt", b"c.txt")):
        assert "tar archive is cut short or damaged" in r.refusal(data)
    assert "gzip stream is cut short" in r.refusal(gzipped_tar(files | {"c": b"x" * 10**5})[:-4])
    assert "more follows the end" in r.refusal(tar + tar)
    assert "zip archive is cut short or damaged" in r.refusal(zipped(files)[:-9])
    assert "file/a.gz: the gzip" in r.refusal(zipped({"a.gz": gzip.compress(b"one")[:-1]}))


def test_what_an_archive_cannot_give_is_named():
    assert "a.txt in the archive is a link" in r.refusal(tarred({"a.txt": None}))
    assert "office document" in r.refusal(zipped({"[Content_Types].xml": "", "word/a.xml": ""}))


def test_archives_nested_past_the_limit_are_refused():
    data = b"core"
    for _ in range(3):
        data = zipped({"a": data})
    assert r.rows(data) == [{"text": "core"}]
    assert "nested deeper than the limit of 3" in r.refusal(zipped({"a": data}))
