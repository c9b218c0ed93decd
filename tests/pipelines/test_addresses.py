"""A web address is read with its credentials, and stored and printed without them."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import corpusmill
from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.pipelines import credentials as cleaning
from corpusmill.schemas.addresses import public
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.storage import credentials, object_store
from corpusmill.storage.store import Store
from tests import jobs
from tests.dataset.ledgers import entries, ran, refused, texts, verified
from tests.pipelines.test_remove import every_byte


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        if site.answers:
            status, headers = site.answers.pop(0)
            return self.answer(status, b"", headers)
        if site.secret not in self.path:
            return self.answer(403, b"", {})
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"]).groups()
        body = site.data[int(first) : int(last or len(site.data)) + 1][: site.most]
        sent = f"bytes {first}-{int(first) + len(body) - 1}/{len(site.data)}"
        return self.answer(206 if body else 416, body, {"Content-Range": sent, **site.headers})

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(Store, "patient", False)
    monkeypatch.setattr(credentials, "_addresses", {})
    object_store._disconnect()
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.data, server.headers, server.secret = (
            b'{"text": "rye"}\n{bad\n',
            {"ETag": "1"},
            "SECRET",
        )
        server.answers, server.most = [], None
        server.url = f"http://user:PASSWORD@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def night(tmp_path, address, *more):
    return (
        "build",
        "lm",
        address,
        "-o",
        tmp_path / "out",
        "--tokenizer=bytes",
        "--on-error=skip",
        *more,
    )


def hides(text):
    return not re.search("SECRET|PASSWORD|user:", text)


@pytest.mark.parametrize("query", ["X-Amz-Signature={}", "sv=1&sig={}", "key={}"])
def test_an_address_that_is_signed_again_is_the_same_file(tmp_path, site, query):
    said = ran(*night(tmp_path, f"{site.url}/a.jsonl?{query.format('SECRET')}")).stderr
    site.secret = "SECRET2"
    said += (again := ran(*night(tmp_path, f"{site.url}/a.jsonl?{query.format('SECRET2')}")).stderr)
    dataset = verified(Dataset.find(str(tmp_path / "out")))
    said += ran("head", dataset.folder).stdout + ran("inspect", dataset.folder).stdout
    assert "Nothing is new" in again and texts(jobs.rows(dataset)) == ["rye"]
    assert hides(said) and hides(every_byte(dataset).decode("latin-1"))


def test_workers_in_other_processes_get_the_address(tmp_path, site):
    done = jobs.cli(*night(tmp_path, f"{site.url}/a.jsonl?key=SECRET", "--workers=2"))
    assert done.returncode == 0 and hides(done.stderr), done.stderr


def test_the_rest_of_a_query_tells_addresses_apart_and_leaves_the_suffix(tmp_path, site):
    site.data = b"text,label\nrye,grain\n"
    addresses = [f"{site.url}/a.csv?download=true&day={n}&token=SECRET" for n in (1, 2)]
    dataset = jobs.build(tmp_path, "table", addresses)
    assert jobs.rows(dataset) == [{"text": "rye", "label": "grain"}] * 2
    assert re.fullmatch(r"http://127.0.0.1:\d+/a.csv#\w{8}", dataset.manifest.inputs[0].path)


@pytest.mark.parametrize("headers", [{"ETag": "2"}, {}, {"Last-Modified": "yesterday"}], ids=str)
def test_with_no_time_other_content_of_the_same_size_is_a_change(tmp_path, site, headers):
    site.headers = {"ETag": "1"} if "ETag" in headers else headers
    ran(*night(tmp_path, address := f"{site.url}/a.jsonl?Signature=SECRET"))
    site.data, site.headers = site.data.replace(b"rye", b"oat"), headers
    assert "Add --refresh" in refused(*night(tmp_path, address))
    ran(*night(tmp_path, address, "--refresh"))
    assert texts(jobs.rows(Dataset.find(str(tmp_path / "out")))) == ["oat"]


def test_errors_hold_no_credentials(tmp_path, site, monkeypatch):
    monkeypatch.setattr(Store, "most_attempts", 1)
    site.secret = "another"
    address = f"{site.url}/a.jsonl?key=SECRET"
    said = refused(*night(tmp_path, address)) + refused("head", address)
    site.answers = [(404, {})] * 9
    said += refused(*night(tmp_path, address))
    site.shutdown()
    site.server_close()
    with pytest.raises(CorpusmillError) as raised:
        corpusmill.build(recipe="table", input=address, output=tmp_path / "out")
    error = raised.value
    while error:
        said += str(error)
        error = error.__cause__
    assert hides(said) and "Permission denied" in said and "did not answer" in said


def test_the_next_run_cleans_a_dataset_that_stored_an_address_whole(tmp_path, site, monkeypatch):
    address = f"{site.url}/a.jsonl?X-Amz-Signature=SECRET"
    with monkeypatch.context() as patch:  # as format 2 did
        patch.setattr(credentials, "hide", lambda path: path)
        patch.setattr(cleaning, "public", lambda path: path)
        ran(*night(tmp_path, address, "--format=jsonl"))
    before = Dataset.find(str(tmp_path / "out"))
    assert before.manifest.inputs[0].path == address and hides(ran("head", before.folder).stdout)
    assert "Nothing is new" in ran(*night(tmp_path, address, "--format=jsonl")).stderr
    after = verified(before)
    assert hides(every_byte(after).decode("latin-1") + str(entries(after)))
    assert json.loads((tmp_path / "out" / "rejects.jsonl").read_text())["file"] == public(address)


def test_a_range_that_comes_in_parts_is_read_whole(site):
    site.most, path = 4, storage.absolute(f"{site.url}/a?SECRET")
    assert storage.read_bytes(path) == site.data
    assert storage.read_bytes(path, 3, 11) == site.data[3:14]


def test_retry_after_is_obeyed_within_the_bound(site, monkeypatch):
    pauses, path = [], storage.absolute(f"{site.url}/a?SECRET")
    monkeypatch.setattr(time, "sleep", pauses.append)
    site.answers = [(429, {"Retry-After": 17})]
    assert storage.read_bytes(path) == site.data and pauses == [17]
    site.answers = [(503, {"Retry-After": 86400})]
    with pytest.raises(OSError, match="503"):
        storage.read_bytes(path)
    assert pauses == [17]
