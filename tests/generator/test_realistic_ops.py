"""Ops from several fields, written as a newcomer would write them, against NumPy."""

import numpy as np
import pytest
from authoring import assert_gradients, assert_values, package_of
from scipy import special

DEFINITIONS = """
focal_loss:
  inputs: [logits, targets]
  attrs: {alpha: 0.25, gamma: 2}
  let:
    p: sigmoid(logits)
    pt: p * targets + (1 - p) * (1 - targets)
  forward: -alpha * (1 - pt) ** gamma * log(pt)

adam_step:
  inputs:
    param:
    grad:
    m:
    v: {domain: [0.1, 2]}
  attrs: {step: 1, lr: 1e-3, beta1: 0.9, beta2: 0.999, eps: 1e-8}
  forward:
    new_m: beta1 * m + (1 - beta1) * grad
    new_v: beta2 * v + (1 - beta2) * grad ** 2
    new_param: >
      param - lr * new_m / (1 - beta1 ** step)
      / (sqrt(new_v / (1 - beta2 ** step)) + eps)

lennard_jones:
  inputs:
    position: {shape: [N, 3]}
    i: {dtype: index, shape: [E]}
    j: {dtype: index, shape: [E]}
  attrs: {sigma: 1, cutoff: 2.5}
  let:
    r2: sum((position[i] - position[j]) ** 2, axis=-1)
    s6: (sigma ** 2 / r2) ** 3
  forward: unsorted_segment_sum(4 * (s6 * s6 - s6) if r2 < cutoff ** 2 else 0, i, N)

rope:
  inputs: [x, angle]
  let:
    left, right: split(x, 2, axis=-1)
    cos: cos(angle)
    sin: sin(angle)
  forward: concat([left * cos - right * sin, right * cos + left * sin], axis=-1)

group_norm:
  inputs:
    x: {shape: [N, C, L]}
    weight: {shape: [C]}
  attrs: {groups: 1, eps: 1e-5}
  require:
    C % groups == 0: groups must divide the channels
  let:
    grouped: reshape(x, (N, groups, -1))
    mean, variance: moments(grouped, axis=-1, keepdims=True)
  forward: reshape((grouped - mean) * rsqrt(variance + eps), shape(x)) * weight[:, None]

attention_pool:
  inputs:
    h: {shape: [E, D]}
    query: {shape: [D]}
    graph: {dtype: index, shape: [E]}
  attrs: {count: {type: int}}
  let:
    weight: unsorted_segment_softmax(h @ query / sqrt(D), graph, count)
  forward: unsorted_segment_sum(h * weight[:, None], graph, count)

smoothed_cross_entropy:
  inputs:
    logits: {}
    label: {dtype: index, per_row: true}
  attrs: {axis: -1, smoothing: 0.1}
  let:
    log_p: log_softmax(logits)
  forward: -(1 - smoothing) * take_along_axis(log_p, label) - smoothing * mean(log_p)

masked_mean:
  inputs: {x: {}, mask: {dtype: bool}}
  attrs: {axis: -1}
  forward: sum(x if mask else 0) / maximum(sum(mask), 1)

discounted_return:
  inputs: {reward: {}, done: {dtype: bool}}
  attrs: {axis: -1, gamma: 0.99}
  forward: linear_scan(gamma * (1 - done), reward, reverse=true)

black_scholes:
  inputs: {spot: {domain: [1, 2]}, strike: {domain: [1, 2]}, volatility: {domain: [0.1, 1]}}
  attrs: {kind: {type: [call, put], default: call}}
  let:
    sign: 1 if kind == "call" else -1
    d1: log(spot / strike) / volatility + volatility / 2
  forward: sign * (spot * ndtr(sign * d1) - strike * ndtr(sign * (d1 - volatility)))

box_area:
  inputs: {box: {shape: [..., 4]}}
  forward: (box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1])

power_spectrum:
  inputs: [signal]
  forward: abs(rfft(signal)) ** 2 / size(signal, -1)
"""
RANDOM = np.random.default_rng(1)
A, B = RANDOM.normal(size=(2, 3, 4))
POSITIVE = RANDOM.uniform(0.2, 0.9, (3, 4))


@pytest.fixture(scope="module")
def ops():
    return package_of(DEFINITIONS)


