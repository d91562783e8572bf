"""The features of the inputs that the significance test scores."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from xiphias._typing import Floats, Indices

type FeatureKind = Literal["linear", "optimum", "curve", "category", "missing", "product", "surface", "triple product"]

# The prior weight of each family of features, divided equally among its members.
FAMILY_WEIGHTS = {
    "main": 0.36,
    "optimum": 0.22,
    "curve": 0.06,
    "product": 0.26,
    "surface": 0.03,
    "triple": 0.02,
    "missing": 0.1,
}
MAX_LEVELS = 40
MAX_PRODUCTS = 800
MAX_CURVE_INPUTS = 60
MAX_SURFACE_INPUTS = 10
MAX_TRIPLE_INPUTS = 12
MAX_PRODUCT_LEVELS = 3
MAX_SCORE = 2.5


@dataclass(frozen=True)
class Columns:
    """Named columns, each of shape (row_count,).

    Attributes
    ----------
    numeric : mapping of str to ndarray, default empty
        Floats, NaN where missing.
    categorical : mapping of str to ndarray, default empty
        Integer codes, negative where missing.
    """

    numeric: Mapping[str, Floats] = field(default_factory=dict)
    categorical: Mapping[str, Indices] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """The numeric columns' names, then the categorical ones'."""
        return (*self.numeric, *self.categorical)

    def drop_columns(self, names: tuple[str, ...]) -> Self:
        """Return the columns that are not in `names`."""
        return type(self)(
            {name: values for name, values in self.numeric.items() if name not in names},
            {name: codes for name, codes in self.categorical.items() if name not in names},
        )

    def select_columns(self, names: tuple[str, ...]) -> Self:
        """Return the columns that are in `names`."""
        return self.drop_columns(self.drop_columns(names).names)

    def select_rows(self, row_indices: Indices) -> Self:
        """Return the columns at `row_indices`."""
        return type(self)(
            {name: values[row_indices] for name, values in self.numeric.items()},
            {name: codes[row_indices] for name, codes in self.categorical.items()},
        )


@dataclass(frozen=True)
class Feature:
    """A function of one to three inputs."""

    kind: FeatureKind
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class FeatureSet:
    """Standardised features of shape (row_count, feature_count), with a description and a prior weight for each."""

    values: Floats
    features: tuple[Feature, ...]
    weights: Floats
    product_fraction: float


def compute_ranks(values: np.ndarray) -> Floats:
    """Return ranks from 1, with ties averaged. Importing scipy.stats for this would add a third of a second."""
    return pd.Series(values).rank().to_numpy()


def compute_normal_scores(values: Floats) -> Floats:
    """Map finite values to normal quantiles by rank, ties averaged. NaN becomes 0."""
    is_known = ~np.isnan(values)
    scores = np.zeros(len(values))
    scores[is_known] = ndtri(compute_ranks(values[is_known]) / (is_known.sum() + 1))
    return scores


def standardize_columns(values: Floats) -> Floats:
    """Scale each column to mean 0 and variance 1. A constant column becomes zeros."""
    centered = values - values.mean(axis=0)
    deviations = centered.std(axis=0)
    return centered / np.where(deviations > 1e-12 * np.abs(values).max(axis=0), deviations, np.inf)


def encode_levels(codes: Indices, max_levels: int) -> Floats:
    """Return indicators of the most frequent non-negative codes. Two levels need only one column."""
    levels, counts = np.unique(codes[codes >= 0], return_counts=True)
    column_count = len(levels) - 1 if len(levels) <= 2 else max_levels
    return (codes[:, None] == levels[np.argsort(-counts, kind="stable")[:column_count]]).astype(float)


def center_known_values(values: Floats, is_known: np.ndarray) -> Floats:
    """Centre on the known rows and zero the others, so that a feature is orthogonal to the missing indicator."""
    return np.where(is_known, values - values[is_known].mean(), 0.0)


def select_leading_columns(columns: Floats, targets: Floats, count: int) -> list[int]:
    """Return the indices of `count` columns that explain `targets` best, by forward selection."""
    indices: list[int] = []
    min_square = 1e-4 * np.einsum("ij,ij->j", columns, columns) + 1e-30
    for _ in range(min(count, columns.shape[1])):
        squares = np.einsum("ij,ij->j", columns, columns).clip(min_square)
        indices.append(index := int((((targets.T @ columns) ** 2).sum(axis=0) / squares).argmax()))
        columns = columns - np.outer(columns[:, index], columns[:, index] @ columns / squares[index])
    return indices


def build_features(inputs: Columns, rng: np.random.Generator) -> FeatureSet | None:
    """Build the features of `inputs`, or return None if every input is constant."""
    entries: list[tuple[str, Feature, Floats]] = []
    terms: list[tuple[str, Floats]] = []  # the factors of products
    continuous: dict[str, Floats] = {}
    for name, values in inputs.numeric.items():
        is_known = ~np.isnan(values)
        entries.append(("missing", Feature("missing", (name,)), 1.0 * ~is_known))
        distinct_count = len(np.unique(values[is_known]))
        if distinct_count < 2:
            continue
        scores = center_known_values(compute_normal_scores(values).clip(-MAX_SCORE, MAX_SCORE), is_known)
        entries.append(("main", Feature("linear", (name,)), scores))
        terms.append((name, scores))
        if distinct_count > 2:
            continuous[name] = scores
            entries.append(
                ("optimum", Feature("optimum", (name,)), center_known_values(np.exp(-(scores**2) / 6), is_known))
            )
            curves = _build_curves(scores) if len(inputs.numeric) <= MAX_CURVE_INPUTS else ()
            entries += [("curve", Feature("curve", (name,)), center_known_values(curve, is_known)) for curve in curves]
    for name, codes in inputs.categorical.items():
        entries.append(("missing", Feature("missing", (name,)), 1.0 * (codes < 0)))
        indicators = [center_known_values(column, codes >= 0) for column in encode_levels(codes, MAX_LEVELS).T]
        entries += [("main", Feature("category", (name,)), indicator) for indicator in indicators]
        terms += [(name, indicator) for indicator in indicators[:MAX_PRODUCT_LEVELS]]

    pairs = [(first, second) for first, second in combinations(terms, 2) if first[0] != second[0]]
    for index in np.sort(rng.permutation(len(pairs))[:MAX_PRODUCTS]):
        (first_name, first), (second_name, second) = pairs[index]
        entries.append(("product", Feature("product", (first_name, second_name)), first * second))
    entries += _build_higher_interactions(continuous)

    entries = [entry for entry in entries if np.ptp(entry[2]) > 1e-9]
    if not entries:
        return None
    families, features, columns = zip(*entries, strict=True)
    product_fraction = min(MAX_PRODUCTS / max(len(pairs), 1), 1.0)
    weights = _compute_weights(families, features)
    return FeatureSet(standardize_columns(np.array(columns).T), features, weights, product_fraction)


def _build_curves(scores: Floats) -> Iterator[Floats]:
    yield from (np.exp(-((scores - center) ** 2)) for center in (-1, 0, 1))
    yield from (wave(frequency * scores) for frequency in (2.5, 4) for wave in (np.sin, np.cos))


def _build_higher_interactions(continuous: dict[str, Floats]) -> Iterator[tuple[str, Feature, Floats]]:
    if len(continuous) <= MAX_SURFACE_INPUTS:
        for pair in combinations(continuous, 2):
            first, second = (continuous[name] for name in pair)
            first_bump, second_bump = standardize_columns(np.exp(-(np.column_stack([first, second]) ** 2) / 2)).T
            surfaces = [first_bump * second, first * second_bump, first_bump * second_bump]
            surfaces += [wave(1.75 * (first + sign * second)) for sign in (1, -1) for wave in (np.sin, np.cos)]
            yield from (("surface", Feature("surface", pair), surface) for surface in surfaces)
    if len(continuous) <= MAX_TRIPLE_INPUTS:
        for triple in combinations(continuous, 3):
            first, second, third = (continuous[name] for name in triple)
            yield "triple", Feature("triple product", triple), first * second * third


def _compute_weights(families: tuple[str, ...], features: tuple[Feature, ...]) -> Floats:
    """Divide each family's weight equally among its input tuples, and each tuple's among its features."""
    keys = [(family, feature.inputs) for family, feature in zip(families, features, strict=True)]
    feature_counts = Counter(keys)
    tuple_counts = Counter(family for family, _ in feature_counts)
    weights = np.array([FAMILY_WEIGHTS[key[0]] / tuple_counts[key[0]] / feature_counts[key] for key in keys])
    return weights / weights.sum()
