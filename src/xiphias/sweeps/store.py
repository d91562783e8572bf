"""The store of completed runs, checkpoints and sweeps. Every row is verified by its checksum when it is read."""

import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from xiphias._typing import Floats, PathLike
from xiphias.errors import InputError
from xiphias.sweeps.database import Database
from xiphias.sweeps.jobs import Run
from xiphias.sweeps.records import (
    BLOB_DTYPE,
    COLUMNS,
    KEY_BYTES,
    Row,
    RunKeys,
    RunParser,
    compute_checksum,
    parse_checkpoint,
)
from xiphias.sweeps.spec import SweepSpec
from xiphias.sweeps.training import Checkpoint
from xiphias.sweeps.workload import Checkpoints, CompletedRuns

_KEYS_PER_QUERY = 500  # also bounds how long a read lock blocks other processes


class StoredSweep(NamedTuple):
    """A sweep's definition, its runs (None where not trained yet), and their scores unless it is ranked by RMS."""

    spec: SweepSpec
    runs: Sequence[Run | None]
    scores: Floats | None = None


class Store:
    """An open store file. Every method raises `InputError` for a locked, corrupt or unwritable file.

    Parameters
    ----------
    path : path-like
        The SQLite file. A file that is not a store is rejected and left unchanged.
    create : bool, default True
        Whether to create the store if the file is missing or empty. With False, the file is only read.
    """

    def __init__(self, path: PathLike, create: bool = True) -> None:
        self._database, self._parser = Database(path, create), RunParser()
        self.is_read_only = self._database.is_read_only

    def close(self) -> None:
        """Close the connection."""
        self._database.connection.close()

    def save_results(
        self,
        keys: RunKeys,
        completed: CompletedRuns,
        checkpoints: Checkpoints | tuple[()] = (),
        obsolete_keys: Iterable[bytes] = (),
    ) -> None:
        """In one transaction, save `completed` runs and `checkpoints`, then delete those with `obsolete_keys`."""
        run_rows = [_append_checksum(keys.build_run_row(*pair)) for pair in completed]
        checkpoint_rows = [_append_checksum(keys.build_checkpoint_row(*pair)) for pair in checkpoints]
        deleted_rows = [(key,) for key in obsolete_keys]

        def write_rows(connection: sqlite3.Connection) -> None:
            connection.executemany(_format_insert("runs"), run_rows)
            connection.executemany(_format_insert("checkpoints"), checkpoint_rows)
            connection.executemany("DELETE FROM checkpoints WHERE key = ?", deleted_rows)

        if run_rows or checkpoint_rows or deleted_rows:
            self._database.run_transaction(write_rows, write=True)

    def load_runs(self, keys: Sequence[bytes], skip_damaged: bool = False) -> list[Run | None]:
        """Look runs up by key.

        Parameters
        ----------
        keys : sequence of bytes
            Run keys.
        skip_damaged : bool, default False
            Whether a run with a wrong checksum counts as not stored, so that it trains again. If no run is intact,
            the damage is not local, and is an error regardless.

        Returns
        -------
        list of Run or None
            One entry per key; None where the run is not stored.
        """
        runs: list[Run | None] = []
        damaged_count = 0
        for batch in batched(keys, _KEYS_PER_QUERY, strict=False):
            rows = self._select_rows("runs", f"key IN ({','.join('?' * len(batch))})", batch)
            with self._translate_parse_errors():
                runs_by_key = {row[0]: self._parser.parse_run(row) for row in rows if _is_intact(row)}
            damaged_count += len(rows) - len(runs_by_key)
            runs.extend(map(runs_by_key.get, batch))
        if damaged_count:
            if not any(runs):
                raise self._database.build_corruption_error(f"all {damaged_count:,} runs fail their checksum")
            message = f"Store {self._database.path} has {damaged_count:,} damaged run(s), whose checksum is wrong."
            if not skip_damaged:
                raise InputError(f"{message} Copy it again, or run the sweep again with this store to retrain them.")
            logging.getLogger("xiphias").warning("%s They are trained again.", message)
        return runs

    def list_checkpoint_keys(self) -> set[bytes]:
        """Return the training keys that have a checkpoint."""
        return {key for (key,) in self._database.fetch_rows("SELECT key FROM checkpoints")}

    def load_checkpoint(self, key: bytes) -> Checkpoint | None:
        """Return the checkpoint of the training `key`; None if it is missing or damaged, so that it starts again."""
        rows = self._select_rows("checkpoints", "key = ?", [key])
        return parse_checkpoint(rows[0]) if rows and rows[0][0] == key and _is_intact(rows[0]) else None

    def save_sweep(
        self, spec: SweepSpec, run_keys: Sequence[bytes], scores: Floats | None = None, key: bytes | None = None
    ) -> bytes:
        """Record a sweep as the latest, so that it can be loaded without its data. A read-only store is unchanged.

        Parameters
        ----------
        spec : SweepSpec
            The sweep's settings, seeds and folds.
        run_keys : sequence of bytes
            The keys of its runs, in run order.
        scores : ndarray of shape (run_count,), or None, default None
            The score of each run, unless the sweep is ranked by RMS.
        key : bytes or None, default None
            The result of an earlier call, whose record this one replaces.

        Returns
        -------
        bytes
            The sweep's key.
        """
        spec_json, joined_keys = json.dumps(spec.to_json(), default=str), b"".join(run_keys)
        key = key or xxh3_128_digest(spec_json.encode() + joined_keys)
        row = key, spec_json, joined_keys, None if scores is None else scores.astype(BLOB_DTYPE).tobytes()
        row_with_checksum = _append_checksum(row)
        if not self.is_read_only and self._select_rows("sweeps", "1 ORDER BY id DESC LIMIT 1") != [row_with_checksum]:
            statement = _format_insert("sweeps")
            self._database.run_transaction(lambda connection: connection.execute(statement, row_with_checksum), True)
        return key

    def list_sweep_keys(self) -> list[bytes]:
        """Verify the file's structure, and return the keys of its sweeps, from the least recently run."""
        # Checksums cannot reveal a row that a damaged index hides, which would select another sweep or omit a run.
        [(problem,)] = self._database.fetch_rows("PRAGMA integrity_check(1)")
        if problem != "ok":
            raise self._database.build_corruption_error(" ".join(problem.split()))
        keys = [key for (key,) in self._database.fetch_rows("SELECT key FROM sweeps ORDER BY id")]
        if not keys:
            raise InputError(
                f"Store {self._database.path} contains no sweep. To reuse the runs of a model or a study, run it "
                "again with this store."
            )
        return keys

    def find_sweep_key(self, index: int) -> bytes:
        """Return the key of the sweep at `index`: 0 is the least recently run, and -1 the latest."""
        keys = self.list_sweep_keys()
        if not -len(keys) <= index < len(keys):
            raise InputError(
                f"sweep={index} is out of range: store {self._database.path} contains sweeps 0 to {len(keys) - 1}. "
                "Pass one of these, or -1 for the latest."
            )
        return keys[index]

    def load_sweep(self, key: bytes) -> StoredSweep:
        """Load the recorded sweep with `key`, complete or not."""
        rows = self._select_rows("sweeps", "key = ?", [key])
        if len(rows) != 1 or not _is_intact(rows[0]):
            raise self._database.build_corruption_error("the record of the sweep fails its checksum")
        _, spec_json, keys, scores, _ = rows[0]
        runs = self.load_runs([keys[start : start + KEY_BYTES] for start in range(0, len(keys), KEY_BYTES)])
        with self._translate_parse_errors():
            spec = SweepSpec.from_json(json.loads(spec_json))
            if spec.run_count != len(runs):
                raise ValueError(f"{len(runs)} run keys for a sweep of {spec.run_count} runs")
        return StoredSweep(spec, runs, None if scores is None else np.frombuffer(scores, BLOB_DTYPE).astype(np.float64))

    def _select_rows(self, table: str, condition: str, values: Sequence[Any] = ()) -> list[Row]:
        return self._database.fetch_rows(
            f"SELECT {', '.join(COLUMNS[table])}, checksum FROM {table} WHERE {condition}", values
        )

    @contextmanager
    def _translate_parse_errors(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError) as error:
            raise self._database.build_corruption_error(error) from error


def _append_checksum(row: Row) -> Row:
    return *row, compute_checksum(*row)


def _is_intact(row: Row) -> bool:
    return compute_checksum(*row[:-1]) == row[-1]


def _format_insert(table: str) -> str:
    columns = *COLUMNS[table], "checksum"
    return f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({','.join('?' * len(columns))})"
