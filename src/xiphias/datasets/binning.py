"""Piecewise-linear encoding on quantile bins (Gorishniy, Rubachev and Babenko 2022)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from xiphias._typing import Floats

_MIN_BIN_COUNT, _MAX_BIN_COUNT = 4, 24
_TOTAL_SQUARED_HEIGHT = 2.16  # of an input's ramps, so that weight decay acts alike for any bin count
_EDGE_DECIMALS = 9  # values that differ by rounding error alone share an edge


@dataclass(frozen=True)
class Bins:
    """One column per bin: a ramp from 0 at its lower edge to `height` at its upper edge, less its training mean."""

    edges: tuple[float, ...]
    height: float
    means: tuple[float, ...]

    def __post_init__(self) -> None:
        """Validate the fields, which may come from a file."""
        is_finite = np.isfinite([*self.edges, self.height, *self.means]).all()
        if not is_finite or len(self.edges) != len(self.means) + 1 or (np.diff(self.edges) <= 0).any():
            raise ValueError("its bins need finite, increasing edges, and one mean per bin")

    @classmethod
    def fit(cls, values: Floats, max_bin_count: int) -> Self | None:
        """Fit on scaled training values. Return None if they fill under two bins, which add nothing to the values."""
        values = np.sort(values).round(_EDGE_DECIMALS)
        edges = np.unique(values)
        if len(edges) > max_bin_count + 1:
            edges = np.unique(values[np.linspace(0, len(values) - 1, max_bin_count + 1).round().astype(np.intp)])
        if len(edges) < 3:
            return None
        height = math.sqrt(_TOTAL_SQUARED_HEIGHT / (len(edges) - 1))
        # A ramp is 1 above its bin and linear inside, so its mean needs only each bin's count and sum.
        starts = np.searchsorted(values, edges)
        inside = (np.add.reduceat(values, starts)[:-1] - np.diff(starts) * edges[:-1]) / np.diff(edges)
        means = height * (inside + len(values) - starts[1:]) / len(values)
        return cls(tuple(edges.tolist()), height, tuple(means.tolist()))

    def encode(self, values: Floats) -> Floats:
        """Return the columns of scaled `values`, with shape (row_count, bin_count)."""
        edges = np.array(self.edges)
        ramps = (values - edges[:-1, None]) * (self.height / np.diff(edges))[:, None]
        return (ramps.clip(0, self.height, out=ramps) - np.array(self.means)[:, None]).T


def fit_bins(scaled_columns: Mapping[str, Floats], max_total_bin_count: int) -> dict[str, Bins]:
    """Divide `max_total_bin_count` equally among the columns that have over two distinct values."""
    eligible = {
        name: values
        for name, values in scaled_columns.items()
        if ((values > values.min()) & (values < values.max())).any()
    }
    bin_count = min(max_total_bin_count // max(len(eligible), 1), _MAX_BIN_COUNT)
    if bin_count < _MIN_BIN_COUNT:
        return {}
    return {name: bins for name, values in eligible.items() if (bins := Bins.fit(values, bin_count))}
