"""The soft-clipping function, and the test of whether a numeric target is better predicted without it."""

import numpy as np

from xiphias._typing import Floats

MAX_EXCESS = 3.0  # the asymptote, measured from the end of the linear range
_RIDGE_PENALTY = 0.1
_MAX_ERROR_RATIO = 0.9  # linear encoding must reduce the error by a tenth


def apply_soft_clipping(values: Floats, linear_limit: float) -> Floats:
    """Keep `values` unchanged within ±`linear_limit`, and compress the excess smoothly to less than 3."""
    linear = values.clip(-linear_limit, linear_limit)
    excess = (values - linear).clip(-1e100, 1e100)
    return linear + excess / np.sqrt(1 + np.square(excess / MAX_EXCESS))


def is_linear_encoding_better(linear_inputs: Floats, clipped_inputs: Floats, y: Floats) -> bool:
    """Compare two encodings of the same rows by how well each predicts `y`, of shape (row_count, output_count)."""
    linear_error, clipped_error = (_compute_leave_one_out_error(X, y) for X in (linear_inputs, clipped_inputs))
    return linear_error < _MAX_ERROR_RATIO * clipped_error


def _compute_leave_one_out_error(X: Floats, y: Floats) -> float:
    """Return the sum of squared leave-one-out residuals of a ridge regression on the standardised target."""
    X, y = X - X.mean(axis=0), (y - y.mean(axis=0)) / np.maximum(y.std(axis=0), 1e-300)
    projection = X @ np.linalg.inv(X.T @ X + _RIDGE_PENALTY * np.eye(X.shape[1]))
    leverage = (projection * X).sum(axis=1, keepdims=True) + 1 / len(X)
    return float(np.square((y - projection @ (X.T @ y)) / (1 - leverage)).sum())
