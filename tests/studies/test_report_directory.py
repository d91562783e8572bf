import errno
import hashlib
import json
from pathlib import Path

import pytest

import xiphias as xi
from xiphias.studies.report.directory import (
    FILE_NAMES,
    MANIFEST_NAME,
    check_output_directory,
    write_directory_atomically,
)


def write_files(directory, text):
    with write_directory_atomically(directory, {"rows": 3}) as temporary:
        for name in set(FILE_NAMES) - {MANIFEST_NAME}:
            (temporary / name).write_text(text)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_report_replaces_earlier_report_and_keeps_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_files(tmp_path, "first")
    write_files(tmp_path, "second")
    files = read_files(tmp_path)
    assert set(files) == {*FILE_NAMES, "notes.txt"}
    assert (files["notes.txt"], files["report.html"]) == (b"mine", b"second")


def test_report_replaces_report_of_format_version_1(tmp_path):
    (tmp_path / "report.html").write_text("old")
    digest = hashlib.sha256(b"old").hexdigest()
    (tmp_path / "study.json").write_text(
        json.dumps({"format": "xiphias report", "version": 1, "files": {"report.html": digest}})
    )
    write_files(tmp_path, "new")
    assert (tmp_path / "report.html").read_text() == "new"


@pytest.mark.parametrize("name", ["report.html", "study.json", "model.npz", "importance.csv"])
@pytest.mark.parametrize("earlier", [False, True])
def test_report_never_replaces_unrelated_or_edited_file(tmp_path, name, earlier):
    if earlier:
        write_files(tmp_path, "first")
    (tmp_path / name).write_text("mine")
    before = read_files(tmp_path)
    with pytest.raises(xi.InputError, match=name):
        write_files(tmp_path, "second")
    assert read_files(tmp_path) == before


def test_check_rejects_input_file_and_non_directory(tmp_path):
    write_files(tmp_path, "first")
    with pytest.raises(xi.InputError, match="is an input"):
        check_output_directory(tmp_path, [tmp_path / "held_out.csv"])
    with pytest.raises(xi.InputError, match="not a directory"):
        check_output_directory(tmp_path / "held_out.csv" / "report")


def test_interrupted_report_removes_created_directories(tmp_path):
    with pytest.raises(KeyboardInterrupt), write_directory_atomically(tmp_path / "results" / "2024", {}) as temporary:
        (temporary / "report.html").write_text("half")
        raise KeyboardInterrupt
    assert not read_files(tmp_path)


@pytest.mark.parametrize("failing", [3, len(FILE_NAMES) + 3])
def test_failed_move_restores_earlier_report(tmp_path, monkeypatch, failing):
    write_files(tmp_path, "first")
    before, moves, replace = read_files(tmp_path), [], Path.replace

    def replace_or_fail(source, destination):
        moves.append(source)
        if len(moves) == failing:
            raise OSError(errno.EACCES, "Permission denied")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(xi.InputError, match="Permission denied"):
        write_files(tmp_path, "second")
    assert read_files(tmp_path) == before
