"""Adam's whole update as one pass over memory, in place, with no temporary arrays."""

from pathlib import Path

import numpy as np

import opsmith

adam_step = opsmith.load(Path(__file__).with_suffix(".yaml")).adam_step

goal = np.linspace(-1, 1, 100_000, dtype=np.float32)
weights, mean, square = (np.zeros_like(goal) for _ in range(3))

for step in range(1, 301):
    slope = 2 * (weights - goal)
    adam_step(weights, slope, mean, square, step, rate=0.05, out=(weights, mean, square))

print(f"furthest from the goal: {abs(weights - goal).max():.3f}")
