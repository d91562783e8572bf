"""The hyperparameter settings that model selection chooses from."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xiphias.architecture import ActivationName, OutputName, parse_hidden_sizes
from xiphias.losses import LOSSES, LossName
from xiphias.optimizers import LBFGS, Adam
from xiphias.sweeps import Setting

_WIDE_LAYER_SIZE = 32
_BINNED_LAYERS = (16, 16)
_MIN_BINNED_ROW_COUNT = 200
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE, _BATCHES_PER_EPOCH = 64, 512, 128
_FULL_EPOCHS_ROW_COUNT, _MIN_EPOCH_FRACTION = 200_000, 0.5  # a larger table needs fewer passes

type HiddenSizes = int | Sequence[int] | None


class Candidate(NamedTuple):
    """One hyperparameter setting. Penalties apply to the summed loss, so they weaken as rows are added."""

    hidden: tuple[int, ...]
    decay: tuple[float, float]  # of the weights into hidden layers, and into the output layer
    sparsity: float
    iterations: int  # of L-BFGS, or epochs of Adam
    is_binned: bool = False  # whether the network reads the piecewise-linear columns too
    rate: float | None = None  # Adam's initial learning rate; None selects L-BFGS

    def scale_penalties(self, factor: float) -> Self:
        return self._replace(decay=(factor * self.decay[0], factor * self.decay[1]), sparsity=factor * self.sparsity)

    def build_setting(self, output: OutputName, loss: LossName, penalty_scale: float, row_count: int) -> Setting:
        """Return the training setting; `penalty_scale` converts penalties from the summed loss to the mean loss."""
        # Near a probability of 0.5, a logit changes twice as fast as the standardised target.
        output_decay = self.decay[1] * (4 if output == "linear" else 1)
        decay = tuple(penalty_scale * value for value in (*[self.decay[0]] * len(self.hidden), output_decay))
        sparsity = penalty_scale * self.sparsity
        if self.rate is None:
            return Setting(self.hidden, LBFGS(), self.iterations, decay, sparsity, "tanh", output, loss)
        optimizer = Adam(self.rate, min(max(row_count // _BATCHES_PER_EPOCH, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE))
        activation: ActivationName = "tanh" if output == "exp" else "relu"  # tanh bounds the exponent
        drops = self.iterations // 2, 3 * self.iterations // 4
        return Setting(
            self.hidden, optimizer, self.iterations, decay, sparsity, activation, output, loss, rate_drops=drops
        )


CLEAR_RELATION_CANDIDATE = Candidate((_WIDE_LAYER_SIZE,), (1.0, 0.3), 1.0, 80)
LINEAR_CANDIDATE = Candidate((), (0.1, 0.1), 0.0, 40)
BASELINE_CANDIDATE = Candidate((), (3000.0, 3000.0), 0.0, 10)  # predicts almost a constant
DEFAULT_CANDIDATES = (
    Candidate((_WIDE_LAYER_SIZE,), (0.3, 0.03), 0.3, 150),  # high signal-to-noise ratio
    CLEAR_RELATION_CANDIDATE,
    Candidate((16,), (0.1, 10.0), 1.5, 80),
    Candidate((16,), (0.1, 10.0), 3.0, 60),
    Candidate((_WIDE_LAYER_SIZE,), (0.3, 0.2), 12.0, 80),  # nonlinear in a few inputs among many
    # The sparsity penalty acts on each bin, so these keep a few thresholds per input, as trees do.
    Candidate(_BINNED_LAYERS, (0.075, 0.02), 0.3, 100, True),
    Candidate(_BINNED_LAYERS, (0.06, 0.015), 0.25, 60, True, 0.02),
    Candidate(_BINNED_LAYERS, (0.75, 0.75), 3.0, 30, True, 0.03),
    Candidate(_BINNED_LAYERS, (2.0, 2.0), 8.0, 40, True, 0.03),
    Candidate(_BINNED_LAYERS, (5.0, 5.0), 20.0, 24, True, 0.03),
    LINEAR_CANDIDATE,
    Candidate((), (30.0, 30.0), 5.0, 20),
    BASELINE_CANDIDATE,
)


def build_candidates(hidden: HiddenSizes = None, output_count: int = 1) -> list[Candidate]:
    """Return the candidates, with the baseline last. With `hidden`, all have those layers and none is binned."""
    if hidden is None:
        # The widest layers would be a bottleneck for many classes, so they grow with them.
        width = min(max(4 * output_count, _WIDE_LAYER_SIZE), 4 * _WIDE_LAYER_SIZE)
        layers_by_default = {(_WIDE_LAYER_SIZE,): (width,), _BINNED_LAYERS: (width // 2, width // 2)}
        return [
            candidate._replace(hidden=layers_by_default.get(candidate.hidden, candidate.hidden))
            for candidate in DEFAULT_CANDIDATES
        ]
    layers = parse_hidden_sizes(hidden)
    return [
        candidate._replace(hidden=layers)
        for candidate in DEFAULT_CANDIDATES
        if (bool(candidate.hidden) == bool(layers) and not candidate.is_binned) or candidate is BASELINE_CANDIDATE
    ]


def adapt_candidates(candidates: Sequence[Candidate], loss: LossName, row_count: int) -> list[Candidate]:
    """Keep the binned candidates that suit `loss` and a table of `row_count` rows, and set their epochs."""
    binned = [candidate for candidate in candidates if candidate.is_binned and row_count >= _MIN_BINNED_ROW_COUNT]
    # Cross-entropy needs stronger penalties than the squared error of a standardised target.
    binned = binned[-3:] if LOSSES[loss].is_classification else binned[:3]
    fraction = min(max(_FULL_EPOCHS_ROW_COUNT / row_count, _MIN_EPOCH_FRACTION), 1.0)
    return [
        candidate._replace(iterations=round(fraction * candidate.iterations)) if candidate.rate else candidate
        for candidate in candidates
        if not candidate.is_binned or candidate in binned
    ]
