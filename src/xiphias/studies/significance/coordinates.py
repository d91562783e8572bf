"""Inputs that are positions or times. Their own kernels would absorb their effect, so they get a second null model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from xiphias.studies.significance.kernels import Dependence, Kernel

MAX_COORDINATE_ROWS = 500
COORDINATE_WEIGHT = 0.2  # the prior weight of the second null model's statistic
MAX_LOCAL_DURATION = 0.1  # of the time span
MAX_LOCAL_LAG = 30.0


@dataclass(frozen=True)
class CoordinateInputs:
    """The names of the tested inputs that hold a position, and of those that hold a date or a part of one."""

    spatial: tuple[str, ...] = ()
    temporal: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The spatial names, then the temporal ones."""
        return (*self.spatial, *self.temporal)


def select_local_kernels(kernels: Sequence[Kernel], dependence: Dependence, inputs: CoordinateInputs) -> list[Kernel]:
    """Drop the kernels of lasting spatial patterns, trends and seasons where `inputs` can express them."""
    max_days = 0.0 if dependence.times is None else MAX_LOCAL_DURATION * float(np.ptp(dependence.times))

    def is_local(kernel: Kernel) -> bool:
        is_brief = kernel.range_days is not None and kernel.range_days <= max_days
        if inputs.spatial and (kernel.spatial_range is not None or kernel.kind == "region") and not is_brief:
            return False
        if inputs.temporal and kernel.kind in {"time", "space-time", "season", "space-season"}:
            return is_brief
        return (kernel.range_rows or 0.0) <= MAX_LOCAL_LAG

    return [replace(kernel, is_adjusted=True) for kernel in kernels if is_local(kernel)]
