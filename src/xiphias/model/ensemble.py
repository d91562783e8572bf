"""An ensemble of networks behind one encoder, and its training on a subset of the rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.architecture import OutputName
from xiphias.datasets.columns import Columns
from xiphias.datasets.encoding import TableEncoder, fit_encoder
from xiphias.losses import LossName
from xiphias.model.candidates import Candidate
from xiphias.model.likelihood import prepare_likelihood
from xiphias.network import Network
from xiphias.sweeps import ExecutionOptions, Fold, Job, Run, TargetArrays, run_jobs

_PREDICTION_BLOCK_VALUE_COUNT = 2**20
_TRAINING_BATCH_VALUE_COUNT = 2**24  # bounds the encoded inputs that are in memory at once
_LOG_LINK_PENALTY_FACTOR = 0.25  # the dispersion around the mean rate overstates the noise of a skewed catch
_MAX_TOTAL_BIN_COUNT = 256
_MAX_BIN_VALUE_COUNT = 50_000_000  # 400 MB


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Networks whose mean output is the prediction.

    Attributes
    ----------
    encoder : TableEncoder
        Converts a table's columns to the networks' inputs.
    networks : list of Network
        The members. Their outputs are in the target's units.
    rungs : list of Candidate
        The hyperparameters of each member.
    is_nonnegative : tuple of bool
        Per output, whether negative predictions are raised to 0. Empty if none is.
    """

    encoder: TableEncoder
    networks: list[Network]
    rungs: list[Candidate]
    is_nonnegative: tuple[bool, ...] = ()

    def select_members(self, members: slice) -> Ensemble:
        """Return the ensemble of a slice of the members."""
        return replace(self, networks=self.networks[members], rungs=self.rungs[members])

    def predict(self, X: Floats) -> Floats:
        """Predict from encoded inputs: shape (row_count,) for one output, else (row_count, output_count)."""
        return self._average(network.predict(X) for network in self.networks)

    def predict_substitutions(self, X: Floats, substitutions: Iterable[tuple[slice, Floats]]) -> Iterator[Floats]:
        """For each (block, values), yield the mean prediction for `X` with each row of `values` in its `block`.

        The first layer's sums are computed once and then corrected, so the cost does not grow with the width of `X`.
        """
        weights = [network.weights[0] for network in self.networks]
        sums = [X @ matrix.T for matrix in weights]
        tails = [_replace_input_weights(network, np.eye(network.sizes[1])) for network in self.networks]
        for block, values in substitutions:
            inputs = (
                (total - X[:, block] @ matrix[:, block].T) + (values @ matrix[:, block].T)[:, None]
                for total, matrix in zip(sums, weights, strict=True)
            )
            predicted = self._average(
                tail.predict(part.reshape(-1, tail.sizes[0])) for tail, part in zip(tails, inputs, strict=True)
            )
            yield predicted.reshape(len(values), len(X), *predicted.shape[1:]).mean(axis=1)

    def _average(self, predictions: Iterator[Floats]) -> Floats:
        total = next(predictions)
        for predicted in predictions:
            total += predicted
        if self.is_nonnegative:
            np.maximum(total, np.where(self.is_nonnegative, 0.0, -np.inf), out=total)
        return total / len(self.networks)

    def predict_columns(self, columns: Columns, rows: Indices | None = None) -> Floats:
        """Encode and predict block by block, so that memory does not grow with the encoded width."""
        rows = np.arange(len(next(iter(columns.values())))) if rows is None else rows
        output_count = self.networks[0].sizes[-1]
        block_size = max(_PREDICTION_BLOCK_VALUE_COUNT // self.encoder.feature_count, 2048)
        predicted = np.empty((len(rows), output_count) if output_count > 1 else len(rows))
        for start in range(0, len(rows), block_size):
            block = slice(start, start + block_size)
            predicted[block] = self.predict(self.encoder.transform(columns, rows[block]))
        return predicted


class TrainingData(NamedTuple):
    columns: Columns
    observed: Floats  # (row_count, output_count), in the units of the predictions
    weight: Floats | None  # for a rate, the exposure
    output: OutputName
    loss: LossName
    exposure: Floats | None = None  # for a rate
    cyclic: Mapping[str, float] | None = None


class EnsembleSpec(NamedTuple):
    """The training rows of an ensemble, and one candidate per member."""

    rows: Indices
    candidates: Sequence[Candidate]
    seed_indices: Sequence[int] | None = None  # per member, into the trainer's seeds; by default its position
    stop_iterations: Sequence[int] | None = None  # per member; a shorter training is a prefix of the full one


class _PreparedEnsemble(NamedTuple):
    encoder: TableEncoder
    candidates: Sequence[Candidate]
    jobs: list[Job]
    mean_rate: float
    is_nonnegative: tuple[bool, ...]


@dataclass(frozen=True)
class EnsembleTrainer:
    """Trains ensembles on subsets of `data`, each with an encoder fitted on that subset alone."""

    data: TrainingData
    seed: int
    execution: ExecutionOptions

    def train(self, specs: Iterable[EnsembleSpec], label: str) -> Iterator[Ensemble]:
        """Yield one ensemble per spec; `label` is the caption of the progress bar."""
        batch: list[_PreparedEnsemble] = []
        for spec in specs:
            batch.append(self._prepare_jobs(spec))
            if (
                sum(len(prepared.jobs[0].fold.X) * prepared.encoder.feature_count for prepared in batch)
                >= _TRAINING_BATCH_VALUE_COUNT
            ):
                yield from self._train_batch(batch, label)
                batch = []
        if batch:
            yield from self._train_batch(batch, label)

    def _prepare_jobs(self, spec: EnsembleSpec) -> _PreparedEnsemble:
        columns, observed, weight, output, loss, exposure, cyclic = self.data
        encoder = fit_encoder(columns, spec.rows, observed if output == "linear" else None)
        encoder = encoder.add_cycles(columns, spec.rows, cyclic or {})
        if any(candidate.is_binned for candidate in spec.candidates):
            # The limit depends on the whole table's size, so that selection scores the bins that the final model gets.
            max_bin_count = min(_MAX_TOTAL_BIN_COUNT, _MAX_BIN_VALUE_COUNT // len(observed))
            encoder = encoder.add_bins(columns, spec.rows, max_bin_count)
        y, weight = observed[spec.rows], None if weight is None else weight[spec.rows]
        # The reciprocal of Kish's effective sample size.
        penalty_scale = 1 / len(y) if weight is None else float(np.square(weight / weight.sum()).sum())
        mean_rate = 1.0
        if output == "exp":
            # A rate weighted by its exposure has the gradient of a count with an offset. Catches are overdispersed,
            # so the penalties grow with the dispersion.
            mean_rate = float(np.average(y[:, 0], weights=weight)) or 1.0
            y = y / mean_rate
            penalty_scale *= float(np.average(np.square(y[:, 0] - 1), weights=weight))
        X, target = encoder.transform(columns, spec.rows), TargetArrays(y, weight)
        loss_parameter = None
        if output == "exp" and loss != "poisson":
            exposure = np.ones(len(y)) if exposure is None else exposure[spec.rows]
            target, loss_parameter, penalty_scale = prepare_likelihood(
                loss,
                _drop_bins(encoder, X),
                observed[spec.rows, 0],
                exposure,
                np.ones(len(y)) if weight is None else weight / exposure,
                mean_rate,
                self.execution.backend,
            )
        if output == "exp":
            penalty_scale *= _LOG_LINK_PENALTY_FACTOR
        folds = {
            is_binned: Fold(X if is_binned else _drop_bins(encoder, X), scale_target=output == "linear")
            for is_binned in {candidate.is_binned for candidate in spec.candidates}
        }
        seed_indices = list(spec.seed_indices or range(len(spec.candidates)))
        seeds = np.random.SeedSequence(self.seed).generate_state(max(seed_indices) + 1)[seed_indices].tolist()
        settings = {
            candidate: replace(
                candidate.build_setting(output, loss, penalty_scale, len(y)), loss_parameter=loss_parameter
            )
            for candidate in {*spec.candidates}
        }
        jobs = [
            Job(folds[candidate.is_binned], target, settings[candidate], seed)
            for candidate, seed in zip(spec.candidates, seeds, strict=True)
        ]
        if spec.stop_iterations is not None:
            jobs = [
                job._replace(setting=replace(job.setting, epochs=min(stop, job.setting.epochs)))
                for job, stop in zip(jobs, spec.stop_iterations, strict=True)
            ]
        is_nonnegative = (y >= 0).all(axis=0) & (output == "linear")  # other outputs are never negative
        flags = tuple(is_nonnegative.tolist()) if is_nonnegative.any() else ()
        return _PreparedEnsemble(encoder, spec.candidates, jobs, mean_rate, flags)

    def _train_batch(self, batch: list[_PreparedEnsemble], label: str) -> Iterator[Ensemble]:
        runs = iter(run_jobs([job for prepared in batch for job in prepared.jobs], self.execution, label))
        for encoder, candidates, _, mean_rate, is_nonnegative in batch:
            networks = [_build_member(encoder, next(runs)) for _ in candidates]
            for network in networks:
                network.biases[-1][:] += np.log(mean_rate)
            yield Ensemble(encoder, networks, list(candidates), is_nonnegative)


def _drop_bins(encoder: TableEncoder, X: Floats) -> Floats:
    return X if len(encoder.unbinned_indices) == encoder.feature_count else X.take(encoder.unbinned_indices, axis=1)


def _build_member(encoder: TableEncoder, run: Run) -> Network:
    """An unbinned network gets zero weights for the bins, so that all members read the same columns."""
    network = run.build_network()
    if network.sizes[0] == encoder.feature_count:
        return network
    weights = np.zeros((network.sizes[1], encoder.feature_count))
    weights[:, encoder.unbinned_indices] = network.weights[0]
    return _replace_input_weights(network, weights)


def remove_bin_weights(encoder: TableEncoder, network: Network) -> Network:
    """Return an unbinned member as it was trained: a network of the columns `encoder.unbinned_indices`."""
    return _replace_input_weights(network, network.weights[0][:, encoder.unbinned_indices])


def _replace_input_weights(network: Network, weights: Floats) -> Network:
    input_count = weights.shape[1]
    return Network.from_parts(
        replace(network.architecture, sizes=(input_count, *network.sizes[1:])),
        np.concatenate([weights.ravel(), network.parameters[network.weights[0].size :]]),
        network.scaling._replace(input_mean=np.zeros(input_count), input_scale=np.ones(input_count)),
        "numpy" if network.kernel == "numpy" else "auto",
    )
