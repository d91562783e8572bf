"""Empty target cells, which mean an unknown value in some logbooks and a zero catch in others."""

from typing import Literal

import numpy as np

from xiphias._typing import Floats
from xiphias.datasets.columns import ColumnReader, read_numbers
from xiphias.errors import InputError
from xiphias.tables import format_row_location

type MissingTarget = Literal["auto", "zero", "drop"]


def read_numeric_target(reader: ColumnReader, name: str, effort: Floats | None, missing: MissingTarget) -> Floats:
    """Read the target, with its empty cells as `missing` says. A sentinel is never a zero."""
    values = reader.read_numeric_column(name)
    if missing == "drop" or not np.isnan(values).any():
        return values
    is_empty = np.isnan(read_numbers(reader.table, name)) & (True if effort is None else effort > 0)
    empty_count = int(is_empty.sum())
    if missing == "zero":
        reader.notes[name] += [f"In {name!r}, {empty_count:,} empty cell(s) were read as zero."] * bool(empty_count)
        return np.where(is_empty, 0.0, values)
    if _may_omit_zeros(values[~np.isnan(values)], empty_count, effort is not None):
        raise InputError(
            f"target={name!r} has no zero but {empty_count:,} empty cells, the first in "
            f"{format_row_location(reader.table, int(is_empty.argmax()))}. If they mean zero, pass "
            "missing_target='zero' (--missing-target zero); if they are unknown, 'drop' leaves their rows out."
        )
    return values


def _may_omit_zeros(recorded: Floats, empty_count: int, has_effort: bool) -> bool:
    """Return whether `recorded` looks like an amount from which `empty_count` zeros were omitted."""
    if empty_count < 3 or not len(recorded) or recorded.min() <= 0:
        return False
    reaches_zero = bool(recorded.min() < np.median(recorded) / 10 and recorded.mean() > 1.2 * np.median(recorded))
    if empty_count > len(recorded) / 3 and (has_effort or (reaches_zero and (recorded % 1).any())):
        return True
    if (recorded % 1).any():
        return has_effort and reaches_zero and empty_count > len(recorded) / 20
    ones, twos, maxima = ((recorded == value).sum() for value in (1, 2, recorded.max()))
    expected_zeros = ones * (ones - 1) / (2 * twos + 2)  # Chao's lower bound for mixed Poisson counts
    is_count = has_effort or maxima <= ones / 3 or ones == len(recorded)  # unlike a rating, it has an upper tail
    return bool(is_count and expected_zeros >= 2 and empty_count >= min(expected_zeros / 2, len(recorded) / 10))
