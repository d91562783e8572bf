from collections.abc import Sequence

from xiphias._typing import Floats, Indices
from xiphias.architecture import Architecture
from xiphias.engine.protocol import (
    EarlyStoppingState,
    History,
    OptimizerState,
    Penalty,
    PollCallback,
    Predictor,
    Scaling,
    TrainingArrays,
    TrainingOptions,
)

KERNEL: str

def list_wider_kernels() -> list[str]: ...
def compute_moments(values: Floats, weight: Floats | None, rows: Indices | None) -> tuple[Floats, Floats]: ...
def create_predictor(architecture: Architecture, parameters: Floats, scaling: Scaling) -> Predictor: ...
def evaluate(
    architecture: Architecture,
    parameters: Floats,
    scaling: Scaling,
    data: TrainingArrays,
    penalty: Penalty | None = None,
    gradient: Floats | None = None,
    threads: int = 1,
    poll: PollCallback | None = None,
) -> tuple[float, float]: ...
def train(
    architecture: Architecture,
    parameters: Floats,
    scaling: Scaling,
    data: TrainingArrays,
    options: TrainingOptions,
    state: OptimizerState,
    validation: TrainingArrays | None = None,
    poll: PollCallback | None = None,
    threads: int = 1,
    early_stopping: EarlyStoppingState | None = None,
) -> History: ...
def get_pack_size(architecture: Architecture, options: TrainingOptions) -> int: ...
def train_pack(
    architecture: Architecture,
    parameters: Floats,
    scaling: Scaling,
    data: TrainingArrays,
    run_options: Sequence[TrainingOptions],
    poll: PollCallback | None = None,
    velocities: Floats | None = None,
    first_epoch: int = 0,
) -> list[bool]: ...
