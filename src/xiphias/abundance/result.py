"""`AbundanceIndex`, the result of `estimate_index`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from xiphias._typing import PathLike
from xiphias.abundance.diagnostics import format_period
from xiphias.families import Family

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class AbundanceIndex:
    """A standardised index of abundance, with its intervals and diagnostics.

    Attributes
    ----------
    table : DataFrame
        By sorted period: the standardised `estimate`, the `lower` and `upper` limits of its interval, its
        coefficient of variation `cv`, and the `nominal` catch over effort. `estimate` and `nominal` have mean 1.
    samples : DataFrame
        By period: the numbers of `rows`, `rows_with_catch` and `groups`.
    influence : DataFrame
        By period, one column per input: the factor by which that period's values of it raise the catch rate.
    residuals : DataFrame
        On the input table's index: `period`, `observed`, the held-out `predicted` catch, and the randomised quantile
        `residual`, which is standard normal if the model is right.
    target : str
        The catch column.
    source : str
        The name of the table's file, or "".
    family : Family
        The distribution: its `name`, its `parameter` (the size or the power), and its `dispersion`.
    level : float
        The coverage of the intervals.
    deviance_explained : float
        The fraction of the held-out deviance of the period effects alone that the inputs remove, on the folds that
        selected the penalty.
    description : list of str
        The rows, inputs and settings used.
    warnings : list of str
        The periods with no usable row, no catch or one group, and the inputs that are unrecorded, confounded or
        derived from the catch.
    """

    table: pd.DataFrame
    samples: pd.DataFrame
    influence: pd.DataFrame
    residuals: pd.DataFrame
    target: str
    source: str
    family: Family
    level: float
    deviance_explained: float
    description: list[str]
    warnings: list[str]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the standardised index with its intervals, and the nominal index.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from xiphias.abundance.plots import plot_index

        return plot_index(self.table, self.level, ax)

    def save(self, output_directory: PathLike) -> Path:
        """Atomically write index.csv, the page index.html, and the other tables and figures.

        Parameters
        ----------
        output_directory : str or path-like
            It is created if necessary. Only the unchanged files of an earlier index are replaced.

        Returns
        -------
        pathlib.Path
            The page.
        """
        from xiphias.abundance.report import write_index_report

        tables = {"index": self.table, "samples": self.samples, "influence": self.influence}
        return write_index_report(tables, self.residuals, self.to_dict(), output_directory)

    def to_dict(self) -> dict[str, Any]:
        """Return the index and its settings as JSON-compatible values, with None for an undefined number."""

        def convert_number(value: float) -> float | None:
            return value if abs(value) < float("inf") else None

        periods = self.table.index
        labels = periods.tolist() if periods.dtype.kind in "iuf" else map(format_period, periods)
        return {
            "target": self.target,
            "period": str(periods.name),
            "source": self.source,
            "family": self.family.name,
            "family_parameter": self.family.parameter,
            "dispersion": self.family.dispersion,
            "level": self.level,
            "deviance_explained": convert_number(self.deviance_explained),
            "description": list(self.description),
            "warnings": list(self.warnings),
            "index": [
                {"period": label, **{name: convert_number(value) for name, value in row.items()}}
                for label, row in zip(labels, self.table.to_dict("records"), strict=True)
            ],
        }

    def __str__(self) -> str:
        lines = [
            *self.description,
            f"Held-out deviance explained by the inputs: {self.deviance_explained:z.1%} "
            "(on the folds that selected the penalty)",
            "",
            f"Index, with {100 * self.level:g}% intervals:",
            self.table.reset_index(allow_duplicates=True).to_string(index=False, float_format="{:.3f}".format),
        ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        periods = self.table.index
        span = f"{len(periods)} periods from {format_period(periods[0])} to {format_period(periods[-1])}"
        return f"<AbundanceIndex of {self.target!r}: {span}, {self.family}, {len(self.warnings)} warning(s)>"
