"""Beam's options for a runner other than the local one, and what follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from apache_beam.options.pipeline_options import PipelineOptions

from corpusmill import storage
from corpusmill.runners.beam_flags import value_of
from corpusmill.runners.remote.cluster_flags import ClusterOptions  # noqa: F401

FLINK_VERSION = "1.20"  # that of deploy/, where Beam would take its latest

EMBEDDED_FLINK = ("[local]", "[auto]")


@dataclass(frozen=True)
class Target:
    """Where a job would run."""

    options: Any
    values: dict[str, Any]

    @classmethod
    def of(cls, flags: Sequence[str]) -> Self:
        options = PipelineOptions(list(flags))
        target = cls(options, options.get_all_options())
        if target.runner == "flink" and not value_of(flags, "flink_version"):
            return cls.of([*flags, f"--flink_version={FLINK_VERSION}"])
        return target

    @property
    def runner(self) -> str:
        """'flink' for FlinkRunner, in any spelling that Beam takes."""
        return (self.values["runner"] or "").rpartition(".")[2].lower().removesuffix("runner")

    @property
    def flink_master(self) -> str | None:
        """The address of a Flink cluster, where one was given."""
        master = self.values["flink_master"].strip()
        return None if master in EMBEDDED_FLINK else master

    @property
    def embedded(self) -> bool:
        """The engine itself runs on this machine, and ends with this process."""
        if endpoint := self.values["job_endpoint"]:
            return endpoint == "embed"
        if self.runner == "flink":
            return not self.flink_master
        if self.runner == "spark":
            return self.values["spark_master_url"].startswith("local")
        return self.runner == "prism"

    @property
    def environment(self) -> str:
        if self.runner == "dataflow":
            return "DOCKER"
        if self.values["environment_type"]:
            return self.values["environment_type"]
        flink = self.runner == "flink" and not self.flink_master
        here = flink or self.runner == "prism" or (self.runner == "spark" and self.embedded)
        return "LOOPBACK" if here else "DOCKER"

    @property
    def starts_java(self) -> bool:
        if self.runner not in ("flink", "spark") or self.values["job_endpoint"]:
            return False
        return self.embedded or not self.values[f"{self.runner}_submit_uber_jar"]

    @property
    def starts_job_server(self) -> bool:
        return self.starts_java or (self.runner == "prism" and not self.values["job_endpoint"])

    @property
    def sees_local_files(self) -> bool:
        if self.values["shared_filesystem"] or self.environment == "LOOPBACK":
            return True
        return self.embedded and self.environment != "DOCKER"

    @property
    def receives_wheels(self) -> bool:
        """Flink's job server keeps a wheel in a folder, from which the task managers read it."""
        folder, running = self.values["artifacts_dir"] or "", self.values["job_endpoint"]
        if self.runner != "flink" or self.embedded or storage.is_remote(folder):
            return True
        mounted = self.values["shared_filesystem"] and (folder or running)
        return bool(mounted or not (running or self.starts_java))

    @property
    def needs_code(self) -> bool:
        """Workers on Beam's stock image lack corpusmill. Any other kind was set up by the user."""
        values = self.values
        if values["ship_code"]:
            return True
        image = (
            values["sdk_container_image"]
            or values["environment_config"]
            or any(
                "docker_container_image=" in each for each in values["environment_options"] or ()
            )
        )
        return self.environment == "DOCKER" and not image
