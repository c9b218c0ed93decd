"""Stores that are busy, strict or limited, and web servers, on a stand-in."""

import contextlib
import gzip
import itertools
import json
import ssl
import threading
import tomllib
from types import SimpleNamespace

import pytest
import urllib3
from botocore import exceptions
from packaging.requirements import Requirement

import corpusmill
from corpusmill import storage
from corpusmill.dataset import commit
from corpusmill.schemas.errors import UsageError
from corpusmill.storage import object_store, store
from tests.conftest import ROOT
from tests.engines.stand_ins import error
from tests.jobs import build, main, outcome, rows
from tests.pipelines.samples import write_jsonl

ROWS = b'{"text": "grain"}\n{"text": "flour"}\n'


@pytest.fixture
def clock(monkeypatch):
    """Backoff takes no time, and is added up."""
    slept = []
    time = SimpleNamespace(sleep=slept.append, time=lambda: 0, monotonic=lambda: sum(slept))
    monkeypatch.setattr(store, "time", time)
    return slept


def texts(tmp_path, source):
    return [row["text"] for row in rows(build(tmp_path, "lm", source, tokenizer="bytes"))]


def test_a_busy_store_fails_soon_at_first_contact_and_is_waited_for_later(served, clock):
    served.files["a"] = b"x"
    served.refusal = lambda _: 503 if sum(clock) < busy_until else None
    busy_until = 120
    with pytest.raises(OSError, match="answered 503"):
        storage.read_bytes("s3://mill/a")
    assert 2 < len(served.asked) < 10 and sum(clock) < 10
    storage.be_patient()
    assert storage.read_bytes("s3://mill/a") == b"x"
    busy_until = 10_000
    with pytest.raises(OSError, match="answered 503"):
        storage.read_bytes("s3://mill/a")
    assert 420 < sum(clock) < 480


def test_a_store_that_has_answered_is_waited_for(served, clock):
    storage.write_bytes("s3://mill/a", b"x")
    served.refusal = lambda _: 503 if sum(clock) < 120 else None
    assert storage.read_bytes("s3://mill/a") == b"x"


def test_aws_max_attempts_limits_the_tries(served, network, clock):
    network.setenv({"AWS_MAX_ATTEMPTS": "2"})
    served.refusal = lambda _: 503
    with pytest.raises(OSError, match="answered 503"):
        storage.read_bytes("s3://mill/a")
    assert len(served.asked) == 2


@pytest.mark.parametrize("scheme", ["s3", "gs", "http"])
def test_a_stalled_request_is_made_again(served, network, monkeypatch, clock, scheme):
    network.setenv({"STORAGE_EMULATOR_HOST": served.address})
    monkeypatch.setattr(store, "TIMEOUT", 0.3)
    served.files |= dict.fromkeys(["a", "download/storage/v1/b/mill/o/a"], b"grain")
    turns, ended = itertools.count(), threading.Event()
    served.refusal = lambda _: None if next(turns) else ended.wait(60) and 500
    root = served.address if scheme == "http" else f"{scheme}://mill"
    try:
        assert storage.read_bytes(f"{root}/a", 1, 3) == b"rai"
        assert len(served.asked) > 1
    finally:
        ended.set()


def test_a_write_whose_answer_was_lost_has_still_won(served, clock):
    def lose_the_first_answer(request):
        if request.command == "PUT" and not served.files:
            request.result()
            return 500

    served.refusal = lose_the_first_answer
    assert storage.write_if("s3://mill/a", b"mine", storage.ABSENT)


def test_a_server_that_wants_content_md5_deletes(served):
    served.files |= {"a": b"", "b": b"", "c": b""}
    storage.delete(["s3://mill/a", "s3://mill/b"])
    assert list(served.files) == ["c"]


