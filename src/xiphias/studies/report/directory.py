"""A report's output directory: written atomically, and replacing only the files of an earlier report."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from xiphias._typing import PathLike
from xiphias.errors import InputError
from xiphias.files import check_output_path, copy_permissions, create_temporary_directory, expand_path
from xiphias.studies.report.sections import SECTIONS

FORMAT_VERSION = 1

MANIFEST_NAME, MODEL_NAME, PAGE_NAME = "study.json", "model.npz", "report.html"
FILE_NAMES = (MANIFEST_NAME, MODEL_NAME, *(name for section in SECTIONS for name in section.file_names), PAGE_NAME)


class ReportLayout(NamedTuple):
    """The format name of a kind of report, and the names of its files, from the manifest to the page.

    Files are moved in in that order, and out in the reverse. So even after a kill, the manifest lists every file
    beside it, and the page is never without its files.
    """

    format: str
    file_names: tuple[str, ...]

    @property
    def manifest_name(self) -> str:
        return self.file_names[0]


STUDY_LAYOUT = ReportLayout("xiphias report", FILE_NAMES)


def check_output_directory(
    output_directory: PathLike, inputs: Iterable[PathLike] = (), layout: ReportLayout = STUDY_LAYOUT
) -> None:
    """Raise `InputError` if the directory is not writable, or a report would replace a file that no report wrote."""
    directory, input_paths = expand_path(output_directory), list(inputs)
    ancestor = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    if not ancestor.is_dir():
        raise InputError(f"Cannot write a report in {directory}: {ancestor} is not a directory. Choose another path.")
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write a report in {directory}: {ancestor} is read-only. Choose another directory.")
    digests = _read_digests(directory, layout)
    for name in layout.file_names:
        path = directory / name
        if not os.path.lexists(path):
            continue
        check_output_path(path, input_paths)
        if (
            digests is None
            or not path.is_file()
            or (name != layout.manifest_name and digests.get(name) != _hash_file(path))
        ):
            raise InputError(
                f"A report would replace {path}, which is not part of an earlier report or has been changed since. "
                "Move that file, or choose another directory."
            )


@contextmanager
def write_directory_atomically(
    output_directory: PathLike, summary: Mapping[str, Any], layout: ReportLayout = STUDY_LAYOUT
) -> Iterator[Path]:
    """Yield a temporary directory for every file but the manifest; they are moved only if the block succeeds."""
    check_output_directory(output_directory, layout=layout)
    directory = expand_path(output_directory)
    try:
        with ExitStack() as cleanup:
            for path in reversed([directory, *directory.parents]):
                if not path.exists():
                    path.mkdir()
                    cleanup.callback(_remove_if_empty, path)
            temporary = cleanup.enter_context(create_temporary_directory(directory))
            yield temporary
            digests = {name: _hash_file(temporary / name) for name in layout.file_names if (temporary / name).exists()}
            manifest = {"format": layout.format, "version": FORMAT_VERSION, **summary, "files": digests}
            write_text(temporary / layout.manifest_name, json.dumps(manifest, indent=2, allow_nan=False) + "\n")
            _replace_files(temporary, directory, layout.file_names)
    except OSError as error:
        raise InputError(
            f"Cannot write a report in {directory}: {error.strerror or error}. Check the directory's permissions and "
            "free space, and close any of its files that are open."
        ) from error


def write_text(path: Path, text: str) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def _replace_files(temporary: Path, directory: Path, file_names: tuple[str, ...]) -> None:
    """Move the old report out and the new one in; on any failure, roll back every move."""
    old_names = [name for name in reversed(file_names) if (directory / name).exists()]
    moves = [(directory / name, temporary / f"old.{name}") for name in old_names]
    new_names = [name for name in file_names if (temporary / name).exists()]
    moves += [(temporary / name, directory / name) for name in new_names]
    for name in set(old_names).intersection(new_names):
        copy_permissions(directory / name, temporary / name)
    with ExitStack() as rollback:
        for source, destination in moves:
            source.replace(destination)
            rollback.callback(destination.replace, source)
        rollback.pop_all()


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_digests(directory: Path, layout: ReportLayout) -> dict[str, str] | None:
    """Return the digest of each file of an earlier report, or None if there is no valid manifest."""
    try:
        manifest = json.loads((directory / layout.manifest_name).read_bytes())
        return dict(manifest["files"]) if manifest["format"] == layout.format else None
    except OSError, ValueError, LookupError, TypeError:
        return None
