"""Jobs on real Flink, with two worker processes, give the bytes of the local run."""

import json
import re
import shutil
from importlib import metadata

import psutil
import pytest

from corpusmill import storage
from corpusmill.transforms.recipes import RECIPES
from tests.conftest import ROOT
from tests.engines.corpora import JOBS, contents, job, upload
from tests.engines.flink import job_server_command, restarts, write_config
from tests.engines.machine import Machine, bare_environment, finished
from tests.engines.servers import free_ports, serving, until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("corpora", "isolated")]

DECODED = "lm", "table"  # text that runs across records, and rows: decoding has no other graph


@pytest.fixture(autouse=True)
def _cached_models(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="module")
def server(isolated, tmp_path_factory):
    folder, [port] = tmp_path_factory.mktemp("flink"), free_ports(1)
    write_config(folder, {})
    with serving(job_server_command(folder, port), port, folder, bare_environment()) as process:
        process.flags = [
            "--runner=FlinkRunner",
            f"--job_endpoint=localhost:{port}",
            "--parallelism=2",
        ]
        yield process


@pytest.fixture(scope="module")
def pool(isolated, installed):
    [port] = free_ports(1)
    script = shutil.copy(ROOT / "tests/engines/pool.py", installed.folder)
    command = [installed.apart("pool", 'python "$@"'), script, port]
    with serving(command, port, installed.folder, installed.variables) as process:
        process.flags = ["--environment_type=EXTERNAL", f"--environment_config=localhost:{port}"]
        yield process


@pytest.fixture
def flink(server, pool):
    return [*server.flags, *pool.flags, "--sdk_worker_parallelism=2", "--shared_filesystem"]


def started_workers(pool):
    return list(map(int, re.findall(r"(?m)^worker (\d+)", pool.log.read_text())))


def finished_jobs(server):
    return server.log.read_text().count("reached terminal state FINISHED")


def test_every_recipe_has_a_job_here():
    assert {text.split()[0] for text in JOBS.values()} == set(RECIPES)


@pytest.mark.parametrize("name", [name for name in JOBS if name != "crawl"])  # that one is below
def test_the_same_bytes(name, server, pool, flink, installed, corpora, tmp_path):
    jobs, workers = finished_jobs(server), len(started_workers(pool))
    local = installed.run(*job(name, corpora), "-o", tmp_path / "local")
    remote = installed.run(*job(name, corpora), "-o", tmp_path / "flink", *flink)
    assert contents(tmp_path / "flink") == contents(tmp_path / "local")
    assert not [word for word in ("WARN", "INFO", "apache") if word in remote.stderr], local.stderr
    assert finished_jobs(server) == jobs + 1 and len(started_workers(pool)) >= workers + 2
    if name not in DECODED:
        return
    installed.run("decode", tmp_path / "flink", "-o", tmp_path / "back.jsonl", *flink)
    streamed = installed.run("decode", tmp_path / "local", "--to", "jsonl").stdout
    assert (tmp_path / "back.jsonl").read_text() == streamed != ""
    assert finished_jobs(server) == jobs + 2


def test_an_addition(flink, installed, corpora, tmp_path):
    """It meets the first build's vocabulary, labels and keys, and leaves its shards alone."""
    shutil.copytree(corpora / "docs", tmp_path / "docs", ignore=lambda *_: ["day2.jsonl"])
    build = [*job("classify", tmp_path), "--holdout", "test=0.2", "--compression", "gzip"]
    installed.run(*build, "-o", tmp_path / "local")
    shutil.copytree(tmp_path / "local", tmp_path / "flink")
    first = contents(tmp_path / "flink")
    shutil.copy(corpora / "docs" / "day2.jsonl", tmp_path / "docs")
    added = json.loads(installed.run(*build, "-o", tmp_path / "flink", *flink, "--json").stdout)
    installed.run(*build, "-o", tmp_path / "local")
    both = contents(tmp_path / "flink")
    assert both == contents(tmp_path / "local")
    assert added["status"] == "added" and sum(added["counts"]["rows_dropped"].values()) >= 150
    assert all(both[each["name"]] == first[each["name"]] for each in first["shards"])
    installed.run("verify", tmp_path / "flink", "--round-trip")

    with open(tmp_path / "docs" / "day1.jsonl", "a") as file:
        file.write('{"text": "the wheel turns", "topic": "mill"}\n')
    installed.run(*build, "-o", tmp_path / "flink", "--refresh", *flink)
    installed.run(*build, "-o", tmp_path / "local", "--refresh")
    assert contents(tmp_path / "flink", filled=False) == contents(tmp_path / "local", filled=False)
    installed.run("verify", tmp_path / "flink", "--round-trip")


