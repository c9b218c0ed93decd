"""Pipes and terminals as outputs. The tests make their own."""

import gzip
import os
import select
import stat
import subprocess
import tty
from functools import partial

import pytest

from corpusmill import storage
from corpusmill.schemas.errors import CorpusmillError
from tests.conftest import ROOT
from tests.dataset.decoding.files import lm
from tests.jobs import build, command, main

TEXT = "red \x1b[31m bell \x07\x9b\r\tend"
SPELT = b"red \\x1b[31m bell \\x07\\x9b\\r\tend\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return lm(tmp_path_factory.mktemp("output"), [TEXT]).folder


@pytest.fixture
def fifo(tmp_path):
    """Gives a function that makes a FIFO. Its reading end is open, so writers do not wait."""
    opened = []

    def make(name):
        os.mkfifo(path := tmp_path / name)
        opened.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        return path, lambda: os.read(opened[-1], 1 << 20)

    yield make
    list(map(os.close, opened))


@pytest.fixture
def terminal():
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    yield theirs, lambda: os.read(ours, 1 << 16) if select.select([ours], [], [], 10)[0] else b""
    list(map(os.close, (ours, theirs)))


def test_a_page_is_written_to_a_fifo(folder, fifo):
    path, read = fifo("page.html")
    assert main("inspect", folder, "--html", path).returncode == 0
    assert stat.S_ISFIFO(path.stat().st_mode) and read().lower().startswith(b"<!doctype html")


@pytest.mark.parametrize(("name", "inflate"), [("rows", bytes), ("rows.gz", gzip.decompress)])
def test_rows_are_written_to_a_fifo_as_they_are(folder, fifo, name, inflate):
    path, read = fifo(name)
    assert main("decode", folder, "-o", path).returncode == 0
    assert stat.S_ISFIFO(path.stat().st_mode) and inflate(read()) == f"{TEXT}\n".encode()


def test_a_fifo_among_the_files_of_a_folder_is_refused(folder, fifo, tmp_path):
    path, _ = fifo("train-00000.txt")
    result = main("decode", folder, "-o", f"{tmp_path}/")
    assert result.returncode == 2 and "not a plain file" in result.stderr
    assert stat.S_ISFIFO(path.stat().st_mode)


@pytest.mark.parametrize("container", ["tfrecord", "parquet"])
def test_a_build_does_not_replace_a_fifo(fifo, tmp_path, container):
    path, _ = fifo(f"train-00000.{container}")
    source = ROOT / "examples/data/news.csv"
    with pytest.raises(CorpusmillError, match="in the way"):
        build(tmp_path, "table", source, output=tmp_path, container=container)
    (other := tmp_path / "other").touch()
    for write in partial(storage.write_bytes, data=b""), partial(storage.rename, str(other)):
        with pytest.raises(OSError, match="A pipe or a device"):
            write(str(path))
    assert stat.S_ISFIFO(path.stat().st_mode)


def test_a_named_terminal_gets_control_characters_spelt_out_and_nothing_binary(folder, terminal):
    descriptor, read = terminal
    refused = main("decode", folder, "-o", os.ttyname(descriptor), "--to", "avro")
    assert refused.returncode == 2 and "not for a terminal" in refused.stderr
    assert main("decode", folder, "-o", os.ttyname(descriptor)).returncode == 0
    assert read() == SPELT


@pytest.mark.parametrize("out", ["-", "/dev/stdout"])
def test_standard_output_on_a_terminal(folder, terminal, out):
    descriptor, read = terminal
    subprocess.run(command("decode", folder, "-o", out), stdout=descriptor, check=True, timeout=60)
    assert read() == SPELT
