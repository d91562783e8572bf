import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xiphias as xi

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["sst", "depth", "moon"])
Y = (2 * FRAME["sst"]).rename("catch")
SORTED = FRAME.sort_values("depth")


def train_network(X, y, sizes=(3, 1), output="linear", **arguments):
    network = xi.Network(sizes, output=output, seed=0)
    network.train(X, y, epochs=5, **arguments)
    return pickle.loads(pickle.dumps(network))


def convert_to_polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, pa.record_batch, convert_to_polars])
@pytest.mark.parametrize("names", [["salinity", "depth", "moon"], ["depth", "sst", "moon"], ["a", "b", "c"]])
def test_changed_columns_are_rejected(convert, names):
    network, changed = train_network(convert(FRAME), Y), convert(FRAME.set_axis(names, axis=1))
    assert network.columns == list(FRAME)
    assert_allclose(network.predict(convert(FRAME)), network.predict(FRAME.to_numpy()))
    for call in (lambda X, y: network.predict(X), network.rms, network.loss_and_gradient, network.train):
        with pytest.raises(xi.InputError, match=f"Column 0 of X is '{names[0]}', but was 'sst'"):
            call(changed, Y)
    with pytest.raises(xi.InputError, match="Column 0 of validation X"):
        train_network(FRAME, Y, validation=(changed, Y))


@pytest.mark.parametrize("labels", [[0, 1, 2], [10, 50, 100], ["sst", 1, 2], [("a", 1), ("a", 2), ("b", 1)]])
def test_reordered_non_string_labels_are_rejected(labels):
    frame = FRAME.set_axis(labels, axis=1)
    with pytest.raises(xi.InputError, match="Column 0 of X"):
        train_network(frame, Y).predict(frame.iloc[:, ::-1])


def test_numbered_and_named_columns_match_by_position():
    numbered = pd.DataFrame(FRAME.to_numpy())
    assert train_network(numbered, Y).columns is None
    assert_array_equal(train_network(numbered, Y).predict(FRAME), train_network(FRAME, Y).predict(numbered))


def test_series_is_checked_as_row_or_column():
    network, single = train_network(FRAME, Y), train_network(FRAME["sst"], Y, (1, 1))
    assert_allclose(network.predict(FRAME.iloc[0]), network.predict(FRAME[:1]))
    assert_allclose(single.predict(FRAME[["sst"]].rename(index=str).iloc[0]), single.predict(FRAME["sst"][:1]))
    for predict, series in ((network.predict, FRAME.iloc[0][::-1]), (single.predict, FRAME["moon"])):
        with pytest.raises(xi.InputError, match="'moon', but was 'sst'"):
            predict(series)


def test_dict_is_rejected_with_remedy():
    with pytest.raises(xi.InputError, match=r"pandas\.DataFrame\(X\)"):
        train_network(FRAME, Y).predict(FRAME.to_dict("list"))


def test_reordered_target_columns_are_rejected():
    with pytest.raises(xi.InputError, match="Column 0 of y is 'moon'"):
        train_network(FRAME, FRAME, (3, 3)).rms(FRAME, FRAME.iloc[:, ::-1])


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
def test_misaligned_index_is_rejected(name):
    arguments = {"X": SORTED, "y": Y.abs().to_numpy(), name: Y.abs()}
    with pytest.raises(xi.InputError, match=f"X and {name} have different indexes"):
        train_network(output="exp", **arguments)
    with pytest.raises(xi.InputError, match=f"validation X and validation {name} have"):
        train_network(FRAME, Y.abs(), output="exp", validation=arguments)


def test_predict_rejects_misaligned_offset():
    with pytest.raises(xi.InputError, match="different indexes"):
        xi.Network([3, 1], output="exp").predict(SORTED, offset=Y)


def test_rows_dropped_separately_are_rejected():
    with pytest.raises(xi.InputError, match="row 3 is labelled 4 in one and 3 in the other"):
        train_network(FRAME.drop(3), Y.drop(20))


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (SORTED, Y.loc[SORTED.index]),
        (SORTED[:30].reset_index(drop=True), Y.loc[SORTED.index[:30]]),
        (FRAME[10:], Y[10:].reset_index(drop=True)),
        (FRAME.set_axis(pd.date_range("2020", periods=40)), Y),
        (FRAME.set_index(["sst", "moon"], drop=False), Y),
    ],
)
def test_equal_or_reset_index_matches_by_position(X, y):
    assert_array_equal(train_network(X, y).parameters, train_network(X.to_numpy(), y.to_numpy()).parameters)


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, convert_to_polars])
def test_date_column_is_rejected_by_name(convert):
    with pytest.raises(xi.InputError, match="Column 'moon' of X holds dates"):
        train_network(convert(FRAME.assign(moon=pd.date_range("2020", periods=40))), Y)


def test_evaluation_requires_offset_after_training_with_one(tmp_path):
    train_network(FRAME, Y.abs(), output="exp", offset=np.full(40, 2.0)).save(tmp_path / "net")
    network = xi.Network.load(tmp_path / "net")
    for evaluate in (network.rms, network.loss_and_gradient):
        with pytest.raises(xi.InputError, match="offset is required"):
            evaluate(FRAME, Y.abs())
    assert network.rms(FRAME, network.predict(FRAME), offset=0) == pytest.approx(0, abs=1e-12)
    network.train(FRAME, Y.abs(), epochs=1)
    assert network.rms(FRAME, Y.abs()) == network.rms(FRAME, Y.abs(), offset=0)
