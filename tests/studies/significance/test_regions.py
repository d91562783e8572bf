"""Regions between jumps of the inputs."""

import numpy as np
import pandas as pd
import pytest

from xiphias.studies.significance.features import Columns, standardize_columns
from xiphias.studies.significance.kernels import Dependence
from xiphias.studies.significance.regions import build_region_kernels, find_regions


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_regions_follow_the_borders_of_the_inputs(noise):
    rng = np.random.default_rng(0)
    positions = rng.uniform(0, 3, (600, 2))
    cells = positions.astype(int)
    columns = standardize_columns(cells + noise * rng.normal(size=cells.shape))
    counts = pd.crosstab(find_regions(columns, positions), cells @ [3, 1])
    assert counts.max(axis=1).sum() == 600  # no region crosses a border
    assert counts.max(axis=0).sum() >= 540  # and few cells are split


@pytest.mark.parametrize("station_count", [1, 6, 300])
def test_no_kernel_without_spatial_structure_in_the_inputs(station_count):
    rng = np.random.default_rng(0)
    positions = rng.random((station_count, 2))[np.arange(300) % station_count]
    assert build_region_kernels(Columns({"noise": rng.normal(size=300)}), Dependence(positions)) == []
