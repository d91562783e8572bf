"""polars and pyarrow tables give the results of the equal pandas table, in their own library."""

import datetime
import pickle
import subprocess
import sys
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import xiphias as xi
from xiphias.datasets.columns import ColumnReader, validate_table

pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

OPTIONS = {"inputs": ["sst", "gear", "day", "is_night"], "hidden": 0, "n_jobs": 1}


@pytest.fixture(params=["polars", "pyarrow"])
def convert(request):
    """Convert a polars DataFrame to the library under test."""
    return lambda frame: frame if request.param == "polars" else frame.to_arrow()


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    sst, gear = rng.uniform(18, 28, 90), rng.choice(["line", "net", "trap"], 90)
    columns = {
        "sst": pl.Series(sst).scatter([3, 50], None),
        "gear": pl.Series(gear, dtype=pl.Enum(["trap", "net", "line", "unused"])).scatter([7, 60], None),
        "day": pl.Series(np.datetime64("2020-01-01") + rng.permutation(90).astype("m8[D]")),
        "is_night": pl.Series(rng.random(90) < 0.5).scatter([9, 70], None),
        "lat": rng.uniform(11, 19, 90),
        "lon": rng.uniform(31, 39, 90),
        "y": sst + 5 * (gear == "net") + rng.normal(size=90),
        "size": np.array(["small", "medium", "large"])[np.digitize(sst + rng.normal(size=90), [21, 25])],
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def model(frame):
    return xi.train(frame.to_pandas(), "y", lat=False, **OPTIONS)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1, None, 3], pl.Int8, [1, np.nan, 3]),
        ([1, None, 3], pl.UInt64, [1, np.nan, 3]),
        ([0.5, None, np.nan], pl.Float32, [0.5, np.nan, np.nan]),
        ([True, None, False], pl.Boolean, [1, np.nan, 0]),
        ([Decimal("0.35"), None, Decimal("12.07")], pl.Decimal(10, 2), [0.35, np.nan, 12.07]),
        ([None, None], pl.Null, [np.nan, np.nan]),
        ([datetime.date(1970, 1, 3), None], pl.Date, [2, np.nan]),
        ([datetime.datetime(1970, 1, 3, 12), None], pl.Datetime("ms"), [2.5, np.nan]),
        ([datetime.datetime(1970, 1, 3, 12), None], pl.Datetime("ns"), [2.5, np.nan]),
        (
            [datetime.datetime(1970, 1, 3, 12, tzinfo=datetime.UTC), None],
            pl.Datetime("us", "Asia/Tokyo"),
            [2.5, np.nan],
        ),
        ([datetime.timedelta(minutes=90), None], pl.Duration("ms"), [1.5, np.nan]),
        ([*(datetime.time(hour, 30) for hour in (6, 7, 8)), None], pl.Time, [6.5, 7.5, 8.5, np.nan]),
    ],
)
def test_column_is_read_as_numbers(convert, values, dtype, expected):
    table = validate_table(convert(pl.DataFrame({"x": pl.Series(values, dtype=dtype)})))
    assert_array_equal(ColumnReader(table).read_column("x"), expected)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (["b", None, "a"], pl.String),
        (["2", None, "1"], pl.Categorical),
        (["2", None, "1"], pl.Enum(["3", "2", "1"])),
        ([2**60 + 1, None, 2**60], pl.Int64),
    ],
)
def test_column_is_read_as_categories(convert, values, dtype):
    column = ColumnReader(validate_table(convert(pl.DataFrame({"x": pl.Series(values, dtype=dtype)})))).read_column("x")
    assert list(column.categories) == [str(values[2]), str(values[0])]
    assert column.codes.tolist() == [1, -1, 0]


def test_model_equals_that_of_pandas_and_predicts_in_callers_library(convert, frame, model):
    table = convert(frame.with_columns(tags=pl.Series([[1, 2]] * 90)))
    predicted = xi.train(table, "y", lat=False, **OPTIONS).predict(table)
    assert type(predicted) is type(table["y"])
    assert_array_equal(predicted.to_numpy(), model.predict(frame.to_pandas()))
    assert len(model.predict(table[:0])) == 0


