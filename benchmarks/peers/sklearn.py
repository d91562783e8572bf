"""scikit-learn's MLP."""

import warnings

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

import xiphias as xi
from benchmarks.peers import TimedCall, flatten_parameters

NAME = "scikit-learn"
TIMED_ON_SUBSET = True
ACTIVATIONS = {"sigmoid": "logistic", "linear": "identity"}


def supports_architecture(architecture):
    if architecture.output == "softmax" and architecture.output_count == 2:  # it would use one sigmoid
        return False
    return architecture.loss == "cross_entropy" or architecture.output == "linear"


def convert_targets(net, y):
    if net.architecture.output == "softmax":
        return y.argmax(axis=1)
    return y.ravel() if y.shape[1] == 1 else y


def create_estimator(net, **options):
    architecture = net.architecture
    estimator_class = MLPRegressor if architecture.output == "linear" else MLPClassifier
    model = estimator_class(
        hidden_layer_sizes=architecture.sizes[1:-1],
        activation=ACTIVATIONS.get(architecture.activation, architecture.activation),
        alpha=0,
    )
    y = (
        np.eye(architecture.output_count + 1)[:, :-1]
        if architecture.output != "softmax"
        else np.eye(architecture.output_count)
    )
    with warnings.catch_warnings(action="ignore"):
        model.set_params(max_iter=1).fit(np.zeros((len(y), architecture.input_count)), convert_targets(net, y))
    return copy_weights(model, net).set_params(**options)


def copy_weights(model, net):
    model.coefs_, model.intercepts_ = [w.T.copy() for w in net.weights], [b.copy() for b in net.biases]
    return model


def prepare_prediction(net, X):
    model = create_estimator(net)
    if isinstance(model, MLPRegressor):
        return TimedCall(lambda: model.predict(X))
    return TimedCall(lambda: model.predict_proba(X), lambda out: out[:, -net.sizes[-1] :])


def prepare_gradient(net, X, y):
    """Call the private method that scikit-learn's own L-BFGS calls."""
    model, depth = create_estimator(net), net.architecture.depth

    def run():
        return model._backprop(X, y, None, [X] + [None] * depth, [None] * depth, [None] * depth, [None] * depth)

    return TimedCall(
        run, lambda gradients: flatten_parameters(zip((w.T for w in gradients[1]), gradients[2], strict=True))
    )


def prepare_training(net, X, y, optimizer, epochs):
    solver = "adam" if isinstance(optimizer, xi.Adam) else "sgd"
    options = {"learning_rate_init": optimizer.rate, "batch_size": optimizer.batch_size, "momentum": 0}
    options["epsilon"] = 5e-10  # added before the bias correction, so it matches 1e-8 in the first steps
    return prepare_fit(net, X, y, solver=solver, max_iter=epochs, n_iter_no_change=np.inf, shuffle=False, **options)


def prepare_fit(net, X, y, **options):
    model = create_estimator(net, warm_start=True, **options)
    target = convert_targets(net, y)

    def run():
        with warnings.catch_warnings(action="ignore"):
            return copy_weights(model, net).fit(X, target)

    return TimedCall(
        run, lambda model: flatten_parameters(zip((w.T for w in model.coefs_), model.intercepts_, strict=True))
    )


def prepare_lbfgs(net, X, y):
    """Return a function from an iteration count to a TimedCall."""
    return lambda iterations: prepare_fit(net, X, y, solver="lbfgs", max_iter=iterations, tol=0)
