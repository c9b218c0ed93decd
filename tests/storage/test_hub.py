"""hf:// inputs, against a Hub and its file host on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
from huggingface_hub import constants

from corpusmill.schemas.errors import CorpusmillError, UsageError
from tests import jobs
from tests.jobs import build, rows

TOKEN, DATA = "hf_secret", "hf://datasets/mill/flour"


def lines(*texts):
    return "".join(json.dumps({"text": each}) + "\n" for each in texts).encode()


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, bearer = self.server, self.headers["Authorization"]
        hub.seen.append((self.path, bearer))
        commit = hashlib.sha1(repr(hub.files).encode()).hexdigest()
        if self.path.startswith("/cdn/"):
            data = hub.files[unquote(self.path[5:])]
            start, _, stop = self.headers["Range"][6:].partition("-")
            part = data[int(start) : int(stop) + 1 if stop else None]
            spanned = f"bytes {start}-{int(start) + len(part) - 1}/{len(data)}"
            self.answer(206, {"Content-Range": spanned}, part)
        elif "/mill/flour/" not in self.path:
            self.answer(401)
        elif hub.busy:
            hub.busy -= 1
            self.answer(429, {"RateLimit": '"api";r=0;t=1'})
        elif self.path.startswith("/api/"):
            files = [
                {"rfilename": name, "size": len(data), "blobId": hashlib.sha1(data).hexdigest()}
                for name, data in hub.files.items()
            ]
            info = {"sha": commit, "siblings": files, "cardData": hub.card}
            self.answer(200, {}, json.dumps(info).encode())
        elif hub.gated and bearer != f"Bearer {TOKEN}":
            self.answer(401, {"X-Error-Code": "GatedRepo"})
        else:
            name = self.path.split(f"/resolve/{commit}/")[1]
            self.answer(302, {"Location": f"http://localhost:{hub.server_port}/cdn/{name}"})

    def answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.seen, server.card, server.gated, server.busy = [], None, False, 0
        server.files = {
            "README.md": b"# flour",
            "data/train-0.jsonl": lines("a", "b"),
            "data/test-0.jsonl": lines("c"),
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "none"))
        monkeypatch.setenv("HF_ENDPOINT", endpoint)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield server
        server.shutdown()


def texts(dataset):
    return {
        split: [row["text"] for row in rows(dataset, split)] for split in dataset.manifest.splits
    }


def test_it_is_listed_once_and_pinned_and_the_token_is_not_stored(hub, tmp_path, monkeypatch):
    hub.gated = True
    with pytest.raises(UsageError, match=r"gated[\s\S]*HF_TOKEN"):
        build(tmp_path, "documents", DATA)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.seen.clear()
    ran = jobs.cli("build", "documents", DATA, "-o", tmp_path / "out", "--workers", "2")
    assert ran.returncode == 0, ran.stderr
    assert sum(path.startswith("/api/") for path, _ in hub.seen) == 1
    assert not any(bearer for path, bearer in hub.seen if path.startswith("/cdn/"))
    dataset = build(tmp_path, "documents", DATA, output=tmp_path / "out")
    assert texts(dataset) == {"train": ["a", "b"], "test": ["c"]}
    assert {len(each.commit) for each in dataset.manifest.inputs} == {40}
    files = (each for each in Path(dataset.folder).rglob("*") if each.is_file())
    assert not any(TOKEN.encode() in each.read_bytes() for each in files)


def test_a_new_commit_adds_its_new_files_and_an_edited_file_is_not_added_again(hub, tmp_path):
    out = build(tmp_path, "documents", DATA).folder
    hub.files["data/train-1.jsonl"], hub.busy = lines("d"), 1
    assert texts(build(tmp_path, "documents", DATA, output=out))["train"] == ["a", "b", "d"]
    hub.files["data/train-0.jsonl"] = lines("a", "B")
    with pytest.raises(CorpusmillError, match="earlier version"):
        build(tmp_path, "documents", DATA, output=out)


def test_the_card_gives_the_splits_and_one_of_several_configs_must_be_named(hub, tmp_path):
    hub.files |= {
        "en/1.jsonl": lines("one"),
        "en/2.jsonl": lines("two"),
        "de/1.jsonl": lines("eins"),
    }
    english = [{"split": "train", "path": "en/1*"}, {"split": "dev", "path": ["**/2.jsonl"]}]
    hub.card = {
        "configs": [
            {"config_name": "english", "data_files": english},
            {"config_name": "german", "data_files": "de/*"},
        ]
    }
    with pytest.raises(UsageError, match="several configs: english, german"):
        build(tmp_path, "documents", DATA)
    for path in f"{DATA}/english", f"{DATA}@main/en":
        assert texts(build(tmp_path, "documents", path)) == {
            "train": ["one"],
            "validation": ["two"],
        }
    assert texts(build(tmp_path, "documents", f"{DATA}/data/train-*")) == {"train": ["a", "b"]}


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("hf://datasets/mill/bran", "no such data set"),
        ("hf://mill/flour", "Write it as hf://datasets/"),
        (f"{DATA}/none.jsonl", "no such file"),
    ],
)
def test_a_wrong_address_is_named(hub, tmp_path, path, words):
    with pytest.raises(CorpusmillError, match=words):
        build(tmp_path, "documents", path)
