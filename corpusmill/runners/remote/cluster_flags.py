"""Flags for a cluster that Beam does not declare."""

from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

# Options that Flink's job server takes and Beam's Python side does not declare.
_JAVA_FLAGS = """
    attached_mode auto_watermark_interval checkpoint_timeout_millis checkpointing_interval
    checkpointing_mode execution_mode_for_batch execution_retry_delay fail_on_checkpointing_errors
    flink_conf_dir job_check_interval_in_secs latency_tracking_interval max_bundle_size
    max_bundle_time_mills min_pause_between_checkpoints num_concurrent_checkpoints
    number_of_execution_retries operator_chaining report_checkpoint_duration savepoint_path
    shutdown_sources_after_idle_ms source_static_split_threshold_mb state_backend
    state_backend_factory state_backend_storage_path
"""
_JAVA_SWITCHES = """
    allow_non_restored_state auto_balance_write_files_sharding_enabled disable_metrics
    enable_stable_input_drain externalized_checkpoints_enabled faster_copy
    finish_bundle_before_checkpointing force_slot_sharing_group force_unaligned_checkpoint_enabled
    object_reuse re_iterable_group_by_key_result retain_externalized_checkpoints_on_cancellation
    unaligned_checkpoint_enabled use_data_stream_for_batch
"""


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
        parser.add_argument(
            "--open_ports",
            action="store_true",
            help="Start Beam's job server here, though it listens on every network interface.",
        )
        for name in _JAVA_FLAGS.split():
            parser.add_argument(f"--{name}")
        for name in _JAVA_SWITCHES.split():
            parser.add_argument(f"--{name}", action="store_true", default=None)
