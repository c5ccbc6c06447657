"""Each example runs, and what it computes agrees with something independent."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import torch
from numpy.testing import assert_allclose

import opsmith

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def peak_bytes(action):
    action()
    opsmith.release_memory()
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_each_example_is_listed_and_tested():
    listing = (EXAMPLES / "README.md").read_text()
    for path in EXAMPLES.glob("*.py"):
        assert f"({path.name})" in listing and f"test_{path.stem}" in globals()


def test_fit_model():
    assert_allclose(run("fit_model")["fit"].x, [2.0, 0.3, 1.5], atol=5e-3)


def test_focal_loss():
    with torch.random.fork_rng():
        example = run("focal_loss")
    labels = example["labels"]
    assert example["right"][labels == 2].all()

    logits = example["features"].roll(1, 0).requires_grad_()
    log_p = logits.double().log_softmax(-1).gather(1, labels[:, None])[:, 0]
    expected = -((1 - log_p.exp()) ** 2) * log_p
    losses = example["focal_loss"](logits, labels)
    assert_allclose(losses.detach(), expected.detach(), rtol=1e-5)
    gradients = [torch.autograd.grad(each.sum(), logits)[0] for each in (losses, expected)]
    assert_allclose(*gradients, rtol=1e-5)


def test_graph_attention():
    example = run("graph_attention")
    assert example["error"](example["weights"]) < 0.01

    attend, source, target = (example[name] for name in ("graph_attention", "source", "target"))
    random = np.random.default_rng(1)
    inputs = [random.normal(size=shape) for shape in ((200, 2), 200, 200)]
    values, send, receive = tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    edge_counts = np.zeros((200, 200))
    np.add.at(edge_counts, (target, source), 1)
    scores = torch.nn.functional.leaky_relu(receive[:, None] + send, 0.2)
    expected = (scores + torch.tensor(edge_counts).log()).softmax(1) @ values
    result, pullback = attend.vjp(*inputs, source, target)
    assert_allclose(result, expected.detach(), atol=1e-13)
    gradients = torch.autograd.grad(expected, tensors, expected)
    for ours, theirs in zip(pullback(result)[:3], gradients, strict=True):
        assert_allclose(ours, theirs, atol=1e-13)

    wide = np.ones((200, 256))
    edges_by_features = source.size * wide[0].nbytes
    assert peak_bytes(lambda: attend(wide, *inputs[1:], source, target)) < edges_by_features / 4


def test_adam():
    example = run("adam")
    assert_allclose(example["weights"], example["goal"], atol=1e-3)

    adam_step, slope = example["adam_step"], example["goal"]
    state = weights, mean, square = tuple(np.zeros_like(slope) for _ in range(3))
    expected = torch.zeros(slope.size, dtype=torch.float64)
    optimiser = torch.optim.Adam([expected])
    for step in (1, 2, 3):
        adam_step(weights, step * slope, mean, square, step, out=state)
        expected.grad = torch.tensor(step * slope).double()
        optimiser.step()
    assert_allclose(weights, expected, rtol=1e-5)
    assert peak_bytes(lambda: adam_step(weights, slope, mean, square, out=state)) < slope.nbytes / 4


def test_lennard_jones():
    example = run("lennard_jones")
    # The known minimum for 13 atoms, an icosahedron.
    assert_allclose(example["energy"], -44.326801, atol=1e-6)

    positions = torch.tensor(1.1 * example["positions"], requires_grad=True)
    distances = torch.pdist(positions)
    (4 * (distances**-12 - distances**-6)).sum().backward()
    _, forces = example["energy_and_forces"](positions.detach().numpy())
    assert_allclose(forces, -positions.grad, atol=1e-12)
