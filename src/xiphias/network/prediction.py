"""Prediction of any number of rows, in parallel batches."""

from typing import Any

import numpy as np

from xiphias._typing import Floats
from xiphias.architecture import Architecture
from xiphias.engine.protocol import Predictor
from xiphias.errors import InputError
from xiphias.network.labels import check_row_alignment
from xiphias.network.validation import check_finite, validate_inputs, validate_offset
from xiphias.parallel import resolve_thread_count, run_parallel_loop

_MULTIPLY_ADDS_PER_BATCH = 2**25  # about 1 ms, which bounds the latency of KeyboardInterrupt
_MAX_CONVERTED_VALUES = 2**16  # a batch converted to float64 must fit in cache
_MIN_BATCH_SIZE = 256


def estimate_row_cost(architecture: Architecture) -> int:
    """Return the multiply-adds of one row's forward pass, counting 20 for each activation."""
    return architecture.parameter_count + 20 * sum(architecture.sizes)


def predict_in_batches(
    predictor: Predictor, architecture: Architecture, X: Any, offset: Any, n_jobs: int | None
) -> Floats:
    """Predict in parallel batches, which avoids a full copy of `X` and lets `KeyboardInterrupt` through."""
    inputs = validate_inputs(architecture, X)
    offsets = validate_offset(architecture, offset, len(inputs))
    if offset is not None:
        check_row_alignment(X=X, offset=offset)
    predictions = np.empty((len(inputs), architecture.output_count))
    batch_size = max(_MULTIPLY_ADDS_PER_BATCH // estimate_row_cost(architecture), _MIN_BATCH_SIZE)
    if inputs.dtype != np.float64 or not inputs.flags.aligned:
        batch_size = min(batch_size, max(_MAX_CONVERTED_VALUES // architecture.input_count, _MIN_BATCH_SIZE))

    def predict_batch(batch_index: int, _thread_index: int) -> None:
        batch = slice(batch_index * batch_size, (batch_index + 1) * batch_size)
        batch_inputs = np.require(inputs[batch], np.float64, "A")
        if not predictor.predict_into(batch_inputs, None if offsets is None else offsets[batch], predictions[batch]):
            check_finite("X", inputs, X)
            row_index = batch.start + np.isfinite(predictions[batch]).all(axis=1).argmin()
            raise InputError(
                f"The prediction for row {row_index} of X is not finite. Check that row and Network.parameters."
            )

    batch_count = -(-len(inputs) // batch_size)
    run_parallel_loop(predict_batch, batch_count, resolve_thread_count(n_jobs) if batch_count > 1 else 1)
    return predictions.reshape(-1) if architecture.output_count == 1 else predictions
