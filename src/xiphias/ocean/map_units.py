"""Conversion of a map's inputs to the training units, with a check of their values where units are unknown."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from xiphias._typing import Floats
from xiphias.errors import InputError
from xiphias.model import Model
from xiphias.model.prediction import convert_input_units
from xiphias.ocean.field import parse_column
from xiphias.ocean.map_inputs import find_input, get_input_magnitude
from xiphias.tables.unit_conversion import convert_units, get_length_factor

# The units in which producers give one quantity.
_UNIT_GROUPS = (
    ("m", "cm", "mm", "km"),
    ("degC", "K", "degF"),
    ("m/s", "cm/s", "mm/s"),
    ("1", "%"),
    ("degree", "radian"),
    ("mg m-3", "g m-3", "kg m-3"),
    ("mmol m-3", "mol m-3"),
)
_FACTORS = (100, 0.01, 1000, 0.001, 1e6, 1e-6)
_KELVIN_OFFSET = 273.15
_MAX_SEA_LEVEL_METRES = 10  # larger lengths are depths, which no product gives in cm or mm
_MIN_DEPTH_METRES = 50  # smaller values with the opposite sign may be anomalies
_MAX_CELSIUS = 40  # a sea temperature that never exceeds this is not in Fahrenheit
_MIN_OVERLAP_RATIO = 10  # between the converted and the unconverted values
_MIN_INSIDE_FRACTION = 0.01
_MAX_SAMPLE_SIZE = 50_000


def resolve_training_units(model: Model, training_units: Mapping[str, str], fields: Collection[str]) -> dict[str, str]:
    """Key `training_units` by the model's inputs. A field's units also give those of its lags and gradients."""
    if not isinstance(training_units, Mapping) or not all(
        isinstance(units, str) and units.strip() for units in training_units.values()
    ):
        raise InputError(f"training_units must map names to units, such as {{'sla': 'cm'}}; not {training_units!r}.")
    resolved = {}
    for name in model.ranges:
        if (column := parse_column(str(name), fields)) and column.field in training_units:
            resolved[name] = column.quantity.derive_units(training_units[column.field])
    return resolved | {find_input(model, name): units for name, units in training_units.items() if name not in fields}


def convert_map_input(
    model: Model, name: str, values: Floats, units: str, stated_units: Mapping[str, str], is_sampled: np.ndarray
) -> Floats:
    """Convert an input from `units` to its training units. `is_sampled` flags the nodes in the sampled region."""
    training_units = stated_units.get(name) or model.units.get(name, "")
    converted = convert_input_units(name, values, units, training_units, get_input_magnitude(model, name))
    sample = converted[is_sampled if np.isfinite(converted[is_sampled]).any() else slice(None)]
    sample, (low, high) = sample[np.isfinite(sample)], model.ranges[name]
    if name not in stated_units and len(sample) and low < high:
        sample = sample[:: len(sample) // _MAX_SAMPLE_SIZE + 1]
        if not units or not training_units:
            _check_scale(name, sample, units, training_units, low, high)
        if get_length_factor(training_units or units) == 1:
            _check_sign(name, sample, low, high)
    return converted


def _check_sign(name: str, values: Floats, low: float, high: float) -> None:
    """Raise InputError if `values` are elevations and the training values were depths, or the reverse."""
    is_depth = max(abs(low), abs(high)) > _MIN_DEPTH_METRES and min(-low, high) < 0.1 * (high - low)
    negated_overlap = _compute_overlap(-values, low, high, _MIN_INSIDE_FRACTION)
    if is_depth and negated_overlap > _MIN_OVERLAP_RATIO * _compute_overlap(values, low, high):
        raise InputError(
            f"{name!r} is from {values.min():.4g} to {values.max():.4g} on the map, but was from {low:.4g} to "
            f"{high:.4g} in training, so one may be a depth and the other an elevation. Negate it or, if its sign is "
            f"right, confirm that with --training-units '{name}=UNITS' (training_units in Python)."
        )


def _check_scale(name: str, values: Floats, units: str, training_units: str, low: float, high: float) -> None:
    """Raise InputError if `values` overlap the training range much better after a usual conversion of units."""
    alternatives = list(_iterate_conversions(values, units, training_units, max(abs(low), abs(high))))
    overlaps = [_compute_overlap(converted, low, high, _MIN_INSIDE_FRACTION) for _, converted in alternatives]
    if max(overlaps, default=0) <= _MIN_OVERLAP_RATIO * _compute_overlap(values, low, high):
        return
    conversion = alternatives[int(np.argmax(overlaps))][0]
    if units:
        remedy = "The model records no units for it: state those that its field had with --training-units NAME=UNITS"
    else:
        remedy = (
            "Its units on the map are not stated: convert it, or label a field with --units. If it is already in the "
            f"training units, confirm that with --training-units '{name}={training_units or 'UNITS'}'"
        )
    raise InputError(
        f"{name!r} is from {values.min():.4g} to {f'{values.max():.4g} {units}'.strip()} on the map, but was from "
        f"{low:.4g} to {f'{high:.4g} {training_units}'.strip()} in training. It fits that range {conversion}, so the "
        f"units may differ. {remedy} (training_units in Python)."
    )


def _iterate_conversions(
    values: Floats, units: str, training_units: str, magnitude: float
) -> Iterator[tuple[str, Floats]]:
    """Yield a description and the result of each plausible conversion. At most one of the two units is known."""
    known_units, separator, _ = (units or training_units).partition(" per km")
    for group in _UNIT_GROUPS if known_units else ():
        if convert_units(values[:1], known_units, group[0], magnitude) is None:
            continue
        known_size = np.abs(values).max() if units else magnitude
        is_depth = (get_length_factor(known_units) or 0) * known_size > _MAX_SEA_LEVEL_METRES and not separator
        # pint reads angles as dimensionless, so they would convert to percentages.
        if group == ("1", "%") and known_units.lower().startswith(("deg", "rad")):
            continue
        for other in ("m", "km") if is_depth else group:
            if other == "degF" and (magnitude if units else np.abs(values).max()) < _MAX_CELSIUS:
                continue
            source, target = (units, other + separator) if units else (other + separator, training_units)
            if (converted := convert_units(values, source, target, magnitude)) is not None:
                yield f"if converted from {source} to {target}", converted
        return
    for factor in _FACTORS:
        yield f"if multiplied by {factor:g}", values * factor
    for offset in (_KELVIN_OFFSET, -_KELVIN_OFFSET) if not known_units else ():
        kelvin_size = magnitude if offset > 0 else np.abs(values).max()
        if 200 < kelvin_size < 330:
            yield f"if {offset:g} is added, as between kelvin and Celsius", values + offset


def _compute_overlap(values: Floats, low: float, high: float, min_fraction: float = 0.0) -> float:
    """Return the fraction of `values` inside the range, times the fraction of the range that those span."""
    inside = values[(values >= low) & (values <= high)]
    if len(inside) <= min_fraction * len(values):
        return 0.0
    span = np.ptp(np.percentile(inside, [2, 98])) / (high - low)
    return len(inside) / len(values) * max(span, 1e-6)  # a constant inside the range overlaps it too
