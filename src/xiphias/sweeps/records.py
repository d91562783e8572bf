"""The rows of the store: run keys, the conversion of runs and checkpoints to rows, and row checksums."""

import json
from collections.abc import Sequence
from functools import cache, cached_property
from math import isnan, nan
from typing import Any

import numpy as np
from xxhash import xxh3_64, xxh3_128_digest

from xiphias.architecture import Architecture
from xiphias.engine.protocol import Scaling
from xiphias.network.validation import hash_arrays
from xiphias.sweeps.jobs import Fold, Run, TargetArrays
from xiphias.sweeps.setting import Setting
from xiphias.sweeps.training import Checkpoint
from xiphias.sweeps.workload import Workload

KEY_BYTES = 16
BLOB_DTYPE = "<f8"

# The columns that each table's checksum covers, in order. They are part of the stored format.
COLUMNS = {
    "runs": (
        *("key", "setting", "seed", "engine_version", "status", "train_rms", "test_rms", "test_loss", "baseline_rms"),
        *("kernel", "inputs", "outputs", "scaling", "parameters", "epoch_count", "best_epoch", "fit_seconds"),
    ),
    "sweeps": ("key", "layout", "runs", "scores"),
    "checkpoints": ("key", "epoch", "stop_reason", "fit_seconds", "state"),
}

type Row = tuple[Any, ...]

_encode_json = json.JSONEncoder(separators=(",", ":"), default=len).encode


def compute_checksum(*values: Any) -> bytes:
    """Hash a row: its values as a JSON array, with each blob replaced by its length, and then the blobs."""
    digest = xxh3_64(_encode_json(values).encode())
    for value in values:
        if type(value) is bytes:
            digest.update(value)
    return digest.digest()


class RunKeys:
    """The store's keys of a workload's jobs. Each hashes the kernel, engine version, fold, target, setting and seed.

    Parameters
    ----------
    workload : Workload
        Validated jobs.
    """

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self._input_hashes: dict[int, str] = {}
        self._hash_data, self._serialize_scaling = (
            cache(self._compute_data_hash),
            _cache_by_identity(_serialize_scaling),
        )
        self._hash_target = cache(lambda target: hash_arrays(target.y, target.weight, target.offset))
        self._serialize_setting = _cache_by_identity(_serialize_setting)

    @cached_property
    def run_keys(self) -> list[bytes]:
        """One 16-byte key per job."""
        jobs = self.workload.jobs
        return [self._compute_key(index, self._serialize_setting(job.setting)) for index, job in enumerate(jobs)]

    def compute_training_key(self, job_index: int) -> bytes:
        """Return the key of a job's checkpoint, which is equal for jobs that differ only in epochs."""
        return self._compute_key(job_index, _serialize_setting(self.workload.jobs[job_index].setting, epochs=None))

    def build_run_row(self, job_index: int, run: Run) -> Row:
        """Return the values of `COLUMNS["runs"]` for a job's run."""
        job = self.workload.jobs[job_index]
        return (
            *(self.run_keys[job_index], self._serialize_setting(job.setting), int(job.seed)),
            *(self.workload.engine_version, run.status),
            *map(_convert_to_real, (run.train_rms, run.test_rms, run.test_loss, run.baseline_rms)),
            *(run.kernel, run.architecture.input_count, run.architecture.output_count),
            self._serialize_scaling(run.scaling),
            run.parameters.astype(BLOB_DTYPE, copy=False).tobytes(),
            *(run.epoch_count, run.best_epoch, _convert_to_real(run.fit_seconds)),
        )

    def build_checkpoint_row(self, job_index: int, checkpoint: Checkpoint) -> Row:
        """Return the values of `COLUMNS["checkpoints"]` for a job's training."""
        epoch, stop_reason, fit_seconds, values = checkpoint
        state = values.astype(BLOB_DTYPE, copy=False).tobytes()
        return self.compute_training_key(job_index), epoch, stop_reason, _convert_to_real(fit_seconds), state

    def _compute_key(self, job_index: int, setting_json: str) -> bytes:
        job = self.workload.jobs[job_index]
        data_hash = self._hash_data(job.fold, self.workload.get_target(job), job.setting.patience is not None)
        return xxh3_128_digest(f"{data_hash} {setting_json} {int(job.seed)}".encode())

    def _compute_data_hash(self, fold: Fold, target: TargetArrays, stops_early: bool) -> str:
        if id(fold.X) not in self._input_hashes:
            self._input_hashes[id(fold.X)] = hash_arrays(fold.X)
        scaling_flags = np.array([fold.scale_inputs, fold.scale_target], bool)
        # Only early stopping reads these, so the keys of other runs are those of format version 1.
        validation_arrays = (fold.validation, fold.groups) if stops_early else ()
        fold_hash = self._input_hashes[id(fold.X)] + hash_arrays(
            fold.train, fold.test, scaling_flags, *validation_arrays
        )
        return f"{self.workload.kernel} {self.workload.engine_version} {fold_hash} {self._hash_target(target)}"


