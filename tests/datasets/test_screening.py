import numpy as np
import pandas as pd
import pytest

import xiphias as xi
from xiphias import TableWarning
from xiphias.datasets import encoding
from xiphias.datasets.dataset import build_dataset

RNG = np.random.default_rng(0)
LOGBOOK = xi.simulate(400)
RATE = 1000 * LOGBOOK.swordfish / LOGBOOK.hooks


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a", np.arange(400)),
        ("a", RNG.permutation(400) + 1000),
        ("a", [f"set-{number}" for number in range(400)]),
        ("a", np.arange(400) // 5),
        ("HaulNo", RNG.integers(0, 90, 400)),
        ("a", 2.2 * LOGBOOK.swordfish),
        ("a", np.log1p(RATE)),
        ("a", (RATE.mean() < RATE).map({True: "good", False: "poor"})),
        ("a", (RATE > 12).astype(int)),
        ("landed_kg", LOGBOOK.swordfish * RNG.lognormal(4, 0.35, 400)),
        ("swordfish_kg", LOGBOOK.swordfish * RNG.lognormal(4, 2, 400)),
        ("a", 7.0),
        ("a", np.nan),
        ("a", -999),
    ],
)
def test_identifier_leak_or_constant_is_the_only_excluded_input(name, values):
    dataset = build_dataset(LOGBOOK.assign(**{name: values}), "swordfish", effort="hooks", group="trip")
    assert list(dataset.inputs_left_out) == [name]
    assert f"left out {name} (" in "\n".join(dataset.describe())


def test_additive_components_of_target_are_excluded():
    males = RNG.binomial(LOGBOOK.swordfish, 0.5)
    dataset = build_dataset(LOGBOOK.assign(males=males, females=LOGBOOK.swordfish - males), "swordfish", group="trip")
    assert list(dataset.inputs_left_out) == ["females", "males"]


def test_source_count_of_binary_target_is_excluded():
    dataset = build_dataset(LOGBOOK.assign(y=LOGBOOK.swordfish > 9, rate=RATE), "y", group="trip")
    assert list(dataset.inputs_left_out) == ["rate", "swordfish"]


def test_years_months_and_strong_legitimate_inputs_are_kept():
    table = LOGBOOK.assign(year=1980 + np.arange(400) // 10, month=1 + np.arange(400) // 34)
    table["flag"] = np.where(LOGBOOK.depth > 4000, 1, np.nan)
    table["y"] = LOGBOOK.sst + 0.5 * RNG.normal(size=400)
    assert not build_dataset(table, "y", group="trip").inputs_left_out


SPARSE_CATCH = LOGBOOK.swordfish // 8


@pytest.mark.parametrize(
    ("effort", "columns"),
    [
        (None, {"a": 40 * LOGBOOK.swordfish}),
        (None, {"swordfish_kg": LOGBOOK.swordfish * np.resize([30, 45, 60], 400)}),
        (None, {"a": LOGBOOK.swordfish + LOGBOOK.hooks, "b": LOGBOOK.hooks.where(LOGBOOK.index > 3)}),
        ("hooks", {"a": np.log1p(RATE)}),
        ("hooks", {"cpue": RATE.round()}),
        ("hooks", {"swordfish": SPARSE_CATCH, "a": (SPARSE_CATCH > 0) * LOGBOOK.depth}),
        ("hooks", {"swordfish": SPARSE_CATCH, "mean_length": LOGBOOK.end_lon.where(SPARSE_CATCH > 0)}),
        (None, {"swordfish": SPARSE_CATCH > 0, "mean_length": LOGBOOK.end_lon.where(SPARSE_CATCH > 0)}),
    ],
)
def test_leak_warns_if_explicit_and_is_excluded_if_automatic(effort, columns):
    table, leaks = LOGBOOK[["swordfish", "sst"]].assign(**columns), [name for name in columns if name != "swordfish"]
    table = table.assign(hooks=LOGBOOK.hooks) if effort else table
    with pytest.warns(TableWarning, match="was used as requested"):
        dataset = build_dataset(table, "swordfish", effort=effort, inputs=["sst", *leaks])
    assert dataset.inputs == ["sst", *leaks]
    assert f"{leaks[0]!r} was used as requested" in dataset.notes[0]
    assert build_dataset(table, "swordfish", effort=effort).inputs == ["sst"]


def test_explicit_text_identifier_is_used_with_warning():
    table = LOGBOOK.assign(tag=[f"tag {number}" for number in range(400)])
    with pytest.warns(TableWarning, match="'tag' .* identifier, with 400 distinct labels"):
        assert build_dataset(table, "swordfish", inputs=["tag", "sst"]).inputs == ["tag", "sst"]


def build_independent_logbook(**columns):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"sst": rng.normal(20, 2, 400).round(1), "depth": rng.integers(20, 200, 400)})
    table["cod"] = rng.poisson(np.exp(0.15 * table.sst - table.depth / 100))
    return table.assign(**columns)