@pytest.mark.parametrize("source", ["s3://mill/raw/", "s3://mill/raw", "s3://mill/raw/*.jsonl"])
def test_a_role_that_is_limited_to_a_folder_reads_it(served, tmp_path, source):
    def only_raw(request):
        """Without the right to list the whole bucket, a missing key is forbidden too."""
        if "list-type" in request.query:
            return None if request.query["prefix"].startswith("raw/") else 403
        return None if request.key.startswith("raw/") and request.key in served.files else 403

    served.files |= {"raw/a.jsonl": ROWS, "other/a.jsonl": ROWS}
    served.refusal = only_raw
    assert texts(tmp_path, source) == ["grain", "flour"]
    with pytest.raises(PermissionError):
        storage.stat("s3://mill/other/a.jsonl")


def test_a_file_that_can_be_listed_and_not_read_is_not_taken_as_absent(served):
    served.files["a"] = b"x"
    served.refusal = lambda request: 403 if request.key else None
    with pytest.raises(PermissionError):
        storage.stat("s3://mill/a")


def test_a_boto3_without_checksum_settings_cannot_be_installed():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    [boto3] = [need for need in map(Requirement, extras["aws"]) if need.name == "boto3"]
    assert "1.35.99" not in boto3.specifier


def test_a_web_address_is_an_input(served, tmp_path):
    served.files |= {"a.jsonl.gz": gzip.compress(ROWS), "empty": b""}
    assert texts(tmp_path, f"{served.address}/a.jsonl.gz?download=true") == ["grain", "flour"]
    assert storage.stat(f"{served.address}/empty").size == 0
    assert storage.read_bytes(f"{served.address}/empty") == b""
    assert storage.stat(f"{served.address}/none") is None


def test_what_a_web_server_cannot_do_is_said(served):
    served.files["a"] = b"a" * 200_000
    with storage.open_read(f"{served.address}/a") as stream:
        stream.read(10)
        served.files["a"] = b"b" * 200_000
        with pytest.raises(OSError, match="replaced while it was being read"):
            stream.read()
    with pytest.raises(UsageError, match="can only be read"):
        storage.write_bytes(f"{served.address}/b", b"x")
    served.ranges = False
    with pytest.raises(UsageError, match="Download the file"):
        storage.read_bytes(f"{served.address}/a", 5, 5)


def test_azure_needs_an_account(network):
    with pytest.raises(UsageError, match="Set AZURE_STORAGE_CONNECTION_STRING"):
        storage.stat("az://mill/a")


def built_on_s3(tmp_path, text, **options):
    source = write_jsonl(tmp_path / f"{text}.jsonl", [text])
    return outcome(tmp_path, "lm", source, tokenizer="bytes", output="s3://mill/o", **options)[1]


@pytest.mark.parametrize(
    "conditions", ["heeded", "unquoted", "ignored", "refused", "refused by OSS"]
)
def test_a_store_with_no_conditional_writes_is_named(served, tmp_path, monkeypatch, conditions):
    monkeypatch.setattr(commit, "SETTLING", 0)
    served.conditions = conditions
    for text in "ab":
        notices = built_on_s3(tmp_path, text).notices
        assert any("no conditional writes" in each for each in notices) == conditions.startswith(
            ("ig", "re")
        )
    assert len(corpusmill.records("s3://mill/o")) == 2
    assert not [name for name in served.files if "_work" in name or "pending" in name]


def test_on_such_a_store_a_rival_whose_write_lands_later_wins(served, tmp_path, monkeypatch):
    def let_the_rival_land(_):
        pending = json.loads(served.files["o/manifest.pending.json"])
        pending["manifest"]["builds"][-1]["id"] = "rival"
        served.files["o/manifest.pending.json"] = json.dumps(pending).encode()

    served.conditions = "ignored"
    monkeypatch.setattr(commit, "time", SimpleNamespace(sleep=let_the_rival_land))
    with pytest.raises(corpusmill.CorpusmillError, match="another build published"):
        built_on_s3(tmp_path, "a")
    assert main("verify", "s3://mill/o").returncode == 0


