"""Spreadsheets: .xlsx, .xls and .ods, through calamine."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import reduce
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from xiphias.errors import InputError, suggest_closest_match
from xiphias.tables import cleaning
from xiphias.tables.cells import UNCALCULATED_FORMULA, format_cell
from xiphias.tables.cleaning import HEAD_ROW_COUNT, RawTable
from xiphias.tables.frames import normalize_name
from xiphias.tables.number_parsing import ParsedNumbers
from xiphias.tables.options import MAX_SHEET_CELLS, ReadOptions, check_byte_count, check_shape
from xiphias.tables.source import SourceMetadata

_NONEMPTY_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_DIMENSION = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_FORMULA_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)>\s*<f\b(?:[^>]*/>|[^<]*</f>)\s*(?:<v>([^<]*))?')
_MEMORY_PER_CELL, _MEMORY_PER_XML_BYTE = 64, 3  # bytes
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

type MergedRange = tuple[tuple[int, int], tuple[int, int]]  # zero-based row and column of the first and last cells


def read_workbook(data: bytes, options: ReadOptions, source: SourceMetadata) -> RawTable:
    """Read the sheet selected by `options.sheet`, or else the only sheet that contains a table."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        if archive:
            _check_archive_size(archive, source.name)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            is_ods = bool(archive and "content.xml" in archive.namelist())
            sheet = _select_sheet(workbook, options.sheet, source.name, is_ods)
            source.sheet, (last_row, last_column) = sheet.name, sheet.end or (0, 0)
            check_shape(source.name, last_row + 1, last_column + 1, MAX_SHEET_CELLS)
            rows = sheet.to_python(skip_empty_area=False)
        merged_ranges = list(_find_ods_merges(archive, sheet.name)) if archive and is_ods else sheet.merged_cell_ranges
        formulas = _find_uncalculated_formulas(archive, sheet.name) if archive else []
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, SyntaxError, KeyError) as error:
        raise InputError(
            f"{source.name} is not a readable workbook ({error}). If it is an archive, extract it; "
            "if it is corrupt or encrypted, save it again without a password."
        ) from error
    cells = np.full(np.max([(last_row, last_column), *formulas], axis=0) + 1, "", object)
    cells[: len(rows), : last_column + 1] = rows or ""
    for position in formulas:
        cells[position] = UNCALCULATED_FORMULA
    head = [[format_cell(cell).strip() for cell in row] for row in cells[: HEAD_ROW_COUNT + (options.header_row or 0)]]
    names = cleaning.clean_column_names(cleaning.locate_header(head, options.header_row, source), cells.shape[1])
    _fill_merged_cells(cells, merged_ranges, cleaning.make_unique_labels(names), source)
    cells = cells[source.preamble_row_count :]
    text_cells = {cell.strip() for cell in cells[:HEAD_ROW_COUNT].flat if isinstance(cell, str)}
    source.decimal = source.decimal or ParsedNumbers.from_cells(text_cells).detect_decimal()
    cells[cells == ""] = None
    body = pd.DataFrame({index: _build_column(column) for index, column in enumerate(cells.T)})
    full_rows = [top for (top, left), end in merged_ranges or [] if not left and end == (top, len(names) - 1)]
    headings = [index for top in full_rows if 0 <= (index := top - source.preamble_row_count) < len(body)]
    empty_indices = cleaning.find_empty_rows(body)
    cleaning.find_non_data_rows((names, body), empty_indices, options, source, headings)
    return names, body


def _fill_merged_cells(cells: np.ndarray, ranges: list[MergedRange], labels: list[str], source: SourceMetadata) -> None:
    """Repeat each merged value. A remark or a total's label that spans numeric columns stays in its first column."""
    first_row = source.preamble_row_count
    is_text = [isinstance(next((cell for cell in column if cell != ""), ""), str) for column in cells[first_row:].T]
    for (top, left), (bottom, right) in ranges:
        if first_row <= top < len(cells) and left < len(labels):
            value, is_record = cells[top, left], np.sum(cells[top] != "") > 1
            for index in range(left, min(right + 1, len(labels))):
                if bottom > top if index == left else is_record and is_text[index] == isinstance(value, str):
                    cells[top : bottom + 1, index] = value
                    source.add_note("The value of each merged cell was repeated", labels[index])


def _build_column(cells: np.ndarray) -> pd.Series:
    is_numeric = pd.api.types.infer_dtype(cells) in ("floating", "integer", "mixed-integer-float")
    return pd.Series(cells, dtype=float if is_numeric else object)


