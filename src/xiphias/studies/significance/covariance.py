"""The target's covariance under the null hypothesis: fitting its variance components, and whitening with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from xiphias._typing import Floats, Indices
from xiphias.studies.significance.kernels import Floats32, Kernel, evaluate_kernels

MIN_NUGGET = 0.01
ITERATION_COUNT, ADJUSTED_ITERATION_COUNT = 10, 5
# A gamma prior on each variance. One table cannot show that a long-range variance is zero, and an estimate of zero
# makes every smooth input look significant.
PRIOR_COUNT, PRIOR_RATE = 0.5, 2.0
FIXED_VARIANCE = 100.0  # of each column of the design: large enough to remove it, as least squares would
_TILE_ROWS = 384


@dataclass(frozen=True)
class CovarianceModel:
    """The terms of a covariance, before their variances are known.

    Attributes
    ----------
    kernels : sequence of Kernel
        Correlated terms.
    noise_shapes : ndarray of shape (term_count, row_count)
        Diagonals of the independent terms, each of mean 1. The first is the nugget.
    design : ndarray of shape (row_count, column_count)
        Standardised fixed effects, the intercept included.
    """

    kernels: Sequence[Kernel]
    noise_shapes: Floats
    design: Floats


class _LikelihoodBlock:
    """One block's kernels, as packed lower triangles in float32: the fit is bound by memory traffic."""

    def __init__(self, model: CovarianceModel, targets: Floats, row_indices: Indices) -> None:
        size = len(row_indices)
        self._mask = np.tri(size, dtype=bool)
        self._packed = np.empty((len(model.kernels), size * (size + 1) // 2), np.float32)
        for row, matrix in zip(self._packed, evaluate_kernels(model.kernels, row_indices, row_indices), strict=True):
            row[:] = matrix[self._mask]
        self._diagonal = np.arange(1, size + 1).cumsum() - 1
        self._row_indices, self._fixed = row_indices, np.zeros(self._packed.shape[1], np.float32)
        self.add_fixed_effects(model.design)
        self._noise_shapes = model.noise_shapes[:, row_indices]
        self._targets = targets[row_indices].astype(np.float32)

    def add_fixed_effects(self, columns: Floats) -> None:
        design = columns[self._row_indices]
        self._fixed += (design @ design.T)[self._mask]

    def compute_gradient_terms(self, variances: Floats) -> Floats:
        """Return `a' K a` and `trace(S K)` for each term `K`, where `S` is the inverse covariance and `a = S y`."""
        kernel_count = len(self._packed)
        packed = variances[:kernel_count].astype(np.float32) @ self._packed + self._fixed
        packed[self._diagonal] += variances[kernel_count:] @ self._noise_shapes
        matrix = np.zeros(self._mask.shape, np.float32)
        matrix[self._mask] = packed
        factor, status = lapack.spotrf(matrix.T, overwrite_a=True, clean=False)
        if status:
            raise np.linalg.LinAlgError(f"The covariance is not positive definite at row {status}.")
        weights, _ = lapack.spotrs(factor, self._targets)
        inverse, _ = lapack.spotri(factor, overwrite_c=True)
        terms = []
        for symmetric in (np.dot(weights, weights.T / weights.shape[1]), inverse.T):
            triangle = symmetric[self._mask]
            noise_terms = self._noise_shapes @ triangle[self._diagonal]
            triangle[self._diagonal] /= 2
            terms.append(np.concatenate([2 * (self._packed @ triangle), noise_terms]))
        return np.array(terms)


def fit_variances(
    model: CovarianceModel, targets: Floats, blocks: Sequence[Indices], effects: Floats | None = None
) -> Floats:
    """Fit the variances by multiplicative updates of the penalised likelihood.

    Parameters
    ----------
    model : CovarianceModel
    targets : ndarray of shape (row_count, output_count)
        Standardised columns, which share one covariance.
    blocks : sequence of ndarray
        Row indices from `select_blocks`.
    effects : ndarray of shape (row_count, column_count), optional
        Possible effects of the inputs. The kernels with `is_adjusted` get their variances with these removed.

    Returns
    -------
    ndarray of shape (kernel_count + noise_term_count,)
    """
    likelihoods = [_LikelihoodBlock(model, targets, block) for block in blocks]
    counts = [len(model.kernels), len(model.noise_shapes)]
    variances = np.repeat(0.5 / np.maximum(counts, 1), counts)
    variances = _update_variances(likelihoods, variances, counts, ITERATION_COUNT)
    indices = [index for index, kernel in enumerate(model.kernels) if kernel.is_adjusted]
    if indices and effects is not None:
        for block in likelihoods:
            block.add_fixed_effects(effects)
        variances[indices] = _update_variances(likelihoods, variances, counts, ADJUSTED_ITERATION_COUNT)[indices]
    return variances


def _update_variances(
    likelihoods: Sequence[_LikelihoodBlock], variances: Floats, counts: Sequence[int], iteration_count: int
) -> Floats:
    """`counts` holds the numbers of kernels and of noise terms."""
    prior_counts, prior_rates = np.repeat([PRIOR_COUNT, 0.0], counts), np.repeat([PRIOR_RATE, 0.0], counts)
    for _ in range(iteration_count):
        quadratic, trace = np.sum([block.compute_gradient_terms(variances) for block in likelihoods], axis=0)
        variances = (variances * quadratic.clip(0) + prior_counts) / (trace.clip(0) + prior_rates)
        variances[counts[0]] = max(variances[counts[0]], MIN_NUGGET)
    return variances


def factorize_covariance(model: CovarianceModel, variances: Floats) -> Floats:
    """Return the lower Cholesky factor of the covariance of all rows, of shape (row_count, row_count)."""
    row_count, kernel_count = len(model.design), len(model.kernels)
    inflated = (variances[:kernel_count] * [kernel.inflation for kernel in model.kernels]).tolist()
    covariance = np.zeros((row_count, row_count), order="F")
    for start in range(0, row_count, _TILE_ROWS):
        rows = slice(start, start + _TILE_ROWS)
        for column_start in range(start, row_count, _TILE_ROWS):
            columns = slice(column_start, column_start + _TILE_ROWS)
            fixed = FIXED_VARIANCE * model.design[rows] @ model.design[columns].T
            tile: Floats32 = np.zeros(fixed.shape, np.float32)
            matrices = evaluate_kernels(model.kernels, rows, columns)
            for variance, matrix in zip(inflated, matrices, strict=True):
                tile += variance * matrix
            covariance.T[rows, columns] = fixed + tile
    covariance[np.diag_indices(row_count)] += variances[kernel_count:] @ model.noise_shapes
    return cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)


def whiten_columns(factor: Floats, columns: Floats) -> Floats:
    """Return each row's standardised error of prediction from the rows before it, for every column."""
    return solve_triangular(factor, columns, lower=True, check_finite=False)
