"""No route to a half-precision gradient reads a result that has been rounded."""

import jax
import numpy as np
import pytest
import torch

from opsmith import ops

IDS = np.int32([0, 0, 0])
# A function, its input and its cotangent. In float16, the result has overflowed or underflowed.
CASES = {
    "exp": (ops.exp, [12, 13, 1], [2**-10] * 3),
    "softmax": (ops.softmax, [0, -18, -20], [0, 4096, 0]),
    "by segment": (lambda x: ops.unsorted_segment_softmax(x, IDS, 1), [0, -18, -20], [0, 4096, 0]),
}


def by_autograd(function, x, cotangent, **options):
    x = torch.tensor(x, requires_grad=True)
    return torch.autograd.grad(function(x), x, torch.tensor(cotangent), **options)[0].detach()


ROUTES = {
    "autograd": by_autograd,
    "create_graph": lambda *arguments: by_autograd(*arguments, create_graph=True),
    "torch.func": lambda f, x, g: torch.func.vjp(f, torch.tensor(x))[1](torch.tensor(g))[0],
    "jax": lambda f, x, g: jax.vjp(f, jax.numpy.asarray(x))[1](jax.numpy.asarray(g))[0],
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("case", CASES)
def test_the_gradient_is_float32s_rounded(case, route):
    function, x, cotangent = CASES[case]
    native = torch.exp if case == "exp" else lambda x: x.softmax(0)
    expected = by_autograd(native, np.float64(x), np.float64(cotangent))
    found = np.asarray(ROUTES[route](function, np.float16(x), np.float16(cotangent)))
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, expected, rtol=2**-10, atol=2**-24)
