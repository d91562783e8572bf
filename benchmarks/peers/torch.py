"""PyTorch in float64 on one thread: functional layers, and its fused optimisers."""

import torch
from torch.nn import functional

import xiphias as xi
from benchmarks.peers import TimedCall, flatten_parameters

torch.set_num_threads(1)

NAME = "PyTorch"
TIMED_ON_SUBSET = True
FUNCTIONS = {
    "sigmoid": torch.sigmoid_,
    "tanh": torch.tanh_,
    "relu": torch.relu_,
    "linear": lambda z: z,
    "exp": torch.exp_,
    "softmax": lambda z: z.softmax(1),
}


def supports_architecture(architecture):
    return True


def convert_parameters(net):
    return [
        torch.tensor(part, requires_grad=True) for pair in zip(net.weights, net.biases, strict=True) for part in pair
    ]


def convert_result(tensors):
    return flatten_parameters([[tensor.detach() for tensor in tensors]])


def compute_logits(architecture, tensors, X):
    for index in range(0, len(tensors), 2):
        X = functional.linear(FUNCTIONS[architecture.activation](X) if index else X, *tensors[index : index + 2])
    return X


def compute_loss(architecture, tensors, X, y):
    z = compute_logits(architecture, tensors, X)
    if architecture.loss == "squared":
        return functional.mse_loss(FUNCTIONS[architecture.output](z), y, reduction="sum") / (2 * len(X))
    if architecture.output == "softmax":
        return functional.cross_entropy(z, y)
    loss_function = (
        functional.poisson_nll_loss if architecture.loss == "poisson" else functional.binary_cross_entropy_with_logits
    )
    return loss_function(z, y, reduction="sum") / len(X)


def prepare_prediction(net, X):
    architecture, tensors, blocks = net.architecture, convert_parameters(net), torch.from_numpy(X).split(4096)

    @torch.inference_mode()
    def run():
        return torch.cat(
            [FUNCTIONS[architecture.output](compute_logits(architecture, tensors, block)) for block in blocks]
        )

    return TimedCall(run, torch.Tensor.numpy)


def prepare_gradient(net, X, y):
    tensors, X, y = convert_parameters(net), torch.from_numpy(X), torch.from_numpy(y)
    return TimedCall(
        lambda: torch.autograd.grad(compute_loss(net.architecture, tensors, X, y), tensors), convert_result
    )


def prepare_training(net, X, y, optimizer, epochs):
    batches = list(zip(*(torch.from_numpy(array).split(optimizer.batch_size) for array in (X, y)), strict=True))
    optimizer_class = torch.optim.Adam if isinstance(optimizer, xi.Adam) else torch.optim.SGD

    def run():
        tensors = convert_parameters(net)
        torch_optimizer = optimizer_class(tensors, optimizer.rate, fused=True)
        for batch in batches * epochs:
            torch_optimizer.zero_grad()
            compute_loss(net.architecture, tensors, *batch).backward()
            torch_optimizer.step()
        return tensors

    return TimedCall(run, convert_result)
