"""`read_table`, which detects the dialect, against `pandas.read_csv`, which is given it and the date format."""

import os

import numpy as np
import pandas as pd
import pytest

import xiphias as xi

ROW_COUNT = int(os.environ.get("XIPHIAS_BENCH_ROWS", 1_000_000))
CASES = {
    "numbers": {},
    "logbook": {},
    "French logbook": {"sep": ";", "decimal": ",", "encoding": "cp1252"},
}


def generate_table(is_logbook):
    rng = np.random.default_rng(0)
    columns = {f"x{k}": rng.normal(20, 5, ROW_COUNT).round(3) for k in range(30)}
    if is_logbook:
        columns["x0"] = np.char.add("S", np.arange(ROW_COUNT).astype(str))
        columns["x1"] = np.datetime64("1995-01-01") + np.sort(rng.integers(0, 10_000, ROW_COUNT)).astype("m8[D]")
        columns["x2"] = np.char.add("T", (np.arange(ROW_COUNT) // 12).astype(str))
        columns["x3"] = rng.choice(["espadon", "thon obèse", "requin bleu"], ROW_COUNT)
        columns["x4"] = rng.integers(500, 2000, ROW_COUNT)
        columns["x5"][rng.random(ROW_COUNT) < 0.3] = np.nan
    return pd.DataFrame(columns)


@pytest.mark.parametrize("case", CASES)
def test_read_table(compare_speed, tmp_path, case):
    path, dialect = tmp_path / "table.csv", CASES[case]
    generate_table("logbook" in case).to_csv(path, index=False, date_format="%d/%m/%Y" if dialect else None, **dialect)
    if "logbook" in case:
        dialect = dialect | {"parse_dates": ["x1"], "date_format": "%d/%m/%Y" if dialect else "ISO8601"}
    actual, expected = xi.read_table(path), pd.read_csv(path, **dialect)
    pd.testing.assert_frame_equal(actual, expected)
    del actual, expected
    compare_speed(
        "read a table",
        f"{case}, {ROW_COUNT:,} rows of 30 columns",
        own_call=lambda: xi.read_table(path),
        peers={"pandas.read_csv": lambda: pd.read_csv(path, **dialect)},
        target_speedup=0.5,
    )
    path.unlink()
