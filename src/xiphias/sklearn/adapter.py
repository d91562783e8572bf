"""A trained Model as a fitted estimator, for `sklearn.inspection`, scorers and SHAP."""

import warnings
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from xiphias._typing import Floats
from xiphias.datasets.columns import ColumnReader, validate_table
from xiphias.datasets.reading import RawTarget
from xiphias.errors import InputError, TableWarning
from xiphias.model import Model
from xiphias.model.prediction import read_categorical_input, validate_prediction_inputs
from xiphias.tables import convert_to_labels, find_column, format_row_location
from xiphias.tables.frames import Table

MISSING_LABEL = "(missing)"  # scikit-learn cannot compute partial dependence on categories that include NaN


class ModelEstimator(BaseEstimator):
    """A fitted estimator whose predictions are those of `model`. `wrap_model` creates it.

    Parameters
    ----------
    model : Model
        The trained model.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{type(self).__name__}({self.model.target.description!r}, inputs={self.model.inputs})"

    def fit(self, X: Any, y: Any) -> NoReturn:
        """Raise InputError, since cross-validating a trained model would score it on its training rows.

        Parameters
        ----------
        X, y : object
            Ignored.
        """
        raise InputError(
            "A wrapped Model is already trained, and cannot be fitted or cross-validated. Use its held-out rms, or "
            "NetworkClassifier or NetworkRegressor."
        )

    def read_inputs(self, table: Table) -> pd.DataFrame:
        """Read the model's inputs, in the types that `sklearn.inspection` needs.

        Parameters
        ----------
        table : pandas or polars DataFrame, or pyarrow Table
            As for `Model.predict`.

        Returns
        -------
        DataFrame of shape (row_count, input_count)
            Categoricals, and floats that are clipped as in `Model.predict`. Dates are days since 1970, and a missing
            category is "(missing)".
        """
        table, ensemble = validate_table(table, self.model.inputs), self.model.ensemble
        inputs = validate_prediction_inputs(table, ensemble.encoder, self.model._state.ranges)
        for note in inputs.notes:
            warnings.warn(note, TableWarning, stacklevel=2)
        for name in self.model.categories:  # an unknown label keeps its text
            column = pd.Categorical(inputs.columns[name])
            is_unknown = column.codes == len(column.categories) - 1
            labels = convert_to_labels(table, name)
            labels = np.where(is_unknown, labels, np.asarray(column, object))
            inputs.columns[name] = pd.Categorical(np.where(column.codes < 0, MISSING_LABEL, labels))
        return pd.DataFrame(inputs.columns, table.index)

    def split_table(self, table: Table) -> tuple[pd.DataFrame, np.ndarray]:
        """Read the inputs and the target of the rows that have a target, and any effort above zero.

        Parameters
        ----------
        table : pandas or polars DataFrame, or pyarrow Table
            Holds the model's inputs, target and effort.

        Returns
        -------
        X : DataFrame of shape (row_count, input_count)
            As from `read_inputs`.
        y : ndarray of shape (row_count,)
            The value, the rate or the class; for a binary target, whether the row is positive.
        """
        table, target = validate_table(table), self.model.target
        reader, name = ColumnReader(table), find_column(table, target.name)
        if target.classes and isinstance(target.classes[0], str):
            codes = pd.Categorical(read_categorical_input(table, name, list(map(str, target.classes))).values).codes
            values = np.where(codes < 0, np.nan, codes)
        else:
            effort = None if target.effort is None else reader.read_numeric_column(find_column(table, target.effort))
            effort = None if effort is None else np.where(effort > 0, effort, np.nan)
            values = RawTarget(reader.read_numeric_column(name), effort).numeric_values
            if target.classes:
                codes = pd.Index(target.classes).get_indexer(values) % (len(target.classes) + 1)
                values = np.where(np.isnan(values), np.nan, codes)
        if target.classes and (is_unknown := values == len(target.classes)).any():
            raise InputError(
                f"{name!r} in {format_row_location(table, int(is_unknown.argmax()))} is none of the model's classes, "
                f"{list(target.classes)}. Correct or drop that row."
            )
        X, y = self.read_inputs(table)[~np.isnan(values)], values[~np.isnan(values)]
        if target.is_binary:
            return X, y == 1 if target.threshold is None else y > target.threshold
        return X, np.array(target.classes)[y.astype(np.intp)] if target.classes else y

    def convert_to_codes(self, X: pd.DataFrame) -> pd.DataFrame:
        """Replace each category by its index in `Model.categories`, since SHAP needs numbers.

        Parameters
        ----------
        X : DataFrame of shape (row_count, input_count)
            From `read_inputs`.

        Returns
        -------
        DataFrame of float, of shape (row_count, input_count)
            A missing value is NaN, and an unknown label has the index after the last.
        """
        if not isinstance(X, pd.DataFrame):
            raise InputError(f"X must be the DataFrame from read_inputs or split_table, not {type(X).__name__}.")
        columns, categories = {}, self.model.categories
        for name in self.model.inputs:
            column = X[label := find_column(X, name)]
            if name in categories:
                codes = pd.Categorical(read_categorical_input(X, label, categories[name]).values).codes
                is_missing = (codes < 0) | ((codes == len(categories[name])) & (column == MISSING_LABEL))
                columns[name] = np.where(is_missing, np.nan, codes)
            elif column.dtype.kind in "biuf":
                columns[name] = column.to_numpy(float, na_value=np.nan)
            else:
                raise InputError(f"Column {name!r} of X has the type {column.dtype}. Pass X through read_inputs first.")
        return pd.DataFrame(columns, X.index)

    def predict_from_codes(self, codes: ArrayLike) -> Floats:
        """Return the values of `Model.predict`, from numbers alone.

        Parameters
        ----------
        codes : array-like of shape (row_count, input_count)
            From `convert_to_codes`, with the columns in the order of `Model.inputs`.

        Returns
        -------
        ndarray of shape (row_count,), or (row_count, class_count) for three classes or more
        """
        codes, names, categories = np.asarray(codes, np.float64), self.model.inputs, self.model.categories
        if codes.shape[1:] != (len(names),):
            raise InputError(f"codes has shape {codes.shape}, and needs a column for each of {names}.")
        columns: dict[str, Any] = dict(zip(names, codes.T, strict=True))
        for name, labels in categories.items():
            indices = np.nan_to_num(columns[name], nan=-1)
            if not np.isin(indices, np.arange(-1, len(labels) + 1)).all():
                raise InputError(
                    f"The codes of {name!r} must be integers from 0 to {len(labels)}. Pass rows from convert_to_codes, "
                    "and not averages of them, such as k-means centres."
                )
            columns[name] = pd.Categorical.from_codes(indices.astype(np.intp), [*labels, object()])
        for name, training_range in self.model._state.ranges.items():
            columns[name] = columns[name].clip(*training_range.limits)
        return self.model.ensemble.predict_columns(columns)

    def _predict_outputs(self, X: pd.DataFrame) -> Floats:
        return self.predict_from_codes(self.convert_to_codes(X))


class ModelRegressor(RegressorMixin, ModelEstimator):
    """The estimator of a value or a rate."""

    def predict(self, X: pd.DataFrame) -> Floats:
        """Predict the value or the rate.

        Parameters
        ----------
        X : DataFrame of shape (row_count, input_count)
            From `read_inputs`.
        """
        return self._predict_outputs(X)


class ModelClassifier(ClassifierMixin, ModelEstimator):
    """The estimator of a class, or of whether the target is above a threshold."""

    @property
    def classes_(self) -> np.ndarray:
        """The classes. Two are False and True, since scikit-learn takes the one that sorts last as positive."""
        return np.array([False, True] if self.model.target.is_binary else self.model.target.classes)

    def predict_proba(self, X: pd.DataFrame) -> Floats:
        """Predict the probabilities of `classes_`, with shape (row_count, class_count).

        Parameters
        ----------
        X : DataFrame of shape (row_count, input_count)
            From `read_inputs`.
        """
        outputs = self._predict_outputs(X)
        return np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Predict the most probable of `classes_`.

        Parameters
        ----------
        X : DataFrame of shape (row_count, input_count)
            From `read_inputs`.
        """
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def wrap_model(model: Model) -> ModelRegressor | ModelClassifier:
    """Present a trained model as a fitted scikit-learn estimator, for `sklearn.inspection`, scorers and SHAP.

    Parameters
    ----------
    model : Model
        From `xi.train`, `Study.model` or `Model.load`.

    Returns
    -------
    estimator
        A regressor for a value or a rate, and otherwise a classifier. Its `split_table` and `read_inputs` prepare a
        table for scikit-learn; `convert_to_codes` and `predict_from_codes` serve SHAP.
    """
    if not isinstance(model, Model):
        raise InputError(f"model must be a Model, not a {type(model).__name__}. Use xi.train or xi.Model.load.")
    return ModelRegressor(model) if model.target.task in ("value", "rate") else ModelClassifier(model)
