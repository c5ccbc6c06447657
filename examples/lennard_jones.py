"""Relaxes a cluster of 13 atoms. The forces are the energy's derived gradient, negated."""

from pathlib import Path

import numpy as np

import opsmith

lennard_jones = opsmith.load(Path(__file__).with_suffix(".yaml")).lennard_jones


def energy_and_forces(positions):
    energy, pullback = lennard_jones.vjp(positions, *np.triu_indices(len(positions), 1))
    return energy, pullback(-1.0)[0]


# An atom and its twelve neighbours in a cubic crystal, shaken a little.
grid = np.indices((3, 3, 3)).reshape(3, -1).T - 1
positions = 0.8 * grid[np.isin(abs(grid).sum(1), (0, 2))]
positions += np.random.default_rng(0).normal(scale=0.03, size=positions.shape)

velocities = np.zeros_like(positions)
for _ in range(1000):
    energy, forces = energy_and_forces(positions)
    velocities = 0.95 * velocities + 0.001 * forces
    positions += velocities

print(f"energy {energy:.4f}, largest force {abs(forces).max():.4f}")
