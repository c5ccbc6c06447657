"""Arrays in which a few rows are far too large or small, and what ops should make of them.

Scaling a row by a power of two scales these ops' results exactly, so PyTorch on the plain rows in
float64 is an oracle.
"""

import numpy as np
import torch


def _layer_norm(x, axis):
    return (x - x.mean(axis, keepdim=True)) / x.std(axis, correction=0, keepdim=True)


# The op's attrs, its oracle, and the power of a row's scale that its value takes.
OPS = {
    "mean": ({"keepdims": True}, lambda x, axis: x.mean(axis, keepdim=True), 1),
    "std": ({"keepdims": True}, lambda x, axis: x.std(axis, correction=0, keepdim=True), 1),
    "vector_norm": ({"keepdims": True}, lambda x, axis: x.norm(dim=axis, keepdim=True), 1),
    "l2_normalize": ({}, lambda x, axis: x / x.norm(dim=axis, keepdim=True), 0),
    "rms_norm": ({"eps": 0}, lambda x, axis: x / (x * x).mean(axis, keepdim=True).sqrt(), 0),
    "layer_norm": ({"eps": 0}, _layer_norm, 0),
}


def check_extreme_rows(name, vjp, shape, axis, dtype="float32"):
    """`vjp(x, **attrs)` gives the value, and a function from its cotangent to the gradient."""
    attrs, oracle, degree = OPS[name]
    random, limits = np.random.default_rng(shape), np.finfo(dtype)
    plain = random.uniform(0.5, 1, shape).astype(dtype)
    powers = np.zeros(plain.sum(axis, keepdims=True).shape, int)
    powers.flat[0] = limits.minexp + 30
    powers.flat[-1] = limits.maxexp - (1 if name == "mean" else 20)
    value, pullback = vjp(np.ldexp(plain, powers), axis=axis, **attrs)
    cotangent = random.uniform(-1, 1, value.shape).astype(dtype)

    x = torch.tensor(plain, dtype=torch.float64, requires_grad=True)
    expected = oracle(x, axis)
    expected.backward(torch.tensor(cotangent, dtype=torch.float64))
    for found, wanted, power in (
        (value, expected.detach().numpy(), degree),
        (pullback(cotangent), x.grad.numpy(), degree - 1),
    ):
        unscaled = np.ldexp(np.float64(found), -power * powers)
        np.testing.assert_allclose(unscaled, wanted, 0, 32 * limits.eps * np.abs(wanted).max())
