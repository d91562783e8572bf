import os
import stat
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import xiphias as xi
from xiphias.figures import save_figure
from xiphias.files import check_output_path, write_archive, write_file_atomically
from xiphias.ocean import save_netcdf
from xiphias.tables.writing import write_csv

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")

TABLE = pd.DataFrame({"sst": [18.5, 19.0], "hake": [3, 4]})
FIELD = xr.Dataset({"sst": ("lat", [18.5, 19.0])})


def write_sweep_table(path, summary=False):
    X = np.linspace(0, 1, 12)[:, None]
    xi.sweep(X, X[:, 0], grid={"epochs": [1]}, seeds=1, cv=2, n_jobs=1).to_csv(path, summary)


WRITERS = {
    "network.npz": xi.Network([3, 4, 1], seed=0).save,
    "model.npz": lambda path: write_archive(path, "model", 1, {}, {}),
    "network.onnx": xi.Network([3, 4, 1], seed=0).to_onnx,
    "figure.png": partial(save_figure, Figure((1, 1))),
    "figure.svg": partial(save_figure, Figure((1, 1))),
    "figure.pdf": partial(save_figure, Figure((1, 1))),
    "map.nc": partial(save_netcdf, FIELD.assign_attrs(source=f"xiphias {xi.__version__}")),
    "runs.csv": write_sweep_table,
}
SOURCE_WRITERS = {
    "source.csv": TABLE.to_csv,
    "utf16.csv": partial(TABLE.to_csv, encoding="utf-16"),
    "source.csv.gz": TABLE.to_csv,
    "source.xlsx": TABLE.to_excel,
    "source.parquet": TABLE.to_parquet,
    "source.nc": FIELD.to_netcdf,
    "source.npz": partial(np.savez, header=np.ones(3)),
    "source.npy": lambda path: np.save(path, np.ones(3)),
}


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    directory = tmp_path_factory.mktemp("contents")
    for name, write in (WRITERS | SOURCE_WRITERS).items():
        write(directory / name)
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("name", WRITERS)
def test_writer_replaces_only_empty_file_or_own_kind(tmp_path, contents, name):
    path = tmp_path / name
    for existing_name, content in (contents | {"empty": b""}).items():
        path.write_bytes(content)
        if existing_name in (name, "empty"):
            WRITERS[name](path)
            assert path.stat().st_size == len(contents[name])
        else:
            with pytest.raises(xi.InputError, match=f"{name}: it would overwrite"):
                WRITERS[name](path)
            assert path.read_bytes() == content
        assert list(tmp_path.iterdir()) == [path]


def test_csv_replaces_text_in_any_encoding_and_nothing_else(tmp_path, contents):
    path = tmp_path / "out.csv"
    for name, content in contents.items():
        path.write_bytes(content)
        if name in ("source.csv", "utf16.csv"):
            write_csv(TABLE[:1], path)
            assert path.read_text() == "sst,hake\n18.5,3\n"
        else:
            with pytest.raises(xi.InputError, match="would overwrite"):
                write_csv(TABLE, path)


def test_sweep_summary_replaces_runs(tmp_path):
    write_sweep_table(tmp_path / "out.csv")
    write_sweep_table(tmp_path / "out.csv", summary=True)
    assert len(pd.read_csv(tmp_path / "out.csv")) == 1


def test_save_replaces_truncated_network(tmp_path, contents):
    (tmp_path / "net").write_bytes(contents["network.npz"][:400])
    xi.Network([2, 1]).save(tmp_path / "net")
    assert xi.Network.load(tmp_path / "net").sizes == (2, 1)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@requires_posix
@pytest.mark.parametrize(
    "alias", ["~/log.csv", "./log.csv", "sub/../log.csv", "soft.csv", "hard.csv", "linked/log.csv"]
)
def test_output_is_recognised_as_input_under_any_name(home, alias):
    path = home / "log.csv"
    path.write_text("sst\n18\n")
    Path("sub").mkdir()
    Path("soft.csv").symlink_to(path)
    Path("hard.csv").hardlink_to(path)
    Path("linked").symlink_to(home)
    for output_path, input_path in ((alias, path), (path, alias)):
        with pytest.raises(xi.InputError, match="is an input"):
            check_output_path(output_path, [input_path])
    check_output_path("sub/log.csv", [alias])


@requires_posix
def test_save_and_load_expand_home_directory_only(home):
    for path in ("~/net.npz", "~draft.npz"):
        xi.Network([2, 1]).save(path)
        assert xi.Network.load(path).sizes == (2, 1)
    assert sorted(path.name for path in home.iterdir()) == ["net.npz", "~draft.npz"]


@requires_posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_save_through_symlink_keeps_link_and_mode(tmp_path, mode):
    path, link = tmp_path / "net.npz", tmp_path / "latest.npz"
    link.symlink_to(path)
    xi.Network([2, 1]).save(link)
    path.chmod(mode)
    os.utime(path, (0, 0))
    xi.Network([3, 1]).save(link)
    assert link.is_symlink()
    assert xi.Network.load(path).sizes == (3, 1)
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert path.stat().st_mtime > 0


@requires_posix
def test_new_file_follows_umask_and_is_private_until_complete(tmp_path):
    with write_file_atomically(tmp_path / "new") as temporary_path:
        temporary_path.write_text("text")
        assert stat.S_IMODE(temporary_path.parent.stat().st_mode) == 0o700
    (tmp_path / "reference").touch()
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "reference").stat().st_mode


def test_save_removes_temporary_files_of_killed_writer_only(tmp_path):
    code = (
        "import sys; from xiphias.files import write_file_atomically\n"
        "with write_file_atomically(sys.argv[1]) as path: path.write_text('half'); print(path, flush=True); input()"
    )
    (tmp_path / "sst.nc.part").touch()
    (tmp_path / ".xiphias-notes.part").mkdir()
    command = [sys.executable, "-c", code, tmp_path / "net"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        temporary_path = Path(writer.stdout.readline().strip())
        xi.Network([2, 1]).save(tmp_path / "net")
        assert temporary_path.read_text() == "half"
        writer.kill()
        writer.wait()
    xi.Network([2, 1]).save(tmp_path / "other")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".xiphias-notes.part", "net", "other", "sst.nc.part"]


def test_save_keeps_temporary_file_of_same_process(tmp_path):
    with write_file_atomically(tmp_path / "first") as temporary_path:
        temporary_path.write_text("text")
        xi.Network([2, 1]).save(tmp_path / "second")
    assert (tmp_path / "first").read_text() == "text"
