"""PyTorch's function for each elementwise op that it has, taking that op's arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

Function = Callable[..., Any]

_DIFFERENT: dict[str, Function] = {
    "equal": torch.eq,
    "clip": torch.clamp,
    "fma": lambda a, b, c: torch.addcmul(c, a, b),
    "log_sigmoid": functional.logsigmoid,
    # By default it returns x itself above 20, which is right only in float32.
    "softplus": partial(functional.softplus, threshold=40),
    "polygamma": lambda x, n: torch.polygamma(n, x),
    "gelu": lambda x, approximate=False: functional.gelu(
        x, approximate="tanh" if approximate else "none"
    ),
    "huber_loss": partial(functional.huber_loss, reduction="none"),
    "sigmoid_cross_entropy": partial(functional.binary_cross_entropy_with_logits, reduction="none"),
    "poisson_nll": partial(functional.poisson_nll_loss, reduction="none"),
    "gaussian_nll": partial(functional.gaussian_nll_loss, reduction="none"),
}


def equivalent(op: str) -> Function | None:
    same_name = (getattr(module, op, None) for module in (torch.special, functional, torch))
    return _DIFFERENT.get(op) or next(filter(callable, same_name), None)