def _find_uncalculated_formulas(archive: zipfile.ZipFile, sheet_name: str) -> list[tuple[int, int]]:
    """Return the positions of the .xlsx formulas with no result, which calamine reads as empty cells or zeros."""
    if "xl/workbook.xml" not in archive.namelist():
        return []
    workbook = ElementTree.XML(archive.read("xl/workbook.xml"))
    sheet = next(sheet for sheet in workbook.iterfind(".//{*}sheet") if sheet.get("name") == sheet_name)
    link_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.XML(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    formulas = _FORMULA_CELL.findall(xml) if b"<f" in xml else []
    # XlsxWriter stores 0 for every result, and requests a calculation when the file is opened.
    is_stale = workbook.find("{*}calcPr[@fullCalcOnLoad]") is not None and all(cell[3] == b"0" for cell in formulas)
    return [
        (int(row) - 1, _parse_column_letters(letters) - 1)
        for letters, row, attributes, result in formulas
        if is_stale or not (result or b't="str"' in attributes)
    ]


def _find_ods_merges(archive: zipfile.ZipFile, sheet_name: str) -> Iterator[MergedRange]:
    """Yield the merged ranges of an .ods sheet, which calamine does not report."""
    xml, row_index = archive.read("content.xml"), 0
    tables = ElementTree.XML(xml).findall(f".//{_ODS}table") if b"-spanned=" in xml else []
    tables = [table for table in tables if table.get(f"{_ODS}name") == sheet_name]
    for row in tables[0].iter(f"{_ODS}table-row") if tables else []:
        column_index = 0
        for cell in row:
            height, width = (int(cell.get(f"{_ODS}number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
            if height * width > 1:
                yield (row_index, column_index), (row_index + height - 1, column_index + width - 1)
            column_index += int(cell.get(f"{_ODS}number-columns-repeated", 1))
        row_index += int(row.get(f"{_ODS}number-rows-repeated", 1))


def _select_sheet(workbook: CalamineWorkbook, requested: str | int | None, file_name: str, is_ods: bool) -> Any:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if requested is not None:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        by_name = {normalize_name(name): name for name in names} if isinstance(requested, str) else {}
        if (name := (by_number | by_name).get(normalize_name(requested), str(requested))) not in names:
            raise InputError(
                f"sheet={requested!r} is not in {file_name}.{suggest_closest_match(requested, names)} "
                f"Its sheets, numbered from 1, are {', '.join(map(repr, names))}."
            )
        return workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
    visible = (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible)
    visible_sheets = [workbook.get_sheet_by_name(name, load_merged_cells=not is_ods) for name in visible]
    tables = [sheet for sheet in visible_sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1 and len(tables := list(filter(_is_data_sheet, tables)) or tables) > 1:
        sheet_list = ", ".join(f"{sheet.name!r} ({sheet.height:,} rows)" for sheet in tables)
        raise InputError(f"{file_name} has tables on several sheets: {sheet_list}. Set sheet (--sheet) to one of them.")
    if not visible_sheets:
        raise InputError(f"{file_name} has no visible worksheet. Set sheet (--sheet) to a hidden one.")
    return max(tables or visible_sheets, key=lambda sheet: sheet.height)


def _is_data_sheet(sheet: Any) -> bool:
    """Distinguish data from notes or a data dictionary: at least half of the rows contain a number or a date."""
    rows = [[format_cell(cell).strip() for cell in row if cell != ""] for row in sheet.to_python(nrows=HEAD_ROW_COUNT)]
    has_value = [bool(cleaning.get_number_or_date_mask(row).any()) for row in rows if len(row) > 1]
    return 2 * sum(has_value) >= max(len(has_value), 1)


def _check_archive_size(archive: zipfile.ZipFile, file_name: str) -> None:
    """Check the size before loading: calamine allocates a dense grid, and aborts the process if that fails."""
    uncompressed_size, cell_count = sum(entry.file_size for entry in archive.infolist()), 0
    check_byte_count(file_name, uncompressed_size)
    for entry in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
        row_count, column_count = _measure_sheet(archive, entry)
        check_shape(file_name, row_count, column_count, MAX_SHEET_CELLS)
        cell_count += row_count * column_count
    # A trial allocation raises MemoryError under a memory limit.
    np.empty(max(cell_count * _MEMORY_PER_CELL, uncompressed_size * _MEMORY_PER_XML_BYTE), np.uint8)


def _measure_sheet(archive: zipfile.ZipFile, entry: str) -> tuple[int, int]:
    with archive.open(entry) as stream:
        dimension = _DIMENSION.search(stream.read(4096))
    row_count, column_count = (int(dimension[2]), _parse_column_letters(dimension[1])) if dimension else (0, 0)
    if 0 < row_count * column_count <= MAX_SHEET_CELLS / 10 and column_count < 1000:
        return row_count, column_count
    # The declared dimension includes empty formatted cells, which calamine skips.
    rows_by_column = {cell[1]: cell[2] for cell in _NONEMPTY_CELL.finditer(archive.read(entry))} or {b"": b"0"}
    return max(map(int, rows_by_column.values())), max(map(_parse_column_letters, rows_by_column))


def _parse_column_letters(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
