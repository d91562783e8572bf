import numpy as np
import pandas as pd
import pytest

import xiphias as xi
from xiphias.datasets.dataset import build_dataset

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"sst": RNG.normal(20, 2, 200).round(1), "hooks": RNG.integers(800, 1500, 200)})
COUNTS, INDEX = RNG.poisson(6, 200).astype(float), np.arange(200)
SPARSE = RNG.poisson(0.9, 200)


@pytest.mark.parametrize(
    ("catch", "effort"),
    [
        (SPARSE, "hooks"),
        (SPARSE, None),
        (SPARSE > 0, None),
        (RNG.poisson(2.5, 200), "hooks"),
        ((SPARSE > 0) * RNG.poisson(30, 200), "hooks"),
        ((SPARSE > 0) * RNG.lognormal(3, 1.3, 200).round(2), None),
    ],
)
def test_empty_cells_that_may_be_zero_raise_until_resolved(catch, effort):
    table = TABLE.assign(cod=np.where(catch > 0, catch, np.nan))
    with pytest.raises(xi.InputError, match=rf"'cod' has no zero.*row {catch.argmin()} .*missing_target='zero'"):
        build_dataset(table, "cod", effort=effort)
    if catch.max() > 1:
        assert len(build_dataset(table, "cod", effort=effort, missing_target="drop")) == (catch > 0).sum()
    dataset = build_dataset(table, "cod", effort=effort, missing_target="zero")
    np.testing.assert_array_equal(dataset.y, build_dataset(TABLE.assign(cod=catch), "cod", effort=effort).y)
    assert dataset.notes == [f"In 'cod', {(catch == 0).sum()} empty cell(s) were read as zero."]


@pytest.mark.parametrize(
    ("values", "effort", "step"),
    [
        (SPARSE, "hooks", 2),
        (RNG.poisson(30, 200), "hooks", 10),
        (RNG.integers(1, 6, 200), None, 5),
        (RNG.integers(1, 3, 200), None, 5),
        (RNG.normal(120, 20, 200).round(1), None, 2),
    ],
)
def test_empty_cells_that_cannot_be_zero_are_left_out(values, effort, step):
    table = TABLE.assign(y=np.where(INDEX % step, values, np.nan))
    assert len(build_dataset(table, "y", effort=effort)) == 200 - 200 // step


def test_sentinel_is_not_read_as_zero():
    table = TABLE.assign(cod=np.r_[-999, np.nan, COUNTS[2:]])
    assert len(build_dataset(table, "cod", missing_target="zero")) == 199


@pytest.mark.parametrize(
    "catch", [np.r_[31, 44, 58, 99, COUNTS[4:]], np.r_[310, 440, 580, 999, 10 * COUNTS[4:] + INDEX[4:] % 10]]
)
def test_nines_in_upper_tail_are_measurements(catch):
    assert len(build_dataset(TABLE.assign(cod=catch), "cod", effort="hooks")) == 200


@pytest.mark.parametrize("target", ["cod", "sst"])
def test_ambiguous_nines_raise_until_declared(target):
    table = TABLE.assign(cod=np.where(INDEX == 7, 99, COUNTS))
    with pytest.raises(xi.InputError, match=r"'cod' holds 99 in row 7 .*sentinels=\{'cod': \[\]\}"):
        build_dataset(table, target)
    assert build_dataset(table, target, sentinels={"cod": []}).sentinels == {}
    assert build_dataset(table, target, sentinels={"Cod": 99}).sentinels == {"cod": [99]}


def test_declared_sentinels_replace_detection():
    table = TABLE.assign(cod=np.r_[-1, 9999, COUNTS[2:]], gear=np.resize(["-9", "net", "line"], 200))
    dataset = build_dataset(table, "cod", sentinels={"cod": [-1], "gear": []})
    assert (len(dataset), dataset.y.max(), len(dataset.columns["gear"].categories)) == (199, 9999, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sentinels": [99]}, "sentinels must map"),
        ({"sentinels": {"cod": "many"}}, "sentinels must map"),
        ({"sentinels": {"cdo": 99}}, "no column 'cdo'"),
        ({"missing_target": 0}, "missing_target"),
    ],
)
def test_invalid_argument_raises_input_error(options, message):
    with pytest.raises(xi.InputError, match=message):
        build_dataset(TABLE.assign(cod=COUNTS), "cod", **options)


def test_predict_keeps_large_catch_and_masks_sentinel():
    table = TABLE.assign(tuna=np.r_[31, 44, 58, COUNTS[3:]])
    model = xi.train(table.assign(y=table.tuna + 2 * table.sst), "y", inputs=["tuna", "hooks"], hidden=0, n_jobs=1)
    with pytest.warns(Warning, match="far outside the training range"):
        assert model.predict(table[:3].assign(tuna=[98, 99, 100], hooks=1000)).is_monotonic_increasing
    with pytest.warns(xi.TableWarning, match="-99 is a sentinel|had none in training"):
        model.predict(table[:1].assign(tuna=-99))


def test_notes_list_rows_that_reader_skipped(tmp_path):
    table = TABLE.assign(cod=SPARSE)
    text = table.assign(vessel="Marlin").iloc[:, ::-1].to_csv(index=False)
    (tmp_path / "sets.csv").write_text(f"{text}Total,{table.cod.sum()},{table.hooks.sum()},\n")
    assert "row 202" in build_dataset(xi.read_table(tmp_path / "sets.csv"), "cod").notes[0]


def test_study_records_arguments_and_notes():
    table = TABLE.assign(cod=np.r_[-1, np.where(SPARSE, SPARSE, np.nan)[1:]])
    study = xi.study(table, "cod", missing_target="zero", sentinels={"cod": -1}, shuffles=19, hidden=0, n_jobs=1)
    assert (study.settings["missing_target"], study.settings["sentinels"]) == ("zero", {"cod": [-1]})
    assert "-1 is a sentinel" in study.notes[0]
    assert "were read as zero" in study.notes[1]
