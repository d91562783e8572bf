"""Inputs with categories, dates or missing values: their typed columns, and a network behind their encoder."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xiphias._typing import Floats
from xiphias.datasets.columns import Column, Columns, read_days, read_numbers, validate_table
from xiphias.datasets.encoding import CategoricalEncoder, TableEncoder
from xiphias.errors import InputError
from xiphias.network import Network
from xiphias.network.labels import get_raw_labels
from xiphias.tables import convert_to_labels, find_column, infer_column_kind
from xiphias.tables.frames import convert_to_pandas


@dataclass(frozen=True, eq=False, repr=False)
class EncodedNetwork:
    """A network with the encoder of its inputs, from a sweep whose X had categories, dates or missing values.

    To save the best setting of such a sweep, use `xiphias.model.refit.refit_model`.

    Attributes
    ----------
    network : Network
        Takes the encoded inputs.
    encoder : TableEncoder
        Fitted on the network's training rows.
    date_inputs : collection of str
        The inputs that are dates.
    """

    network: Network
    encoder: TableEncoder
    date_inputs: Collection[str] = ()

    def encode(self, X: Any) -> Floats:
        """Convert rows to the inputs of `network`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (row_count, input_count)
            Columns are matched by name if both X and the sweep's X have names, and otherwise by position. A category
            that training did not see is encoded as the average of the known ones.

        Returns
        -------
        ndarray of shape (row_count, feature_count)
        """
        table, names = convert_to_table(X), list(self.encoder.encoders)
        positions = [str(index) for index in range(len(names))]
        if not get_raw_labels(X) or (names == positions and not set(names) <= set(table.columns)):
            if table.shape[1] != len(names):
                raise InputError(f"X has {table.shape[1]} columns, and the sweep had {len(names)}. Pass the same ones.")
            table = table.set_axis(names, axis="columns")
        columns = {}
        for name, encoder in self.encoder.encoders.items():
            is_text = isinstance(encoder, CategoricalEncoder)
            kind = "text" if is_text else "date" if name in self.date_inputs else "number"
            columns[name] = _read_column(table, find_column(table, name), kind)
        return self.encoder.transform(columns)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Compute the outputs for each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (row_count, input_count)
            As for `encode`.
        offset : array-like of shape (row_count,), optional
            As for `Network.predict`.

        Returns
        -------
        ndarray of shape (row_count,) for one output, otherwise (row_count, output_count)
        """
        return self.network.predict(self.encode(X), offset)

    def __repr__(self) -> str:
        """Return the network and the names of the inputs."""
        return f"EncodedNetwork({self.network!r}, inputs={list(self.encoder.encoders)})"


def convert_to_table(X: Any) -> pd.DataFrame:
    """Return X as a pandas DataFrame whose column names are strings; an array's are "0", "1" and so on."""
    X = convert_to_pandas(X, "X")
    if isinstance(X, pd.DataFrame):
        table = validate_table(X)
    else:
        table = (X.to_frame() if isinstance(X, pd.Series) else pd.DataFrame(X)).infer_objects()
    if table.empty:
        raise InputError(f"X has shape {table.shape}, but must have at least one row and one column.")
    return table.rename(columns=str)


def read_input_columns(X: Any) -> tuple[Columns, list[str]]:
    """Return the typed columns of X, and the names of those that are dates."""
    table = convert_to_table(X)
    kinds = {name: infer_column_kind(table, name) for name in table.columns}
    columns = {name: _read_column(table, name, kind) for name, kind in kinds.items()}
    return columns, [name for name, kind in kinds.items() if kind == "date"]


def _read_column(table: pd.DataFrame, name: str, kind: str) -> Column:
    if kind == "text":
        codes, labels = pd.factorize(convert_to_labels(table, name), sort=True)
        return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object))
    return np.asarray(read_days(table, name) if kind == "date" else read_numbers(table, name))
