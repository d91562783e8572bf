"""Delimited text: dialect detection, parsing and malformed rows."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from functools import cache, partial
from itertools import chain, islice, zip_longest
from typing import Any, Literal

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from xiphias.errors import InputError
from xiphias.tables import cleaning
from xiphias.tables.cells import FORMULA, MISSING_MARKERS, NUMERIC_MISSING_MARKERS
from xiphias.tables.cleaning import HEAD_ROW_COUNT, RawTable
from xiphias.tables.number_parsing import ParsedNumbers
from xiphias.tables.options import ReadOptions, check_shape
from xiphias.tables.source import QUOTED_MARKER_NOTE, SourceMetadata

# The content of a column's first rows. "text" forces the object dtype; "non_numeric" lets the parser infer strings,
# which is faster.
type ParserHint = Literal["text", "non_numeric", "number", "empty"]

_SAMPLE_CELL_COUNT, _SAMPLE_CHARACTER_COUNT, _HEAD_CHARACTER_COUNT = 6000, 2**12, 2**22
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*$', re.IGNORECASE)
_UNSUPPORTED_FORMAT = re.compile(r'\s*(<\?xml|<!doctype|<html|<table|%PDF|\[\s*\{|\{\s*")', re.IGNORECASE)
_QUOTED_FIELD = re.compile(r'"[^"]*"')
_MAX_SHORT_ROW_FRACTION = 0.05  # above this, the writer is assumed to omit trailing empty fields
_POSSIBLE_CODE = re.compile(r"0\d+|\d{2,}E\d+")
_QUOTABLE_MARKERS = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"}
_NUMERIC_LINE = re.compile(r"(?:[-+.,;|\d\se]|nan)*\d(?:[-+.,;|\se]|nan)*")
_NA_VALUES = {
    hint: [convert_case(marker) for marker in markers for convert_case in (str.lower, str.upper, str.title)] + ["NaN"]
    for hint, markers in {"number": NUMERIC_MISSING_MARKERS, "empty": MISSING_MARKERS}.items()
}


def read_delimited(data: bytes, options: ReadOptions, source: SourceMetadata) -> RawTable:
    """Parse `data` as delimited text. Columns that are not plain numbers are returned as strings."""
    if not source.encoding:
        # A sample of one character disables the ranking by language, so the first codec that decodes `data` is used.
        codecs = ["utf_8", "utf_16", "cp1252"]
        match = from_bytes(data, 1, 1, threshold=10, cp_isolation=codecs, preemptive_behaviour=False).best()
        if match is None:
            raise InputError(f"{source.name} is not text in UTF-8, UTF-16 or Windows-1252. Set encoding (--encoding).")
        source.encoding = "utf_8_sig" if match.bom and match.encoding == "utf_8" else match.encoding
    try:
        return _read_rows(data, options, source)
    except UnicodeError as error:
        raise InputError(f"{source.name} cannot be decoded as {source.encoding}. Set encoding (--encoding).") from error
    except csv.Error as error:
        raise InputError(f"{source.name} has a cell that is too long ({error}). Check its quotation marks.") from error


def _read_rows(data: bytes, options: ReadOptions, source: SourceMetadata) -> RawTable:
    head = _read_head(data, options, source)
    header = [_unescape_formula(cell) for cell in cleaning.locate_header(head, options.header_row, source)]
    rows = [row for row in head[source.preamble_row_count :] if any(row)]
    if not rows and len(head) < HEAD_ROW_COUNT:
        return [], pd.DataFrame()
    # R's write.table omits the header of its column of row names.
    has_extra_field = source.separator != "," and all(len(row) == len(header) + 1 for row in rows)
    if has_extra_field and len({row[0] for row in rows}) == len(rows) > 1 and any(row[-1] for row in rows):
        header.insert(0, "")
    width = max(map(len, [header, *head[source.preamble_row_count :]]))
    check_shape(source.name, int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10)) or data.count(b"\r"), width)
    names = cleaning.clean_column_names(header, width)

    columns = zip_longest([""] * width, *rows[: max(20, _SAMPLE_CELL_COUNT // width)], fillvalue="")
    samples = [[cell for cell in set(column) if cell.lower() not in NUMERIC_MISSING_MARKERS] for column in columns]
    source.decimal = source.decimal or ParsedNumbers.from_cells(chain(*samples)).detect_decimal()
    hints: list[ParserHint] = [
        "text" if options.is_read_as_text(name) else _infer_parser_hint(ParsedNumbers.from_cells(sample), source)
        for name, sample in zip(names, samples, strict=True)
    ]
    body = _parse_body(data, hints, source, any(re.fullmatch(r"0\d+", cell) for cell in chain(*samples)))
    source.row_count = len(body)
    _restore_labels(data, (names, body), source)
    records = _read_records(data, cleaning.find_empty_rows(body), source)  # a row of NA markers is data
    empty_indices = [index for index, cells in records if not "".join(cells).strip()]
    cleaning.find_non_data_rows((names, body), empty_indices, options, source)
    if not options.as_text:
        _check_field_counts(data, body, len(header), options.skip_rows, source)
    return names, body


def _infer_parser_hint(sample: ParsedNumbers, source: SourceMetadata) -> ParserHint:
    if len(sample.cells) > 2 and not sample.valid_mask.any():
        return "non_numeric"
    is_ambiguous = source.decimal is None and source.separator == ";" and sample.ambiguous_mask.any()
    if is_ambiguous or not sample.valid_mask.all() or any(map(_POSSIBLE_CODE.fullmatch, sample.cells)):
        return "text"
    return "number" if len(sample.cells) else "empty"


def _parse_body(data: bytes, hints: list[ParserHint], source: SourceMetadata, is_head_padded: bool) -> pd.DataFrame:
    """Parse by `hints`, then parse again as text each column whose later rows may contradict its hint."""
    body, separator = _run_parser(data, hints, source), re.escape(source.separator or ",").encode()
    starts = [separator, *[b"\n"] * (body[0].dtype.kind != "O"), *[b'"'] * (b'"' in data)]
    # In a large file, the padding that the first rows show would always cause a second parse.
    has_late_padding = not (is_head_padded and len(data) > _HEAD_CHARACTER_COUNT) and any(
        re.search(start + rb'0\d+(?:["\r\n]|\Z|%b)' % separator, data) for start in starts
    )

    def may_have_lost_text(column: pd.Series, hint: ParserHint) -> bool:
        if column.dtype.kind not in "iuf" or hint == "non_numeric":  # earlier chunks may have parsed 007 as 7
            return hint == "number" or (hint != "text" and pd.api.types.infer_dtype(column) != "string")
        return (has_late_padding or hint == "empty" or column.max() >= 2**53) and not (column > np.floor(column)).any()

    if indices := [index for index, hint in enumerate(hints) if may_have_lost_text(body[index], hint)]:
        body[indices] = _run_parser(data, ["text"] * len(hints), source, usecols=indices.__contains__)
    return body


def _run_parser(data: bytes, hints: list[ParserHint], source: SourceMetadata, **parser_options: Any) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(data),
                encoding=str(source.encoding).replace("_", "-"),  # pandas has a fast path for the name "utf-8"
                sep=source.separator,
                decimal=source.decimal or ".",
                skiprows=source.preamble_row_count,
                names=range(len(hints)),
                dtype={index: object for index, hint in enumerate(hints) if hint == "text"},
                na_values={index: _NA_VALUES.get(hint, [""]) for index, hint in enumerate(hints)},
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,  # dropped later, to preserve row numbers
                **parser_options,
            )
    except pd.errors.ParserError as error:
        if "memory" in str(error):
            raise MemoryError from error
        if match := re.search(r"in line (\d+), saw", str(error)):
            raise _build_field_count_error(source, int(match[1]) - source.get_row_number(0)) from error
        if match := re.search(r"starting at row (\d+)", str(error)):
            raise _build_unclosed_quote_error(source, int(match[1]) - source.preamble_row_count) from error
        raise InputError(f"Cannot read {source.name} ({str(error).strip()}). Save it again as CSV.") from error


def _restore_labels(data: bytes, table: RawTable, source: SourceMetadata) -> None:
    """Remove the apostrophes that escape formulas, and tell a quoted "NA" from a bare NA. Check the quotation marks."""
    (names, body), has_quotes = table, b'"' in data

    @cache
    def mark_quoted_markers() -> pd.DataFrame | None:
        text, count = re.subn(f'"(?:{"|".join(_QUOTABLE_MARKERS)})"', '"x"', _open_text(data, source).read())
        return _run_parser(text.encode(str(source.encoding)), ["text"] * len(names), source) if count else None

    @cache
    def has_unquoted_cells() -> bool:
        lines = _open_text(data, source).read(_HEAD_CHARACTER_COUNT).splitlines()[source.header_row : HEAD_ROW_COUNT]
        return bool(re.search(r"\w", _QUOTED_FIELD.sub("", "".join(lines))))

    for index, label in enumerate(cleaning.make_unique_labels(names) if has_quotes or b"'" in data else []):
        cells = body[index].dropna().unique().tolist() if body[index].dtype.kind == "O" else []
        for cell in cells if len(names) > 2 and source.separator != " " else []:
            if "\n" in cell and cell.count(source.separator) == (len(names) - 1) * cell.count("\n"):  # two ditto marks
                raise _build_unclosed_quote_error(source, int(np.argmax(body[index] == cell)))
        if any(cell[:1] == "'" for cell in cells):
            body[index] = body[index].map(_unescape_formula, na_action="ignore")
        if not has_quotes or not _QUOTABLE_MARKERS.intersection(cells):
            continue
        # If every cell is quoted, "NA" is a label only among other two-letter codes, and if no numeric column has it.
        are_codes = len(cells) > 2 and all(re.fullmatch("[A-Z]{2}", cell) for cell in cells)
        if (are_codes or has_unquoted_cells()) and (marked := mark_quoted_markers()) is not None:
            if not has_unquoted_cells() and marked[body.select_dtypes("number").columns].eq("x").any(axis=None):
                continue
            is_marker = body[index].str.strip().str.lower().isin(MISSING_MARKERS)
            if (is_quoted := is_marker & (marked[index] == "x")).any():
                body[index] = body[index].mask(is_marker & ~is_quoted)
                source.add_note(QUOTED_MARKER_NOTE, label)


def _unescape_formula(cell: str) -> str:
    return cell.removeprefix("'") if FORMULA.match(cell) else cell


def _open_text(data: bytes, source: SourceMetadata) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), source.encoding, newline="")


def _read_head(data: bytes, options: ReadOptions, source: SourceMetadata) -> list[list[str]]:
    """Return the first rows as stripped strings, and set `source.separator`."""
    row_count, text = HEAD_ROW_COUNT + (options.header_row or 0), _open_text(data, source).read(_HEAD_CHARACTER_COUNT)
    if text.count("\0") > len(text) / 20 or _UNSUPPORTED_FORMAT.match(text):
        raise InputError(
            f"{source.name} is not in a supported table format. Save it as CSV, .xlsx, .xls, .ods or Parquet; "
            "if it is UTF-16 text, set encoding (--encoding) to utf-16-le."
        )
    lines = list(islice(io.StringIO(text.lstrip("\ufeff").replace("\0", ""), newline=""), 10 * row_count))
    if len(text) == _HEAD_CHARACTER_COUNT and len(lines) > 1:
        lines.pop()  # possibly truncated
    if declaration := _SEPARATOR_LINE.match(lines[0] if lines else ""):
        lines[0] = "\n"
    comment_count = next((index for index, line in enumerate(lines) if not line.startswith("#")), 0)
    if comment_count and _NUMERIC_LINE.fullmatch(lines[comment_count]):  # as NumPy's savetxt writes a header
        header = re.sub(r"^# (?!of |de |.*#)", "", lines[comment_count - 1])
        lines[:comment_count] = ["\n"] * (comment_count - 1) + [header]
    declared = options.separator or (declaration and declaration[1])
    source.separator = declared or _detect_separator(lines[:HEAD_ROW_COUNT])
    rows = list(islice(csv.reader(lines, delimiter=source.separator, skipinitialspace=True), row_count))
    check_shape(source.name, 1, max(map(len, rows), default=0))
    return [[cell.strip() for cell in row] for row in rows]


def _detect_separator(lines: list[str]) -> str:
    title_end = max((index for index, line in enumerate(lines[:-2][:10]) if not line.strip()), default=0)
    nonempty_lines = [line for line in lines[title_end:] if line.strip()] or [line for line in lines if line.strip()]
    unquoted = [_QUOTED_FIELD.sub("x", line) for line in nonempty_lines] or [""]
    candidates = [mark for mark in "\t;|," if sum(mark in line for line in unquoted) > len(unquoted) / 3]
    header, body = unquoted[0], "".join(unquoted[1:])
    # R's space-separated output differs from one text column by its constant field count and numeric fields.
    has_fields = {len(line.split()) - len(header.split()) for line in unquoted[1:]} in ({0}, {1})
    has_fields = has_fields and len(header.split()) > 1 and "," not in header
    if has_fields and candidates in ([], [","]) and re.search(r" -?\d", body):
        return " "
    is_numeric = all(re.fullmatch(r"-?\d+(,\d+)?\s*", line) for line in unquoted[1:])
    if is_numeric and "," in body and not set(header) & set(",;\t"):
        return ";"  # one column, with decimal commas
    if len(candidates) < 2:
        return "".join(candidates) or next((mark for mark in "\t;" if mark in unquoted[-1]), ",")
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    sample = "".join(nonempty_lines[: max(5, _SAMPLE_CHARACTER_COUNT // len(nonempty_lines[-1]))])
    dialects = [SimpleDialect(separator, '"', "") for separator in candidates]
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(sample, dialects)
    # Penalise the comma: unlike tabs and semicolons, it also recurs as a decimal separator and in prose.
    best = max(dialects, key=lambda dialect: (scores[dialect].Q or 0) * (0.6 if dialect.delimiter == "," else 1))
    return best.delimiter or ","


def _check_field_counts(data: bytes, body: pd.DataFrame, width: int, skip_rows: set, source: SourceMetadata) -> None:
    """Reject rows with too many or too few fields, whose values may be in the wrong columns."""
    indices = source.get_kept_indices()
    indices = indices[~np.isin(indices + source.get_row_number(0), list(skip_rows))]
    if len(long_indices := indices[body.iloc[:, width:].notna().any(axis=1).to_numpy()[indices]]):
        raise _build_field_count_error(source, long_indices[0])
    records = _read_records(data, indices[body[width - 1].isna().to_numpy()[indices]].tolist(), source, width - 1)
    short_records = [(index, cells) for index, cells in records if len(cells) < width]
    if 0 < len(short_records) <= max(1, _MAX_SHORT_ROW_FRACTION * len(indices)):
        index, cells = short_records[0]
        raise InputError(
            f"There are fewer cells in {source.format_row(index)} ({len(cells)}) than column names in row "
            f"{source.header_row} ({width}). Add the missing {source.separator!r}, or copy the file again "
            "if it is truncated."
        )


def _read_records(data: bytes, indices: list[int], source: SourceMetadata, skipped_count: int = -1) -> Iterable:
    """Return the index and the raw fields of each row in `indices`, except lines with `skipped_count` separators."""
    separator, lines = source.separator or ",", list(_open_text(data, source)) if indices else []
    parse_lines, offset = partial(csv.reader, delimiter=separator, skipinitialspace=True), source.preamble_row_count
    if len(lines) == offset + source.row_count:  # one line per record, so the others need no parsing
        indices = [index for index in indices if lines[offset + index].count(separator) != skipped_count]
        return zip(indices, parse_lines(lines[offset + index] for index in indices), strict=True)
    requested = set(indices)
    return [(index, cells) for index, cells in enumerate(parse_lines(lines), -offset) if index in requested]


def _build_field_count_error(source: SourceMetadata, index: int) -> InputError:
    return InputError(
        f"There are more cells in {source.format_row(index)} than column names in row {source.header_row}. "
        f"Quote any cell that contains {source.separator!r}, or correct separator (--separator) or "
        "header_row (--header-row)."
    )


def _build_unclosed_quote_error(source: SourceMetadata, index: int) -> InputError:
    return InputError(f"A quotation mark in {source.format_row(index)} is not closed in its cell. Close or remove it.")
