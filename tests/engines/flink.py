"""The command lines and settings of Flink's processes."""

import zipfile
from pathlib import Path

import yaml

from tests.conftest import ROOT
from tests.engines.servers import engine

JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx2g"]
# As Flink's own start scripts open them.
OPENED = ("lang", "net", "io", "nio", "time", "util", "util.concurrent", "util.concurrent.atomic")
ON_LOOPBACK = dict.fromkeys(
    (
        *("jobmanager.rpc.address", "jobmanager.bind-host", "rest.address", "rest.bind-address"),
        *("taskmanager.host", "taskmanager.bind-host"),
    ),
    "localhost",
)


def write_config(folder, settings):
    lines = (f"{key}: {value}\n" for key, value in (ON_LOOPBACK | settings).items())
    (folder / "flink-conf.yaml").write_text("".join(lines))


def restarts():
    """The settings for restarts that deploy/ gives its cluster."""
    config = next(yaml.safe_load_all((ROOT / "deploy/flink/kubernetes.yaml").read_text()))
    settings = yaml.safe_load(config["data"]["FLINK_PROPERTIES"])
    return {key: value for key, value in settings.items() if "-strategy" in key}


def job_server_command(folder, port):
    return [
        *("java", *JVM, f"-Djava.io.tmpdir={folder}", "-jar", engine("flink/*.jar")),
        *("--job-host=localhost", f"--job-port={port}", "--artifact-port=0", "--expansion-port=0"),
        *("--flink-master=[local]", f"--flink-conf-dir={folder}", f"--artifacts-dir={folder}"),
    ]


def uploadable_jar(folder):
    """Stands for the bundled job server, whose Beam classes Flink loads from the uploaded jar.

    An assembled server names its libraries by relative paths, which an upload would break.
    """
    server = Path(engine("flink/*.jar")).resolve()
    if not (libraries := sorted(server.parent.glob("lib*/*.jar"))):
        return server
    listed = "".join(f"  {each.as_uri()}\n" for each in libraries)
    with zipfile.ZipFile(folder / server.name, "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", f"Manifest-Version: 1.0\nClass-Path: \n{listed}")
    return folder / server.name


def cluster_commands(folder, rest, rpc, data, more=None):
    """A session cluster's two processes."""
    memory = {
        "task.heap.size": "1g",
        "task.off-heap.size": "256m",
        "framework.heap.size": "128m",
        "framework.off-heap.size": "128m",
        "network.min": "128m",
        "network.max": "128m",
        "managed.size": "256m",
        "jvm-metaspace.size": "256m",
        "jvm-overhead.min": "192m",
        "jvm-overhead.max": "192m",
    }
    settings = {f"taskmanager.memory.{name}": size for name, size in memory.items()}
    settings["taskmanager.network.sort-shuffle.min-buffers"] = 64
    settings |= {"taskmanager.cpu.cores": 2, "taskmanager.numberOfTaskSlots": 2}
    settings |= {"rest.port": rest, "jobmanager.rpc.port": rpc, "taskmanager.data.port": data}
    write_config(folder, settings | (more or {}))
    jars = f"{engine('flink/*.jar')}:{engine('flink-web/*.jar')}"
    opened = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in OPENED]
    java = ["java", *JVM, *opened, f"-Djava.io.tmpdir={folder}", "-cp", jars]
    runtime = "org.apache.flink.runtime"
    return (
        [*java, f"{runtime}.entrypoint.StandaloneSessionClusterEntrypoint", "--configDir", folder],
        [*java, f"{runtime}.taskexecutor.TaskManagerRunner", "--configDir", folder],
    )
