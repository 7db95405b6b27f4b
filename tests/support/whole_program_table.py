"""The programs in tests/support/whole_programs, and the cause that must lead for each."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD

SOURCE_DIRECTORY = Path(__file__).resolve().with_name("whole_programs")

# By source file, with the longest set-up first. The cause of an efficient program is None.
EXPECTED_CAUSES = {
    "compile_programs.py": {
        "compiled_check": "serializing-sync",
        "compiled_shapes": "recompile",
        "triton_constexpr": "recompile",
        "compiled_training": None,
    },
    "transformers_programs.py": {
        "single_prompts": "launch-bound",
        "logits_filter": "host-gap",
        "paced_streamer": "host-blocked",
        "batch_labeling": None,
    },
    "lightning_programs.py": {
        "lightning_loader": "data-loader",
        "callback_histogram": "host-gap",
        "tracker_request": "host-blocked",
        "lightning_training": None,
    },
    "timm_programs.py": {
        "jpeg_training": "data-loader",
        "jpeg_inference": "data-loader",
        "image_sizes": "autotune",
        "vit_training": None,
    },
    "jax_programs.py": {
        "jax_quantiles": "host-gap",
        "jax_loss_value": "serializing-sync",
        "jax_eager": "launch-bound",
        "jax_lengths": "recompile",
        "jax_closure": "recompile",
        "jax_training": None,
    },
    "torch_programs.py": {
        "numpy_spectrum": "host-gap",
        "lstm_cell": "launch-bound",
        "remote_samples": "data-loader",
        "replay_buffer": "garbage-collection",
        "explicit_collect": "garbage-collection",
        "log_parser": "gil-contention",
        "oversubscribed": "cpu-contention",
        "metrics_lock": "host-blocked",
        "utterance_lengths": "autotune",
        "loss_item": "serializing-sync",
        "batch_upload": "serial-copy",
        "mlp_training": None,
        "transformer_training": None,
        "socket_server": None,
        "weights_upload": None,
        "graph_decode": None,
        "prefetched_loader": None,
    },
    "cupy_programs.py": {
        "cupy_diffusion": "launch-bound",
        "cupy_source": "recompile",
        "cupy_sensors": "serial-kernels",
        "cupy_checksum": "gil-contention",
        "cupy_spectral": None,
    },
    "numba_programs.py": {
        "numba_factory": "recompile",
        "numba_sweep": "serial-kernels",
        "numba_forcing": "host-gap",
        "numba_ensemble": None,
    },
    "cuda_programs.cu": {
        "host_sort": "host-gap",
        "short_substeps": "launch-bound",
        "inherited_affinity": "cpu-contention",
        "sleep_polling": "host-blocked",
        "debug_sync": "serializing-sync",
        "frame_upload": "serial-copy",
        "small_tiles": "serial-kernels",
        "frame_pipeline": None,
        "graph_solver": None,
        "monitored_solver": None,
    },
}

# A second set, written without sight of the analysis and scored separately.
HELD_OUT_CAUSES = {
    "transformers_held_out.py": {
        "token_scores": "garbage-collection",
        "duplicate_audit": "gil-contention",
        "embedding_service": None,
    },
    "lightning_held_out.py": {"throughput_meter": "serializing-sync", "validated_training": None},
    "compile_held_out.py": {"update_counter": "recompile"},
    "timm_held_out.py": {"face_crops": "autotune", "video_tagging": None},
    "jax_held_out.py": {
        "eager_optimizer": "launch-bound",
        "static_temperature": "recompile",
        "scanned_training": None,
    },
    "torch_held_out.py": {
        "threshold_sweep": "host-gap",
        "policy_rollout": "launch-bound",
        "epoch_workers": "data-loader",
        "offloaded_layers": "serial-copy",
        "accumulated_epochs": None,
    },
    "cupy_held_out.py": {"text_snapshots": "host-gap", "upload_queue": "host-blocked"},
    "numba_held_out.py": {"hashing_pool": "cpu-contention"},
    "cuda_held_out.cu": {
        "gzip_output": "host-blocked",
        "replica_threads": "serial-kernels",
        "async_snapshots": None,
    },
}


@dataclass(frozen=True)
class Program:
    name: str
    source: Path
    cause: str | None
    set_name: str

    @property
    def module(self):
        """The Python package that the source file's name starts with, or None for C++."""
        prefix = self.source.name.partition("_")[0]
        return {"compile": "triton"}.get(prefix, prefix) if self.source.suffix == ".py" else None

    @property
    def command(self):
        """The command line, without its NAME:VARIANT arguments."""
        if self.module:
            return [sys.executable, self.source]
        return [BUILD / "tests" / self.source.parent.name / self.source.stem]

    def find_expected_sites(self):
        """Each "file:line" that ends in a comment with the program's name."""
        lines = enumerate(self.source.read_text().splitlines(), 1)
        marker = re.compile(rf"(#|//) {self.name}$")
        return {f"{self.source.name}:{number}" for number, line in lines if marker.search(line)}


PROGRAMS = {
    name: Program(name, SOURCE_DIRECTORY / file_name, cause, set_name)
    for set_name, table in (("first", EXPECTED_CAUSES), ("held_out", HELD_OUT_CAUSES))
    for file_name, causes in table.items()
    for name, cause in causes.items()
}
SLOW_PROGRAMS = [program for program in PROGRAMS.values() if program.cause]
EFFICIENT_PROGRAMS = [program for program in PROGRAMS.values() if not program.cause]


def list_repeated_findings(report):
    """Omits shared-gpu: other programs do use the GPU while this one waits for the lock."""
    repeated = [finding for finding in report["findings"] if not finding["one_time"]]
    return [finding for finding in repeated if finding["cause"] != "shared-gpu"]


def get_site(finding):
    """The finding's "file:line" without its directory, or None."""
    return finding["site"] and Path(finding["site"]).name
