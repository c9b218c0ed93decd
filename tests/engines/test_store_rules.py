"""Globs, read-ahead and faults of object_store.py, on stores that the tests make themselves."""

import os
import re
import socket
import sys
from http.server import BaseHTTPRequestHandler
from typing import ClassVar

import pytest
from apache_beam.io.filesystem import BeamIOError
from apache_beam.io.localfilesystem import LocalFileSystem
from hypothesis import given
from hypothesis import strategies as st

from corpusmill import storage
from corpusmill.schemas.errors import UsageError
from corpusmill.storage import store, streams
from tests.engines.machine import KEYS

DATA = bytes(range(256)) * 16_384
TREE = [
    "a.txt",
    ".a.txt",
    "ab/a.txt",
    "ab/.b/a.txt",
    "ab/b/b.gz",
    ".b/a.txt",
    "b/ab/b/a.txt",
    "[a]",
]


class Mounted(LocalFileSystem):
    """A file system that a user has registered with Beam: mounted://x/PATH is /PATH."""

    ROOT = "mounted://x"

    @classmethod
    def scheme(cls):
        return "mounted"

    def _list(self, folder):
        if not os.path.isdir(folder.removeprefix(self.ROOT)):
            raise BeamIOError("List operation failed")
        for entry in os.scandir(folder.removeprefix(self.ROOT)):
            yield self.metadata(self.ROOT + entry.path)

    def metadata(self, path):
        found = self._local.metadata(path.removeprefix(self.ROOT))
        if os.path.isdir(found.path):
            found.size_in_bytes = 0
        found.path = path
        return found

    def __getattribute__(self, name):
        if name not in ("exists", "open", "create", "mkdirs", "rename", "delete"):
            return super().__getattribute__(name)

        def local(path):
            return list(map(local, path)) if isinstance(path, list) else path[len(self.ROOT) :]

        return lambda *paths, **rest: getattr(self._local, name)(*map(local, paths), **rest)

    _local = LocalFileSystem(None)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    for name in TREE:
        storage.write_bytes(f"{folder}/{name}", b"x")
    return folder


PARTS = ["*", "**", "*.txt", "a*", ".*", "?", "[ab]", "[!a]*", "[[]a]", "ab", "b", ".b", "a.txt"]


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=4), st.sampled_from(["", "/"]))
def test_a_glob_means_what_a_local_one_means(tree, parts, end):
    pattern = f"{tree}/{'/'.join(parts)}{end}"
    remote = [
        info.path.removeprefix(Mounted.ROOT) for info in storage.match(Mounted.ROOT + pattern)
    ]
    assert remote == [info.path for info in storage.match(pattern)]


def test_another_beam_file_system_serves(tmp_path):
    folder = f"{Mounted.ROOT}{tmp_path}"
    storage.write_bytes(f"{folder}/d/a.gz", b"as stored")
    with pytest.raises(KeyError), storage.create(f"{folder}/d/a.gz") as stream:
        stream.write(bytes(streams.CHUNK + 1))
        raise KeyError
    storage.rename(f"{folder}/d/a.gz", f"{folder}/e/b.gz")
    assert (tmp_path / "e/b.gz").read_bytes() == b"as stored"
    assert storage.read_bytes(f"{folder}/e/b.gz", 3, 3) == b"sto"
    assert storage.list_files(folder) == [storage.stat(f"{folder}/e/b.gz")]
    assert storage.stat(f"{folder}/e") is None
    storage.delete([f"{folder}/e/b.gz", f"{folder}/gone"])
    assert storage.list_files(folder) == []


