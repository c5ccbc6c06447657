"""PyTorch's own checks of an op."""

import numpy as np
import torch
from framework_samples import assert_close, each_op, each_op_once, sample
from torch.autograd import gradcheck, gradgradcheck
from torch.utils._python_dispatch import TorchDispatchMode

from opsmith.bindings.torch.autograd import is_inexact
from opsmith.bindings.torch.operators import Request


def tensors_of(call):
    tensors = [torch.from_numpy(array) for array in call.arrays]
    for place in call.moving:
        tensors[place].requires_grad_()
    return tensors


def arrays_of(tensors):
    return [
        t.detach().float() if t.dtype is torch.bfloat16 else t.numpy(force=True) for t in tensors
    ]


def widened(arrays):
    return [a.astype(np.float32) if a.dtype.name == "bfloat16" else a for a in arrays]


@each_op
def test_values_and_gradients(name, dtype):
    call = sample(name, dtype)
    tensors = tensors_of(call)
    outputs = call(*tensors)
    if name != "eigh":  # Solvers choose different signs.
        assert_close(arrays_of(outputs), widened(call(*call.arrays)))
    if call.order and any(output.requires_grad for output in outputs):
        torch.manual_seed(0)
        function, moving = call.of_moving(tensors)
        both = {"fast_mode": True, "check_batched_grad": True}
        gradcheck(function, moving, check_forward_ad=True, check_batched_forward_grad=True, **both)
        if call.order == 2:
            gradgradcheck(function, moving, check_fwd_over_rev=True, **both)


class Operators(TorchDispatchMode):
    """Collects the calls that reach Opsmith's operators."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "opsmith":
            self.calls.append(args)
        return function(*args, **kwargs or {})


@each_op_once
def test_opcheck(name, dtype):
    call = sample(name, dtype)
    with torch.no_grad(), Operators() as seen:
        call(*map(torch.from_numpy, call.arrays))
    assert seen.calls or not hasattr(call.op, "kernels")
    for tensors, request, sizes in seen.calls:
        # The steps of an op whose definition gives its gradient have none of their own.
        moves = bool(Request(request, sizes, tensors[0].device).use.op.kernels.backward)
        leaves = [t.clone().requires_grad_(moves and is_inexact(t)) for t in tensors]
        torch.library.opcheck(torch.ops.opsmith.apply.default, (leaves, request, sizes))


@each_op_once
def test_compiled_as_one_graph(name, dtype):
    call = sample(name, dtype)
    op, group, attrs = call.op, call.op.signature.group, call.attrs

    def results(function):
        tensors = tensors_of(call)
        result = function(*group(tensors))
        outputs = [result] if op.signature.returns_one else result
        followed = [output for output in outputs if output.requires_grad]
        torch.autograd.backward(followed, [output.detach().cos() for output in followed])
        return arrays_of([*outputs, *(t.grad for t in tensors if t.grad is not None)])

    def eager(*inputs):
        return op(*inputs, **attrs)

    torch.compiler.reset()
    assert_close(results(torch.compile(eager, fullgraph=True, backend="aot_eager")), results(eager))


@each_op_once
def test_vmap_equals_a_loop(name, dtype):
    call = sample(name, dtype)
    tensors = [torch.from_numpy(array) for array in call.arrays]
    others = [t * 0.75 if place in call.moving else t for place, t in enumerate(tensors)]
    looped = map(torch.stack, zip(call(*tensors), call(*others), strict=True))
    batches = [torch.stack(pair, -1) for pair in zip(tensors, others, strict=True)]
    assert_close(arrays_of(torch.vmap(call.__call__, -1)(*batches)), arrays_of(looped))
