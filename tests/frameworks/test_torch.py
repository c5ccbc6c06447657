"""Ops on tensors, in eager mode. PyTorch's own ops give the expected values."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from opsmith import ops

IDS = torch.tensor([2, 0, 2, 1])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def assert_same(ours, theirs, *inputs):
    """Values and gradients."""
    got, expected = ours(*inputs), theirs(*inputs)
    cotangent = torch.randn_like(expected)
    assert_close(got, expected)
    assert_close(*(torch.autograd.grad(y, inputs, cotangent) for y in (got, expected)))


def segment_mean(data, ids, count):
    members = functional.one_hot(ids, count).T.to(data.dtype)
    return members @ data / members.sum(1, keepdim=True).clamp(min=1)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[:, ::2]])
def test_nothing_is_copied(view):
    """NumPy reports its buffers to tracemalloc, and PyTorch its own to the profiler."""
    x = view(leaf(100, 100))
    cotangent = torch.ones_like(x)
    torch.autograd.grad(ops.tanh(x), x, cotangent)
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        y = ops.tanh(x)
        torch.autograd.grad(y, x, cotangent, retain_graph=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert 2 * x.nbytes <= peak < 2.5 * x.nbytes  # The result and the gradient.
    assert not any(event.cpu_memory_usage > 0 for event in profile.events())
    assert {t.data_ptr() for t in y.grad_fn.saved_tensors} <= {x.data_ptr(), y.data_ptr()}


def test_an_input_can_still_be_resized():
    x = leaf(4)
    ops.tanh(x)
    x.untyped_storage().resize_(0)


def test_a_result_can_be_changed_in_place():
    assert_same(lambda x: ops.multiply(x, x).mul_(3), lambda x: 3 * x * x, leaf(4))


@pytest.mark.parametrize(
    "function",
    [lambda x: ops.multiply(x, x), lambda x: ops.unsorted_segment_max(x, IDS, 3)],
)
def test_changing_a_saved_tensor_raises(function):
    x = leaf(4).clone()
    y = function(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_out_counts_as_a_change():
    x, weight = torch.ones(4, dtype=torch.float64), leaf(4)
    y = x * weight
    assert ops.tanh(x, out=x) is x
    assert_close(x, torch.ones_like(x).tanh())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_out_may_overlap_an_input():
    x = torch.arange(5.0, dtype=torch.float64)
    expected = x[:4].tanh()
    ops.tanh(x[:4], out=x[1:])
    assert_close(x[1:], expected)


def test_out_raises_while_recording():
    with pytest.raises(TypeError, match="tanh: out= cannot be used while a gradient"):
        ops.tanh(leaf(4), out=torch.empty(4, dtype=torch.float64))


def test_backward_frees_what_was_saved():
    x = leaf(4).clone()
    y, alive = ops.multiply(x, x), weakref.ref(x)
    del x
    y.sum().backward()
    assert alive() is None
    with pytest.raises(RuntimeError, match="a second time"):
        y.sum().backward()


def test_a_repeated_call_keeps_no_tensor():
    x = leaf(4, 2)
    y = ops.unsorted_segment_max(x, IDS, 3)
    y.sum().backward()
    alive = weakref.ref(x), weakref.ref(y)
    del x, y
    gc.collect()
    assert [reference() for reference in alive] == [None, None]


def test_third_order():
    def third(function, x):
        y = function(x)
        for _ in range(3):
            (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return y

    x = leaf(4)
    assert_close(third(ops.tanh, x), third(torch.tanh, x))


def test_forward_mode():
    x, weight, tangent = (leaf(3, 4).detach() for _ in range(3))
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, tangent)
        got = forward_ad.unpack_dual(ops.multiply(ops.tanh(dual), weight))
        assert_close(got, forward_ad.unpack_dual(dual.tanh() * weight))


def test_checkpointing():
    def ours(x):
        return checkpoint(
            lambda x: ops.unsorted_segment_mean(ops.tanh(x), IDS, 3), x, use_reentrant=False
        )

    assert_same(ours, lambda x: segment_mean(x.tanh(), IDS, 3), leaf(4, 2))


def test_a_hook_may_change_the_layout_of_what_is_saved():
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.T.contiguous(), lambda t: t.T):
        assert_same(ops.multiply, torch.mul, leaf(3, 4), leaf(3, 4))


def test_a_lazy_conjugate_is_seen():
    z = leaf(4, dtype=torch.complex128)
    assert_same(lambda z: ops.divide(z.conj(), z).conj(), lambda z: (z.conj() / z).conj(), z)
    assert_same(lambda z: ops.tanh(z.conj().imag), lambda z: z.conj().imag.tanh(), z)


def test_modes_decide_what_is_recorded():
    x = leaf(4)
    assert ops.tanh(x).requires_grad
    with torch.no_grad():
        assert not ops.tanh(x).requires_grad
    with torch.inference_mode():
        assert_close(ops.tanh(x), x.tanh())
    assert not ops.tanh(x.detach()).requires_grad


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_are_rounded_once(dtype):
    a, b = leaf(50, dtype=dtype), leaf(50, dtype=dtype)
    y, wide = ops.swiglu(a, b), functional.silu(a.double()) * b.double()
    assert_close(y, wide.to(dtype), rtol=0, atol=0)
    assert_close(*(torch.autograd.grad(v.sum(), (a, b)) for v in (y, wide)), rtol=0, atol=0)


def test_autocast_keeps_halves_but_widens_reductions():
    x, weight = leaf(4, 8, dtype=torch.float32), leaf(8, 3, dtype=torch.float32)
    assert ops.matmul(x, weight).dtype == torch.float32
    with torch.autocast("cpu", torch.bfloat16):
        logits = ops.matmul(x, weight)
        assert ops.swiglu(logits, logits).dtype == logits.dtype == torch.bfloat16
        losses = ops.sparse_softmax_cross_entropy(logits, IDS)
        expected = functional.cross_entropy(x @ weight, IDS, reduction="none")
    assert_close(losses, expected)
    assert_close(*(torch.autograd.grad(y.sum(), weight) for y in (losses, expected)))


def test_integers_become_the_default_float():
    assert_close(ops.tanh(IDS), IDS.tanh())
    torch.set_default_dtype(torch.float64)
    try:
        assert_close(ops.tanh(IDS), IDS.tanh())
    finally:
        torch.set_default_dtype(torch.float32)


def test_numbers_lists_and_arrays_mix_with_tensors():
    x = leaf(4)
    for factor in (2.0, 3.0, 5, [1.0, 2, 3, 4], np.arange(4.0)):
        assert_same(
            lambda x, f=factor: ops.multiply(x, f), lambda x, f=factor: x * torch.tensor(f), x
        )


def test_zero_dimensions_and_no_elements():
    assert_same(ops.tanh, torch.tanh, leaf())
    assert_same(ops.tanh, torch.tanh, leaf(0, 3))
    assert_same(ops.sum, torch.sum, leaf(3))


def test_repeated_composite_calls_read_their_own_inputs():
    x = leaf(4, 4)
    assert_same(lambda x: ops.matmul(x, x), lambda x: x @ x, x)
    assert_same(ops.matmul, torch.matmul, leaf(4, 4), leaf(4, 4))
    for ids in ([0, 0, 1, 1], [0, 2, 2, 4], [0, 1, 1, 2]):  # These decide the result's shape.
        ids = torch.tensor(ids)
        assert_close(ops.segment_mean(x, ids), segment_mean(x, ids, int(ids.max()) + 1))
    for fill in (1.0, 2.0):
        assert_close(ops.matrix_set_diag(x, [fill] * 4), x.clone().fill_diagonal_(fill))


def test_repeated_gradients_by_a_rule():
    def theirs(x):
        return torch.stack([x[n == IDS].logsumexp(0) for n in range(3)])

    for _ in range(3):
        assert_same(lambda x: ops.unsorted_segment_logsumexp(x, IDS, 3), theirs, leaf(4, 2))


def test_vjp_owns_what_it_keeps():
    x = leaf(4).detach()
    expected = 2 * x
    _, pullback = ops.multiply.vjp(x, x)
    x.zero_()
    assert_close(sum(pullback(1.0)), expected)


def test_a_subclass_is_kept():
    class Marked(torch.Tensor):
        pass

    x = leaf(4).as_subclass(Marked)
    assert type(ops.tanh(x)) is Marked
    assert_same(ops.tanh, torch.tanh, x)


def test_meta_tensors_give_shapes():
    y = ops.unsorted_segment_mean(torch.empty(4, 7, device="meta"), IDS.to("meta"), 3)
    assert (y.shape, y.device.type) == ((3, 7), "meta")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ops.multiply(x, x.to("meta")), ValueError, "x1 is on cpu, x2 is on meta"),
        (lambda x: ops.multiply(x, x[:3]), ValueError, r"multiply: .* x1 \(4,\), x2 \(3,\)"),
        (lambda x: ops.tanh(x.to_sparse()), TypeError, "tanh: x is a sparse or nested tensor"),
        (lambda x: ops.unsorted_segment_sum(x, x, 3), TypeError, "segment_ids has dtype float64"),
        (lambda x: ops.unsorted_segment_mean(x, IDS, 2), IndexError, "segment_ids holds 2"),
    ],
)
def test_bad_arguments(call, error, message):
    for _ in range(2):
        with pytest.raises(error, match=message):
            call(leaf(4))


def test_indices_are_checked_on_every_call():
    x = leaf(4, 2)
    ops.unsorted_segment_mean(x, IDS, 3)
    with pytest.raises(IndexError, match="holds 3"):
        ops.unsorted_segment_mean(x, IDS + 1, 3)
