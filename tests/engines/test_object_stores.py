"""The storage package on a real S3 server, and on emulators of Cloud Storage and Azure."""

import gc
import gzip
import multiprocessing
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusmill import storage
from corpusmill.schemas.errors import UsageError
from corpusmill.storage import object_store
from corpusmill.storage.streams import CHUNK
from tests.engines.machine import KEYS

pytestmark = pytest.mark.slow


def noise(size):
    return random.Random(size).randbytes(size)


@pytest.mark.parametrize("size", [0, 1, CHUNK, 2 * CHUNK + 5])
def test_a_file_comes_back(bucket, size):
    path, data = f"{bucket.url}/a/file", noise(size)
    with storage.create(path) as stream:
        assert stream.write(data[:7]) + stream.write(memoryview(data)[7:]) == stream.tell() == size
        assert storage.stat(path) is None
    assert bucket.get("a/file") == storage.read_bytes(path) == data
    assert storage.stat(path).size == size
    with storage.open_read(path) as stream:
        assert stream.read() == data
    storage.rename(path, f"{bucket.url}/b/moved")
    assert bucket.get("b/moved") == data
    assert storage.stat(path) is None


@pytest.mark.parametrize("name", ["a b+c", "语料.txt", "50%25 off?x=1#y", "[a]*"])
def test_odd_names_stay_as_they_are(bucket, name):
    storage.write_bytes(f"{bucket.url}/d/{name}", b"x")
    storage.rename(f"{bucket.url}/d/{name}", f"{bucket.url}/e/{name}")
    assert bucket.get(f"e/{name}") == b"x"
    assert [info.path for info in storage.list_files(bucket.url)] == [f"{bucket.url}/e/{name}"]
    storage.delete_tree(f"{bucket.url}/e")
    assert storage.list_files(bucket.url) == []


