"""Simulated tables for calibrating the study: each kind gives a table and the arguments to study it with."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.spatial import KDTree

import xiphias as xi

ROWS, INPUTS = 600, 6
NAMES = [f"x{number}" for number in range(INPUTS)]
TIME = np.linspace(0, 1, ROWS)[:, None]
OCEAN = ["sst", "chlorophyll", "depth", "sla", "sla_gradient", "current_east_gradient"]


# A structure gives the columns (the inputs, then the target), unrelated to each other, and each row's trip or None.


def draw_noise(rng, rows=ROWS):
    return rng.standard_normal((rows, INPUTS + 1))


def draw_independent(rng):
    return draw_noise(rng), None


def draw_trips(rng, lengths=(5, 16), within=0.7):
    trip = np.repeat(np.arange(ROWS), rng.integers(*lengths, ROWS))[:ROWS]
    return draw_noise(rng)[trip] + within * draw_noise(rng), trip


def draw_drift(rng, memory=0.9):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], draw_noise(rng), axis=0) + 0.5 * draw_noise(rng), None


def draw_trends(rng):
    return draw_noise(rng) + 3 * rng.standard_normal(INPUTS + 1) * TIME, None


def draw_steps(rng, dates=INPUTS + 1):
    return draw_noise(rng) + 2 * rng.standard_normal(INPUTS + 1) * (rng.uniform(0.1, 0.9, dates) < TIME), None


def draw_walks(rng):
    return 0.2 * draw_noise(rng).cumsum(axis=0) + 0.3 * draw_noise(rng), None


def draw_seasons(rng):
    columns = draw_drift(rng, memory=0.6)[0]
    columns[:, :INPUTS] += 2 * np.sin(2 * np.pi * (rng.integers(3, 13) * TIME + rng.uniform(size=INPUTS)))
    return columns, None


def draw_heavy_tails(rng):
    return np.exp(1.5 * draw_drift(rng)[0]), None


def draw_growing_variance(rng):
    return draw_noise(rng) * np.exp(2 * TIME), None


def draw_product(rng, share, structure=draw_independent):
    columns, trip = structure(rng)
    if trip is not None:
        columns /= columns.std(axis=0)
    columns[:, -1] = np.sqrt(share) * columns[:, 0] * columns[:, 1] + np.sqrt(1 - share) * columns[:, -1]
    return columns, trip


# A kind adds the task.


def build_value_case(structure, rng, named=False):
    columns, trip = structure(rng)
    table = pd.DataFrame(columns, columns=[*NAMES, "y"])
    return table.assign(trip=trip) if named else table, {"target": "y", "inputs": NAMES}


def build_class_case(structure, rng, cuts):
    table, arguments = build_value_case(structure, rng)
    table["y"] = np.array(list("abc"))[np.searchsorted(table.y.quantile(cuts), table.y)]
    return table, arguments


def build_catch_case(structure, rng, task, effort_follows_inputs=False):
    table, arguments = build_value_case(structure, rng)
    table["hooks"] = np.round(1000 * np.exp(0.7 * table.x0 if effort_follows_inputs else rng.normal(0, 0.3, ROWS))) + 1
    table["y"] = rng.poisson(0.008 * table.hooks * np.exp(0.4 * table.y))
    return table, arguments | {"effort": "hooks", "task": task}


def build_text_case(rng):
    table, arguments = build_value_case(draw_trips, rng)
    table["x0"] = pd.cut(table.x0, 6, labels=list("abcdef")).astype(str)
    table["x1"] = table.x1.mask(table.x2 > 0.5)
    return table, arguments


def build_one_input_case(rng, named):
    table, arguments = build_value_case(draw_trips, rng, named)
    return table, arguments | {"inputs": ["x0"]}


def build_few_values_case(rng, repeats):
    """24 trips that wander, each constant within; or 48 such rows."""
    table, arguments = build_value_case(draw_walks, rng, named=repeats > 1)
    count = 24 if repeats > 1 else 48
    table = table[:: ROWS // count][:count].assign(trip=range(count))
    return table.loc[table.index.repeat(repeats)].reset_index(drop=True), arguments


def build_target_sorted_case(rng):
    table, arguments = build_value_case(draw_independent, rng)
    return table.sort_values("y", ignore_index=True), arguments


def build_input_sorted_case(rng, slope=0.0):
    table, arguments = build_value_case(draw_independent, rng)
    return table.assign(y=table.y + slope * table.x0).sort_values("x0", ignore_index=True), arguments


def build_region_case(rng):
    """Target and inputs are constant, but for noise, over the same 40 regions, which no column names."""
    positions, centers = rng.uniform(0, 5, (ROWS, 2)), rng.uniform(0, 5, (40, 2))
    regions = KDTree(centers).query(positions)[1]
    table = pd.DataFrame(draw_noise(rng)[regions] + 0.6 * draw_noise(rng), columns=[*NAMES, "y"])
    return table.assign(lat=positions[:, 0], lon=positions[:, 1]), {"target": "y", "inputs": NAMES[:3]}


def build_dated_trip_case(rng, vessel_count, named):
    """Each vessel makes one set a day, trip after trip. The rows are shuffled."""
    table, arguments = build_value_case(draw_trips, rng, named)
    table["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROWS) % (ROWS // vessel_count), "D")
    return table.sample(frac=1, random_state=rng, ignore_index=True), arguments


def build_resampled_case(rng):
    table, arguments = build_value_case(draw_independent, rng)
    return table.sample(frac=1, replace=True, random_state=rng, ignore_index=True), arguments


def build_logbook_case(rng, strength=0.0, row_count=ROWS, inputs=OCEAN):
    table = xi.simulate(row_count, strength, seed=int(rng.integers(2**31)))
    return table, {"target": "swordfish", "effort": "hooks", "inputs": inputs}


def build_base_case(rng, own=0.7, voyages=False, named=True, is_binary=False, added=0.0, by_year=False, rows=ROWS):
    """Target and inputs all follow position and month. `own` is the inputs' own noise; `added` a share from x0's."""
    trip = draw_trips(rng)[1] if voyages else np.arange(rows)
    position = rng.uniform(-1.7, 1.7, (rows, 2))[trip] + 0.1 * rng.standard_normal((rows, 2))
    month = np.arange(rows) // 10 % 12 + 1
    year = np.arange(rows) * 5 // rows
    features = np.column_stack(
        [position, np.sin(2 * position), position.prod(axis=1), np.sin(month * np.pi / 6), np.cos(month * np.pi / 6)]
        + [rng.standard_normal(5)[year]] * by_year
    )
    explained = features @ rng.standard_normal((features.shape[1], INPUTS + 1))
    rest = (draw_noise(rng, rows)[trip] + draw_noise(rng, rows)) / np.sqrt(2)
    rest[:, -1] = np.sqrt(added) * rest[:, 0] + np.sqrt(1 - added) * rest[:, -1]
    columns = explained / explained.std(axis=0) + np.append(np.full(INPUTS, own), 1.0) * rest
    table = pd.DataFrame(columns, columns=[*NAMES, "y"])
    table = table.assign(lat=position[:, 0], lon=position[:, 1], month=month, year=2000 + year)
    return table.assign(trip=trip) if voyages and named else table, {
        "target": "y",
        "inputs": NAMES,
        "base": ["lat", "lon", "month"] + ["year"] * by_year,
        "threshold": 0.0 if is_binary else None,
    }


def build_linear_base_case(rng):
    table, arguments = build_value_case(draw_independent, rng)
    table["lat"] = rng.standard_normal(ROWS)
    table[[*NAMES, "y"]] += table[["lat"]].to_numpy()
    return table, arguments | {"base": ["lat"]}


NO_RELATION = {
    "independent rows": partial(build_value_case, draw_independent),
    "trips, named": partial(build_value_case, draw_trips, named=True),
    "trips, not named": partial(build_value_case, draw_trips),
    "drift": partial(build_value_case, draw_drift),
    "unrelated trends": partial(build_value_case, draw_trends),
    "step changes": partial(build_value_case, draw_steps),
    "random walks": partial(build_value_case, draw_walks),
    "seasonal inputs": partial(build_value_case, draw_seasons),
    "one step in every column": partial(build_value_case, partial(draw_steps, dates=1)),
    "long trips, constant within": partial(
        build_value_case, partial(draw_trips, lengths=(15, 26), within=0.0), named=True
    ),
    "faint trips, not named": partial(build_value_case, partial(draw_trips, within=2.0)),
    "one input, trips named": partial(build_one_input_case, named=True),
    "one input, trips not named": partial(build_one_input_case, named=False),
    "few values: 24 wandering trips": partial(build_few_values_case, repeats=8),
    "few values: 48 wandering rows": partial(build_few_values_case, repeats=1),
    "slow drift": partial(build_value_case, partial(draw_drift, memory=0.98)),
    "heavy tails": partial(build_value_case, draw_heavy_tails),
    "growing variance": partial(build_value_case, draw_growing_variance),
    "text and gaps": build_text_case,
    "sorted by the target": build_target_sorted_case,
    "sorted by an input": build_input_sorted_case,
    "regions, not named": build_region_case,
    "shuffled dated trips, not named": partial(build_dated_trip_case, vessel_count=1, named=False),
    "overlapping trips, named": partial(build_dated_trip_case, vessel_count=6, named=True),
    "scattered copies of rows": build_resampled_case,
    "simulated logbook, good sets": build_logbook_case,
    "simulated logbook, every column": partial(build_logbook_case, inputs=None),
    "rate, trips": partial(build_catch_case, draw_trips, task="rate"),
    "rate, effort follows an input": partial(
        build_catch_case, draw_independent, task="rate", effort_follows_inputs=True
    ),
    "good sets, drift": partial(build_catch_case, draw_drift, task="good"),
    "rare class, trips": partial(build_class_case, draw_trips, cuts=[0.93]),
    "three classes, drift": partial(build_class_case, draw_drift, cuts=[0.3, 0.7]),
    "base: linear": build_linear_base_case,
    "base: position and month": build_base_case,
    "base: inputs nearly fixed by it": partial(build_base_case, own=0.1),
    "base: trips, named": partial(build_base_case, voyages=True),
    "base: trips, not named": partial(build_base_case, voyages=True, named=False),
    "base: yes or no": partial(build_base_case, is_binary=True),
    "base: 4,000 rows": partial(build_base_case, rows=4000),
    "base: with the year": partial(build_base_case, by_year=True),
}

PLANTED = {
    "product, 12%": partial(build_value_case, partial(draw_product, share=0.12)),
    "product, 7%": partial(build_value_case, partial(draw_product, share=0.07)),
    "product, 20%, in trips": partial(
        build_value_case, partial(draw_product, share=0.2, structure=draw_trips), named=True
    ),
    "product, 20%, three classes": partial(build_class_case, partial(draw_product, share=0.2), cuts=[0.3, 0.7]),
    "product, 20%, rate": partial(build_catch_case, partial(draw_product, share=0.2), task="rate"),
    "simulated logbook, strength 1": partial(build_logbook_case, strength=1.0),
    "simulated logbook, strength 1, 400 rows": partial(build_logbook_case, strength=1.0, row_count=400, inputs=None),
    "base: an input adds 7% of the rest": partial(build_base_case, added=0.07),
}
