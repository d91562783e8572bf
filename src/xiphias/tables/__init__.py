"""Table input and output: file reading, column lookup, type conversion and CSV writing.

`reading.read_table` selects a format reader (`delimited`, `workbooks` or Parquet). The reader locates the header and
the non-data rows (`cleaning`, `totals`), then `inference` assigns each column a dtype. An ambiguous or malformed column
stays text; `conversion` raises the error when that column is used, with the row number that `source` recorded.
"""

from xiphias.tables.conversion import convert_to_dates, convert_to_labels, convert_to_numbers, infer_column_kind
from xiphias.tables.frames import find_column, find_columns
from xiphias.tables.reading import read_table
from xiphias.tables.source import describe_source, format_row_location, list_source_notes
from xiphias.tables.writing import write_with_added_columns

__all__ = [
    "convert_to_dates",
    "convert_to_labels",
    "convert_to_numbers",
    "describe_source",
    "find_column",
    "find_columns",
    "format_row_location",
    "infer_column_kind",
    "list_source_notes",
    "read_table",
    "write_with_added_columns",
]
