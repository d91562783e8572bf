"""CSV output: atomic, with spreadsheet formulas escaped."""

import csv
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xiphias._typing import PathLike
from xiphias.errors import InputError
from xiphias.files import check_output_path, expand_path, write_file_atomically
from xiphias.tables.cells import FORMULA
from xiphias.tables.cleaning import make_unique_labels
from xiphias.tables.reading import read_table
from xiphias.tables.source import QUOTED_MARKER_NOTE, SourceMetadata

_SAFE_TEXT = r"(?:-[0-9.,]+|[0-9A-Za-z][^\r]*)"


def write_csv(frame: pd.DataFrame, path: PathLike | None, *, index: bool = False, **dialect: Any) -> None:
    """Write a table as CSV, atomically, with an apostrophe before text that a spreadsheet would evaluate.

    Parameters
    ----------
    frame : DataFrame
        The table to write.
    path : str, path-like or None
        The output file, or None for standard output.
    index : bool, default False
        Whether to write the index as leading columns.
    **dialect
        Arguments of `DataFrame.to_csv`: `sep`, `decimal`, `quoting` and `encoding`. The default is UTF-8.
    """
    frame = frame.reset_index(allow_duplicates=True) if index else frame
    escaped = pd.DataFrame(dict(enumerate(_escape_column(column) for _, column in frame.items())), copy=False)
    header = [_escape_formula(str(name)) for name in frame.columns]
    csv_options = {"header": header, "index": False, "lineterminator": "\n", **dialect}
    if path is None:
        sys.stdout.flush()
        escaped.to_csv(getattr(sys.stdout, "buffer", sys.stdout), **csv_options | {"encoding": "utf-8"})
        return
    check_csv_path(path)
    with write_file_atomically(path) as temporary_path:
        escaped.to_csv(temporary_path, **csv_options)


def check_csv_path(path: PathLike) -> None:
    """Raise InputError if the extension of `path` denotes a workbook or Parquet."""
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError(f"Cannot write {path}: tables are written as CSV. Use the extension .csv.")


def _escape_formula(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # The csv module may leave a lone carriage return unquoted, and what follows it would start a new row.
    text = cell.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if FORMULA.match(text) else text


def _escape_column(column: pd.Series) -> Any:
    if column.dtype.kind != "O":
        return column.array
    cells = column.to_numpy(dtype=object, copy=True)
    is_text = isinstance(column.dtype, pd.StringDtype)  # allows a vectorised pre-filter
    needs_check = ~column.str.fullmatch(_SAFE_TEXT, na=True).to_numpy(bool) if is_text else slice(None)
    cells[needs_check] = np.frompyfunc(_escape_formula, 1, 1)(cells[needs_check])
    return pd.Series(cells, dtype=object, copy=False)


def write_with_added_columns(
    path: PathLike, table: pd.DataFrame, added: pd.DataFrame, output: PathLike | None, **read_options: Any
) -> list[str]:
    """Copy a table file to CSV with extra columns, preserving its cell text, separator and decimal separator.

    Parameters
    ----------
    path : str or path-like
        The source file. It is read again, so it cannot be a pipe.
    table : DataFrame
        The result of ``read_table(path, **read_options)``.
    added : DataFrame
        The columns to append, on the index of `table`.
    output : str, path-like or None
        The output file, or None for standard output.
    **read_options
        The keyword arguments that `table` was read with.

    Returns
    -------
    list of str
        The labels of the added columns, renamed where they collide with existing ones.
    """
    if not expand_path(path).is_file():
        raise InputError(f"{path} is a pipe, but the table must be read twice to copy its cells. Save it to a file.")
    if output is not None:
        check_output_path(output, [path])
    text_table = read_table(path, **{**read_options, "as_text": True})
    source = SourceMetadata.read_metadata(text_table)
    # Align on body indices: `text_table` keeps rows, such as totals, that `table` drops.
    added = added.set_axis(SourceMetadata.read_metadata(table).get_kept_indices()[added.index])
    added = added.reindex(source.get_kept_indices()).set_axis(text_table.index)
    names = make_unique_labels([*text_table.columns, *map(str, added.columns)])[text_table.shape[1] :]
    write_csv(
        pd.concat([text_table, added.set_axis(names, axis=1)], axis=1),
        output,
        quoting=csv.QUOTE_NONNUMERIC if QUOTED_MARKER_NOTE in source.notes else csv.QUOTE_MINIMAL,
        sep=source.separator or ",",
        decimal=(source.separator and source.decimal) or ".",
        # Without a byte-order mark, Excel decodes UTF-8 as Windows-1252.
        encoding="utf-8" if source.encoding in ("utf_8", "utf-8", "ascii") or not source.header_row else "utf-8-sig",
    )
    return names