def test_outside_range_returns_callers_library(convert, frame, model):
    table = convert(frame.head(2).with_columns(sst=pl.Series([20, 60])))
    flags = model.outside_range(table)
    assert type(flags) is type(table)
    assert nw.from_native(flags).rows() == [(False, False, False, False), (True, False, False, False)]
    with pytest.raises(xi.InputError, match=r"needs the input 'sst'.*Its columns are 'gear'"):
        model.predict(convert(frame.drop("sst")))


def test_study_returns_held_out_rows_and_class_probabilities_in_callers_library(convert, frame):
    table = convert(frame)
    study = xi.study(table, "size", inputs=["sst"], lat=False, hidden=0, shuffles=19, n_jobs=1)
    assert type(study.held_out) is type(study.model.predict(table)) is type(table)
    assert nw.from_native(study.model.predict(table)).columns == ["large", "medium", "small"]
    held_out = nw.from_native(pickle.loads(pickle.dumps(study)).held_out)
    assert held_out["day"].dtype == nw.Date
    assert held_out["day"].to_list() == sorted(frame["day"])
    assert held_out["observed"].to_list() == frame["size"][held_out["table_index"].to_list()].to_list()
    assert_array_equal(held_out["predicted: large"].to_numpy(), study.predicted[:, 0])


def test_spatial_splitter_finds_positions(convert, frame):
    splitter = xi.SpatialBlockKFold(3)
    expected = [test.tolist() for _, test in splitter.split(frame.to_pandas())]
    assert [test.tolist() for _, test in splitter.split(convert(frame))] == expected
    positions = convert(frame.select("lon", "lat"))
    assert [test.tolist() for _, test in splitter.split(np.zeros((90, 1)), groups=positions)] == expected


def test_match_keeps_column_types_and_adds_nulls(convert, frame, tmp_path):
    xr = pytest.importorskip("xarray")
    from xiphias.ocean import match, save_table

    field = xr.DataArray([[1.0, 1.0], [3.0, 3.0]], {"lat": [10.0, 20.0], "lon": [30.0, 40.0]}, name="depth")
    table = convert(frame.head(2).with_columns(lat=pl.Series([15.0, None])))
    matched = match(table, {"depth": field}, lat="lat", lon="lon")
    assert type(matched.table) is type(matched.added) is type(table)
    assert nw.from_native(matched.table).drop("depth").to_native().equals(table)
    assert nw.from_native(matched.added).rows() == [(pytest.approx(2),), (None,)]
    save_table(matched.table, tmp_path / "matched.csv")
    assert pd.read_csv(tmp_path / "matched.csv").columns.tolist() == [*frame.columns, "depth"]


def test_map_takes_grid(convert, frame, model):
    pytest.importorskip("xarray")
    from xiphias.ocean import map_model

    assert map_model(model, convert(frame)).equals(map_model(model, frame.to_pandas()))


def test_lazy_frame_and_duplicate_names_are_rejected(frame, model):
    with pytest.raises(xi.InputError, match=r"lazy LazyFrame.*table\.collect\(\)"):
        model.predict(frame.lazy())
    with pytest.raises(xi.InputError, match="duplicate column names"):
        xi.train(pa.table([[1], [2]], names=["y", "y"]), "y")


def test_polars_needs_no_pyarrow(frame, tmp_path):
    extra = {"price": pl.col("y").cast(pl.Decimal(9, 2)), "at": pl.col("day").cast(pl.Datetime("us", "UTC"))}
    frame.with_columns(**extra).write_ipc(tmp_path / "table.arrow")
    script = f"""
import sys
sys.modules["pyarrow"] = None
import polars as pl, xiphias as xi
table = pl.read_ipc(sys.argv[1])
model = xi.train(table, "size", lat=False, **{OPTIONS})
print(model.predict(table).shape, model.outside_range(table).shape)
"""
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "table.arrow"], capture_output=True, text=True)
    assert result.stdout.strip() == "(90, 3) (90, 4)", result.stderr
