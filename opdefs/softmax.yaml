# The softmax, its logarithm, and the cross entropies.

finite_peak:
  doc: The largest value of a row, or 0 where subtracting that would give NaN.
  internal: true
  inputs: [x]
  attrs: {axis: -1}
  forward: reduce_max(x) if isfinite(reduce_max(x)) else 0

exp_excess:
  doc: "`sum(exp(x)) - 1`. Where x peaks at 0, it keeps the digits that adding the 1 would lose."
  internal: true
  inputs:
    x: {domain: [-5, 0]}
  attrs: {axis: -1}
  forward: sum(0 if x == 0 else exp(x)) + (sum(x == 0) - 1)
  gradient:
    x: grad * exp(x)
  examples:
    - {x: [0, -50], out: 1.9287498e-22, gradient: {x: [1, 1.9287498e-22]}}

logsumexp:
  doc: "`log(sum(exp(x)))`, without overflow. A row of `-inf` gives `-inf`, with gradient 0."
  inputs: [x]
  attrs: {axis: null}
  let:
    peak: finite_peak(x)
    excess: exp_excess(x - peak)
  forward: log1p(excess) + peak
  gradient:
    x: grad * (0 if excess == -1 else 1 / (1 + excess)) * exp(x - peak)
  examples:
    - {x: [[-inf, -inf], [0, -inf], [1000, 1000]], axis: 1, out: [-inf, 0, 1000.6931472], gradient: {x: [[0, 0], [1, 0], [0.5, 0.5]]}}
    - {x: [1, inf], out: inf}
  reference: scipy.special.logsumexp
  see_also: {torch: torch.logsumexp, jax: jax.scipy.special.logsumexp, tensorflow: tf.math.reduce_logsumexp, tfjs: tf.logSumExp}

softmax:
  doc: "`exp(x)`, scaled so that each row sums to 1."
  inputs: [x]
  attrs: {axis: -1}
  let:
    weight: exp(x - reduce_max(x))
  forward: weight * (1 / sum(weight))
  gradient:
    # Where a share is near 1, the others' sum has the digits that `1 - out` has lost.
    x: >
      (
        grad * sum(0 if out > 0.75 else out) - sum(0 if out > 0.75 else grad * out)
        if out > 0.75 else grad - sum(grad * out)
      ) * out
  examples:
    - {x: [1000, 1000, -inf], grad: [1, 0, 0], out: [0.5, 0.5, 0], gradient: {x: [0.25, -0.25, 0]}}
  reference: scipy.special.softmax
  see_also: {torch: torch.softmax, jax: jax.nn.softmax, tensorflow: tf.nn.softmax, tfjs: tf.softmax}

log_softmax:
  doc: The logarithm of `softmax`, accurate even where that is close to 0 or 1.
  inputs: [x]
  attrs: {axis: -1}
  let:
    shifted: x - reduce_max(x)
    excess: exp_excess(shifted)
  forward: shifted - log1p(excess)
  gradient:
    # The peak's `exp` is exactly 1, so the terms that cancel there do so before `excess` joins.
    x: (grad - sum(grad) * exp(shifted) + grad * excess) * (1 / (1 + excess))
  examples:
    - {x: [1000, 1000, -inf], grad: [1, 0, 0], out: [-0.6931472, -0.6931472, -inf], gradient: {x: [0.5, -0.5, 0]}}
  reference: scipy.special.log_softmax
  see_also: {torch: torch.log_softmax, jax: jax.nn.log_softmax, tensorflow: tf.nn.log_softmax, tfjs: tf.logSoftmax}

softmax_cross_entropy:
  doc: "`-sum(labels * log_softmax(logits))`. A zero label contributes zero, even at a logit of `-inf`."
  inputs:
    logits: {}
    labels: {domain: [0, 1]}
  attrs: {axis: -1}
  let:
    shifted: logits - finite_peak(logits)
    excess: exp_excess(shifted)
    mass: sum(labels)
  forward: (0 if mass == 0 else mass * log1p(excess)) - sum(0 if labels == 0 else labels * shifted)
  gradient:
    # As in `log_softmax`, what cancels at the peak does so before `excess` joins.
    logits: grad * (-labels if excess == -1 else (exp(shifted) * mass - labels - labels * excess) * (1 / (1 + excess)))
    labels: grad * (log1p(excess) - shifted)
  examples:
    - {logits: [0, 0, -inf], labels: [1, 0, 0], out: 0.6931472, gradient: {logits: [-0.5, 0.5, 0]}}
  see_also: {torch: torch.nn.functional.cross_entropy, tensorflow: tf.nn.softmax_cross_entropy_with_logits, tfjs: tf.losses.softmaxCrossEntropy}

sparse_softmax_cross_entropy:
  doc: Minus the `log_softmax` of each row at its integer label. A label out of range raises.
  inputs:
    logits: {}
    labels: {dtype: index, per_row: true}
  attrs: {axis: -1}
  let:
    peak: reduce_max(logits)
    excess: exp_excess(logits - peak)
    labelled: take_along_axis(logits, labels) - peak
  forward: log1p(excess) - labelled
  gradient:
    # At the label, this is `softmax - 1` without its cancellation.
    logits: grad / (1 + excess) * (expm1(labelled) - excess if position() == labels else exp(logits - peak))
  examples:
    - {logits: [[0, 0, -inf], [0, 1000, 0]], labels: [1, 0], out: [0.6931472, 1000], gradient: {logits: [[0.5, -0.5, 0], [-1, 1, 0]]}}
  see_also: {torch: torch.nn.functional.cross_entropy, tensorflow: tf.nn.sparse_softmax_cross_entropy_with_logits}
