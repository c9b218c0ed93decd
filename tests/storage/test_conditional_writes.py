"""Conditional writes to local files. tests/engines has those to stores."""

import os
from concurrent.futures import ThreadPoolExecutor

from corpusmill import storage


def test_rivals_lose_no_update(tmp_path):
    path = str(tmp_path / "count")

    def add_one(_):
        while True:
            data, version = storage.read_versioned(path)
            if storage.write_if(path, b"%03d" % (int(data or 0) + 1), version):
                return

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add_one, range(40)))
    assert storage.read_bytes(path) == b"040"
    assert os.listdir(tmp_path) == ["count"]


def test_a_replaced_file_is_neither_written_nor_deleted(tmp_path):
    path = str(tmp_path / "file")
    assert storage.read_versioned(path) == (None, storage.ABSENT)
    assert storage.write_if(path, b"a", storage.ABSENT)
    first = storage.stat(path).version
    assert storage.write_if(path, b"b", first)
    assert not storage.write_if(path, b"c", first)
    assert not storage.write_if(path, b"c", storage.ABSENT)
    storage.delete_if(path, first)
    data, second = storage.read_versioned(path)
    assert data == b"b"
    storage.delete_if(path, second)
    assert not storage.write_if(path, b"c", second)
    assert os.listdir(tmp_path) == []
