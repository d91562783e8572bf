"""Backend selection, including broken installations, which must never fall back to NumPy silently."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import xiphias as xi
from xiphias.engine import list_available_kernels

PRINT_KERNEL_SCRIPT = "import sys, xiphias as xi; print(xi.Network([2, 1], backend=sys.argv[1]).kernel)"
XOR_SCRIPT = """
import json, xiphias as xi
net = xi.Network([2, 5, 1], seed=0)
for optimizer in (xi.Backprop(), xi.Adam(), xi.LBFGS()):
    net.train([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], optimizer, 5)
print(json.dumps([net.kernel, net.parameters.tolist()]))
"""


class Installation:
    """A copy of the package whose extension files a test may alter."""

    def __init__(self, directory):
        self.directory = directory
        shutil.copytree(Path(xi.__file__).parent, directory / "xiphias", ignore=shutil.ignore_patterns("*.c"))

    def list_extensions(self, prefix="_"):
        paths = (self.directory / "xiphias/engine/kernels").glob(f"{prefix}*")
        return [path for path in paths if path.suffix in (".so", ".pyd")]

    def create_network(self, backend="auto", kernel=""):
        environment = os.environ | {"PYTHONPATH": str(self.directory), "XIPHIAS_KERNEL": kernel}
        command = [sys.executable, "-c", PRINT_KERNEL_SCRIPT, backend]
        return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path)


def get_load_error(process):
    assert process.returncode == 1
    message = process.stderr.splitlines()[-1]
    assert "KernelLoadError" in message
    return message


def test_default_is_widest_compiled_kernel(monkeypatch):
    monkeypatch.delenv("XIPHIAS_KERNEL", raising=False)
    assert xi.Network([2, 1]).kernel == list_available_kernels()[0] != "numpy"
    assert xi.Network([2, 1], backend="numpy").kernel == "numpy"


@pytest.mark.parametrize("kernel", list_available_kernels())
def test_environment_variable_selects_kernel(monkeypatch, kernel):
    monkeypatch.setenv("XIPHIAS_KERNEL", kernel)
    assert xi.Network([2, 1]).kernel == kernel
    assert xi.Network([2, 1], backend="cython").kernel == (list_available_kernels()[0] if kernel == "numpy" else kernel)


def test_unsupported_kernel_raises_input_error(monkeypatch):
    monkeypatch.setenv("XIPHIAS_KERNEL", "altivec")
    with pytest.raises(xi.InputError, match="XIPHIAS_KERNEL must be one of"):
        xi.Network([2, 1])


def test_pure_python_install_warns_and_uses_numpy(installation):
    for path in installation.list_extensions():
        path.unlink()
    process = installation.create_network()
    assert process.stdout.strip() == "numpy"
    assert "RuntimeWarning: This installation of xiphias has no compiled kernels" in process.stderr
    assert "InputError: backend='cython'" in installation.create_network("cython").stderr
    assert installation.create_network(kernel="numpy").stderr == ""


def test_unrecognized_suffix_raises_load_error(installation):
    for path in installation.list_extensions():
        path.rename(path.with_name(path.name.partition(".")[0] + ".abi3-other-platform.so"))
    message = get_load_error(installation.create_network())
    assert "No module named" in message
    assert "_baseline.abi3-other-platform.so" in message


@pytest.mark.skipif(sys.platform != "linux", reason="the expected message is that of Linux's dynamic loader")
def test_corrupt_baseline_raises_with_loader_message(installation):
    (path,) = installation.list_extensions("_baseline")
    path.write_bytes(b"")
    assert str(path) in get_load_error(installation.create_network())
    assert installation.create_network("numpy").stdout.strip() == "numpy"
    assert installation.create_network(kernel="numpy").stdout.strip() == "numpy"


@pytest.mark.skipif(len(list_available_kernels()) < 3, reason="needs a build wider than the baseline")
@pytest.mark.parametrize("damage", ["corrupt", "renamed"])
def test_unloadable_wider_build_raises_unless_another_is_requested(installation, damage):
    widest_kernel, narrower_kernel = list_available_kernels()[:2]
    (path,) = installation.list_extensions(f"_{widest_kernel}")
    if damage == "corrupt":
        path.write_bytes(b"")
    else:
        path.rename(path.with_name(f"_{widest_kernel}.abi3-other-platform.so"))
    assert f"_{widest_kernel} failed to load" in get_load_error(installation.create_network())
    assert installation.create_network(kernel=narrower_kernel).stdout.strip() == narrower_kernel


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_processor_without_avx_matches_native_result():
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XIPHIAS", "OPENBLAS"))}
    (_, native_parameters), (kernel, emulated_parameters) = (
        json.loads(subprocess.check_output([*emulator, sys.executable, "-c", XOR_SCRIPT], env=environment))
        for emulator in ([], ["qemu-x86_64", "-cpu", "Nehalem"])
    )
    assert kernel == "sse2"
    assert_allclose(emulated_parameters, native_parameters, rtol=1e-9)
