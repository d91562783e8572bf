"""`read_table`: decompression, format dispatch and assembly of the DataFrame."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from xiphias._typing import PathLike
from xiphias.errors import InputError, MissingPackageError, suggest_closest_match
from xiphias.files import expand_path
from xiphias.tables.cleaning import RawTable, clean_column_names, make_unique_labels
from xiphias.tables.column_metadata import ATTRS_KEY, load_column_metadata
from xiphias.tables.date_parsing import DateOrder
from xiphias.tables.delimited import read_delimited
from xiphias.tables.frames import find_columns
from xiphias.tables.inference import infer_dtypes
from xiphias.tables.options import DecimalSeparator, ReadOptions, Separator, check_byte_count, check_shape
from xiphias.tables.source import SourceMetadata
from xiphias.tables.workbooks import read_workbook

_CHUNK_SIZE = 2**22
_MIN_EXTRAPOLATION_BYTES = 2**27
_DICTIONARY_DTYPE = re.compile(rb'"dictionary<[^"]*\[pyarrow\]"')
_GZIP_MAGIC, _PARQUET_MAGIC, _WORKBOOK_MAGICS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: PathLike,
    *,
    sheet: str | int | None = None,
    separator: Separator | None = None,
    decimal: DecimalSeparator | None = None,
    date_order: DateOrder | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    gaps: Iterable[str | float] | str | float = (),
    categories: Iterable[str] | str = (),
    as_text: bool = False,
    first_year: int | None = None,
    skip_rows: Iterable[int] | int = (),
    keep_rows: Iterable[int] | int = (),
) -> pd.DataFrame:
    """Read delimited text, .xlsx, .xls, .ods or Parquet, optionally gzipped.

    The format is detected from the content. Titles, units, empty rows, notes and totals are skipped.

    Parameters
    ----------
    path : str or path-like
        The file to read, of at most 2 GiB.
    sheet : str or int, optional
        The workbook sheet, by name or one-based number. Default: the only visible sheet that contains a table.
    separator : str, optional
        The field separator: "comma", "semicolon", "tab", "bar" or "space", the character itself, or one of
        ``: ~ ^ ! @``. Default: detected.
    decimal : {".", ","}, optional
        The decimal separator. Default: detected.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of the fields in dates such as 04/03/19. Default: detected.
    encoding : str, optional
        The name of a Python text codec. Default: detected among UTF-8, UTF-16 and Windows-1252.
    header_row : int, optional
        The one-based row number of the column names. Default: detected.
    gaps : str, float or iterable of these, default ()
        Additional missing-value markers for every column, such as -9.
    categories : str or iterable of str, default ()
        Columns to read as categorical even if they parse as numbers or dates.
    as_text : bool, default False
        Return every cell as a string, and keep notes, totals and repeated headers as rows.
    first_year : int, optional
        The earliest year that a two-digit year may denote. Default: the 100 years that end next year.
    skip_rows, keep_rows : int or iterable of int, default ()
        One-based numbers of rows below the header to drop, and to keep even if they resemble notes or totals.

    Returns
    -------
    DataFrame
        One row per record, with the source metadata in ``attrs["xiphias"]``. A column with malformed or ambiguous
        numbers or dates stays text; a function that uses it raises an error that locates the cell.

    Raises
    ------
    InputError
        If an option is invalid, or the file is unreadable, malformed or too large, or a row may be either a
        total or a record.
    MissingPackageError
        If the file is Parquet and pyarrow is not installed.
    """
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise InputError(f"path must be a str or path-like, not a {type(path).__name__}. Pass the path of a file.")
    settings = sheet, separator, decimal, date_order, encoding, header_row, gaps, categories, as_text
    options = ReadOptions(*settings, first_year, skip_rows, keep_rows)
    source = SourceMetadata(Path(path).name, encoding=options.encoding, decimal=options.decimal, date_order=date_order)
    source.is_date_order_explicit, source.is_decimal_explicit = bool(date_order), bool(decimal)
    source.first_year = options.first_year
    try:
        table = _build_table(*_read_raw_table(expand_path(path), options, source), options, source)
        return load_column_metadata(table, path)
    except MemoryError:
        pass  # raise outside the handler, whose traceback keeps the partial table alive
    raise InputError(f"There is not enough memory to read {source.name}. Split it, or drop unused columns.")


def _read_raw_table(path: Path, options: ReadOptions, source: SourceMetadata) -> RawTable:
    data = _read_bytes(path)
    if data.startswith(_WORKBOOK_MAGICS):
        return read_workbook(data, options, source)
    if options.sheet is not None:
        raise InputError(f"sheet={options.sheet!r} requires a workbook, and {source.name} is not one. Omit --sheet.")
    return _read_parquet(data, source) if data.startswith(_PARQUET_MAGIC) else read_delimited(data, options, source)


def _read_bytes(path: Path) -> bytes:
    try:
        check_byte_count(path.name, path.stat().st_size)
        with path.open("rb") as file:
            data = file.read() if path.is_file() else _read_stream(file, path.name, lambda size: size)
        if not data.startswith(_GZIP_MAGIC):
            return data
        # The gzip trailer stores the size modulo 2**32, so extrapolate the compression ratio.
        with gzip.open(compressed := io.BytesIO(data)) as stream:
            return _read_stream(stream, path.name, lambda size: size * len(data) // compressed.tell())
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is corrupt or truncated ({error}). Copy it again.") from error
    except OSError as error:
        names = [other.name for other in path.parent.glob("*.*")] if isinstance(error, FileNotFoundError) else []
        remedy = suggest_closest_match(path.name, names) or " Check the path."
        raise InputError(f"Cannot read {path}: {error.strerror or error}.{remedy}") from error


def _read_stream(stream: io.BufferedIOBase, name: str, estimate_total_size: Callable[[int], int]) -> bytes:
    with io.BytesIO() as buffer:
        while buffer.write(stream.read(_CHUNK_SIZE)):
            size = buffer.tell()
            check_byte_count(name, estimate_total_size(size) if size > _MIN_EXTRAPOLATION_BYTES else size)
        return buffer.getvalue()


def _read_parquet(data: bytes, source: SourceMetadata) -> RawTable:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise MissingPackageError(f"{source.name} is Parquet, which needs pyarrow: pip install pyarrow") from error
    try:
        parquet_file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        check_shape(source.name, parquet_file.metadata.num_rows, parquet_file.metadata.num_columns)
        # As float64, identifiers with missing values would lose digits.
        types = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}
        types |= {dtype: pd.ArrowDtype(dtype) for dtype in parquet_file.schema_arrow.types if dtype.num_fields}
        table = parquet_file.read()
        # pandas cannot parse the name that it stores for an Arrow dictionary dtype.
        metadata = {
            key: _DICTIONARY_DTYPE.sub(b'"object"', text) for key, text in (table.schema.metadata or {}).items()
        }
        body = table.replace_schema_metadata(metadata).to_pandas(date_as_object=False, types_mapper=types.get)
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, TypeError) as error:
        raise InputError(f"{source.name} is truncated or unsupported ({error}). Copy or export it again.") from error
    body = body.reset_index(drop=not any(body.index.names), allow_duplicates=True)
    source.row_count = len(body)
    return clean_column_names(body.columns, body.shape[1]), body


def _build_table(
    names: list[str | None], body: pd.DataFrame, options: ReadOptions, source: SourceMetadata
) -> pd.DataFrame:
    """Drop the non-data rows and the unnamed empty columns, then label and convert the rest."""
    body.columns = make_unique_labels(names)
    body = body.loc[:, [bool(name or body.iloc[:, index].notna().any()) for index, name in enumerate(names)]]
    if skipped_rows := sorted(row - source.get_row_number(0) for row in options.skip_rows):
        if skipped_rows[0] < 0 or skipped_rows[-1] >= len(body):
            raise InputError(f"skip_rows={sorted(options.skip_rows)} must be rows below the header of {source.name}.")
        source.dropped_rows["requested"] = skipped_rows
    if source.dropped_rows:
        body = body.iloc[source.get_kept_indices()]
    if body.empty:
        raise InputError(f"{source.name} has no rows of data below its header. Check header_row (--header-row).")
    source.write_metadata(body)  # find_columns cites the file name in its errors
    table = pd.DataFrame(infer_dtypes(body, find_columns(body, options.categories), options, source), copy=False)
    table.attrs = {key: value for key, value in body.attrs.items() if key == ATTRS_KEY}  # stored in Parquet
    source.record_row_hashes(table)
    source.write_metadata(table)
    return table