def segment_sum(values, ids, count):
    return np.stack([values[ids == n].sum(0) for n in range(count)])


def test_focal_loss(ops):
    def expected(logits, targets, gamma):
        pt = special.expit(logits) * targets + special.expit(-logits) * (1 - targets)
        return -0.25 * (1 - pt) ** gamma * np.log(pt)

    assert_gradients(ops.focal_loss, expected, A, POSITIVE, gamma=1.5)


def test_adam_step(ops):
    def expected(param, grad, m, v, step):
        m, v = 0.9 * m + 0.1 * grad, 0.999 * v + 0.001 * grad**2
        return m, v, param - 1e-3 * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)

    assert_gradients(ops.adam_step, expected, A, B, A * B, POSITIVE, step=7)


def test_lennard_jones(ops):
    def expected(position, i, j):
        r = np.linalg.norm(position[i] - position[j], axis=-1)
        return segment_sum(4 * (r**-12 - r**-6) * (r < 2.5), i, len(position))

    position = np.array([[0, 0, 0], [1.1, 0, 0.2], [0.3, 1.4, 0], [5, 5, 5]])
    assert_gradients(ops.lennard_jones, expected, position, *np.triu_indices(4, 1))


def test_rope(ops):
    def expected(x, angle):
        turned = (x[:, :2] + 1j * x[:, 2:]) * np.exp(1j * angle)
        return np.hstack([turned.real, turned.imag])

    assert_gradients(ops.rope, expected, A, B[:, :2].copy())
    with pytest.raises(ValueError, match="equal sections"):
        ops.rope(A[:, :3], 1.0)


def test_group_norm(ops):
    def expected(x, weight, groups):
        g = x.reshape(len(x), groups, -1)
        standard = (g - g.mean(-1, keepdims=True)) / np.sqrt(g.var(-1, keepdims=True) + 1e-5)
        return standard.reshape(x.shape) * weight[:, None]

    x = np.stack([A.T, B.T])
    assert_values(ops.group_norm, expected, x, A[0], groups=2)
    with pytest.raises(ValueError, match="groups must divide the channels"):
        ops.group_norm(x, A[0], groups=3)


def test_attention_pool(ops):
    def expected(h, query, graph, count):
        scores = np.exp(h @ query / 2)
        return segment_sum(
            h * (scores / segment_sum(scores, graph, count)[graph])[:, None], graph, count
        )

    assert_values(ops.attention_pool, expected, A, B[0], np.array([1, 0, 1]), count=3)


def test_smoothed_cross_entropy(ops):
    def expected(logits, label):
        targets = 0.9 * np.eye(4)[label] + 0.1 / 4
        return -(targets * special.log_softmax(logits, -1)).sum(-1)

    assert_gradients(ops.smoothed_cross_entropy, expected, A, np.array([3, 0, 1]))


def test_masked_mean(ops):
    x, mask = np.array([[1, np.nan, 4], [np.inf, 2, 3]]), np.array([[1, 0, 1], [0, 0, 0]], bool)
    value, pullback = ops.masked_mean.vjp(x, mask)
    assert value.tolist() == [2.5, 0]
    assert pullback(np.ones(2))[0].tolist() == [[0.5, 0, 0.5], [0, 0, 0]]


def test_discounted_return(ops):
    returns = ops.discounted_return([1.0, 2, 3, 4], np.array([0, 1, 0, 0], bool), gamma=0.5)
    assert returns.tolist() == [2, 2, 5, 4]


def test_black_scholes_keeps_put_call_parity(ops):
    call, put = (ops.black_scholes(POSITIVE, 0.5, 0.3, kind) for kind in ("call", "put"))
    np.testing.assert_allclose(call - put, POSITIVE - 0.5, atol=1e-15)
    np.testing.assert_allclose(ops.black_scholes(1.0, 1.0, 0.2), special.erf(0.1 / np.sqrt(2)))


def test_box_area(ops):
    assert_gradients(ops.box_area, lambda box: (box[:, 2:] - box[:, :2]).prod(-1), A)


def test_power_spectrum(ops):
    assert_values(ops.power_spectrum, lambda signal: abs(np.fft.rfft(signal)) ** 2 / 4, A)
