"""Warm starts across train calls, files and pickles, and after KeyboardInterrupt."""

import copy
import pickle
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xiphias as xi
from xiphias.files import write_archive

OPTIMIZERS = [xi.Backprop(), xi.Backprop(0.1, 0.8), xi.Backprop(0.5, 0.8, 9), xi.Adam(0.01)]
OPTIMIZERS += [xi.SCG(), xi.LBFGS(), xi.Rprop()]


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=str)
def test_resumed_training_equals_single_call(kernel, optimizer, binary_data, tmp_path):
    X, y = binary_data[0][:40], binary_data[1][:40]
    single_call, resumed = (xi.Network([3, 4, 1], seed=0) for _ in range(2))
    history = single_call.train(X, y, optimizer, 50, decay=1e-4)
    losses = []
    for epoch in range(50):
        losses.extend(resumed.train(X.copy(), y, optimizer, 1, decay=1e-4).loss)
        if epoch == 10:
            resumed.save(tmp_path / "net")
            resumed = xi.Network.load(tmp_path / "net")
        elif epoch == 20:
            resumed = copy.deepcopy(pickle.loads(pickle.dumps(resumed)))
    assert_array_equal(resumed.parameters, single_call.parameters)
    assert_array_equal(losses, history.loss)


@pytest.mark.parametrize("change", ["data", "penalty", "optimizer", "parameters"])
def test_train_resets_optimizer_state_after_change(change, binary_data):
    X, y = binary_data
    network, reference = (xi.Network([3, 4, 1], normalize=False, seed=0) for _ in range(2))
    network.train(X, y, xi.Adam(0.01), 5)
    if change == "data":
        X[5, 1] += 1
    if change == "parameters":
        network.weights[0][0, 0] += 0.1
    reference.parameters = network.parameters
    for instance in (network, reference):
        instance.train(X, y, xi.Adam(0.02 if change == "optimizer" else 0.01), 5, decay=0.1 * (change == "penalty"))
    assert_array_equal(network.parameters, reference.parameters)


def test_deepcopy_does_not_share_parameters(binary_data):
    network = xi.Network([3, 1], seed=0)
    expected, duplicate = network.predict(binary_data[0]), copy.deepcopy(network)
    duplicate.weights[0][:], duplicate.biases[0][:] = 0, 0
    assert_array_equal(network.predict(binary_data[0]), expected)
    assert (duplicate.predict(binary_data[0]) == 0.5).all()


def test_version_1_file_loads_and_resumes_training():
    network = xi.Network.load(Path(__file__).with_name("network_v1.npz"))
    X, y = [[0, 10], [0, 20], [1, 10], [1, 20]], [3, 8, 8, 3]
    reference = xi.Network([2, 3, 1], "tanh", "linear", init_scale=0)
    reference.parameters = np.linspace(-1, 1, 13)
    reference.train(X, y, xi.Adam(0.05), 5)
    assert_allclose(network.predict(X), reference.predict(X))
    for instance in (network, reference):
        instance.train(X, y, xi.Adam(0.05), 5)
    assert_allclose(network.parameters, reference.parameters)


def test_load_reports_cause_for_invalid_file(tmp_path):
    network, path = xi.Network([3, 4, 1]), tmp_path / "file"
    network.save(path)
    content = path.read_bytes()
    header, arrays = network.to_record()

    def write_unrelated_zip():
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("notes.txt", "hello")

    for write_file, message in [
        (lambda: path.write_bytes(content[: len(content) // 2]), "truncated"),
        (lambda: path.write_bytes(b""), "truncated"),
        (lambda: path.write_bytes(pickle.dumps(network)), "not a xiphias network"),
        (write_unrelated_zip, "not a xiphias network"),
        (lambda: write_archive(path, "network", 2, header, arrays), "newer format"),
        (lambda: write_archive(path, "model", 1, header, arrays), "contains a xiphias model"),
        (lambda: write_archive(path, "network", 1, header, {"parameters": np.ones(3)}), "corrupt"),
        (lambda: write_archive(path, "network", 1, header, {"parameters": np.array([network])}), "corrupt"),
        (path.unlink, "No such file"),
    ]:
        path.write_bytes(b"")
        write_file()
        with pytest.raises(xi.InputError, match=message):
            xi.Network.load(path)


def test_save_preserves_existing_file_on_write_error(tmp_path, monkeypatch):
    def fail_after_partial_write(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "net").write_text("old")
    monkeypatch.setattr(np, "savez", fail_after_partial_write)
    with pytest.raises(xi.InputError, match="No space"):
        xi.Network([3, 1]).save(tmp_path / "net")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


INTERRUPT_SCRIPT = """
import signal, numpy as np, xiphias as xi
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(20_000, 30))
y = np.sin(9 * X[:, 0]) > 0
net = xi.Network([30, 40, 1], seed=0, n_jobs=2)
for optimizer in (xi.Backprop(), xi.Adam(), xi.Rprop()):
    try:
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        net.train(X, y, optimizer, 10**9, progress=True)
    except KeyboardInterrupt:
        net.train(X[:50], y[:50], optimizer, 1)
        print("usable", np.isfinite(net.predict(X)).all())
"""


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="requires POSIX signals")
def test_network_is_usable_after_keyboard_interrupt():
    process = subprocess.run([sys.executable, "-c", INTERRUPT_SCRIPT], capture_output=True, text=True, timeout=120)
    assert process.stdout.count("usable True") == 3, process.stderr
    assert "epoch" in process.stderr