def test_from_s3_to_s3(s3, network, server, installed, corpora, tmp_path):
    """The workers have keys of their own, and learn the endpoint from the job."""
    flags = [*server.flags, *installed.workers(2)]
    network.allow(server.port)
    upload(corpora, s3.url)
    installed.run(*job("shuffled", s3.url), "-o", f"{s3.url}/out", *flags)
    installed.run(*job("shuffled", corpora), "-o", tmp_path)
    assert contents(f"{s3.url}/out") == contents(tmp_path)
    flags = [*server.flags, *installed.workers(1)]
    installed.run("remove", f"{s3.url}/out", "--id", "300", *flags)
    installed.run("remove", tmp_path, "--id", "300")
    assert contents(f"{s3.url}/out") == contents(tmp_path)
    installed.run("decode", f"{s3.url}/out", "--whole", "-o", f"{s3.url}/back.jsonl", *flags)
    streamed = installed.run("decode", tmp_path, "--whole", "--to", "jsonl").stdout
    assert s3.get("back.jsonl").decode() == streamed != ""


def test_a_killed_worker_changes_no_byte(server, pool, flink, installed, corpora, tmp_path):
    build = job("shuffled", corpora, part_size="1KB")
    write_config(tmp_path, restarts())
    logged, earlier = len(server.log.read_text()), len(started_workers(pool))
    process = installed.start(
        *build, "-o", tmp_path / "flink", *flink, "--flink_conf_dir", tmp_path
    )

    def staged():
        return len(list((tmp_path / "flink" / "_work").glob("*/parts/*.json")))

    until(lambda: staged() > 10 or process.poll() is not None, "staged parts")
    psutil.Process(started_workers(pool)[earlier]).kill()
    finished(process)
    assert "from state RUNNING to RESTARTING" in server.log.read_text()[logged:]
    installed.run(*build, "-o", tmp_path / "local")
    assert contents(tmp_path / "flink") == contents(tmp_path / "local")


def test_a_bad_row_gives_the_message_of_a_local_run(flink, installed, corpora, tmp_path):
    shutil.copytree(corpora / "docs", tmp_path / "docs")
    with open(tmp_path / "docs" / "day1.jsonl", "a") as file:
        file.write('{"text": "cut\n')
    build = [*job("shuffled", tmp_path), "-o", tmp_path / "out"]
    remote = installed.run(*build, *flink, status=1).stderr
    assert storage.stat(f"{tmp_path}/out/manifest.json") is None
    shutil.rmtree(tmp_path / "out")
    local = installed.run(*build, status=1).stderr
    assert "day1.jsonl, line 401" in remote and local.endswith(remote)


def test_a_worker_needs_only_what_the_job_ships_and_declares(server, installed, corpora, tmp_path):
    [info] = installed.folder.glob("lib/*/site-packages/corpusmill-*.dist-info")
    bare = Machine.create(tmp_path / "bare", ["pip", *metadata.Distribution.at(info).requires])
    assert not list(bare.folder.glob("lib/*/site-packages/pytest"))
    build = [*job("crawl", corpora), "--container=arrayrecord"]
    flags = [*server.flags, *bare.workers(1), "--shared_filesystem", "--ship_code", "--no-wait"]
    sent = installed.run(*build, "-o", tmp_path / "flink", *flags, "--json")
    assert "corpusmill-" in json.dumps(json.loads(sent.stdout))
    assert not (tmp_path / "flink" / "manifest.json").exists()
    installed.run(*build, "-o", tmp_path / "local")
    until(lambda: not (tmp_path / "flink" / "_work").exists(), "the job to publish")
    assert contents(tmp_path / "flink") == contents(tmp_path / "local")
    assert list(bare.folder.glob("lib/*/site-packages/corpusmill/cli/__init__.py"))


def test_a_worker_with_other_code_fails_the_job(flink, installed, corpora, tmp_path):
    other = Machine.create(tmp_path / "other")
    other.install(next(installed.folder.glob("*.whl")))
    with open(
        next(other.folder.glob("lib/*/site-packages/corpusmill/cli/__init__.py")), "a"
    ) as file:
        file.write("CHANGED = True\n")
    said = other.run(*job("lm", corpora), "-o", tmp_path / "out", *flink, status=1).stderr
    assert "the workers have corpusmill" in said and "Traceback" not in said
    assert not (tmp_path / "out" / "manifest.json").exists()
