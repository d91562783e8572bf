"""Real catches paired with random fields. Each kind maps a generator to a table and the arguments of its study.

The fields are smooth in space, as temperature and depth are, and are drawn independently of the catch. No argument
names the positions or dates: the study must recognise them.
"""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
FIELDS = ["field_a", "field_b", "field_c"]
WAVE_COUNT = 300
SPECIES = {
    "halibut": ["n_pacific_halibut"],
    "bycatch": ["n_spiny_dogfish", "n_sablefish", "n_yelloweye_rockfish", "n_lingcod", "n_pacific_cod"],
    "swordfish": ["SWOn"],
    "tunas": ["BETn", "YFTn", "ALBn", "MLSn"],
    "cod": ["density"],
    "mackerel": ["egg.count"],
}
EFFECTS = {
    "linear": lambda first, second: first,
    "optimum": lambda first, second: (1 - first**2) / np.sqrt(2),
    "product": lambda first, second: first * second,
}


@cache
def load_survey(survey, species):
    """Return the columns catch, effort, latitude and longitude, with date, year or depth where they are recorded."""
    if survey in {"halibut", "bycatch"}:
        table = pd.read_csv(DATA_DIRECTORY / "iphc_longline_bc/sets_1995_on.csv", parse_dates=["date"])
        names = {"hooks_observed": "effort"}
    elif survey in {"swordfish", "tunas"}:
        table = pd.read_csv(DATA_DIRECTORY / "swordfish_iattc/PublicLLTunaBillfishNum.csv").query("Year >= 2005")
        table = table.assign(date=pd.to_datetime(table[["Year", "Month"]].assign(day=15))).round({species: 0})
        names = {"Hooks": "effort", "LatC5": "latitude", "LonC5": "longitude"}
    elif survey == "cod":
        table = pd.read_csv(DATA_DIRECTORY / "pcod/pcod.csv").assign(effort=1.0)
        names = {"lat": "latitude", "lon": "longitude"}
    else:
        table = pd.read_csv(DATA_DIRECTORY / "mackerel_eggs/mack.csv")
        names = {"net.area": "effort", "lat": "latitude", "lon": "longitude"}
    table = table.rename(columns={species: "catch", **names})
    columns = ["catch", "effort", "latitude", "longitude", "date" if "date" in table else "year", "depth"]
    return table.filter(columns).dropna().query("effort > 0")


def sample_sets(rng, surveys, row_count):
    """Return up to `row_count` sets, in file order, of one species of one of `surveys`."""
    survey = rng.choice(surveys)
    table = load_survey(survey, rng.choice(SPECIES[survey]))
    return table.iloc[np.sort(rng.permutation(len(table))[:row_count])].reset_index(drop=True)


def project_positions(table):
    """Return planar positions of shape (row_count, 2), in units of the bounding box's diagonal."""
    positions = np.column_stack([table.longitude * np.cos(np.radians(table.latitude.mean())), table.latitude])
    return positions / np.hypot(*np.ptp(positions, axis=0))


def compute_days(table):
    if "date" in table:
        return (table.date - pd.Timestamp("2000-01-01")).dt.days.to_numpy()
    return 365.25 * table.year.to_numpy() if "year" in table else np.zeros(len(table))


def draw_field(rng, coordinates, smoothness=np.inf):
    """Draw a standardised Matérn field of unit range as a sum of waves. Infinite `smoothness` is Gaussian."""
    scales = 1.0 if np.isinf(smoothness) else rng.gamma(smoothness, 1 / smoothness, WAVE_COUNT) ** -0.5
    wave_vectors = scales * rng.standard_normal((coordinates.shape[1], WAVE_COUNT))
    values = np.sin(coordinates @ wave_vectors + 2 * np.pi * rng.random(WAVE_COUNT)).sum(axis=1)
    return (values - values.mean()) / (values.std() or 1.0)


def add_fields(rng, table, spatial_range=None, range_days=np.inf, cell_size=None):
    """Add FIELDS. Without `spatial_range`, the ranges and smoothness are random. `cell_size` snaps them to a grid."""
    smoothness = np.inf
    if spatial_range is None:
        spatial_range, range_days = rng.choice([0.03, 0.1, 0.3]), rng.choice([np.inf, 400])
        smoothness = rng.choice([0.5, 1.5, np.inf])
    positions = project_positions(table)
    if cell_size:
        positions = cell_size * np.floor(positions / cell_size)
    coordinates = np.column_stack([positions / spatial_range, compute_days(table) / range_days])
    return table.assign(**{name: draw_field(rng, coordinates, smoothness) for name in FIELDS})


def draw_null(rng, surveys=tuple(SPECIES), row_count=500, base=None, **field_options):
    table = add_fields(rng, sample_sets(rng, surveys, row_count), **field_options)
    return table, {"target": "catch", "effort": "effort", "inputs": FIELDS, "base": base}


def draw_classes(rng, quantiles):
    """Classes of the catch rate, cut at `quantiles`."""
    table, arguments = draw_null(rng)
    rates = table.pop("catch") / table.pop("effort")
    table["catch"] = np.array(list("abcd"))[np.searchsorted(rates.quantile(quantiles), rates)]
    return table, arguments | {"effort": None}


