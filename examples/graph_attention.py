"""Trains a graph attention layer to listen to the reliable ones among each node's neighbours."""

from pathlib import Path

import numpy as np

import opsmith
from opsmith import ops

graph_attention = opsmith.load(Path(__file__).with_suffix(".yaml")).graph_attention

random = np.random.default_rng(0)
nodes, edges = 200, 4000
source, target = random.integers(nodes, size=(2, edges))
# Every node measures the same two numbers, and half of them do it badly.
truth, reliable = np.array([1.0, -1.0]), np.arange(nodes) % 2
readings = truth + random.normal(size=(nodes, 2)) * np.where(reliable, 0.1, 3)[:, None]
features = np.eye(2)[reliable]


def error(weights):
    send, receive = features @ weights["send"], features @ weights["receive"]
    estimates = graph_attention(readings, send, receive, source, target)
    return ops.mean(ops.squared_difference(estimates, truth))


weights = {"send": np.zeros(2), "receive": np.zeros(2)}
print(f"error with equal attention: {error(weights):.2f}")
for _ in range(50):
    gradients = opsmith.grad(error)(weights)
    weights = {name: weights[name] - 5 * gradients[name] for name in weights}
print(f"error after training: {error(weights):.2f}")
