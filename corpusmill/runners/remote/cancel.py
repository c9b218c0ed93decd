"""Cancels a job whose command was stopped, so that it does not go on to publish."""

import json
import time
from typing import Any
from urllib.request import Request, urlopen

from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.runners.portability.flink_runner import FlinkRunner

from corpusmill.runners.remote.options import Target
from corpusmill.schemas.errors import CorpusmillError

_ENDED = ("CANCELED", "FAILED", "FINISHED")
_LOOKS = 30


def cancel(result: Any, target: Target) -> None:
    name = target.options.view_as(GoogleCloudOptions).job_name
    still = f"the job {name} could not be cancelled, and may still be running"
    # Flink's job server answers that a job is cancelled, and leaves it running on the cluster.
    on_cluster = target.runner == "flink" and not target.embedded
    try:
        try:
            result.cancel()
        finally:
            if on_cluster and target.flink_master:
                _cancel_on_flink(FlinkRunner.add_http_scheme(target.flink_master), name)
    except Exception as error:
        raise CorpusmillError(still, "Cancel it in the runner's console.") from error
    if on_cluster and not target.flink_master:
        fix = "Cancel it in Flink's console. With --flink_master=HOST:PORT this command can do so."
        raise CorpusmillError(still, fix)


def _cancel_on_flink(master: str, name: str) -> None:
    jobs = f"{master.rstrip('/')}/jobs"
    for look in range(_LOOKS):
        with urlopen(f"{jobs}/overview", timeout=10) as answer:
            ours = [job for job in json.load(answer)["jobs"] if job["name"] == name]
        live = [job for job in ours if job["state"] not in _ENDED]
        if not live and (ours or look >= 5):  # a job on its way takes some seconds to show
            return
        for job in live:
            if job["state"] != "CANCELLING":
                request = Request(f"{jobs}/{job['jid']}?mode=cancel", method="PATCH")
                urlopen(request, timeout=10).close()
        time.sleep(1)
    raise TimeoutError(f"{name} has not ended")
