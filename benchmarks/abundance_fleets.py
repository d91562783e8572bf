"""Simulated fleets that move to better grounds while their stock falls."""

import numpy as np
import pandas as pd

FINAL_ABUNDANCE = 0.3


def simulate_fleet(seed, year_count=10, trips_per_year=30, sets_per_trip=10, trip_sd=0.3):
    """Return a logbook, with the true log habitat effect in "habitat", and the true index with mean 1.

    Each seed has its own grounds. The catch is negative binomial, with a normal effect of the trip on its logarithm.
    """
    rng = np.random.default_rng(seed)
    abundance = FINAL_ABUNDANCE ** np.linspace(0, 1, year_count)
    abundance[1:-1] *= rng.lognormal(0, 0.1, year_count - 2)
    best_ground, waves = rng.uniform(0.55, 0.85, 2), rng.normal(0, 4, (2, 2))

    def compute_ground_effect(points):
        return 1.6 * np.exp(-np.square(points - best_ground).sum(axis=-1) / 0.1) + 0.3 * np.sin(points @ waves[0])

    # Trips choose among 50 random grounds, with a preference for the better ones that grows over the years.
    trip_years = np.repeat(np.arange(year_count), trips_per_year)
    grounds = rng.uniform(size=(len(trip_years), 50, 2))
    utility = 2.5 * trip_years[:, None] / (year_count - 1) * compute_ground_effect(grounds)
    centers = grounds[np.arange(len(trip_years)), (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)]
    trips = np.repeat(np.arange(len(trip_years)), sets_per_trip)
    points, month = centers[trips] + rng.normal(0, 0.06, (len(trips), 2)), rng.integers(1, 13, len(trip_years))[trips]
    sst = 24 + 2 * np.sin(points @ waves[1]) + 1.5 * np.cos(np.pi * month / 6) + rng.normal(0, 1, len(trips))
    habitat = compute_ground_effect(points) + np.exp(-np.square(sst - 24.5) / 6) + 0.3 * np.sin(np.pi * month / 6)
    hooks = rng.integers(600, 2400, len(trips))
    mean = (
        1.5e-3 * hooks * abundance[trip_years[trips]] * np.exp(habitat + rng.normal(0, trip_sd, len(trip_years))[trips])
    )
    columns = {"year": 2001 + trip_years[trips], "trip": trips, "month": month, "lat": -25 + 10 * points[:, 0]}
    columns |= {"lon": 50 + 10 * points[:, 1], "sst": sst, "hooks": hooks, "habitat": habitat}
    return pd.DataFrame(columns | {"catch": rng.negative_binomial(3, 3 / (3 + mean))}), abundance / abundance.mean()
