import numpy as np
import pandas as pd
import pytest

from xiphias.datasets.dataset import build_dataset

RNG = np.random.default_rng(0)
SST, HOOKS = RNG.normal(20, 2, 200).round(1), RNG.integers(200, 3000, 200)
COD = RNG.poisson(HOOKS / 1000 * 8 * np.exp(0.15 * (SST - 20)))
TUNA, MEAN_KG = RNG.poisson(HOOKS / 20), RNG.lognormal(1, 0.6, 200).round(2)
SPECIES = {f"species_{index}": RNG.poisson(RNG.lognormal(2, 0.7, 200)) for index in range(8)}
NOISE = pd.DataFrame(RNG.lognormal(size=(200, 200)).round(2)).add_prefix("x")
RARE = RNG.poisson(0.6, 200) * 9


def add_typos(values, count=1):
    values = np.array(values, float)
    values[17 : 17 + 31 * count : 31] *= 10
    return values


def compute_rate(catch):
    return (1000 * catch / HOOKS).round(2)


IDENTITIES = {
    "sum with a typo": {"a": add_typos(COD + TUNA), "b": TUNA},
    "sum with typos": {"a": add_typos(COD + TUNA, 5), "b": TUNA},
    "typo in the target": {"cod": add_typos(COD), "a": COD + TUNA, "b": TUNA},
    "rounded sum": {"cod": (COD * MEAN_KG).round(1), "a": (COD * MEAN_KG + TUNA * 2.37).round(), "b": TUNA * 2.37},
    "sum in other units": {"a": ((COD + TUNA) * 2.2046).round(1), "b": TUNA},
    "sum with missing values": {"a": COD + TUNA, "b": np.where(np.arange(200) % 3, TUNA, np.nan)},
    "sum of rates": {"a": compute_rate(COD + TUNA), "b": compute_rate(TUNA)},
    "ratio": {"a": (COD * MEAN_KG**2).round(1), "b": MEAN_KG**2},
    "share of a total": {"a": (100 * COD / (COD + 50 * MEAN_KG)).round(1), "b": COD + 50 * MEAN_KG},
    "logarithm of a total": {"a": np.log1p(COD + (60 * MEAN_KG).round()).round(4), "b": (60 * MEAN_KG).round()},
    "common logarithm of a total": {"a": np.log10(COD + 60 * MEAN_KG).round(4), "b": 60 * MEAN_KG},
    "logarithm": {"a": np.log((COD + 1e-9) * MEAN_KG**2).round(3), "b": MEAN_KG**2},
}


@pytest.mark.parametrize("noise_count", [0, 200])
@pytest.mark.parametrize("effort", [None, "hooks"])
@pytest.mark.parametrize("kind", IDENTITIES)
def test_columns_that_determine_target_are_excluded(kind, effort, noise_count):
    table = NOISE.iloc[:, :noise_count].assign(**{"sst": SST, "hooks": HOOKS, "cod": COD} | IDENTITIES[kind])
    assert {"a"} <= set(build_dataset(table, "cod", effort=effort).inputs_left_out) <= {"a", "b"}


@pytest.mark.parametrize("noise_count", [0, 60])
def test_total_of_many_species_with_empty_cells_for_zero_is_excluded(noise_count):
    table = NOISE.iloc[:, :noise_count].assign(sst=SST, cod=COD, rare=np.where(RARE, RARE, np.nan), **SPECIES)
    dataset = build_dataset(table.assign(total=add_typos(COD + RARE + sum(SPECIES.values()))), "cod")
    assert "total" in dataset.inputs_left_out
    assert len(dataset.inputs) >= noise_count + 1


@pytest.mark.parametrize(("rate", "effort"), [("cpue", "x"), ("x", "hooks"), ("rendimiento", "anzuelos")])
def test_rate_is_excluded_and_its_effort_is_kept(rate, effort):
    table = pd.DataFrame({"sst": SST, effort: HOOKS, "cod": COD, rate: add_typos(compute_rate(COD))})
    assert list(build_dataset(table, "cod").inputs_left_out) == [rate]


@pytest.mark.parametrize("name", ["weight_kg", "Peso (kg)"])
def test_length_predicts_body_weight_with_unit_in_name(name):
    table = pd.DataFrame({"length": SST, name: (np.exp(SST / 3) * RNG.lognormal(0, 0.1, 200)).round(2)})
    assert build_dataset(table, name).inputs == ["length"]


@pytest.mark.parametrize(
    "values", [(SST * 1.8 + 32).round(), add_typos(SST + 273.15), add_typos(np.log(SST).round(3)), 1 / SST]
)
def test_converted_measurement_is_excluded(values):
    assert list(build_dataset(pd.DataFrame({"sst": SST, "a": values, "hooks": HOOKS}), "sst").inputs_left_out) == ["a"]


def test_catch_and_effort_that_define_class_are_not_both_used():
    table = pd.DataFrame({"sst": SST, "hooks": HOOKS, "cod": COD, "good": compute_rate(COD) > 8})
    assert list(build_dataset(table, "good").inputs_left_out) == ["cod"]


@pytest.mark.parametrize(
    "columns",
    [
        {"y": (MEAN_KG**3 * RNG.lognormal(0, 0.1, 200)).round(3), "length": MEAN_KG},
        {"y": (SST - MEAN_KG + RNG.normal(0, 0.3, 200)).round(1), "a": SST, "b": MEAN_KG},
        {"y": 2 * SST - 3 * MEAN_KG, "a": SST, "b": MEAN_KG},
        {"y": RNG.poisson(HOOKS * MEAN_KG / 10), "a": HOOKS, "b": MEAN_KG},
        {"y": (HOOKS / 20 + RNG.normal(100, 15, 200)).round(1), "weight": HOOKS},
        {"y": COD, **NOISE},
    ],
)
def test_strong_or_many_legitimate_inputs_are_kept(columns):
    assert build_dataset(pd.DataFrame(columns), "y").inputs_left_out == {}


def test_catch_of_other_species_is_kept_when_both_follow_effort():
    table = pd.DataFrame({"cod": COD, "hooks": HOOKS, "tuna_kg": TUNA * 30})
    assert build_dataset(table, "cod", effort="hooks").inputs == ["tuna_kg"]
