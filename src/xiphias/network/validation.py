"""Conversion of user arrays to validated float64 arrays, with errors that locate the invalid value.

Throughout, `name` is the parameter name for error messages, and `source` is the user's original object, whose column
labels the messages use.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from xiphias._typing import Floats
from xiphias.architecture import OUTPUTS, Architecture
from xiphias.engine.protocol import Penalty, TrainingArrays
from xiphias.errors import InputError, check_choice, check_nonnegative_float
from xiphias.losses import LOSSES
from xiphias.network.labels import Labels, check_not_temporal, check_row_alignment, get_raw_labels, match_columns
from xiphias.network.labels import get_column_names as get_column_names

MAX_ROWS = 2**31 - 1


def convert_to_numeric(name: str, values: Any) -> np.ndarray:
    """Return `values` as an array of a real or boolean dtype, without copying one that already is."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is a sparse matrix, and must be dense. Pass {name}.toarray().")
    if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    if isinstance(values, dict):
        raise InputError(f"{name} is a dict, and must be an array or a table. Pass pandas.DataFrame({name}).")
    if hasattr(type(values), "schema"):  # polars would convert a date beside numbers to its internal integer
        check_not_temporal(name, values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length. Give every row the same number of values.") from error
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind in "OmM":
        check_not_temporal(name, values)
    if array.dtype.kind not in "OUST":
        raise InputError(f"{name} has dtype {array.dtype}. Convert it to real numbers.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        index = next(index for index in np.ndindex(array.shape) if not _is_number(array[index]))
        class_hint = "Encode class labels as indices with np.unique(y, return_inverse=True)[1]. "
        raise InputError(
            f"{name} contains '{array[index]}' at {_format_location(index, values)}, which is not a number. "
            f"{class_hint if name.endswith('y') else ''}"
            "Networks and sweeps accept only numbers; use xi.train for tables with text or missing values."
        ) from error


def _is_number(value: Any) -> bool:
    try:
        return np.ndim(np.float64(value)) == 0
    except TypeError, ValueError:
        return False


def _format_location(index: tuple[int, ...], source: Any) -> str:
    if len(index) < 2:
        return f"row {index[0] if index else 0}"
    column_names = get_raw_labels(source)
    return f"row {index[0]}, column {repr(column_names[index[1]]) if column_names else index[1]}"


def _raise_on_first_invalid(is_invalid: np.ndarray, name: str, array: np.ndarray, source: Any, remedy: str) -> None:
    if is_invalid.any():
        index = tuple(map(int, np.unravel_index(is_invalid.argmax(), is_invalid.shape)))
        raise InputError(f"{name} contains {array[index]:g} at {_format_location(index, source)}. {remedy}")


def check_finite(name: str, array: np.ndarray, source: Any = None) -> None:
    """Raise `InputError` with the location of the first NaN or infinity in `array`."""
    # min and max propagate NaN, and unlike isfinite they allocate no mask.
    if array.size and not -np.inf < array.min() <= array.max() < np.inf:
        remedy = "Values must be finite: replace it, or drop that row."
        _raise_on_first_invalid(~np.isfinite(array), name, array, source, remedy)


def validate_inputs(architecture: Architecture, X: Any, name: str = "X") -> np.ndarray:
    """Return `X` with shape (row_count, input_count), without converting its dtype or checking its values.

    A 1-D array is a column if the network has one input, and otherwise a row.
    """
    array, input_count = convert_to_numeric(name, X), architecture.input_count
    if array.ndim == 1 and input_count in (1, len(array)):
        array = array.reshape(-1, input_count)
    if array.ndim != 2 or array.shape[1] != input_count:
        raise InputError(
            f"{name} has shape {array.shape}, and the network requires (rows, {input_count}). "
            "Pass one column per input."
        )
    if not 0 < len(array) <= MAX_ROWS:
        raise InputError(f"{name} has {f'{len(array):,}' if len(array) else 'no'} rows. Pass 1 to {MAX_ROWS:,} rows.")
    return array


def _convert_to_finite_float64(name: str, array: np.ndarray, source: Any) -> Floats:
    converted = np.ascontiguousarray(array, np.float64).reshape(array.shape)
    if not converted.flags.aligned:
        converted = converted.copy()
    check_finite(name, converted, source)
    return converted


def _broadcast_to_rows(name: str, values: Any, row_count: int) -> Floats:
    array = convert_to_numeric(name, values)
    if array.shape not in ((), (row_count,), (row_count, 1)):
        raise InputError(f"{name} has shape {array.shape}, and X has {row_count:,} rows. Pass one value per row.")
    return _convert_to_finite_float64(name, np.broadcast_to(array.reshape(-1), row_count), values)


def validate_offset(architecture: Architecture, offset: Any, row_count: int, name: str = "offset") -> Floats | None:
    """Return the log exposure with shape (row_count,), or None if `offset` is None."""
    if offset is None:
        return None
    if not OUTPUTS[architecture.output].accepts_offset:
        raise InputError(
            f"{name} is the logarithm of effort and requires an exp output, not output={architecture.output!r}. "
            "Use output='exp', or omit the offset."
        )
    return _broadcast_to_rows(name, offset, row_count)


def _validate_sample_weight(sample_weight: Any, row_count: int, name: str) -> Floats | None:
    if sample_weight is None:
        return None
    weights = _broadcast_to_rows(name, sample_weight, row_count)
    _raise_on_first_invalid(weights < 0, name, weights, None, "Weights cannot be negative; use 0 to ignore a row.")
    if not 1e-200 < weights.max() < 1e200:
        raise InputError(
            f"The maximum of {name} is {weights.max():g}, and must be between 1e-200 and 1e200. "
            "Pass weights that are not all zero, rescaled if necessary."
        )
    return weights


def _validate_target(architecture: Architecture, y: Any, row_count: int, prefix: str) -> Floats:
    """Return `y` with shape (row_count, output_count). Class indices for a softmax output are one-hot encoded."""
    name, output, output_count = f"{prefix}y", OUTPUTS[architecture.output], architecture.output_count
    target = convert_to_numeric(name, y)
    if target.ndim and len(target) != row_count:
        raise InputError(f"{prefix}X has {row_count:,} rows and {name} has {len(target):,}. Pass one target per row.")
    target = _convert_to_finite_float64(name, target, y)
    if target.shape in ((row_count,), (row_count, 1)) and output.is_multiclass:
        target = target.reshape(row_count)
        remedy = f"Pass class indices from 0 to {output_count - 1}, or one column of probabilities per class."
        _raise_on_first_invalid(~np.isin(target, range(output_count)), name, target, y, remedy)
        return encode_one_hot(target, output_count)
    if target.shape != (row_count, output_count) and (target.shape, output_count) != ((row_count,), 1):
        raise InputError(
            f"{name} has shape {target.shape}, and the network requires (rows, {output_count}). "
            "Pass one column per output."
        )
    minimum, maximum = output.target_range
    if target.min() < minimum or target.max() > maximum:
        remedy = (
            f"That is outside the range of the {architecture.output} output, {minimum:g} to {maximum:g}. "
            "Use output='linear' for regression, or output='softmax' for class indices; "
            "in a sweep, add it to the grid, as in 'output': ['linear']."
        )
        _raise_on_first_invalid((target < minimum) | (target > maximum), name, target, y, remedy)
    if LOSSES[architecture.loss].requires_positive_target:
        remedy = f"loss={architecture.loss!r} requires targets above 0. Use loss='tweedie' for a target with zeros."
        _raise_on_first_invalid(target == 0, name, target, y, remedy)
    if output.is_multiclass:
        row_sums = target @ np.ones(output_count)
        remedy = "The targets of a softmax output must sum to 1. Divide each row by its sum."
        _raise_on_first_invalid(abs(row_sums - 1) > 1e-5, f"{name}.sum(axis=1)", row_sums, None, remedy)
    return target.reshape(row_count, output_count)


def validate_training_arrays(
    architecture: Architecture, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, prefix: str = ""
) -> TrainingArrays:
    """Validate the array arguments of `Network.train`. Those that are not C-contiguous float64 are copied once.

    `prefix` precedes the parameter names in error messages.
    """
    inputs = _convert_to_finite_float64(f"{prefix}X", validate_inputs(architecture, X, f"{prefix}X"), X)
    check_row_alignment(prefix, X=X, y=y, sample_weight=sample_weight, offset=offset)
    return TrainingArrays(
        inputs,
        _validate_target(architecture, y, len(inputs), prefix),
        _validate_sample_weight(sample_weight, len(inputs), f"{prefix}sample_weight"),
        validate_offset(architecture, offset, len(inputs), f"{prefix}offset"),
    )


def validate_validation_set(
    architecture: Architecture, validation: Any, columns: Labels | None, target_columns: Labels | None
) -> TrainingArrays:
    """Validate the `validation` argument of `Network.train`."""
    if isinstance(validation, tuple | list) and len(validation) == 2:
        validation = {"X": validation[0], "y": validation[1]}
    if not isinstance(validation, Mapping) or not {"X", "y"} <= validation.keys():
        actual = f"the keys {list(validation)}" if isinstance(validation, Mapping) else type(validation).__name__
        raise InputError(
            "validation must be a pair (X, y), or a dict with the keys 'X', 'y' and optionally 'offset' and "
            f"'sample_weight'; got {actual}."
        )
    for key in validation:
        check_choice("Each key of validation", key, ("X", "y", "offset", "sample_weight"))
    match_columns("validation X", validation["X"], columns, architecture.input_count)
    match_columns("validation y", validation["y"], target_columns, architecture.output_count)
    return validate_training_arrays(architecture, **validation, prefix="validation ")


def validate_penalty(architecture: Architecture, decay: Any, sparsity: Any) -> Penalty:
    """Validate `decay` and `sparsity`, and broadcast a scalar `decay` to every layer."""
    if isinstance(decay, np.ndarray):
        decay = decay.tolist()
    is_per_layer = isinstance(decay, Iterable) and not isinstance(decay, str)
    decays = tuple(decay) if is_per_layer else (decay,) * architecture.depth
    if len(decays) != architecture.depth:
        raise InputError(
            f"decay has {len(decays)} values, and the network has {architecture.depth} layer(s) of weights. "
            "Pass one value, or one per layer."
        )
    return Penalty(
        tuple(check_nonnegative_float("decay", value) for value in decays),
        check_nonnegative_float("sparsity", sparsity),
    )


def hash_arrays(*arrays: np.ndarray | None) -> str:
    """Return a 128-bit hex digest of the dtypes, shapes and values of `arrays`. Stored files depend on it."""
    import xxhash

    digest = xxhash.xxh3_128()
    for array in arrays:
        digest.update(b"none" if array is None else f"{array.dtype.str}{array.shape}".encode())
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def encode_one_hot(class_indices: np.ndarray, class_count: int) -> Floats:
    """Return indicators of shape (row_count, class_count)."""
    return (class_indices[:, None] == np.arange(class_count)).astype(np.float64)
