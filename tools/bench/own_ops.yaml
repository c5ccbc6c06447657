# Ops from outside the standard library, as a user would write them.

smooth_clip:
  inputs: [x]
  attrs: {limit: 2.0}
  forward: limit * tanh(x / limit)

lennard_jones:
  inputs:
    r: {domain: [0.8, 3]}
    depth: {}
  let:
    inverse_cube: 1 / r ** 3
    attraction: inverse_cube * inverse_cube
  forward: 4 * depth * (attraction * attraction - attraction)

snake:
  inputs:
    x: {}
    frequency: {domain: [0.5, 2]}
  forward: x + square(sin(frequency * x)) / frequency

focal_loss:
  inputs:
    logits: {}
    labels: {dtype: index, per_row: true}
  attrs: {axis: -1}
  let:
    log_p: take_along_axis(logits, labels) - logsumexp(logits)
  forward: -square(1 - exp(log_p)) * log_p

neighbour_sum:
  inputs:
    table: {shape: [N, D]}
    weight: {shape: [E]}
    source: {dtype: index, shape: [E]}
    target: {dtype: index, shape: [E]}
  attrs: {num_segments: {type: int}}
  forward: unsorted_segment_sum(gather(table, source) * weight[:, None], target, num_segments)

morse:
  inputs: [r, depth]
  forward: depth * square(1 - exp(1.3 * (1.5 - r)))

entropy:
  inputs: [logits]
  attrs: {axis: -1}
  forward: -sum(softmax(logits) * log_softmax(logits))

kurtosis:
  inputs: [x]
  attrs: {axis: -1}
  let:
    squares: square(x - mean(x))
  forward: mean(square(squares)) / square(mean(squares))
