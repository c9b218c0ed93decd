"""Flink as separate machines run it: no process sees another's files, and the data is on S3."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from corpusmill import storage
from tests.conftest import ROOT
from tests.engines.corpora import contents, upload
from tests.engines.flink import cluster_commands, restarts, uploadable_jar
from tests.engines.machine import Machine, bare_environment, finished
from tests.engines.servers import free_ports, serving, until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("corpora", "isolated")]

# All that this test run has made is hidden, and the machine's own disk stands at one path.
OWN_DISK = """cd {disk}; mount -t tmpfs none {hidden}; mkdir -p {path}
mount --no-canonicalize --bind . {path}; cd {path}; exec "$@" """
SETTINGS = {
    "taskmanager.load-balance.mode": "SLOTS",
    "taskmanager.memory.task.heap.size": "512m",
    "heartbeat.interval": "1 s",
    "io.tmp.dirs": "home",
}
FUNCTION = 'def shout(row):\n    return {**row, "text": row["text"].upper()}\n'


@pytest.fixture
def cluster(installed, tmp_path_factory, tmp_path):
    """Flags for a job manager and two task managers, and these two with their disks."""
    image = Machine.create(tmp_path / "machine")
    image.install(next(installed.folder.glob("*.whl")))
    workers = image.workers(1)
    rest, rpc, *data = free_ports(4)
    servers = []
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as threads:
        for port in rest, *data:
            commands = cluster_commands(image.folder, rest, rpc, port, SETTINGS | restarts())
            disk = shutil.copytree(image.folder, tmp_path / f"disk-{port}", symlinks=True)
            places = {"disk": disk, "hidden": tmp_path_factory.getbasetemp(), "path": image.folder}
            script = OWN_DISK.format(**{k: shlex.quote(str(v)) for k, v in places.items()})
            command = ["unshare", "--mount", "sh", "-ec", script, "-", *commands[port != rest]]
            servers.append(
                threads.submit(
                    stack.enter_context, serving(command, port, disk, bare_environment())
                )
            )
        flags = ["--runner=FlinkRunner", f"--flink_master=localhost:{rest}", "--parallelism=2"]
        flags += ["--environment_cache_millis=300000"]  # a worker takes seconds to start
        flags += ["--flink_submit_uber_jar", f"--flink_job_server_jar={uploadable_jar(tmp_path)}"]
        yield [*flags, *workers], *(each.result() for each in servers)


@pytest.fixture
def submitter(installed, tmp_path):
    """The only machine that has the plugin."""
    machine = Machine.create(tmp_path / "submitter")
    machine.install(next(installed.folder.glob("*.whl")))
    source = shutil.copytree(ROOT / "examples" / "plugin", tmp_path / "plugin")
    build = [sys.executable, "-m", "build", "-wnx", "-o", source, source]
    subprocess.run(build, check=True, capture_output=True)
    machine.install(next(source.glob("*.whl")))
    (machine.folder / "mine.py").write_text(FUNCTION)
    return machine


def test_a_lost_task_manager_changes_no_byte(s3, network, cluster, submitter, corpora, tmp_path):
    flags, manager, *task_managers = cluster
    network.allow(manager.port)
    upload(corpora, s3.url)
    build = ["build", "lm", f"{s3.url}/docs", "--tokenizer=bytes", "--length=128", "--shards=3"]
    build += ["--where", "n % 7 != 0", "--map=mine.py:shout", "--shortest=30", "--near-dedup"]
    build += ["--id=n", "--json"]
    process = submitter.start(*build, "-o", f"{s3.url}/flink", "--part-size=4KB", *flags)
    local = json.loads(submitter.run(*build, "-o", tmp_path / "local").stdout)

    def staged():
        return {os.path.basename(x.path) for x in storage.list_files(f"{s3.url}/flink/_work")}

    # Once files have been freed, the stages that Flink runs again cannot read what they did.
    until(lambda: "002.json" in staged() or process.poll() is not None, "a checkpoint", 400)
    assert process.poll() is None, process.communicate()[1]
    lost = task_managers[0]
    for each in [lost, *lost.children(recursive=True)]:
        each.kill()
    finished(process)

    assert "from state RUNNING to RESTARTING" in manager.log.read_text()
    made = contents(f"{s3.url}/flink")
    assert made == contents(tmp_path / "local")
    assert any(name.startswith("ledger/") for name in made)
    assert len(local["counts"]["rows_dropped"]) == 3
    for each in task_managers:
        assert list(each.log.parent.glob("lib/*/site-packages/mill_extras/shortest.py"))
    assert not list(tmp_path.glob("machine/lib/*/site-packages/mill_extras"))
