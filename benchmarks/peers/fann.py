"""FANN's double build through ctypes, with its exact sigmoid. Its loops over rows run in C."""

import ctypes
import ctypes.util
import weakref
from ctypes import c_double, c_float, c_int, c_uint, c_void_p

import numpy as np

import xiphias as xi
from benchmarks.peers import TimedCall, flatten_parameters

NAME = "FANN"
TIMED_ON_SUBSET = False
LIBRARY = ctypes.util.find_library("doublefann")
FUNCTIONS = {"linear": (0, 1.0), "sigmoid": (3, 0.5), "tanh": (5, 1.0)}  # FANN's enum value and steepness
CONNECTION = np.dtype([("from", np.uint32), ("to", np.uint32), ("weight", np.float64)])
INCREMENTAL, BATCH = 0, 1


class TrainData(ctypes.Structure):
    _fields_ = (
        ("error", c_void_p * 3),
        ("sizes", c_uint * 3),
        ("input", ctypes.POINTER(c_void_p)),
        ("output", ctypes.POINTER(c_void_p)),
    )


if LIBRARY:
    fann = ctypes.CDLL(LIBRARY)
    fann.fann_create_standard_array.restype = c_void_p
    fann.fann_create_train.restype = ctypes.POINTER(TrainData)
    fann.fann_test_data.restype = c_float


def supports_architecture(architecture):
    # fann_set_weight_array takes time quadratic in the number of weights.
    is_supported = {architecture.activation, architecture.output} <= FUNCTIONS.keys() and architecture.loss == "squared"
    return bool(LIBRARY) and is_supported and architecture.output != "tanh" and architecture.parameter_count < 30_000


class FannNetwork:
    """A FANN network with a xiphias network's weights, and its data."""

    def __init__(self, net, X, y, algorithm=INCREMENTAL, rate=0.0):
        sizes = net.sizes
        self.net = net
        self.handle = c_void_p(fann.fann_create_standard_array(len(sizes), (c_uint * len(sizes))(*sizes)))
        for layer_kind, name in (("hidden", net.architecture.activation), ("output", net.architecture.output)):
            getattr(fann, f"fann_set_activation_function_{layer_kind}")(self.handle, FUNCTIONS[name][0])
            getattr(fann, f"fann_set_activation_steepness_{layer_kind}")(self.handle, c_double(FUNCTIONS[name][1]))
        fann.fann_set_train_error_function(self.handle, c_int(0))
        fann.fann_set_training_algorithm(self.handle, algorithm)
        fann.fann_set_learning_rate(self.handle, c_float(rate))
        connections = self.get_connections()
        connections["weight"] = flatten_parameters(
            [[np.c_[w, b]] for w, b in zip(net.weights, net.biases, strict=True)]
        )
        fann.fann_set_weight_array(self.handle, connections.ctypes, len(connections))
        self.data = fann.fann_create_train(len(X), X.shape[1], y.shape[1])
        for rows, array in ((self.data.contents.input, X), (self.data.contents.output, y)):
            ctypes.memmove(rows[0], array.tobytes(), array.nbytes)
        weakref.finalize(self, fann.fann_destroy, self.handle)
        weakref.finalize(self, fann.fann_destroy_train, self.data)

    def get_connections(self):
        connections = np.empty(len(self.net.parameters), CONNECTION)
        fann.fann_get_connection_array(self.handle, connections.ctypes)
        return connections

    def get_parameters(self, _=None):
        ends = np.cumsum([w.size + len(w) for w in self.net.weights])
        parts = np.split(self.get_connections()["weight"], ends[:-1])
        layers = [part.reshape(len(w), -1) for part, w in zip(parts, self.net.weights, strict=True)]
        return flatten_parameters([(layer[:, :-1], layer[:, -1]) for layer in layers])

    def run_epochs(self, epochs):
        for _ in range(epochs):
            fann.fann_train_epoch(self.handle, self.data)


def prepare_prediction(net, X):
    """FANN's only C loop over rows returns the mean squared error, so that error verifies its predictions."""
    expected = net.predict(X).reshape(len(X), -1)
    fann_network = FannNetwork(net, X, expected)
    return TimedCall(
        lambda: fann.fann_test_data(fann_network.handle, fann_network.data), lambda error: expected + np.sqrt(error)
    )


def prepare_gradient(net, X, y):
    rate, initial_parameters = 2.0**-12, net.parameters.copy()
    fann_network = FannNetwork(net, X, y, BATCH, rate)
    return TimedCall(
        lambda: fann_network.run_epochs(1), lambda _: (initial_parameters - fann_network.get_parameters()) / rate
    )


def prepare_training(net, X, y, optimizer, epochs):
    if not isinstance(optimizer, xi.Backprop) or optimizer.batch_size != 1:
        return None
    fann_network = FannNetwork(net, X, y, INCREMENTAL, optimizer.rate)
    return TimedCall(lambda: fann_network.run_epochs(epochs), fann_network.get_parameters)
