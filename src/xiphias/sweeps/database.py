"""The store's SQLite file: opening, schema and migration, transactions, and error translation."""

import os
import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from time import monotonic
from typing import Any

from xiphias._typing import PathLike
from xiphias.errors import InputError
from xiphias.files import check_output_path, expand_path
from xiphias.sweeps.records import COLUMNS, compute_checksum

APPLICATION_ID = int.from_bytes(b"XIPH")
FORMAT_VERSION = 2
LOCK_TIMEOUT_SECONDS = 60.0
_INTERRUPTED_LOCK_TIMEOUT_SECONDS = 0.5  # so that the final save does not delay the exit after KeyboardInterrupt
_BUSY_TIMEOUT_SECONDS = 0.25
_URL_PATTERN = re.compile(r"[a-z][a-z0-9+]+:[/\\]", re.IGNORECASE)  # two letters or more, unlike a Windows drive

# The statements that raise each format version to the next. A new store runs them all.
_MIGRATIONS = (
    (
        """CREATE TABLE runs (
        key BLOB NOT NULL UNIQUE, setting TEXT NOT NULL, seed INTEGER NOT NULL, engine_version INTEGER NOT NULL,
        status TEXT NOT NULL, train_rms REAL, test_rms REAL, test_loss REAL, baseline_rms REAL, kernel TEXT NOT NULL,
        inputs INTEGER NOT NULL, outputs INTEGER NOT NULL, scaling BLOB NOT NULL, parameters BLOB NOT NULL)""",
        """CREATE TABLE sweeps (
        id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL UNIQUE, layout TEXT NOT NULL, runs BLOB NOT NULL)""",
        f"PRAGMA application_id={APPLICATION_ID}",
    ),
    (
        *(
            f"ALTER TABLE runs ADD COLUMN {column}"
            for column in ("epoch_count INTEGER", "best_epoch INTEGER", "fit_seconds REAL", "checksum BLOB")
        ),
        *(f"ALTER TABLE sweeps ADD COLUMN {column}" for column in ("scores BLOB", "checksum BLOB")),
        """CREATE TABLE checkpoints (
        key BLOB NOT NULL UNIQUE, epoch INTEGER NOT NULL, stop_reason TEXT NOT NULL, fit_seconds REAL NOT NULL,
        state BLOB NOT NULL, checksum BLOB NOT NULL)""",
        *(
            f"UPDATE {table} SET checksum = compute_checksum({', '.join(COLUMNS[table])})"
            for table in ("runs", "sweeps")
        ),
    ),
)


