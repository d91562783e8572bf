"""Prediction intervals from the quantiles of out-of-fold residuals, among rows with similar predictions."""

import math
from typing import NamedTuple

import numpy as np

from xiphias._typing import Floats
from xiphias.errors import InputError

MAX_CALIBRATION_ROW_COUNT = 10_000

_WINDOW_FRACTION = 1 / 10
_MIN_TAIL_ROW_COUNT = 8  # expected in each tail of a window
_KNOT_COUNT = 40


class Calibration(NamedTuple):
    """Out-of-fold predictions in ascending order, with their observed values."""

    predicted: Floats
    observed: Floats

    @classmethod
    def create_calibration(cls, predicted: Floats, observed: Floats) -> Calibration:
        """Keep at most `MAX_CALIBRATION_ROW_COUNT` rows, evenly spaced by prediction."""
        # Ties are shuffled, so that a constant prediction's windows are not stretches of the table.
        order = np.lexsort((np.random.default_rng(0).random(len(predicted)), predicted))
        order = order[np.linspace(0, len(order) - 1, min(len(order), MAX_CALIBRATION_ROW_COUNT)).round().astype(int)]
        return cls(predicted[order], observed[order])

    def compute_limits(self, predicted: Floats, level: float, is_multiplicative: bool) -> tuple[Floats, Floats]:
        """Return the lower and upper limits for new predictions. Residuals are ratios if `is_multiplicative`."""
        row_count, tail = len(self.predicted), (1 - level) / 2
        size = min(row_count, math.ceil(max(_WINDOW_FRACTION * row_count, _MIN_TAIL_ROW_COUNT / tail)))
        # A new residual is under the k-th smallest of n with probability k / (n + 1).
        if not (rank := math.floor((size + 1) * tail + 1e-9)):
            raise InputError(
                f"level={level:g} needs {math.ceil(1 / tail - 1 - 1e-6):,} held-out rows, and the model has "
                f"{row_count:,}. Use a lower level, or train on more rows."
            )
        residuals = self.observed / self.predicted if is_multiplicative else self.observed - self.predicted
        starts = np.unique(np.linspace(0, row_count - size, _KNOT_COUNT).round().astype(int))
        quantiles = np.array([np.sort(residuals[start : start + size])[[rank - 1, -rank]] for start in starts])
        lower, upper = (np.interp(predicted, self.predicted[starts + size // 2], values) for values in quantiles.T)
        if is_multiplicative:
            return predicted * lower, predicted * upper
        minimum = 0.0 if self.observed.min() >= 0 else -np.inf
        return np.maximum(predicted + lower, minimum), np.maximum(predicted + upper, minimum)
