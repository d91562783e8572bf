"""Inputs that repeat, such as the month or the hour, encoded as points on a circle."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from xiphias._typing import Floats
from xiphias.datasets.columns import Columns
from xiphias.errors import InputError, check_nonnegative_float
from xiphias.tables import find_column

DAYS_PER_YEAR = 365.2425


@dataclass(frozen=True)
class CyclicEncoder:
    """Encode the sine and cosine of the phase, with unit variance. A missing value is the circle's centre."""

    period: float
    has_missing_indicator: bool
    bins: ClassVar[None] = None

    @classmethod
    def fit(cls, values: Any, period: float) -> CyclicEncoder:
        """Fit on the training `values`, a float array."""
        return cls(period, bool(np.isnan(values).any()))

    def get_feature_names(self, name: str) -> list[str]:
        """Name the encoded columns of the input `name`."""
        return [f"{name} (sine)", f"{name} (cosine)", f"{name} (missing)"][: 2 + self.has_missing_indicator]

    def encode_into(self, values: Any, out: Floats) -> None:
        """Write the encoding of the float array `values` to `out`, of shape (row_count, feature_count)."""
        phase = values % self.period * (2 * np.pi / self.period)
        out[:, 0], out[:, 1] = np.nan_to_num(2**0.5 * np.array([np.sin(phase), np.cos(phase)]))
        if self.has_missing_indicator:
            out[:, 2] = np.isnan(values)


def resolve_cyclic(cyclic: object, table: pd.DataFrame, inputs: Columns) -> dict[str, float]:
    """Validate the argument `cyclic`, and return the length of the cycle of each input that it names."""
    if cyclic is None:
        return {}
    if not isinstance(cyclic, Mapping):
        raise InputError(
            f"cyclic must map inputs to the lengths of their cycles, as {{'month': 12}}, not {cyclic!r:.60}."
        )
    periods = {}
    for key, period in cyclic.items():
        name = find_column(table, key)
        if name not in inputs:
            raise InputError(f"cyclic names {name!r}, which is not a usable input. Add it to inputs, or remove it.")
        if isinstance(inputs[name], pd.Categorical):
            raise InputError(
                f"cyclic names {name!r}, which contains text. Convert it to numbers, or remove it from cyclic."
            )
        periods[name] = check_nonnegative_float(f"cyclic[{key!r}]", period, positive=True)
    return periods
