focal_loss:
  doc: Cross entropy that gives less weight to the rows that are already classified well.
  inputs:
    logits: {}
    labels: {dtype: index, per_row: true}
  attrs: {gamma: 2.0, axis: -1}
  require:
    gamma >= 0: gamma must not be negative
  let:
    surprise: sparse_softmax_cross_entropy(logits, labels)
  forward: (-expm1(-surprise)) ** gamma * surprise
  examples:
    - {logits: [[0, 0]], labels: [1], out: [0.1732868]}
