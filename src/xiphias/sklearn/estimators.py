"""The model selection of `xi.train` as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from xiphias._typing import Floats
from xiphias.architecture import OutputName
from xiphias.datasets.columns import Columns, take_rows
from xiphias.datasets.encoding import check_encoded_size
from xiphias.datasets.targets import encode_classes
from xiphias.errors import InputError
from xiphias.losses import LossName
from xiphias.model.candidates import HiddenSizes, build_candidates
from xiphias.model.ensemble import EnsembleTrainer, TrainingData
from xiphias.model.selection import fit_independent_rows
from xiphias.network.labels import check_not_temporal
from xiphias.sklearn.inputs import ColumnKinds, read_new_columns, read_training_data
from xiphias.sklearn.rows import canonicalize_rows
from xiphias.sweeps import ExecutionOptions


class _NetworkEstimator(BaseEstimator):
    _column_kinds: ColumnKinds

    def __init__(self, hidden: HiddenSizes = None, *, random_state: Any = 0, n_jobs: int | None = -1) -> None:
        self.hidden = hidden
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit_ensemble(
        self, columns: Columns, y: Floats, sample_weight: ArrayLike | None, output: OutputName, loss: LossName
    ) -> Self:
        y = y.reshape(len(y), -1)
        weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        if not weights.any():
            raise InputError("Every sample_weight is zero. Give at least one row a positive weight.")
        used = slice(None) if weights.all() else np.flatnonzero(weights)
        indices, row_weights = canonicalize_rows((column[used] for column in (*columns.values(), *y.T)), weights[used])
        rows = np.arange(len(y))[used][indices]
        columns = {name: take_rows(column, rows) for name, column in columns.items()}
        data = TrainingData(columns, y[rows], row_weights, output, loss)
        check_encoded_size(data.columns)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        trainer = EnsembleTrainer(data, seed, ExecutionOptions(self.n_jobs, progress=False))
        self.ensemble_ = fit_independent_rows(trainer, build_candidates(self.hidden, data.observed.shape[1]))
        for network in self.ensemble_.networks:
            network.n_jobs = self.n_jobs
        return self

    def _predict_outputs(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.ensemble_.predict_columns(read_new_columns(self, X, self._column_kinds, self.ensemble_.encoder))


class NetworkClassifier(ClassifierMixin, _NetworkEstimator):
    """An ensemble of small networks that scales its inputs, imputes missing values and selects its penalties.

    Parameters
    ----------
    hidden : int or sequence of int, optional
        The hidden layer sizes; 0 for none. By default they are selected with the penalties.
    random_state : int, RandomState or None, default 0
        Seeds the folds and the initial weights.
    n_jobs : int or None, default -1
        The number of threads; -1 is one per core. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (class_count,)
        The labels, in the order of the columns of `predict_proba`.
    ensemble_ : Ensemble
        The encoder, the networks and their hyperparameters.
    """

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Select and train the ensemble.

        Parameters
        ----------
        X : DataFrame or array-like of shape (row_count, input_count)
            Numbers, with NaN for missing values. A table may also hold categories, text, booleans and dates.
        y : array-like of shape (row_count,)
            Class labels.
        sample_weight : array-like of shape (row_count,), optional
            Non-negative weights, equal by default. An integer weight is equivalent to repeating the row.

        Returns
        -------
        self
        """
        columns, self._column_kinds, y = read_training_data(self, X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if (class_count := len(self.classes_)) < 2:
            raise InputError(f"y holds only one class, {self.classes_[0]}. Give rows of two classes or more.")
        output: OutputName = "sigmoid" if class_count == 2 else "softmax"
        return self._fit_ensemble(columns, encode_classes(codes, class_count), sample_weight, output, "cross_entropy")

    def predict_proba(self, X: Any) -> Floats:
        """Predict class probabilities.

        Parameters
        ----------
        X : DataFrame or array-like of shape (row_count, input_count)
            Inputs, as in `fit`.

        Returns
        -------
        ndarray of shape (row_count, class_count)
        """
        outputs = self._predict_outputs(X)
        return np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs

    def predict_log_proba(self, X: Any) -> Floats:
        """Predict the natural logarithms of the class probabilities.

        Parameters
        ----------
        X : DataFrame or array-like of shape (row_count, input_count)
            Inputs, as in `fit`.

        Returns
        -------
        ndarray of shape (row_count, class_count)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (row_count, input_count)
            Inputs, as in `fit`.

        Returns
        -------
        ndarray of shape (row_count,)
            Labels from `classes_`.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class NetworkRegressor(RegressorMixin, _NetworkEstimator):
    """An ensemble of small networks for one numeric target or several. It scales inputs and targets.

    Parameters
    ----------
    hidden : int or sequence of int, optional
        The hidden layer sizes; 0 for none. By default they are selected with the penalties.
    random_state : int, RandomState or None, default 0
        Seeds the folds and the initial weights.
    n_jobs : int or None, default -1
        The number of threads; -1 is one per core. The result does not depend on it.

    Attributes
    ----------
    ensemble_ : Ensemble
        The encoder, the networks and their hyperparameters.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Select and train the ensemble.

        Parameters
        ----------
        X : DataFrame or array-like of shape (row_count, input_count)
            Numbers, with NaN for missing values. A table may also hold categories, text, booleans and dates.
        y : array-like of shape (row_count,) or (row_count, target_count)
            Numeric targets, in any units.
        sample_weight : array-like of shape (row_count,), optional
            Non-negative weights, equal by default. An integer weight is equivalent to repeating the row.

        Returns
        -------
        self
        """
        check_not_temporal("y", y)
        columns, self._column_kinds, y = read_training_data(self, X, y, multi_output=True, y_numeric=True)
        return self._fit_ensemble(columns, np.asarray(y, np.float64), sample_weight, "linear", "squared")

    def predict(self, X: Any) -> Floats:
        """Predict the targets.

        Parameters
        ----------
        X : DataFrame or array-like of shape (row_count, input_count)
            Inputs, as in `fit`.

        Returns
        -------
        ndarray of shape (row_count,) or (row_count, target_count)
            In the units of `y`.
        """
        return self._predict_outputs(X)
