"""Consistency of the activation, loss and optimiser records with the types and formats that name them."""

from dataclasses import fields
from typing import get_args

import pytest

import xiphias as xi
from xiphias.architecture import ACTIVATIONS, OUTPUTS, ActivationName, OutputName
from xiphias.losses import LOSSES, LossName
from xiphias.optimizers import OPTIMIZERS, deserialize_optimizer, serialize_optimizer


@pytest.mark.parametrize(
    ("alias", "records"), [(ActivationName, ACTIVATIONS), (OutputName, OUTPUTS), (LossName, LOSSES)]
)
def test_literal_alias_lists_every_record(alias, records):
    assert get_args(alias.__value__) == tuple(records)


@pytest.mark.parametrize("optimizer_class", OPTIMIZERS.values())
def test_optimizer_is_exported_and_stores_every_field(optimizer_class):
    assert getattr(xi, optimizer_class.__name__) is optimizer_class
    assert set(optimizer_class.stored_keys) == {field.name for field in fields(optimizer_class)}
    assert deserialize_optimizer(serialize_optimizer(optimizer_class())) == optimizer_class()
