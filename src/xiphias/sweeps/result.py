"""`SweepResult`, the value that `xi.sweep` returns."""

import json
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xiphias._typing import Floats, PathLike
from xiphias.datasets.encoding import TableEncoder
from xiphias.errors import DivergenceError, InputError, check_integer
from xiphias.network import Network
from xiphias.sweeps.encoded_network import EncodedNetwork
from xiphias.sweeps.jobs import Run
from xiphias.sweeps.refit import Retrainer
from xiphias.sweeps.setting import Setting
from xiphias.sweeps.spec import SweepSpec
from xiphias.sweeps.store import Store
from xiphias.sweeps.summary import format_settings, format_summary
from xiphias.sweeps.tables import build_runs_table, build_summary_table, compute_importance, get_score_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEFAULT_DISPLAY_ROWS = 20


class SweepResult:
    """The scores and trained networks of a sweep. Obtain one from `xi.sweep` or `SweepResult.load`.

    Parameters
    ----------
    spec : SweepSpec
        The sweep's settings, seeds and folds.
    runs : sequence of Run or None
        Ordered by setting, then seed, then fold; None where the run is not trained yet.
    trained : int, default 0
        Value of the attribute.
    scores : ndarray of shape (run_count,) or None, default None
        The held-out score of each run, unless the settings are ranked by RMS.
    retrainer : Retrainer or None, default None
        Holds the data, for a refit and for learning curves.

    Attributes
    ----------
    trained : int
        Number of runs that this call trained. The others were loaded from the store.
    """

    def __init__(
        self,
        spec: SweepSpec,
        runs: Sequence[Run | None],
        trained: int = 0,
        scores: Floats | None = None,
        retrainer: Retrainer | None = None,
    ) -> None:
        self._spec, self._runs, self.trained = spec, runs, trained
        self._scores, self._retrainer = scores, retrainer

    @classmethod
    def load(cls, store: PathLike, sweep: int = -1) -> SweepResult:
        """Load a stored sweep, complete or not. Its data is not needed.

        Parameters
        ----------
        store : path-like
            The file that was passed to `xi.sweep` as `store`.
        sweep : int, default -1
            Index of the sweep in the store: 0 is the least recently run, and -1 the latest.

        Returns
        -------
        SweepResult
            Runs that are not trained yet have the status "missing".
        """
        sweep = check_integer("sweep", sweep, minimum=-(2**31))
        with closing(Store(store, create=False)) as open_store:
            spec, runs, scores = open_store.load_sweep(open_store.find_sweep_key(sweep))
        return cls(spec, runs, scores=scores)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row per network, ordered by setting, then seed, then fold.

        The columns are `setting` (an index into `settings`), the hyperparameters, `seed`, `fold`, `train_rms` (not
        held out), `test_rms` (held out), `baseline_rms`, `status`, `kernel`, `engine_version` and `epochs_run`. RMS
        errors are in the units of y. Early stopping adds `best_epoch`, successive halving `round`, and another
        scoring than "rms" `test_score` (held out).
        """
        return self._build_runs_table()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per setting, best first.

        The columns are `setting`, the hyperparameters, the means over seeds and folds (`test_rms`, `baseline_rms`,
        `train_rms`), the standard deviations (`test_rms_std`, `train_rms_std`, and `seed_std` over seeds alone), and
        the counts `runs`, `diverged` and `missing`. Another scoring than "rms" adds `test_score`, `test_score_std`
        and the count `unscored`.
        """
        return self._summary.copy()

    @cached_property
    def _summary(self) -> pd.DataFrame:
        """The ranking, safe from changes that the user makes in place to `runs` or `summary`."""
        return build_summary_table(self._spec, self._build_runs_table())

    @property
    def fit_seconds(self) -> pd.Series:
        """The wall-clock training time of each row of `runs`; apart from it, so that `runs` is reproducible."""
        return pd.Series([run.fit_seconds if run else np.nan for run in self._runs], name="fit_seconds")

    @cached_property
    def importance(self) -> pd.Series:
        """For each hyperparameter that varies, the fraction of the variance of the settings' ranks that it explains."""
        return compute_importance(self._spec, self._summary)

    @property
    def best_setting(self) -> Setting:
        """The setting of the first row of `summary`. It raises an error if no setting has all its runs."""
        return self._spec.settings[self._find_best_index()]

    @property
    def classes(self) -> list[Any] | None:
        """The class labels, in the order of a network's outputs; of two, it predicts the second. None otherwise."""
        return self._spec.classes and list(self._spec.classes)

    @property
    def settings(self) -> list[Setting]:
        """The settings as Python values, indexed by the column `setting`."""
        return list(self._spec.settings)

    @property
    def kernel(self) -> str:
        """Name of the kernel build that trained the runs."""
        return self._spec.kernel

    @property
    def engine_version(self) -> int:
        """Version of the engine's arithmetic. Runs are bitwise reproducible on one version and kernel."""
        return self._spec.engine_version

    def network(self, row: int) -> Network | EncodedNetwork:
        """Build the trained network of one run.

        Parameters
        ----------
        row : int
            Row index in `runs`. A negative index counts from the end.

        Returns
        -------
        Network or EncodedNetwork
            It includes the scaling or the encoder of its fold, so it predicts from what the sweep took as X.

        Raises
        ------
        DivergenceError
            If the run diverged.
        InputError
            If `row` is out of range, or the run is not trained yet.
        """
        run = self._runs[check_integer("row", row, minimum=-len(self._runs), maximum=len(self._runs) - 1)]
        if run is None:
            raise InputError(
                f"The run at row={row} is not trained yet. Run the sweep again with this store to finish it."
            )
        spec = self._spec
        network = run.build_network(spec.input_names, spec.has_offset)
        if not spec.encoders:
            return network
        fold_index = int(self._fold_indices[row])
        return EncodedNetwork(network, TableEncoder.from_json(spec.encoders[fold_index]), spec.date_inputs or ())

    def refit_best(self, seed: int | None = None) -> Network | EncodedNetwork:
        """Train `best_setting` on all rows. With early stopping, it trains for the median `best_epoch` of its runs.

        Parameters
        ----------
        seed : int or None, default None
            Seed of the initial weights. None is the sweep's first seed.

        Returns
        -------
        Network or EncodedNetwork
            Its `predict` takes what the sweep took as X, and returns values or the probabilities of `classes`.
        """
        retrainer, index = get_retrainer(self, "refit_best"), self._find_best_index()
        start = sum(self._spec.list_run_counts()[:index])
        runs = self._runs[start : start + self._spec.list_run_counts()[index]]
        seed = self._spec.seeds[0] if seed is None else seed
        return retrainer.refit_setting(self._spec.settings[index], [run for run in runs if run], seed)

    def compute_learning_curves(self, setting: int | None = None) -> pd.DataFrame:
        """Repeat the training of one setting with the first seed, and score it along the way.

        Parameters
        ----------
        setting : int or None, default None
            Index into `settings`. None is the best setting.

        Returns
        -------
        DataFrame
            Indexed by up to 50 epochs, with the means over folds of `train_rms` (not held out), `test_rms` (held out)
            and `baseline_rms`. With early stopping, each is that of the best parameters up to that epoch.
        """
        retrainer, settings = get_retrainer(self, "compute_learning_curves"), self._spec.settings
        index = self._find_best_index() if setting is None else setting
        index = check_integer("setting", index, minimum=0, maximum=len(settings) - 1)
        return retrainer.compute_learning_curves(settings[index], self._spec.seeds[0])

    def to_csv(self, path: PathLike, summary: bool = False) -> None:
        """Write `runs` or `summary` as CSV.

        Parameters
        ----------
        path : path-like
            Output file.
        summary : bool, default False
            Whether to write `summary` instead of `runs`.
        """
        from xiphias.tables.writing import write_csv

        write_csv(self.summary if summary else self.runs, path)

    def to_dict(self) -> dict[str, Any]:
        """Convert the counts and the summary to JSON-serialisable values.

        Returns
        -------
        dict
            The counts "runs", "trained" and "diverged"; "kernel"; "engine_version"; and "summary", a list
            with one dict per setting, best first.
        """
        return {
            "runs": len(self._runs),
            "trained": self.trained,
            "diverged": int(self._summary["diverged"].sum()),
            "kernel": self.kernel,
            "engine_version": self.engine_version,
            "summary": json.loads(self.summary.to_json(orient="records", double_precision=15)),
        }

    def plot(self, ax: Axes | None = None, top: int = 30) -> Axes:
        """Plot the scores of the best settings, and for the RMS error the baseline's.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default None
            Axes to draw on. None creates a figure.
        top : int, default 30
            Maximum number of settings to plot.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from xiphias.figures.sweeps import plot_sweep

        spec, summary, column = self._spec, self._summary, get_score_column(self._spec)
        # A setting that successive halving dropped early has scores of other folds, which are not comparable.
        best = summary[summary["runs"] == summary["runs"].max()].head(check_integer("top", top))
        scores = self._build_runs_table().groupby("setting")[column]
        label = f"Held-out {spec.scoring or 'RMS'}" if spec.held_out else "Training RMS, not held out"
        return plot_sweep(
            format_settings(spec, best),
            np.array([scores.get_group(index) for index in best["setting"]]),
            None if spec.scoring else float(best["baseline_rms"].mean()),
            label,
            omitted_count=len(spec.settings) - len(best),
            ax=ax,
        )

    def plot_importance(self, ax: Axes | None = None) -> Axes:
        """Plot `importance`, which shows the hyperparameters that matter.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default None
            Axes to draw on. None creates a figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from xiphias.figures.sweeps import plot_hyperparameter_importance

        if self.importance.empty:
            raise InputError("No hyperparameter varies among the trained settings. List several values in the grid.")
        return plot_hyperparameter_importance(self.importance, ax)

    def plot_learning_curves(self, ax: Axes | None = None, setting: int | None = None) -> Axes:
        """Plot the result of `compute_learning_curves`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default None
            Axes to draw on. None creates a figure.
        setting : int or None, default None
            Index into `settings`. None is the best setting.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from xiphias.figures.sweeps import plot_learning_curves

        return plot_learning_curves(self.compute_learning_curves(setting), self._spec.held_out, ax)

    def describe(self, top: int = _DEFAULT_DISPLAY_ROWS) -> str:
        """Format the summary as text.

        Parameters
        ----------
        top : int, default 20
            Maximum number of settings to list.

        Returns
        -------
        str
        """
        header, table, footer = format_summary(self._spec, self._summary, check_integer("top", top))
        return "\n".join([*header, "", table.to_string(index=False), "", *footer])

    def __repr__(self) -> str:
        """Return the summary as text."""
        return self.describe()

    def _build_runs_table(self) -> pd.DataFrame:
        return build_runs_table(self._spec, self._runs, self._scores)

    @cached_property
    def _fold_indices(self) -> np.ndarray:
        return self._build_runs_table()["fold"].to_numpy()

    def _find_best_index(self) -> int:
        best = self._summary.iloc[0]
        if best["missing"]:
            raise InputError("No setting has all its runs yet. Finish the sweep, or raise its timeout.")
        if best["diverged"]:
            raise DivergenceError("Every setting has a diverged run. Lower the optimiser's rate, or raise decay.")
        if not self._spec.held_out and len(self._summary) > 1:
            raise InputError("cv=None holds out no rows, and the training error cannot select a setting. Pass cv=5.")
        return int(best["setting"])

    def _repr_html_(self) -> str:
        header, table, footer = format_summary(self._spec, self._summary, _DEFAULT_DISPLAY_ROWS)
        header_html, footer_html = ("<br>".join(map(escape, lines)) for lines in (header, footer))
        return f"<div><p>{header_html}</p>{table.to_html(index=False, border=0)}<p>{footer_html}</p></div>"


def get_retrainer(result: SweepResult, caller_name: str) -> Retrainer:
    """Return the data of a sweep and where to train on it. Raise `InputError` for a sweep loaded from a store."""
    if result._retrainer is None:
        raise InputError(
            f"{caller_name} needs the data, which a store does not hold. Call xi.sweep again with the same "
            "arguments and store, which trains only the missing runs, and use its result."
        )
    return result._retrainer