class Database:
    """A connection to a store in the current format. Methods raise `InputError` for a locked or corrupt file.

    Parameters
    ----------
    path : path-like
        The SQLite file. A file that is not a store is rejected and left unchanged.
    create : bool
        Whether to create the store if the file is missing or empty, and to migrate it in place if it is older.
        Otherwise, and for a read-only file, a temporary copy is migrated.
    """

    def __init__(self, path: PathLike, create: bool) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"store must be a file path such as 'sweep.db', not {path!r:.60}.")
        if _URL_PATTERN.match(str(path)):
            raise InputError(
                f"store is the URL {str(path)!r}, but must be the file path of an SQLite database, such as "
                "'sweep.db'. Remove the scheme; database servers are not supported."
            )
        self.path, self._lock_timeout = expand_path(path), LOCK_TIMEOUT_SECONDS
        if create:
            check_output_path(path)
        elif not self.path.exists():
            raise InputError(f"Cannot read store {path}: there is no such file. Check the path.")
        # SQLite would treat a one-byte file as empty, and overwrite it.
        if self.path.exists() and (not self.path.is_file() or self.path.stat().st_size == 1):
            raise self._build_format_error()
        self.is_read_only = not create or (self.path.exists() and not _is_writable(self.path))
        try:
            # Readers open read-write too: after a crash, the first connection must roll back the journal.
            uri = f"{self.path.resolve().as_uri()}?mode={'rwc' if create else 'rw'}"
            self.connection = sqlite3.connect(uri, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, uri=True)
        except sqlite3.Error as error:
            raise self._translate_sqlite_error(error) from error
        try:
            self._upgrade_format(create)
        except BaseException:
            self.connection.close()
            raise

    def run_transaction[T](self, action: Callable[[sqlite3.Connection], T], write: bool = False) -> T:
        """Run `action` atomically. Retry while locked, since SQLite's busy timeout blocks `KeyboardInterrupt`."""
        deadline = monotonic() + self._lock_timeout
        try:
            while True:
                try:
                    with self.connection as connection:
                        if not connection.in_transaction:
                            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                        return action(connection)
                except sqlite3.Error as error:
                    if _get_primary_code(error) != sqlite3.SQLITE_BUSY or monotonic() > deadline:
                        raise self._translate_sqlite_error(error) from error
                except UnicodeDecodeError as error:  # of an error message that quotes a damaged schema
                    raise self.build_corruption_error(error) from error
        except KeyboardInterrupt:
            self._lock_timeout = _INTERRUPTED_LOCK_TIMEOUT_SECONDS
            raise

    def fetch_rows(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        """Run one query in its own transaction, and return all its rows."""
        return self.run_transaction(lambda connection: connection.execute(query, values).fetchall())

    def build_corruption_error(self, cause: object) -> InputError:
        """Return the error for a damaged file."""
        return InputError(f"Store {self.path} is corrupt or truncated ({cause}). Copy it again, or start a new store.")

    def _upgrade_format(self, create: bool) -> None:
        version = self.run_transaction(self._read_version)
        if not version and not create:
            raise self._build_format_error()
        if version == FORMAT_VERSION:
            return
        if self.is_read_only:
            copy = sqlite3.connect("", isolation_level=None)  # a temporary file that SQLite deletes
            with closing(self.connection):
                try:
                    self.run_transaction(lambda source: self._copy_database(source, copy))
                finally:
                    self.connection = copy
        self.connection.create_function("compute_checksum", -1, compute_checksum, deterministic=True)
        self.run_transaction(self._migrate_schema, write=True)
        self.connection.execute(f"PRAGMA query_only={self.is_read_only}")

    def _copy_database(self, source: sqlite3.Connection, destination: sqlite3.Connection) -> None:
        self._read_version(source)  # takes the shared lock, which the backup would wait for without a timeout
        source.backup(destination)

    def _read_version(self, connection: sqlite3.Connection) -> int:
        """Return the format version, or 0 for an empty file. Raise `InputError` for any other file."""
        (application_id,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application_id != APPLICATION_ID:
            if application_id or version or connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise self._build_format_error()
        elif version < 1:
            raise self.build_corruption_error(f"format version {version}")
        elif version > FORMAT_VERSION:
            raise InputError(
                f"Store {self.path} is in a newer format (version {version}; this xiphias reads up to "
                f"{FORMAT_VERSION}). Upgrade xiphias to open it."
            )
        return version

    def _migrate_schema(self, connection: sqlite3.Connection) -> None:
        # The version is read again, since another process may have migrated the file before this one locked it.
        for statements in _MIGRATIONS[self._read_version(connection) :]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version={FORMAT_VERSION}")

    def _translate_sqlite_error(self, error: sqlite3.Error) -> InputError:
        match _get_primary_code(error):
            case sqlite3.SQLITE_NOTADB:
                return self._build_format_error()
            case sqlite3.SQLITE_BUSY:
                return InputError(
                    f"Store {self.path} has been locked for {self._lock_timeout:g} s by another connection. A sweep "
                    "locks it only briefly, so look for a database viewer with an open transaction, a suspended "
                    "process or a network drive without working locks. Close that connection, or pass another "
                    "store, and retry: the runs already saved are intact."
                )
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return InputError(
                    f"Cannot write to store {self.path} ({error}): the disk may be full. The runs already saved are "
                    "intact. Free some space, and retry to train the rest."
                )
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                return InputError(
                    f"Cannot open store {self.path} ({error}). Check the permissions of the file and its directory."
                )
        return self.build_corruption_error(error)

    def _build_format_error(self) -> InputError:
        return InputError(f"{self.path} is not a xiphias store, and was left unchanged. Pass another path as store.")


def _is_writable(path: PathLike) -> bool:
    """Return whether SQLite can write to the existing file `path`, and create its journal beside it."""
    return os.access(path, os.W_OK) and os.access(expand_path(path).resolve().parent, os.W_OK)


def _get_primary_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF  # the higher bits hold the extended result code
