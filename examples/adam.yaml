adam_step:
  doc: One step of Adam. `step` counts from 1.
  inputs:
    weights: {}
    slope: {}
    mean: {}
    square: {domain: [0.1, 2]}
  attrs: {step: {type: int, default: 1}, rate: 1e-3, beta1: 0.9, beta2: 0.999, eps: 1e-8}
  require:
    step >= 1: step counts from 1
  let:
    m: beta1 * mean + (1 - beta1) * slope
    v: beta2 * square + (1 - beta2) * slope * slope
  forward:
    new_weights: weights - rate / (1 - beta1 ** step) * m / (sqrt(v / (1 - beta2 ** step)) + eps)
    new_mean: m
    new_square: v
