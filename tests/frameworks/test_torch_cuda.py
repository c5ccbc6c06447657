"""CUDA tensors: on a GPU if there is one, and always in the simulator, with host memory."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from opsmith import ops
from opsmith.bindings.torch import cuda, devices, memory, routes
from opsmith.cuda.simulator import Simulator

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Observed(Simulator):
    def __init__(self):
        super().__init__()
        self.current, self.streams = SimpleNamespace(cuda_stream=0), []

    def starter(self, launch):
        start = super().starter(launch)
        return lambda stream, *rest: self.streams.append(stream) or start(stream, *rest)


def memory_of(lent):
    return memory.as_array(lent.tensor)


def forget():
    devices.backend_on.cache_clear()
    routes._ROUTES.clear()


@pytest.fixture
def simulator(monkeypatch):
    """Sends CPU tensors the way that CUDA tensors go."""
    device, cpu = Observed(), torch.device("cpu")
    monkeypatch.setattr(devices, "HostTensors", lambda real: cuda.CudaTensors(cpu, device, real))
    monkeypatch.setattr(cuda.Lent, "_ary", property(memory_of), raising=False)
    monkeypatch.setattr(cuda.Lent, "size", property(lambda v: v.tensor.numel()), raising=False)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda place: device.current)
    forget()
    yield device
    forget()


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=needs_gpu)])
def place(request):
    torch.manual_seed(0)
    if request.param == "gpu":
        yield "cuda"
    else:
        device = request.getfixturevalue("simulator")
        yield "cpu"
        assert device.streams


def test_values_and_gradients(place):
    x = torch.randn(5, 4, device=place).T.requires_grad_()
    weight = torch.randn(5, device=place, requires_grad=True)
    ids = torch.tensor([2, 0, 2, 1], device=place)
    ours = ops.unsorted_segment_sum(ops.multiply(ops.rms_norm(x, weight), 3.0), ids, 3)
    theirs = x.new_zeros(3, 5).index_add(0, ids, functional.rms_norm(x, (5,), weight, 1e-6) * 3)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(y.sin().sum(), (x, weight)) for y in (ours, theirs)))
    with pytest.raises(IndexError, match="segment_ids holds 2"):
        ops.unsorted_segment_sum(x, ids, 2)


def test_a_composite_op(place):
    x = torch.randn(4, 2, device=place, requires_grad=True)
    for _ in range(2):
        ours = ops.segment_mean(x, torch.tensor([0, 1, 1, 1], device=place))
        theirs = torch.stack([x[0], x[1:].mean(0)])
        assert_close(ours, theirs)
        assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in (ours, theirs)))


def test_bfloat16_and_out(place):
    x = torch.randn(9, device=place, dtype=torch.bfloat16)
    expected = x[:8].tanh()
    assert_close(ops.tanh(x[:8]), expected)
    ops.tanh(x[:8], out=x[1:])
    assert_close(x[1:], expected)


def test_kernels_start_on_the_current_stream(simulator):
    for stream in (11, 22):
        simulator.current.cuda_stream, simulator.streams[:] = stream, []
        ops.tanh(torch.ones(4))
        assert set(simulator.streams) == {stream}


@needs_gpu
def test_a_side_stream_keeps_its_order():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 20, device="cuda")
        ops.tanh(x)
        torch.cuda._sleep(100_000_000)
        assert_close(ops.tanh(x.add_(1)), x.tanh())
