"""Atomic file writes that replace only a file of the same kind, and the .npz container of networks and models."""

import json
import mmap
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from xiphias._typing import PathLike
from xiphias.errors import InputError

if sys.platform != "win32":
    import fcntl

MAX_UNCOMPRESSED_BYTES = 8 * 2**30

_TEMPORARY_PREFIX, _TEMPORARY_SUFFIX, _LOCK_NAME = ".xiphias-", ".part", ".xiphias-lock"

# Patterns for the start of a file. The first that matches gives its kind.
_SIGNATURES = {
    "a xiphias network": rb'PK\x03\x04.{26}header\.npy.{,256}"format": "xiphias network"',
    "a xiphias model": rb'PK\x03\x04.{26}header\.npy.{,256}"format": "xiphias model"',
    "a workbook or ZIP archive": rb"PK\x03\x04",
    "an ONNX graph": rb"\x08.[\x12\x1a\x22\x28\x32\x3a]",
    "a PNG image": rb"\x89PNG",
    "a PDF document": rb"%PDF-",
    "an SVG image": rb"(\xef\xbb\xbf)?\s*(<[?!].*)?<svg\b",
    "a NetCDF dataset": rb"\x89HDF|CDF[\x01\x02\x05]",
    "a SQLite database": rb"SQLite format 3\x00",
    "a Parquet table": rb"PAR1.*\x00",
    "a compressed file": rb"\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "a sweep's table": rb'(\xef\xbb\xbf)?"?setting\b[^\n]*\btrain_rms\b',
    "a text file": rb"\xff\xfe|\xfe\xff|[^\x00]*\Z",  # UTF-16, or any encoding without null bytes
}

# What decoding or deserialising a corrupt archive can raise.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    RuntimeError,
    MemoryError,
)


def expand_path(path: PathLike) -> Path:
    """Expand a leading `~` or `~user`. Any other name that starts with `~` is kept."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def check_output_path(path: PathLike, input_paths: Iterable[PathLike] = ()) -> None:
    """Raise `InputError` if the parent directory of `path` is missing, or `path` is one of `input_paths`."""
    output_path = expand_path(path)
    if not output_path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the directory {output_path.parent} does not exist. Create it first.")
    sources = map(expand_path, input_paths)
    if output_path.exists() and any(source.exists() and output_path.samefile(source) for source in sources):
        raise InputError(f"{path} is an input, and would be overwritten. Choose another output path.")


def check_output_file(path: PathLike, input_paths: Iterable[PathLike] = (), kind: str | None = None) -> None:
    """Apply `check_output_path`, and reject an existing `path` that is not a writable regular file.

    With `kind`, such as "a xiphias model", also reject a file of another kind now, rather than when it is written.
    """
    check_output_path(path, input_paths)
    output_path = expand_path(path)
    if not output_path.exists():
        return
    if not output_path.is_file():
        raise InputError(f"Cannot write {path}: it is a directory or a device. Specify the path of a file.")
    if not os.access(output_path, os.R_OK | os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only or unreadable. Change its permissions, or the path.")
    if kind and output_path.stat().st_size and (existing_kind := _detect_kind(output_path)) != kind:
        raise InputError(
            f"Cannot write {kind} to {path}: it would overwrite {existing_kind}. "
            "Choose another output path, or delete that file first."
        )


def has_kind(path: PathLike, kind: str) -> bool:
    """Return whether `path` is a file whose content is of `kind`, such as "a xiphias network"."""
    return expand_path(path).is_file() and _detect_kind(expand_path(path)) == kind


def _detect_kind(path: Path) -> str:
    """Describe a file by its content, since suffixes are arbitrary."""
    with path.open("rb") as file:
        start = file.read(4096)
        kind = next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None)
        if kind == "a NetCDF dataset":  # fields and maps share the container; a map has source = "xiphias VERSION"
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                if re.compile(rb"xiphias \d+\.\d").search(content, 0, 2**26):
                    return "a xiphias map"
    return kind or "a binary file"


@contextmanager
def write_file_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` only if the block succeeds.

    An existing file must be empty or of the kind written, and keeps its permissions. A symbolic link is followed.
    """
    check_output_file(path)
    output_path = expand_path(path).resolve()
    try:
        with create_temporary_directory(output_path.parent) as directory:
            yield (temporary_path := directory / Path(path).name)
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            if output_path.exists():
                check_output_file(path, kind=_detect_kind(temporary_path))
                copy_permissions(output_path, temporary_path)
            temporary_path.replace(output_path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Check the directory's permissions and free space."
        ) from error


def copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode, and the group, owner and access control list as far as the user and the file system allow."""
    if sys.platform != "win32":
        status = source.stat()
        with suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with suppress(PermissionError):  # FAT and some network file systems have no modes
        shutil.copystat(source, destination)
        os.utime(destination)


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a private directory in `parent`, after removing those of writers that were killed.

    A writer holds the lock file in its directory, and the operating system releases it when the process ends.
    """
    with suppress(OSError):  # a directory can be writable without being listable
        for name in os.listdir(parent):  # noqa: PTH208 (Path.iterdir is several times slower)
            if name.startswith(_TEMPORARY_PREFIX) and name.endswith(_TEMPORARY_SUFFIX):
                _remove_if_abandoned(parent / name)
    directory = Path(tempfile.mkdtemp(_TEMPORARY_SUFFIX, _TEMPORARY_PREFIX, parent))
    try:
        with (directory / _LOCK_NAME).open("wb", buffering=0) as lock:
            with suppress(OSError):  # on a file system without locks the file stays empty
                if sys.platform != "win32":
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock.write(b"locked")
            yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _remove_if_abandoned(directory: Path) -> None:
    lock_path = directory / _LOCK_NAME
    with suppress(OSError):
        if not lock_path.stat().st_size:  # its writer has not locked it yet
            return
        if sys.platform == "win32":
            lock_path.unlink()  # fails while the writer has it open
        else:
            with lock_path.open("rb+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(directory)


def write_archive(
    path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Atomically write `arrays` and a JSON `header`, tagged with `kind` ("network" or "model") and `version`."""
    header_json = json.dumps({"format": f"xiphias {kind}", "version": version, **header})
    entries: dict[str, Any] = {"header": np.frombuffer(header_json.encode(), np.uint8), **arrays}
    with write_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **entries)


def read_archive[T](
    path: PathLike, kind: str, max_version: int, deserialize: Callable[[dict[str, Any], dict[str, np.ndarray]], T]
) -> T:
    """Return `deserialize(header, arrays)` for an archive of this `kind` with a version up to `max_version`.

    A lookup, type or value error in `deserialize` is reported as an `InputError` about a corrupt file.
    """
    expected_format = f"xiphias {kind}"
    try:
        header, arrays = _read_entries(expand_path(path))
        actual_format = str(header.get("format"))
        if actual_format == expected_format and header["version"] <= max_version:
            return deserialize(header, arrays)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except _CORRUPTION_ERRORS as error:
        raise InputError(f"{path} is corrupt or truncated ({error}). Copy or save it again.") from error
    if actual_format == expected_format:
        raise InputError(
            f"{path} is in a newer format (version {header['version']}; this xiphias reads up to {max_version}). "
            "Upgrade xiphias to open it."
        )
    if actual_format.startswith("xiphias "):
        class_name = actual_format.removeprefix("xiphias ").title()
        raise InputError(f"{path} contains a {actual_format}, not a {kind}. Open it with xi.{class_name}.load.")
    raise InputError(f"{path} is not a xiphias {kind} file. Specify a file written by xi.{kind.title()}.save.")


def _read_entries(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the arrays. Both are empty if the format is unrecognised."""
    with path.open("rb") as file:
        if not b"PK".startswith(file.read(2)):
            return {}, {}
        if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > MAX_UNCOMPRESSED_BYTES:
            raise ValueError(f"its uncompressed size exceeds {MAX_UNCOMPRESSED_BYTES >> 30} GiB")
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if "header" not in archive:
                return {}, {}
            arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays
