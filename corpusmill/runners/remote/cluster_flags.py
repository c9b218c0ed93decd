"""Flags for a cluster that Beam does not declare."""

from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

# Options that Flink's job server takes and Beam's Python side does not declare.
_JAVA_FLAGS = (
    "execution_mode_for_batch",
    "flink_conf_dir",
    "max_bundle_size",
    "max_bundle_time_mills",
    "number_of_execution_retries",
)
_JAVA_SWITCHES = ("faster_copy", "object_reuse", "use_data_stream_for_batch")


class ClusterOptions(PipelineOptions):
    """Flags of ours that travel with Beam's. Beam finds them by this class's existence."""

    @classmethod
    def _add_argparse_args(cls, parser: Any) -> None:
        parser.add_argument(
            "--shared_filesystem",
            action="store_true",
            help="Every worker sees this machine's files at the same paths.",
        )
        parser.add_argument(
            "--ship_code",
            action="store_true",
            help="Send corpusmill to workers that would otherwise be taken to have it installed.",
        )
        for name in _JAVA_FLAGS:
            parser.add_argument(f"--{name}")
        for name in _JAVA_SWITCHES:
            parser.add_argument(f"--{name}", action="store_true", default=None)