@pytest.mark.parametrize("size", [10, CHUNK + 10])
@pytest.mark.parametrize("fault", [RuntimeError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file(bucket, size, fault):
    bucket.put("file", b"old")
    with pytest.raises(fault), storage.create(f"{bucket.url}/file") as stream:
        stream.write(noise(size))
        stream.close()
        raise fault
    del stream
    gc.collect()
    assert bucket.get("file") == b"old"
    if bucket.url.startswith("s3"):
        assert not bucket.client.list_multipart_uploads(Bucket=bucket.url[5:]).get("Uploads")


def test_ranges_are_those_of_a_local_file(bucket, tmp_path):
    data = noise(300_000)
    for folder in (bucket.url, tmp_path):
        storage.write_bytes(f"{folder}/file", data)
        storage.write_bytes(f"{folder}/empty", b"")
    for name in ("file", "empty"):
        for start in (0, 1, 299_999, 300_000, 400_000):
            for size in (-1, 0, 1, 2, 70_000, 10**6):
                remote = storage.read_bytes(f"{bucket.url}/{name}", start, size)
                assert remote == storage.read_bytes(f"{tmp_path}/{name}", start, size)


def test_parquet_is_written_and_read_in_place(bucket):
    table = pa.table({"n": range(50_000)})
    with storage.create(f"{bucket.url}/t.parquet") as stream:
        pq.write_table(table, stream, row_group_size=10_000)
    with storage.open_read(f"{bucket.url}/t.parquet") as stream:
        assert pq.ParquetFile(stream).read_row_group(3) == table.slice(30_000, 10_000)


@pytest.mark.parametrize("encoding", [None, "gzip"])
def test_nothing_is_decompressed(bucket, encoding):
    packed = gzip.compress(b"grain " * 1000)
    bucket.put("a.gz", packed, encoding)
    assert storage.read_bytes(f"{bucket.url}/a.gz") == packed
    with storage.open_read(f"{bucket.url}/a.gz") as stream:
        assert stream.read() == packed


def test_a_file_replaced_in_mid_read_is_an_error(bucket):
    bucket.put("file", b"a" * 500_000)
    with storage.open_read(f"{bucket.url}/file") as stream:
        assert stream.read(10) == b"a" * 10
        bucket.put("file", b"b" * 500_000)
        with pytest.raises(OSError, match="replaced while it was being read"):
            stream.read()


def test_listings_and_deletes_go_past_one_page(bucket):
    names = [f"many/{number:04}" for number in range(1010)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda name: storage.write_bytes(f"{bucket.url}/{name}", b""), names))
    bucket.put("many-more", b"x")
    found = storage.list_files(f"{bucket.url}/many")
    assert [info.path for info in found] == [f"{bucket.url}/{name}" for name in names]
    assert storage.match(f"{bucket.url}/many/100?") == found[1000:]
    assert [storage.stat(info.path) for info in found[::200]] == found[::200]
    storage.delete([*(info.path for info in found), f"{bucket.url}/never-there"])
    assert [info.path for info in storage.list_files(bucket.url)] == [f"{bucket.url}/many-more"]


def test_folders_and_their_markers_are_no_files(bucket):
    for key in ("in/", "in/sub/", "in/old_$folder$"):
        bucket.put(key, b"")
    bucket.put("in/sub/a.txt", b"a")
    only = [storage.stat(f"{bucket.url}/in/sub/a.txt")]
    assert storage.list_files(f"{bucket.url}/in") == storage.match(f"{bucket.url}/i*") == only
    for path in ("", "/", "/in", "/in/", "/in/sub", "/in/sub/a.txt/manifest.json"):
        assert storage.stat(bucket.url + path) is None
    assert storage.list_files(only[0].path) == storage.list_files(f"{bucket.url}/none") == []


def test_rename_replaces_and_never_loses(bucket):
    bucket.put("a", b"new")
    bucket.put("b", b"old")
    storage.rename(f"{bucket.url}/a", f"{bucket.url}/b")
    storage.rename(f"{bucket.url}/b", f"{bucket.url}/b")
    with pytest.raises(FileNotFoundError):
        storage.rename(f"{bucket.url}/a", f"{bucket.url}/b")
    assert bucket.get("b") == b"new"


def test_a_large_file_is_renamed_by_parts(s3, monkeypatch):
    monkeypatch.setattr("corpusmill.storage.stores.s3.MOST_COPIED", 6 << 20)
    storage.write_bytes(f"{s3.url}/a", noise(CHUNK + 5))
    storage.rename(f"{s3.url}/a", f"{s3.url}/b")
    assert s3.get("b") == noise(CHUNK + 5)
    assert s3.client.head_object(Bucket=s3.url[5:], Key="b")["ETag"].endswith('-3"')


@pytest.mark.parametrize("call", [storage.open_read, storage.read_bytes])
def test_a_missing_file_is_named(bucket, call):
    with pytest.raises(FileNotFoundError) as caught:
        call(f"{bucket.url}/none")
    assert caught.value.filename == f"{bucket.url}/none"


def test_a_missing_bucket_is_not_an_empty_one(bucket):
    def write(path):
        storage.write_bytes(path, b"x")

    calls = (storage.stat, storage.open_read, storage.read_bytes, storage.list_files, storage.match)
    for call in (*calls, write):
        with pytest.raises(UsageError, match=r"there is no bucket 'mill-\w+-typo'"):
            call(f"{bucket.url}-typo/a")


def read_often(path):
    return {storage.read_bytes(path) for _ in range(30)}


def test_forked_workers_do_not_share_a_connection(bucket):
    paths = [f"{bucket.url}/{number}" for number in range(4)]
    for path in paths:
        storage.write_bytes(path, path.encode())
    with multiprocessing.get_context("fork").Pool(4) as pool:
        found = pool.map_async(read_often, paths, 1).get(120)
    assert found == [{path.encode()} for path in paths]


def test_wrong_and_missing_keys(s3, network, monkeypatch):
    s3.put("a", b"x")
    network.setenv({"AWS_SECRET_ACCESS_KEY": "another-dummy"})
    for call in (storage.stat, storage.read_bytes, storage.list_files):
        with pytest.raises(PermissionError, match=f"{s3.url}/a"):
            call(f"{s3.url}/a")
    for name in KEYS:
        monkeypatch.delenv(name)
    object_store.configure(())
    with pytest.raises(UsageError, match="no AWS credentials were found\nSet AWS_ACCESS_KEY_ID"):
        storage.stat(f"{s3.url}/a")


def test_beams_flags_stand_in_for_the_environment(s3, monkeypatch):
    s3.put("a", b"x")
    flags = [
        f"--s3_endpoint_url={os.environ['AWS_ENDPOINT_URL']}",
        f"--s3_access_key_id={KEYS['AWS_ACCESS_KEY_ID']}",
        f"--s3_secret_access_key={KEYS['AWS_SECRET_ACCESS_KEY']}",
    ]
    for name in KEYS:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "not an address")
    object_store.configure(flags)
    assert storage.read_bytes(f"{s3.url}/a") == b"x"


@pytest.mark.parametrize("first", [None, b"old"])
def test_of_rival_conditional_writes_one_wins(bucket, first):
    path = f"{bucket.url}/file"
    if first:
        bucket.put("file", first)
    data, version = storage.read_versioned(path)
    assert data == first
    # Past `storage.write_if`, whose own look at the version would hide a server that takes all.
    won = [object_store.write_if(path, b"%d" % number, version) for number in range(3)]
    assert won == [True, False, False]
    storage.delete_if(path, version)
    assert bucket.get("file") == b"0"
    storage.delete_if(path, storage.stat(path).version)
    assert storage.stat(path) is None
    assert storage.heeds_conditions(path)