class OneObject(BaseHTTPRequestHandler):
    """As much of S3 as it takes to read DATA, with the faults that a test asks for."""

    asked: ClassVar[list]
    status = 200
    cuts = 0

    def do_HEAD(self):
        self.answer(self.status, len(DATA) if self.status == 200 else 0)

    def do_GET(self):
        if self.status != 200:
            self.asked.extend(re.findall(r"/a\b", self.path))
            return self.answer(self.status, 0)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        data = DATA[first : last + 1]
        self.asked.append(len(data))
        self.answer(206, len(data))
        self.wfile.write(data[: len(data) // 2] if len(self.asked) <= self.cuts else data)

    def answer(self, status, size):
        self.send_response(status)
        self.send_header("Content-Length", size)
        self.send_header("Last-Modified", self.date_time_string(0))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(stand_in, network):
    handler = type("Handler", (OneObject,), {"asked": []})
    address = stand_in(handler)
    network.setenv(KEYS | {"AWS_ENDPOINT_URL": address, "STORAGE_EMULATOR_HOST": address})
    return handler


def test_small_reads_fetch_little_and_long_ones_ask_seldom(server):
    with storage.open_read("s3://mill/a") as stream:
        for start in (3_000_000, 10, 2_000_000):
            stream.seek(start)
            assert stream.read(12) == DATA[start : start + 12]
        assert server.asked == [streams.LEAST_READ] * 3
        server.asked.clear()
        stream.seek(0)
        assert b"".join(stream) == DATA
        assert len(server.asked) <= 4 and sum(server.asked) == len(DATA)


PLACES = st.integers(0, 200_000) | st.integers(len(DATA) - 100_000, len(DATA) + 10)


@given(st.lists(st.tuples(st.none() | PLACES, st.integers(0, 300_000)), max_size=5))
def test_any_seeks_and_reads_give_the_files_bytes(tmp_path_factory, steps):
    path = tmp_path_factory.getbasetemp() / "seeks"
    if not path.exists():
        path.write_bytes(DATA)
    with storage.open_read(f"{Mounted.ROOT}{path}") as remote, open(path, "rb") as local:
        for place, size in steps:
            if place is not None:
                assert remote.seek(place - len(DATA), os.SEEK_END) == local.seek(place)
            assert (remote.read(size), remote.tell()) == (local.read(size), local.tell())


def test_an_answer_cut_short_is_asked_for_again_and_then_an_error(server, monkeypatch):
    server.cuts = 2
    assert storage.read_bytes("s3://mill/a", 5, 1000) == DATA[5:1005]
    server.cuts = 100
    monkeypatch.setattr(store, "PATIENCE", 0.3)
    with pytest.raises(OSError, match="s3://mill/a"):
        storage.read_bytes("s3://mill/a", 5, 1000)


def test_a_refusal_is_not_retried(server):
    server.status = 403
    with pytest.raises(PermissionError, match="s3://mill/a"):
        storage.read_bytes("s3://mill/a")
    with pytest.raises(UsageError, match="no Google credentials were found\nRun `gcloud"):
        storage.read_bytes("gs://mill/a")
    assert len(server.asked) == 2


@pytest.mark.slow
@pytest.mark.parametrize("path", ["s3://mill/a", "gs://mill/a"])
def test_a_store_that_is_down_is_given_up_on(server, path):
    server.status = 503
    with pytest.raises(OSError, match=f"answered 503.*{path}"):
        storage.read_bytes(path)
    assert 1 < len(server.asked) < 40


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("gcs://mill/a", "no file system serves gcs://\nDid you mean gs://"),
        ("s3://mill-*/a", "a bucket's name cannot be a glob"),
        ("s3:///a", "Write it as s3://BUCKET/NAME"),
        ("gs:///a", "Write it as gs://BUCKET/NAME"),
    ],
)
def test_a_wrong_url(server, path, message):
    with pytest.raises(UsageError, match=message):
        storage.match(path)


@pytest.mark.parametrize(
    ("path", "module", "needs", "extra"),
    [("s3://mill/a", "s3", "boto3", "aws"), ("gs://mill/a", "gcs", "google.cloud.storage", "gcp")],
)
def test_a_missing_extra(network, monkeypatch, path, module, needs, extra):
    monkeypatch.delitem(sys.modules, f"corpusmill.storage.stores.{module}", raising=False)
    monkeypatch.setitem(sys.modules, needs, None)
    with pytest.raises(UsageError, match=f"with its {extra} extra"):
        storage.stat(path)


def test_the_guard_refuses_a_port_that_was_not_allowed(network):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        ours.listen()
        with pytest.raises(ConnectionRefusedError, match="guard"):
            socket.create_connection(ours.getsockname())
        assert network.log.read_text() == f"127.0.0.1 {ours.getsockname()[1]}\n"
    network.log.write_text("")
