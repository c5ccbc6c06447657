"""Fits a damped oscillation to data with outliers, using NumPy, SciPy and `opsmith.grad`."""

import numpy as np
from scipy.optimize import minimize

import opsmith
from opsmith import ops


def model(parameters, t):
    amplitude, decay, frequency = parameters
    return amplitude * ops.exp(-decay * t) * ops.cos(frequency * t)


def loss(parameters, t, observed):
    return ops.mean(ops.huber_loss(model(parameters, t), observed, delta=0.05))


random = np.random.default_rng(0)
t = np.linspace(0, 8, 2000)
observed = model([2.0, 0.3, 1.5], t) + 0.02 * random.normal(size=t.size)
observed[::50] += 5

fit = minimize(opsmith.value_and_grad(loss), [1.0, 0.5, 1.3], args=(t, observed), jac=True)
print("amplitude {:.1f}, decay {:.1f}, frequency {:.1f}".format(*fit.x))
