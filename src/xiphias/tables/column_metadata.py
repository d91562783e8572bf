"""The units and sampled region of matched columns, kept in `DataFrame.attrs` and in a file beside a CSV file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from xiphias._typing import Floats, PathLike
from xiphias.errors import InputError
from xiphias.files import write_file_atomically

type Region = tuple[float, float, float, float]  # south, north, west, east in degrees; east may exceed 180

ATTRS_KEY = "xiphias_columns"  # one JSON string, which pandas copies at no cost and writes to Parquet files
_FORMAT_VERSION = 1
_RANGE_TOLERANCE = 0.02  # fraction of the range: a spreadsheet may round the values
_MIN_UNIT_RATIO = 9.5  # units of one quantity usually differ by a factor of 10 or more


class ColumnMetadata(NamedTuple):
    """A column's units, with the value range that shows whether it has been converted since they were recorded."""

    units: str
    low: float
    high: float
    region: Region | None = None

    def contains(self, values: Floats) -> bool:
        """Return whether all `values` that are not missing lie in the recorded range."""
        tolerance = _RANGE_TOLERANCE * (self.high - self.low) + 1e-6 * abs(self.high)
        return not ((values < self.low - tolerance) | (values > self.high + tolerance)).any()

    def may_be_rescaled(self, values: Floats) -> bool:
        """Return whether `values` are small enough to be the recorded values in a larger unit."""
        magnitude = np.nanmax(np.abs(values), initial=0.0)
        return bool(0 < magnitude * _MIN_UNIT_RATIO < max(abs(self.low), abs(self.high)))


def get_column_metadata(table: pd.DataFrame) -> dict[str, ColumnMetadata]:
    """Return the metadata of the columns of `table` that have any."""
    metadata = _parse_metadata(table.attrs[ATTRS_KEY]) if ATTRS_KEY in table.attrs else {}
    return {name: record for name, record in metadata.items() if name in table.columns}


def set_column_metadata(table: pd.DataFrame, metadata: Mapping[str, ColumnMetadata]) -> None:
    """Replace the column metadata of `table`."""
    table.attrs[ATTRS_KEY] = _format_metadata(metadata)


def get_metadata_path(table_path: PathLike) -> Path:
    """Return the path of the metadata file that belongs to the table file at `table_path`."""
    return Path(f"{Path(table_path).expanduser()}.units.json")


def save_column_metadata(table: pd.DataFrame, table_path: PathLike) -> None:
    """Write the column metadata of `table` beside `table_path`, replacing those of an earlier table."""
    path, metadata = get_metadata_path(table_path), get_column_metadata(table)
    if metadata or path.exists():
        with write_file_atomically(path) as temporary_path:
            temporary_path.write_text(_format_metadata(metadata) + "\n", "utf-8")


def load_column_metadata(table: pd.DataFrame, table_path: PathLike) -> pd.DataFrame:
    """Attach the metadata file beside `table_path`, if there is one, to `table`, and return `table`."""
    path = get_metadata_path(table_path)
    if path.is_file():
        try:
            set_column_metadata(table, _parse_metadata(path.read_text("utf-8-sig")))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"Cannot read the column units in {path} ({error}). "
                "Run xiphias match again, or delete that file to use the table without units."
            ) from error
    return table


def _format_metadata(metadata: Mapping[str, ColumnMetadata]) -> str:
    columns = {
        name: {"units": record.units, "low": record.low, "high": record.high, "region": record.region}
        for name, record in metadata.items()
    }
    return json.dumps({"format": "xiphias columns", "version": _FORMAT_VERSION, "columns": columns})


def _parse_metadata(text: str) -> dict[str, ColumnMetadata]:
    document = json.loads(text)
    if document["version"] > _FORMAT_VERSION:
        raise ValueError(f"its version {document['version']} requires a newer xiphias")
    return {
        name: ColumnMetadata(
            str(record["units"]), float(record["low"]), float(record["high"]), parse_region(record.get("region"))
        )
        for name, record in document["columns"].items()
    }


def parse_region(stored: list[float] | None) -> Region | None:
    """Convert a region from its JSON form."""
    if stored is None:
        return None
    south, north, west, east = map(float, stored)
    return south, north, west, east