class RunParser:
    """Converts rows to runs, which share their architectures and scalings as trained runs do."""

    def __init__(self) -> None:
        self._parse_architecture, self._parse_scaling = cache(_parse_architecture), cache(_parse_scaling)

    def parse_run(self, row: Sequence[Any]) -> Run:
        """Invert `RunKeys.build_run_row`."""
        _, setting_json, _, _, status, *scores, kernel, input_count, output_count, scaling, parameters = row[:14]
        epoch_count, best_epoch, fit_seconds = row[14:17]
        train_rms, test_rms, test_loss, baseline_rms = (nan if score is None else float(score) for score in scores)
        architecture = self._parse_architecture(setting_json, input_count, output_count)
        return Run(
            *(status, train_rms, test_rms, test_loss, baseline_rms, kernel),
            architecture,
            self._parse_scaling(scaling, input_count, output_count),
            np.frombuffer(parameters, BLOB_DTYPE).reshape(architecture.parameter_count).astype(np.float64),
            *(epoch_count, best_epoch, nan if fit_seconds is None else fit_seconds),
        )


def parse_checkpoint(row: Sequence[Any]) -> Checkpoint:
    """Invert `RunKeys.build_checkpoint_row`."""
    _, epoch, stop_reason, fit_seconds, state = row[:5]
    return Checkpoint(epoch, stop_reason, fit_seconds, np.frombuffer(state, BLOB_DTYPE).astype(np.float64))


def _cache_by_identity(serialize: Any) -> Any:
    """Cache a function of one argument by the argument's identity, which is faster than its hash, or has none."""
    entries: dict[int, tuple[Any, Any]] = {}  # the argument is kept so that its id is not reused

    def get_serialized(value: Any) -> Any:
        if (entry := entries.get(id(value))) is None:
            entry = entries[id(value)] = value, serialize(value)
        return entry[1]

    return get_serialized


def _convert_to_real(value: float) -> float | None:
    """Return `value` as SQLite reads it back, so that the checksum matches: NaN is NULL, and -0.0 is 0.0."""
    return None if isnan(value) else float(value) + 0.0


def _serialize_setting(setting: Setting, **overrides: Any) -> str:
    return json.dumps(setting.to_json() | overrides, sort_keys=True, separators=(",", ":"))


def _serialize_scaling(scaling: Scaling) -> bytes:
    return np.concatenate(scaling, dtype=BLOB_DTYPE).tobytes()


def _parse_architecture(setting_json: str, input_count: int, output_count: int) -> Architecture:
    return Setting.from_json(json.loads(setting_json)).build_architecture(input_count, output_count)


def _parse_scaling(blob: bytes, input_count: int, output_count: int) -> Scaling:
    values = np.frombuffer(blob, BLOB_DTYPE).reshape(2 * (input_count + output_count)).astype(np.float64)
    return Scaling(*np.split(values, [input_count, 2 * input_count, 2 * input_count + output_count]))
