"""The state of a network, and its conversion to and from the header and arrays of the network file."""

from typing import Any, NamedTuple, Self

import numpy as np

from xiphias._typing import Floats
from xiphias.architecture import Architecture
from xiphias.engine.protocol import OptimizerState, Scaling
from xiphias.optimizers import Optimizer, deserialize_optimizer, serialize_optimizer

FORMAT_VERSION = 1
_SCALING_KEYS = ("input_mean", "input_scale", "target_mean", "target_scale")  # in the field order of Scaling
_OPTIMIZER_STATE_KEYS = ("memory_numbers", "memory_vectors")  # in the field order of OptimizerState

type Record = tuple[dict[str, Any], dict[str, np.ndarray]]  # the JSON header and the arrays


class OptimizerCheckpoint(NamedTuple):
    """An optimiser's state, valid while the data, penalties and parameters hash to `fingerprint`."""

    optimizer: Optimizer
    fingerprint: str
    state: OptimizerState


class NetworkState(NamedTuple):
    """Everything that `Network.save` stores."""

    architecture: Architecture
    parameters: Floats
    scaling: Scaling | None  # None until the first train call fits it
    checkpoint: OptimizerCheckpoint | None = None
    columns: tuple[str, ...] | None = None  # the labels of X, if train was given a table
    target_columns: tuple[str, ...] | None = None  # likewise of y, if there are several outputs
    has_offset: bool = False  # whether the last train call had a non-zero offset

    def to_record(self) -> Record:
        """Return the header and the arrays. The keys are part of the file format: see docs/formats.md."""
        header: dict[str, Any] = {
            "architecture": {
                "sizes": self.architecture.sizes,
                "activation": self.architecture.activation,
                "output": self.architecture.output,
                "loss": self.architecture.loss,
                "bias": self.architecture.bias,
            }
        }
        if self.architecture.loss_parameter is not None:
            header["architecture"]["loss_parameter"] = self.architecture.loss_parameter
        arrays = {"parameters": self.parameters}
        if self.scaling:
            arrays.update(zip(_SCALING_KEYS, self.scaling, strict=True))
        if self.columns:
            header["columns"] = list(self.columns)
        if self.target_columns:
            header["target_columns"] = list(self.target_columns)
        if self.has_offset:
            header["has_offset"] = True
        if self.checkpoint:
            header["optimizer"] = serialize_optimizer(self.checkpoint.optimizer)
            header["fingerprint"] = self.checkpoint.fingerprint
            arrays.update(zip(_OPTIMIZER_STATE_KEYS, self.checkpoint.state, strict=True))
        return header, arrays

    @classmethod
    def from_record(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """Invert `to_record`, copying the arrays. Raise `KeyError` or `ValueError` for an inconsistent record."""

        def read_array(template: Floats, key: str) -> Floats:
            if arrays[key].shape != template.shape or not np.isfinite(arrays[key]).all():
                raise ValueError(f"the entry {key!r} must be finite and have shape {template.shape}")
            return np.array(arrays[key], np.float64, order="C")

        fields = header["architecture"]
        architecture = Architecture(
            sizes=fields["sizes"],
            activation=fields["activation"],
            output=fields["output"],
            loss=fields["loss"],
            bias=fields["bias"],
            loss_parameter=fields.get("loss_parameter"),
        )
        parameters = read_array(np.empty(architecture.parameter_count), "parameters")
        scaling = checkpoint = None
        if arrays.keys() & set(_SCALING_KEYS):
            scaling = Scaling(*map(read_array, Scaling.create_identity(architecture), _SCALING_KEYS, strict=True))
        if "optimizer" in header:
            optimizer = deserialize_optimizer(header["optimizer"])
            templates = OptimizerState.create_state(optimizer, len(parameters))
            optimizer_state = OptimizerState(*map(read_array, templates, _OPTIMIZER_STATE_KEYS, strict=True))
            checkpoint = OptimizerCheckpoint(optimizer, header["fingerprint"], optimizer_state)
        columns, target_columns = (tuple(header.get(key, ())) or None for key in ("columns", "target_columns"))
        return cls(
            architecture, parameters, scaling, checkpoint, columns, target_columns, bool(header.get("has_offset"))
        )