@pytest.mark.parametrize(
    "transform",
    [
        lambda table: table.sort_values("depth"),
        lambda table: table.rename(columns={"depth": "hook_number"}),
        lambda table: table.assign(vertebrae_no=np.random.default_rng(2).poisson(50, 400)),
        lambda table: table.assign(station=np.resize([f"S{number}" for number in range(20)], 400)),
        lambda table: table.assign(cod_kg=np.random.default_rng(2).lognormal(size=400)),
        lambda table: table.assign(weight=table.depth * 3 + table.index % 7),
    ],
)
def test_name_or_sort_order_alone_excludes_no_input(transform):
    assert build_dataset(transform(build_independent_logbook()), "cod").inputs_left_out == {}


@pytest.mark.parametrize(
    "values",
    [
        [*map(str, range(1, 18)), "17b", *map(str, range(18, 400))],
        ["7b", *np.resize(list("12345678"), 399)],
        np.resize(["1.5", "2.5", "<0.5"], 400),
        lambda table: (table.cod / 3).where(table.index != 5, np.inf),
        lambda table: (table.cod * 40).astype(str).where(table.index != 5, "4O"),
    ],
)
def test_unparsable_column_that_is_no_usable_measurement_does_not_block_training(values):
    assert list(build_dataset(build_independent_logbook(extra=values), "cod").inputs_left_out) == ["extra"]


@pytest.mark.parametrize(("name", "cell"), [("sst", "2O.5"), ("depth", "4O"), ("depth", "120m"), ("depth", "deep")])
def test_typo_in_automatic_input_raises_input_error(name, cell):
    table = build_independent_logbook().astype({name: str})
    table.loc[5, name] = cell
    with pytest.raises(xi.InputError, match=f"'{name}' holds '{cell}' in row 5"):
        build_dataset(table, "cod")


def test_error_lists_reasons_when_all_inputs_are_excluded():
    with pytest.raises(xi.InputError, match="'kg': it is so strongly correlated with swordfish"):
        build_dataset(LOGBOOK[["swordfish"]].assign(kg=40 * LOGBOOK.swordfish), "swordfish")


def test_category_class_and_size_limits_are_enforced(monkeypatch):
    table = pd.DataFrame({"y": RNG.normal(size=4000), "x": RNG.normal(size=4000)})
    table["area"] = [f"area {number % 1001}" for number in range(4000)]
    assert "1,001 categories" in build_dataset(table, "y").inputs_left_out["area"]
    with pytest.raises(xi.InputError, match="1,001 categories, and the limit is 1,000"):
        build_dataset(table, "y", inputs=["area"])
    with pytest.raises(xi.InputError, match="1,001 classes"):
        build_dataset(table, "area")
    monkeypatch.setattr(encoding, "MAX_ENCODED_VALUES", 3999)
    with pytest.raises(xi.InputError, match="fewer rows or inputs"):
        build_dataset(table, "y")


def test_leaks_and_sentinels_are_detected_in_real_tables(data):
    mackerel = build_dataset(xi.read_table(data / "mackerel_eggs/mack.csv"), "egg.count")
    assert list(mackerel.inputs_left_out) == ["egg.dens"]
    hauls = build_dataset(xi.read_table(data / "csv_ices_datras/NS-IBTS_2005_HH.csv"), "Depth")
    missing_counts = {
        name: np.isnan(hauls.columns[name]).sum() for name in ("HaulLong", "ShootLong", "SurTemp", "WindSpeed")
    }
    assert missing_counts == {"HaulLong": 90, "ShootLong": 0, "SurTemp": 524, "WindSpeed": 92}
    assert len(hauls.notes) == 1
    assert "'DoorType' (" in hauls.notes[0]


@pytest.mark.parametrize(
    ("path", "target", "excluded"),
    [
        ("tabular/Auto.csv", "mpg", []),
        ("tabular/Bikeshare.csv", "bikers", []),
        ("tabular/mlc_churn.csv", "churn", []),
        ("pcod/pcod.csv", "density", ["present"]),
        ("pcod/pcod.csv", "present", ["density"]),
        ("swordfish_iattc/PublicLLTunaBillfishNum.csv", "SWOn", ["SWOmt"]),
    ],
)
def test_only_leaks_are_excluded_from_real_tables(data, path, target, excluded):
    assert list(build_dataset(xi.read_table(data / path), target).inputs_left_out) == excluded


def test_input_order_is_independent_of_column_order():
    assert build_dataset(LOGBOOK.iloc[:, ::-1], "swordfish").inputs == build_dataset(LOGBOOK, "swordfish").inputs
