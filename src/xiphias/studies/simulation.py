"""An artificial longline logbook from the south-west Indian Ocean, with a known relation between sea and catch."""

import numpy as np
import pandas as pd

from xiphias._typing import Floats
from xiphias.errors import check_integer, check_nonnegative_float

MAX_SET_COUNT = 5_000_000
MEAN_RATE = 8.0  # swordfish per 1000 hooks

_KM_PER_DEGREE = 111.2
_PORT_POSITION = (-21.0, 55.5)  # latitude and longitude of the port
_GRAVITY_OVER_CORIOLIS = 9.81 / (2 * 7.292115e-5 * np.sin(np.radians(_PORT_POSITION[0])))
_WAVE_COUNT = 24
_VALUE, _EAST, _NORTH = (0, 0), (1, 0), (0, 1)


def simulate(sets: int = 2000, strength: float = 1.0, seed: int = 0) -> pd.DataFrame:
    """Simulate a longline logbook with about 8 swordfish per 1000 hooks.

    The catch peaks in water near 25 °C, rises over shallow ground, and rises where `sla_gradient` and
    `current_east_gradient` are both large.

    Parameters
    ----------
    sets : int, default 2000
        The number of rows, at most 5,000,000.
    strength : float, default 1.0
        Multiplies the logarithm of the ocean's effect, and changes only the catch. At 0 the ocean has no effect,
        but each trip keeps its random effect.
    seed : int, default 0
        Seeds the trips, the ocean and the catches.

    Returns
    -------
    DataFrame of shape (sets, 19)
        Trip, date, start and end position in degrees, hooks, catch, and eleven ocean inputs.
    """
    sets = check_integer("sets", sets, maximum=MAX_SET_COUNT)
    strength = check_nonnegative_float("strength", strength)
    fleet_rng, ocean_rng, catch_rng = np.random.default_rng(check_integer("seed", seed, minimum=0)).spawn(3)

    trip, day, east, north = _simulate_trips(fleet_rng, sets)
    heading, half_line = fleet_rng.uniform(0, 2 * np.pi, sets), fleet_rng.uniform(15, 35, sets)
    hooks = 10 * np.round(fleet_rng.uniform(90, 150, trip[-1] + 1)[trip] + fleet_rng.uniform(-15, 15, sets)).astype(
        np.int64
    )
    half_line_vector = half_line * np.cos(heading), half_line * np.sin(heading)
    start_lat, start_lon = _convert_to_degrees(east - half_line_vector[0], north - half_line_vector[1])
    end_lat, end_lon = _convert_to_degrees(east + half_line_vector[0], north + half_line_vector[1])
    ocean = _simulate_ocean(ocean_rng, day, east, north)

    log_rate = _compute_log_catch_rate(ocean)
    rate = np.exp(min(strength, 1e6) * (log_rate - log_rate.max()))
    rate *= catch_rng.lognormal(0, 0.15, trip[-1] + 1)[trip] * catch_rng.gamma(12, size=sets)
    return pd.DataFrame(
        {
            "trip": np.array([f"T{number:04d}" for number in range(1, trip[-1] + 2)], dtype=object)[trip],
            "date": pd.Timestamp("1998-01-01") + pd.to_timedelta(day, unit="D"),
            "start_lat": start_lat,
            "start_lon": start_lon,
            "end_lat": end_lat,
            "end_lon": end_lon,
            "hooks": hooks,
            "swordfish": catch_rng.poisson(MEAN_RATE * rate / rate.mean() * hooks / 1000),
            **ocean,
        }
    )


