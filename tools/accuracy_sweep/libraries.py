"""Each library's value of a case, followed by its gradients. Nothing, if it lacks the op."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from accuracy_sweep.case import Array, Case
from opsmith import ops

Library = Callable[[Case, Sequence[Array]], Sequence[Array]]
Function = Callable[..., Any]


def with_opsmith(case: Case, inputs: Sequence[Array]) -> Sequence[Array]:
    value, pullback = getattr(ops, case.op).vjp(*inputs, **case.attrs)
    return value, *pullback(np.ones_like(value))


def with_scipy(case: Case, inputs: Sequence[Array]) -> Sequence[Array]:
    if case.op == "polygamma":
        return [special.polygamma(case.attrs["n"], *inputs).astype(inputs[0].dtype)]
    function = getattr(special, case.op, None)
    return [function(*inputs)] if function else []


def torch_equivalent(op: str) -> Function | None:
    """PyTorch's function for an op, taking that op's arguments."""
    import torch
    from torch.nn import functional

    different: dict[str, Function] = {
        "clip": torch.clamp,
        "sign": torch.sgn,
        "fma": lambda a, b, c: torch.addcmul(c, a, b),
        "log_sigmoid": functional.logsigmoid,
        # By default it returns x itself above 20, which is right only in float32.
        "softplus": partial(functional.softplus, threshold=40),
        "polygamma": lambda x, n: torch.polygamma(n, x),
        "gelu": lambda x, approximate=False: functional.gelu(
            x, approximate="tanh" if approximate else "none"
        ),
        "swiglu": lambda a, b: functional.silu(a) * b,
        "geglu": lambda a, b: functional.gelu(a) * b,
        "huber_loss": partial(functional.huber_loss, reduction="none"),
        "sigmoid_cross_entropy": partial(
            functional.binary_cross_entropy_with_logits, reduction="none"
        ),
        "poisson_nll": partial(functional.poisson_nll_loss, reduction="none"),
        "gaussian_nll": partial(functional.gaussian_nll_loss, reduction="none"),
    }
    return different.get(op) or _first_named(op, torch.special, functional, torch)


def with_torch(case: Case, inputs: Sequence[Array]) -> Sequence[Array]:
    import torch

    function = torch_equivalent(case.op)
    if function is None:
        return []
    tensors = [torch.tensor(array, requires_grad=True) for array in inputs]
    value = function(*tensors, **case.attrs)
    gradients = torch.autograd.grad(value, tensors, torch.ones_like(value))
    return [result.numpy(force=True) for result in (value, *gradients)]


def with_jax(case: Case, inputs: Sequence[Array]) -> Sequence[Array]:
    import jax
    import jax.scipy.special

    different: dict[str, Function] = {
        "gelu": partial(jax.nn.gelu, approximate=False),
        "polygamma": lambda x, n: jax.scipy.special.polygamma(n, x),
        "softsign": jax.nn.soft_sign,
        "hardsigmoid": jax.nn.hard_sigmoid,
        "hardswish": jax.nn.hard_swish,
    }
    function = different.get(case.op) or _first_named(case.op, jax.nn, jax.scipy.special, jax.numpy)
    if function is None:
        return []
    with jax.enable_x64():
        value, pullback = jax.vjp(jax.jit(partial(function, **case.attrs)), *inputs)
        return [np.asarray(result) for result in (value, *pullback(jax.numpy.ones_like(value)))]


def _first_named(name: str, *modules: Any) -> Function | None:
    return next(filter(callable, (getattr(module, name, None) for module in modules)), None)


PEERS: dict[str, Library] = {"SciPy": with_scipy, "PyTorch": with_torch, "JAX": with_jax}