def draw_categories_and_gaps(rng):
    """One field is a map of five habitats, and another is missing in patches, as under cloud."""
    table, arguments = draw_null(rng)
    table["field_a"] = pd.qcut(table.field_a, 5, labels=list("abcde")).astype(str)
    table["field_b"] = table.field_b.mask(draw_field(rng, project_positions(table) / 0.1) > 0.5)
    return table, arguments


def draw_temporal_inputs(rng, is_seasonal):
    """Inputs are mostly a function of the year, as climate indices are, or of a season that is in the base."""
    table, arguments = draw_null(rng, ["halibut", "bycatch", "swordfish", "tunas"])
    years = table.date.dt.year - table.date.dt.year.min()
    for name in FIELDS:
        if is_seasonal:
            shared = np.sin(2 * np.pi * (compute_days(table) / 365.25 + rng.random()))
        else:
            series = rng.standard_normal(years.max() + 1)
            shared = (series.cumsum() / 2 if rng.random() < 0.5 else series)[years]
        table[name] = shared + 0.2 * table[name]
    return (
        (table.assign(month=table.date.dt.month), arguments | {"base": ["month"]})
        if is_seasonal
        else (table, arguments)
    )


def draw_effort_inputs(rng):
    table, arguments = draw_null(rng, ["halibut", "bycatch", "swordfish", "tunas"])
    log_effort = np.log(table.effort)
    table["field_a"] = log_effort / log_effort.std() + 0.3 * table.field_a
    return table, arguments


def draw_years_only(rng):
    table, arguments = draw_null(rng, ["halibut", "bycatch", "swordfish", "tunas"])
    return table.assign(year=table.pop("date").dt.year), arguments


def draw_sorted(rng):
    table, arguments = draw_null(rng)
    return table.sort_values("field_a", ignore_index=True), arguments


def draw_planted(rng, survey, effect):
    """The real catch times exp(0.3 * effect), with fields that vary over short distances and times."""
    table, arguments = draw_null(rng, [survey], spatial_range=0.05, range_days=60)
    factor = np.exp(0.3 * EFFECTS[effect](table.field_a, table.field_b).clip(-3, 3))
    return table.assign(catch=rng.poisson(table.catch * factor)), arguments


_FIXED_RANGES = [("halibut", 0.03, np.inf), ("halibut", 0.1, np.inf), ("halibut", 0.1, 400)]
_FIXED_RANGES += [("swordfish", 0.1, np.inf), ("swordfish", 0.3, np.inf), ("swordfish", 0.1, 400)]
_FIXED_RANGES += [("mackerel", 0.03, np.inf), ("mackerel", 0.1, np.inf)]
_LARGE_SURVEYS = ["halibut", "bycatch", "swordfish", "tunas"]
_POSITION = ["latitude", "longitude"]

PLACEBO = {
    f"{survey}, range {spatial_range}" + (f", {days} days" if np.isfinite(days) else ""): partial(
        draw_null, surveys=[survey], spatial_range=spatial_range, range_days=days
    )
    for survey, spatial_range, days in _FIXED_RANGES
}

SURVEY_NULLS = {
    "200 rows": partial(draw_null, row_count=200),
    "500 rows": partial(draw_null, surveys=["bycatch", "tunas", "cod"]),
    "2,000 rows": partial(draw_null, surveys=[*_LARGE_SURVEYS, "cod"], row_count=2000),
    "5,000 rows": partial(draw_null, surveys=_LARGE_SURVEYS, row_count=5000),
    "base position, 200 rows": partial(draw_null, row_count=200, base=_POSITION),
    "base position, 500 rows": partial(draw_null, base=_POSITION),
    "base position, 2,000 rows": partial(draw_null, surveys=[*_LARGE_SURVEYS, "cod"], row_count=2000, base=_POSITION),
    "base position, 5,000 rows": partial(draw_null, surveys=_LARGE_SURVEYS, row_count=5000, base=_POSITION),
    "base depth": partial(draw_null, surveys=["cod"], base=["depth"]),
    "base month, seasonal inputs": partial(draw_temporal_inputs, is_seasonal=True),
    "very smooth fields": partial(draw_null, spatial_range=0.7),
    "coarse grid": partial(draw_null, spatial_range=0.1, cell_size=0.1),
    "two classes": partial(draw_classes, quantiles=[0.6]),
    "rare class": partial(draw_classes, quantiles=[0.95]),
    "three classes": partial(draw_classes, quantiles=[0.6, 0.85]),
    "categories and missing values": draw_categories_and_gaps,
    "inputs follow the year": partial(draw_temporal_inputs, is_seasonal=False),
    "an input follows effort": draw_effort_inputs,
    "years only": draw_years_only,
    "sorted by an input": draw_sorted,
}

SURVEY_EFFECTS = {
    f"{survey}, {effect}": partial(draw_planted, survey=survey, effect=effect)
    for survey in ("halibut", "swordfish")
    for effect in EFFECTS
}
