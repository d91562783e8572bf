import numpy as np
import pytest

from xiphias.engine import list_available_kernels


@pytest.fixture(params=list_available_kernels())
def kernel(request, monkeypatch):
    """Run the test on each kernel build, and on NumPy."""
    monkeypatch.setenv("XIPHIAS_KERNEL", request.param)
    return request.param


@pytest.fixture
def binary_data():
    """Return X of shape (70, 3) and a binary y: the sign of the noisy product of the first two inputs."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 3))
    return X, (X[:, 0] * X[:, 1] + rng.normal(0, 0.3, 70) > 0) * 1.0
