"""The table of a study's held-out predictions, with the columns that identify each row."""

import numpy as np
import pandas as pd

from xiphias.datasets.dataset import Dataset
from xiphias.datasets.recognition import recognize_identifier
from xiphias.model.evaluation import Evaluation
from xiphias.tables.frames import Table, convert_from_pandas


def build_held_out_table(table: pd.DataFrame, dataset: Dataset, evaluation: Evaluation) -> pd.DataFrame:
    """Return a row per tested row, in the dataset's order and on the index of `table`."""
    rows, target, roles = evaluation.row_indices, dataset.target, dataset.roles
    predictions = {"predicted": evaluation.predicted}
    if evaluation.spatial is not None:
        predictions["spatial_predicted"] = evaluation.spatial.predicted[rows]
    columns: dict[str, np.ndarray] = {"observed": evaluation.observed}
    if evaluation.observed.ndim == 1:
        columns |= predictions
    else:
        columns["observed"] = np.array(list(map(str, target.classes)), object)[evaluation.observed.argmax(axis=1)]
        for heading, values in predictions.items():
            columns |= {f"{heading}: {label}": column for label, column in zip(target.classes, values.T, strict=True)}
    reserved = (roles.target, roles.effort, *columns)
    free_names = [name for name in table.columns.drop_duplicates(keep=False) if name not in reserved]
    identifiers = (recognize_identifier(table, free_names), roles.group, *roles.time, *sum(roles.positions, ()))
    labels = table[[name for name in dict.fromkeys(identifiers) if name in free_names]].iloc[dataset.row_indices[rows]]
    return pd.DataFrame(columns | {name: column.array for name, column in labels.items()}, labels.index)


def convert_held_out_table(held_out: pd.DataFrame, table: Table) -> Table:
    """Convert to the library of `table`. One without an index gets the row positions as the column `table_index`."""
    if isinstance(table, pd.DataFrame):
        return held_out
    is_computed = held_out.columns.str.fullmatch(r"observed|table_index|(spatial_)?predicted(: .*)?")
    return convert_from_pandas(held_out.assign(table_index=held_out.index), table, list(held_out.columns[~is_computed]))