def _simulate_trips(rng: np.random.Generator, sets: int) -> tuple[np.ndarray, np.ndarray, Floats, Floats]:
    """Return each set's trip, day, and kilometres east and north of the port. A vessel sets once a day."""
    lengths = rng.integers(5, 14, sets // 5 + 1)
    trip = np.repeat(np.arange(len(lengths)), lengths)[:sets]
    trip_count, first_set = trip[-1] + 1, np.searchsorted(trip, trip)
    departure = np.sort(rng.integers(0, 365 * np.clip(sets // 500, 2, 20), trip_count))
    random_walk = rng.normal(0, 40, (2, sets)).cumsum(axis=1)
    east, north = rng.uniform(-600, 600, (2, trip_count))[:, trip] + random_walk - random_walk[:, first_set]
    return trip, departure[trip] + np.arange(sets) - first_set, east, north


def _convert_to_degrees(east: Floats, north: Floats) -> tuple[Floats, Floats]:
    latitude = _PORT_POSITION[0] + north / _KM_PER_DEGREE
    return latitude.round(3), (_PORT_POSITION[1] + east / (_KM_PER_DEGREE * np.cos(np.radians(latitude)))).round(3)


def _simulate_field(
    rng: np.random.Generator,
    day: np.ndarray,
    east: Floats,
    north: Floats,
    wavelength: float,
    orders: list[tuple[int, int]],
) -> Floats:
    """Return the derivatives of each (east, north) order of a unit-variance sum of waves; `wavelength` is in km."""
    derivatives = np.zeros((len(orders), len(day)))
    for _ in range(_WAVE_COUNT):
        wavenumber, (bearing, phase) = 2 * np.pi / (wavelength * rng.uniform(0.6, 1.6)), rng.uniform(0, 2 * np.pi, 2)
        k_east, k_north = wavenumber * np.cos(bearing), wavenumber * np.sin(bearing)
        wave = np.exp(1j * (k_east * east + k_north * north + rng.normal(0, 0.08) * day + phase))
        for derivative, (east_order, north_order) in zip(derivatives, orders, strict=True):
            derivative += ((1j * k_east) ** east_order * (1j * k_north) ** north_order * wave).real
    return derivatives * np.sqrt(2 / _WAVE_COUNT)


def _simulate_ocean(rng: np.random.Generator, day: np.ndarray, east: Floats, north: Floats) -> dict[str, Floats]:
    """Return the original study's inputs at the middle of each line. Gradients are magnitudes per kilometre."""
    first_orders = [_VALUE, _EAST, _NORTH]
    sla, sla_e, sla_n, sla_ee, sla_en, sla_nn = 0.1 * _simulate_field(
        rng, day, east, north, 350, [*first_orders, (2, 0), (1, 1), (0, 2)]
    )
    anomaly, anomaly_e, anomaly_n = 0.7 * _simulate_field(rng, day, east, north, 300, first_orders)
    log_chlorophyll, log_chlorophyll_e, log_chlorophyll_n = 0.3 * _simulate_field(
        rng, day, east, north, 250, first_orders
    )
    (bathymetry,) = _simulate_field(rng, np.zeros_like(day), east, north, 300, [_VALUE])
    season = np.cos(2 * np.pi * (day - 45) / 365.25)
    chlorophyll = 0.09 * np.exp(log_chlorophyll - 0.25 * season)
    to_current = _GRAVITY_OVER_CORIOLIS / 1000  # from metres of sea level a kilometre to metres a second
    return {
        "sst": (25.3 + 1.8 * season + 0.003 * north + anomaly).round(2),
        "chlorophyll": chlorophyll.round(4),
        "depth": (500 + 4700 / (1 + np.exp(-1.2 * bathymetry - 0.8))).round(),
        "sla": sla.round(3),
        "current_east": (-to_current * sla_n).round(3),
        "current_north": (to_current * sla_e).round(3),
        "sst_gradient": np.hypot(anomaly_e, anomaly_n + 0.003).round(5),
        "chlorophyll_gradient": (chlorophyll * np.hypot(log_chlorophyll_e, log_chlorophyll_n)).round(6),
        "sla_gradient": np.hypot(sla_e, sla_n).round(6),
        "current_east_gradient": (abs(to_current) * np.hypot(sla_en, sla_nn)).round(6),
        "current_north_gradient": (abs(to_current) * np.hypot(sla_ee, sla_en)).round(6),
    }


def _compute_log_catch_rate(ocean: dict[str, Floats]) -> Floats:
    """Return the logarithm of the catch rate at a strength of 1, up to a constant."""
    temperature_effect = np.exp(-(((ocean["sst"] - 25.0) / 1.5) ** 2))
    depth_effect = np.tanh((3500 - ocean["depth"]) / 1200)
    front_effect = np.tanh((ocean["sla_gradient"] / 0.0016) ** 2) * np.tanh(
        (ocean["current_east_gradient"] / 0.004) ** 2
    )
    return 0.55 * temperature_effect + 0.2 * depth_effect + 0.75 * front_effect
