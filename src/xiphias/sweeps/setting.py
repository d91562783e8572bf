"""The hyperparameters of one training run, and their JSON form."""

from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from xiphias.architecture import OUTPUTS, ActivationName, Architecture, OutputName
from xiphias.engine.protocol import TrainingOptions
from xiphias.errors import InputError, check_choice, check_integer, check_nonnegative_float
from xiphias.losses import LossName
from xiphias.network.training import validate_training_options
from xiphias.optimizers import (
    SCG,
    MiniBatchOptimizer,
    Optimizer,
    check_optimizer,
    deserialize_optimizer,
    serialize_optimizer,
)

DEFAULT_VALIDATION_FRACTION = 0.2


@dataclass(frozen=True)
class Setting:
    """The hyperparameters of a run: everything that defines it except its data and seed.

    The field names are the keys of a grid. Values are validated on construction.

    Parameters
    ----------
    hidden : tuple of int, default (8,)
        Neurons in each hidden layer; `()` means no hidden layer.
    optimizer : Optimizer, default SCG()
        Training algorithm, with its learning rate and batch size where it has them.
    epochs : int, default 200
        Passes over the training rows, or iterations of a full-batch optimiser.
    decay : float or tuple of float, default 0.0
        L2 penalty on the weights: one value, or one per layer of weights.
    sparsity : float, default 0.0
        Penalty that drives all weights of an input towards zero.
    activation : ActivationName, default "sigmoid"
        Activation of the hidden layers, as in `Network`.
    output : OutputName, default "sigmoid"
        Activation of the output layer, as in `Network`.
    loss : LossName, default "squared"
        Training loss, as in `Network`.
    bias : bool, default True
        Whether each neuron has a bias.
    init_scale : float or None, default None
        Standard deviation of the initial weights. None scales it to each layer's input count.
    patience : int or None, default None
        Stop after this many epochs without a lower validation loss, and keep the best parameters. None disables
        early stopping.
    validation : float or None, default None
        The fraction of a fold's training rows that early stopping validates on, between 0 and 1; by default 0.2.
        It is ignored without `patience`, and for a fold that has its own validation rows.
    rate_drops : tuple of int, default ()
        Epoch counts after each of which a mini-batch optimiser's learning rate is divided by 3. It is not a grid key.
    loss_parameter : float or None, default None
        Size k of the negative binomial loss, or power p of the Tweedie loss, as in `Network`.
    """

    hidden: tuple[int, ...] = (8,)
    optimizer: Optimizer = field(default_factory=SCG)
    epochs: int = 200
    decay: float | tuple[float, ...] = 0.0
    sparsity: float = 0.0
    activation: ActivationName = "sigmoid"
    output: OutputName = "sigmoid"
    loss: LossName = "squared"
    bias: bool = True
    init_scale: float | None = None
    patience: int | None = None
    validation: float | None = None
    rate_drops: tuple[int, ...] = ()
    loss_parameter: float | None = None

    def __post_init__(self) -> None:
        """Validate the fields, and convert them to canonical types."""
        check_choice("output", self.output, OUTPUTS)
        # The data's dimensions are not known yet, so validate with the smallest that the output allows.
        architecture = self.build_architecture(1, 2 if OUTPUTS[self.output].is_multiclass else 1)
        check_optimizer(self.optimizer)
        options = self.build_training_options(architecture)
        decay = options.penalty.decay
        fraction = DEFAULT_VALIDATION_FRACTION if self.validation is None else self.validation
        if not isinstance(fraction, Real) or not 0 < fraction < 1:
            raise InputError(
                f"validation must be a fraction of the training rows, between 0 and 1, not {fraction!r:.60}. "
                f"Try {DEFAULT_VALIDATION_FRACTION}."
            )
        if self.rate_drops and not isinstance(self.optimizer, MiniBatchOptimizer):
            raise InputError(
                f"rate_drops={self.rate_drops!r} needs a learning rate, and {self.optimizer} has none. Use xi.Adam()."
            )
        # Equal settings must serialise identically, or their run keys would differ.
        canonical_values = {
            "hidden": architecture.sizes[1:-1],
            "epochs": options.epochs,
            "decay": decay if len(set(decay)) > 1 else decay[0],
            "sparsity": options.penalty.sparsity,
            "bias": architecture.bias,
            "init_scale": None if self.init_scale is None else check_nonnegative_float("init_scale", self.init_scale),
            "patience": options.patience,
            "validation": None if options.patience is None else float(fraction),
            "loss_parameter": architecture.loss_parameter,
            "rate_drops": tuple(sorted(check_integer("Each epoch in rate_drops", epoch) for epoch in self.rate_drops)),
        }
        for name, value in canonical_values.items():
            object.__setattr__(self, name, value)

    def build_architecture(self, input_count: int, output_count: int) -> Architecture:
        """Build this setting's architecture for the given data dimensions.

        Parameters
        ----------
        input_count, output_count : int
            Columns of X and of y.

        Returns
        -------
        Architecture
        """
        return Architecture(
            (input_count, *self.hidden, output_count),
            self.activation,
            self.output,
            self.loss,
            self.bias,
            self.loss_parameter,
        )

    def build_training_options(self, architecture: Architecture) -> TrainingOptions:
        """Build the engine's training options.

        Parameters
        ----------
        architecture : Architecture
            The result of `build_architecture`; `decay` is expanded to its depth.

        Returns
        -------
        TrainingOptions
        """
        return validate_training_options(
            architecture, self.optimizer, self.epochs, self.decay, self.sparsity, self.patience, True
        )

    def get_values(self) -> dict[str, Any]:
        """Return the values by grid key."""
        # Literal keys: run keys hash them, so changing one would retrain every stored run.
        return {
            "hidden": self.hidden,
            "optimizer": self.optimizer,
            "epochs": self.epochs,
            "decay": self.decay,
            "sparsity": self.sparsity,
            "activation": self.activation,
            "output": self.output,
            "loss": self.loss,
            "bias": self.bias,
            "init_scale": self.init_scale,
            "patience": self.patience,
            "validation": self.validation,
            "loss_parameter": self.loss_parameter,
        }

    def to_json(self) -> dict[str, Any]:
        """Return the JSON-serialisable record that the store keeps."""
        record = self.get_values() | {"optimizer": serialize_optimizer(self.optimizer)}
        if self.patience is None:  # so that the run keys of format version 1 stay valid
            del record["patience"], record["validation"]
        if self.loss_parameter is None:
            del record["loss_parameter"]
        return record | ({"rate_drops": self.rate_drops} if self.rate_drops else {})

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Setting:
        """Build a setting from its stored record.

        Parameters
        ----------
        record : dict
            The result of `to_json`.

        Returns
        -------
        Setting
        """
        return cls(
            hidden=record["hidden"],
            optimizer=deserialize_optimizer(record["optimizer"]),
            epochs=record["epochs"],
            decay=record["decay"],
            sparsity=record["sparsity"],
            activation=record["activation"],
            output=record["output"],
            loss=record["loss"],
            bias=record["bias"],
            init_scale=record["init_scale"],
            patience=record.get("patience"),
            validation=record.get("validation"),
            loss_parameter=record.get("loss_parameter"),
            rate_drops=record.get("rate_drops", ()),
        )


SETTING_NAMES = tuple(setting_field.name for setting_field in fields(Setting) if setting_field.name != "rate_drops")
