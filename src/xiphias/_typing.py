"""Type aliases shared by every layer."""

import os
from typing import Literal

import numpy as np
from numpy.typing import NDArray

type BackendName = Literal["auto", "cython", "numpy"]
type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type PathLike = str | os.PathLike[str]
