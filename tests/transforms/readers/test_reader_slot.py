"""A reader from outside the package."""

import gzip
import io

import numpy as np
import pyarrow as pa
import pytest
from pydantic import Field

from corpusmill.extend import Reader, TableBatch
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.transforms.readers.reader import READERS
from tests import jobs
from tests.transforms.readers import reading as r
from tests.transforms.readers.test_archives import zipped

SAYINGS = "FORTUNES\nBread rises.\n%\nCafés close.\n"


class Fortunes(Reader):
    suffixes = (".fortunes",)
    magic = rb"FORTUNES\s"
    text = True

    divider: str = Field("%", description="the line between two sayings")

    def read(self, content, reading):
        text = io.TextIOWrapper(content, "utf-8").read().removeprefix("FORTUNES\n")
        texts = text.strip().split(f"\n{self.divider}\n")
        yield TableBatch(np.arange(len(texts)) + 1, pa.table({"text": texts}))


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setitem(READERS, "fortunes", (f"{__name__}:Fortunes", "sayings"))


def test_it_is_chosen_by_content_suffix_or_name_however_the_file_was_saved():
    rows, bare = [{"text": "Bread rises."}, {"text": "Cafés close."}], SAYINGS[9:].encode()
    assert r.rows(gzip.compress(SAYINGS.replace("\n", "\r\n").encode("utf-16")), "a.txt") == rows
    assert r.rows(zipped({"a.fortunes": bare}), cuts=[0.5]) == rows
    assert r.rows(bare, "a.csv", [0.5], format="fortunes") == rows
    assert r.rows(SAYINGS.encode(), format="text") == [{"text": SAYINGS}]


def test_its_option_is_a_flag_and_a_key_that_an_addition_must_repeat(tmp_path):
    file, out = tmp_path / "a.fortunes", tmp_path / "out"
    file.write_text("one\n*\ntwo\n")
    with jobs.in_process():
        assert jobs.main("build", "table", file, "-o", out, "--divider=*").returncode == 0
    dataset = jobs.build(tmp_path, "table", file, output=out, divider="*")
    assert jobs.rows(dataset) == [{"text": "one"}, {"text": "two"}]
    with pytest.raises(CorpusmillError, match=r"--divider was \*, and is now %"):
        jobs.build(tmp_path, "table", file, output=out)
    assert "divider" not in jobs.build(tmp_path, "table", file, divider="%").manifest.job
