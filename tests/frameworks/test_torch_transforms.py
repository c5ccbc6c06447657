"""Ops under `torch.func`, and in graphs."""

import io
from functools import partial

import pytest
import torch
from torch import func
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close

from opsmith import ops

IDS = torch.tensor([2, 0, 2, 1])


def ours(x, weight):
    pooled = ops.unsorted_segment_sum(ops.rms_norm(x, weight), IDS, 3)
    return ops.sparse_softmax_cross_entropy(ops.tanh(pooled), IDS[:3]).sum()


def theirs(x, weight):
    members = (torch.arange(3)[:, None] == IDS).to(x.dtype)
    pooled = members @ (x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight)
    return functional.cross_entropy(pooled.tanh(), IDS[:3], reduction="sum")


def draw(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


TRANSFORMS = {
    "grad": lambda f, x, w: func.grad(f, (0, 1))(x, w),
    "jvp": lambda f, x, w: func.jvp(f, (x, w), (x.cos(), w.sin())),
    "per-sample gradients": lambda f, x, w: func.vmap(func.grad(f, 1), (0, None))(draw(2, 4, 3), w),
    "nested vmap": lambda f, x, w: func.vmap(func.vmap(f, (None, 0)), (2, None))(
        draw(4, 3, 2), draw(5, 3)
    ),
    "hessian": lambda f, x, w: func.hessian(f, 1)(x, w),
    "forward over forward": lambda f, x, w: func.jacfwd(func.jacfwd(f, 1), 1)(x, w),
    "vectorised jacobian": lambda f, x, w: torch.autograd.functional.jacobian(
        f, (x, w), vectorize=True
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(name):
    assert_close(*(TRANSFORMS[name](f, draw(4, 3), draw(3)) for f in (ours, theirs)))


@pytest.mark.parametrize("dims", [(0, None), (None, 0), (0, 0)])
@pytest.mark.parametrize(
    "function", [ops.gather, lambda x, ids: ops.unsorted_segment_sum(x, ids, 3)]
)
def test_vmap_over_data_or_indices(function, dims):
    batches = draw(2, 4, 3), torch.stack([IDS, IDS.flip(0)])
    given = [batch[0] if dim is None else batch for batch, dim in zip(batches, dims, strict=True)]
    looped = [
        function(*(v if dim is None else v[n] for v, dim in zip(given, dims, strict=True)))
        for n in range(2)
    ]
    assert_close(func.vmap(lambda *v: function(*v), dims)(*given), torch.stack(looped))


def gradients(function, *inputs):
    leaves = [value.clone().requires_grad_() for value in inputs]
    result = function(*leaves)
    return result, torch.autograd.grad(result.sum(), leaves)


def test_one_graph_serves_every_size():
    def pool(x, ids, like):
        return ops.unsorted_segment_mean(ops.rms_norm(x), ids, like.shape[0])

    compiled = torch.compile(pool, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows, count in ((7, 4), (9, 5), (12, 6)):
        rest = {"ids": torch.arange(rows) % count, "like": torch.empty(count)}
        with torch.compiler.set_stance("default" if rows == 7 else "fail_on_recompile"):
            got = gradients(partial(compiled, **rest), draw(rows, 3))
        assert_close(got, gradients(partial(pool, **rest), draw(rows, 3)))


def test_compiled_code_checks_indices_when_it_runs():
    compiled = torch.compile(lambda x, i: ops.gather(x, i), fullgraph=True, backend="aot_eager")
    assert_close(compiled(draw(4, 3), IDS), draw(4, 3)[IDS])
    with pytest.raises(IndexError, match="gather: indices holds 4"):
        compiled(draw(4, 3), IDS + 2)


def test_compiled_code_must_count_its_segments():
    compiled = torch.compile(
        lambda x, i: ops.segment_sum(x, i), fullgraph=True, backend="aot_eager"
    )
    with pytest.raises(Exception, match="must pass num_segments"):
        compiled(draw(4, 3), IDS.sort().values)


class Model(torch.nn.Module):
    def forward(self, x, weight):
        return ops.rms_norm(ops.tanh(x), weight)


def test_export_round_trip():
    inputs, file = (draw(4, 3), draw(3)), io.BytesIO()
    torch.export.save(torch.export.export(Model(), inputs), file)
    file.seek(0)
    assert_close(gradients(torch.export.load(file).module(), *inputs), gradients(Model(), *inputs))


def test_a_graph_of_steps_gives_the_right_gradient_or_raises():
    def traced(op):
        return make_fx(lambda x: op(x, IDS, 3))(draw(4, 3))

    mean = ops.unsorted_segment_mean
    expected = gradients(lambda x: mean(x, IDS, 3), draw(4, 3))
    assert_close(gradients(traced(mean), draw(4, 3)), expected)
    with pytest.raises(RuntimeError, match="steps without its gradient"):
        gradients(traced(ops.unsorted_segment_max), draw(4, 3))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has dropped it")
def test_jit_trace_does_not_freeze_results():
    traced = torch.jit.trace(Model(), (draw(4, 3), draw(3)))
    assert_close(traced(draw(5, 3), -draw(3)), Model()(draw(5, 3), -draw(3)))
