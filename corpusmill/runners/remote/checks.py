"""What is refused before a job is sent to a runner. Nothing here touches the network."""

import os
import re
import shutil
import socket
from collections.abc import Sequence
from importlib import import_module

from apache_beam.options.pipeline_options import StandardOptions

from corpusmill import storage
from corpusmill.beam_log import quiet
from corpusmill.runners.remote.options import Target
from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.storage import object_store


@quiet()
def check(flags: Sequence[str], paths: Sequence[str], *, wait: bool = True) -> None:
    """Refuses flags that cannot work, and paths that the workers could not reach."""
    target = Target.of(flags)
    _check_runner(target)
    for path in paths:
        if storage.is_remote(path):
            object_store.client_module(path)
        elif not target.sees_local_files:
            raise UsageError(
                f"the workers of {target.values['runner']} cannot see this machine's files",
                "Use a path on s3://, gs:// or az://. "
                "If every worker mounts this one at the same place, add --shared_filesystem.",
                file=path,
            )
    if target.runner == "dataflow":
        _check_dataflow(target)
    if target.starts_java:
        _check_java(target)
    if not wait:
        _check_outlives_us(target)
    if target.needs_code and not target.receives_wheels:
        raise UsageError(
            "Flink's task managers could not fetch corpusmill from the job server's own folder",
            "Give the workers an image that has it (deploy/Dockerfile) with --environment_config. "
            "Or name a folder that all can reach with --artifacts_dir: one in a bucket, or a "
            "mounted one with --shared_filesystem. A running job server must have been started "
            "with that folder.",
        )
    if target.starts_job_server and not target.values["open_ports"] and _has_network():
        raise UsageError(
            f"{target.values['runner']} starts Beam's job server here, which listens on every "
            "network interface and runs the job of whoever reaches it",
            "Add --open_ports if a firewall guards this machine. Or leave out --runner, to build "
            "here with no open port; or give --job_endpoint, or --flink_submit_uber_jar.",
        )


def _has_network() -> bool:
    """False in a container or a namespace that has only loopback."""
    return [name for _, name in socket.if_nameindex()] != ["lo"]


def _check_runner(target: Target) -> None:
    name = target.values["runner"] or ""
    known = StandardOptions.KNOWN_RUNNER_NAMES
    if "." not in name and f"{target.runner}runner" not in map(str.lower, known):
        fix = f"{suggest(name, known)}Use FlinkRunner, DataflowRunner or another of Beam's."
        raise UsageError(f"there is no runner {name!r}", fix)
    if target.values["streaming"]:
        raise UsageError("a corpusmill job is a batch job", "Leave out --streaming.")
    if target.values["number_of_execution_retries"]:
        raise UsageError(
            "Beam ignores --number_of_execution_retries in a batch job",
            "Leave it out, and set restart-strategy in Flink's own configuration.",
        )
    if target.runner == "portable" and not target.values["job_endpoint"]:
        fix = "Add --job_endpoint=HOST:PORT, or use --runner=FlinkRunner, which starts one."
        raise UsageError("PortableRunner needs a job server", fix)


def _check_dataflow(target: Target) -> None:
    values = target.values
    try:
        for module in ("google.cloud.storage", "google.cloud.dataflow"):
            import_module(module)
    except ImportError:
        fix = "Install corpusmill with its gcp extra, or: pip install 'apache-beam[gcp]'"
        raise UsageError("DataflowRunner needs Google Cloud's libraries", fix) from None
    # Beam would ask gcloud for a region, and make a bucket of its own for a temp location.
    needed = {"project": "PROJECT", "region": "us-central1", "temp_location": "gs://BUCKET/tmp"}
    given = values | {"region": values["region"] or os.environ.get("CLOUDSDK_COMPUTE_REGION")}
    if missing := [name for name in needed if not given[name]]:
        raise UsageError(
            f"DataflowRunner needs {' and '.join(f'--{name}' for name in missing)}",
            f"Add {' '.join(f'--{name}={needed[name]}' for name in missing)}",
        )
    for name in ("temp_location", "staging_location"):
        if values[name] and not re.match(r"gs://[^/]+/", values[name]):
            what = f"--{name} must be a folder on Cloud Storage, not {values[name]}"
            raise UsageError(what, f"Write it as --{name}=gs://BUCKET/tmp")


def _check_java(target: Target) -> None:
    java = target.values["job_server_java_launcher"]
    if not shutil.which(java):
        raise UsageError(
            f"{target.values['runner']} starts a job server with Java, and {java!r} was not found",
            "Install Java 17, or give --job_server_java_launcher=PATH, "
            "or use a running job server with --job_endpoint=HOST:PORT.",
        )
    jar = target.values[f"{target.runner}_job_server_jar"]
    if jar and not storage.is_remote(jar) and not os.path.isfile(jar):
        fix = "Check the path. For Flink, deploy/flink/fetch-job-server fetches the jar."
        raise UsageError("the job server's jar is not there", fix, file=jar)


def _check_outlives_us(target: Target) -> None:
    if target.environment == "LOOPBACK" or target.embedded:
        raise UsageError(
            "--no-wait would end the job, since its workers or its engine run in this command",
            "Leave out --no-wait, or use a cluster with workers of its own.",
        )
    if target.starts_java:
        raise UsageError(
            "--no-wait would stop the job server before it has handed the job over",
            f"Use a running job server with --job_endpoint, or --{target.runner}_submit_uber_jar.",
        )