def test_a_failure_to_tidy_is_a_notice(served, tmp_path):
    served.refusal = lambda request: 403 if request.command in ("DELETE", "POST") else None
    for text, status in ("a", "built"), ("b", "added"):
        ended = built_on_s3(tmp_path, text)
        assert ended.status == status and "files are left over" in " ".join(ended.notices)
        assert main("verify", "s3://mill/o").returncode == 0
    del served.refusal
    assert built_on_s3(tmp_path, "b").status == "unchanged"
    assert not [name for name in served.files if "_work" in name or "pending" in name]


def test_a_store_that_refuses_every_replacement_ends_the_build(served, tmp_path, clock):
    built_on_s3(tmp_path, "a")
    served.refusal = lambda x: 412 if (x.command, x.key) == ("PUT", "o/manifest.json") else None
    with pytest.raises((OSError, corpusmill.CorpusmillError), match="refuses to replace this file"):
        built_on_s3(tmp_path, "b")
    assert 1 < served.asked.count(("PUT", "o/manifest.json")) < 50 and sum(clock) > 1
    del served.refusal
    built_on_s3(tmp_path, "b")
    assert len(corpusmill.records("s3://mill/o")) == 2


@pytest.mark.parametrize("ours", [True, False])
def test_an_upload_that_minio_has_completed_and_forgotten_succeeded(served, clock, ours):
    marks = {}

    def minio(request):
        if "uploads" in request.query:
            marks.update({k: v for k, v in request.headers.items() if "amz-meta" in k.lower()})
            return 200, b"<Result><UploadId>1</UploadId></Result>"
        if "partNumber" in request.query:
            return 200, b"", {"ETag": '"1"'}
        if request.command == "POST":
            first = served.asked.count(("POST", "a")) == 2
            return 500 if first else error(404, "NoSuchUpload")
        return 200, b"", marks if ours else {}

    served.refusal = minio
    with (
        contextlib.nullcontext() if ours else pytest.raises(FileNotFoundError),
        object_store._store("s3://mill/a").upload("s3://mill/a") as send,
    ):
        send(b"grain")
    assert served.asked.count(("POST", "a")) == 3


@pytest.mark.parametrize(
    "fault",
    [
        exceptions.SSLError(endpoint_url="", error=ssl.SSLEOFError()),
        urllib3.exceptions.SSLError("record layer failure"),
        exceptions.FlexibleChecksumError(error_msg="Expected checksum did not match"),
        exceptions.CredentialRetrievalError(provider="container-role", error_msg="Read timeout"),
    ],
    ids=lambda fault: type(fault).__name__,
)
def test_a_passing_fault_is_retried(served, clock, fault):
    served.files["a"], faults = b"grain", [fault]

    def fail_once(**_):
        if faults:
            raise faults.pop()

    object_store._store("s3://mill/a")._client.meta.events.register("before-send.s3", fail_once)
    assert storage.read_bytes("s3://mill/a") == b"grain" and len(clock) == 1


def test_retry_after_is_obeyed(served, clock):
    served.files["a"] = b"grain"
    served.refusal = lambda _: None if clock else (503, b"", {"Retry-After": "30"})
    assert storage.read_bytes("s3://mill/a") == b"grain" and clock == [30]


def test_a_directory_bucket_is_listed_by_whole_folders(served):
    served.files |= dict.fromkeys(["raw/part-1", "raw/part-2", "raw/other"], b"x")
    served.refusal = lambda x: None if x.query.get("prefix", "/").endswith("/") else 400
    s3 = object_store._store("s3://mill/a")

    def as_any_bucket(params, **_):  # boto3 would open a session with Amazon for this name
        params["Bucket"] = "mill"

    s3._client.meta.events.register("provide-client-params.s3", as_any_bucket)
    found = object_store.match("s3://mill--use1-az4--x-s3/raw/part-*")
    assert [info.path.rpartition("/")[2] for info in found] == ["part-1", "part-2"]
