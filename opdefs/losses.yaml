# Losses, one for each element: sum or average them as the task needs.

huber_loss:
  doc: Half the squared error up to `delta`, and a straight line of slope `delta` beyond.
  inputs: [prediction, target]
  attrs: {delta: 1.0}
  require:
    delta > 0: delta must be positive
  let:
    error: prediction - target
    slope: bounded(error, limit=delta)
  forward: slope * fma(-0.5, slope, error)
  gradient:
    prediction: grad * slope
    target: grad * -slope
  examples:
    - prediction: [0, 1, 2, -inf]
      target: [0, 0, 5, 0]
      delta: 2
      out: [0, 0.5, 4, inf]
      gradient: {prediction: [0, 1, -2, -2], target: [0, -1, 2, 2]}
  see_also:
    tensorflow: tf.keras.losses.huber
    tfjs: tf.losses.huberLoss
    torch: torch.nn.functional.huber_loss

sigmoid_cross_entropy:
  doc: >-
    `-labels * log(p) - (1 - labels) * log(1 - p)` for `p = sigmoid(logits)`. An infinite logit that
    agrees with its label costs nothing.
  inputs:
    logits: {domain: [-6, 6]}
    labels: {domain: [0, 1]}
  let:
    # Seen from the less likely class, neither the loss nor its gradient cancels at labels 0 and 1.
    positive: logits > 0
    logit: -logits if positive else logits
    label: 1 - labels if positive else labels
    miss: sigmoid(logit) - label
  forward: fma(-label, 0 if label == 0 else logit, log1p_of_fraction(exp(logit)))
  gradient:
    logits: grad * (-miss if positive else miss)
    labels: grad * -logits
  examples:
    - logits: [0, 100, -100, 2]
      labels: [1, 0, 0, 0.5]
      out: [0.69314718, 100, 0, 1.126928]
      gradient: {logits: [-0.5, 1, 0, 0.38079708], labels: [0, -100, 100, -2]}
    - {logits: [inf, -inf, inf], labels: [1, 0, 0], out: [0, 0, inf], gradient: {logits: [0, 0, 1]}}
  see_also:
    tensorflow: tf.nn.sigmoid_cross_entropy_with_logits
    tfjs: tf.losses.sigmoidCrossEntropy
    torch: torch.nn.functional.binary_cross_entropy_with_logits

poisson_nll:
  doc: >-
    `exp(log_rate) - counts * log_rate`: a Poisson count's negative log-likelihood, less the
    constant `lgamma(counts + 1)`. No counts at a rate of 0 cost nothing.
  inputs:
    log_rate: {domain: [-3, 3]}
    counts: {domain: [0, 10]}
  forward: fma(-counts, 0 if counts == 0 or log_rate == inf else log_rate, exp(log_rate))
  gradient:
    log_rate: grad * (exp(log_rate) - counts)
    counts: grad * -log_rate
  examples:
    - log_rate: [0, 1, -inf, inf]
      counts: [3, 0, 0, 1]
      out: [1, 2.7182818, 0, inf]
      gradient: {log_rate: [-2, 2.7182818, 0, inf], counts: [0, -1, inf, -inf]}
  see_also: {tensorflow: tf.nn.log_poisson_loss, torch: torch.nn.functional.poisson_nll_loss}

gaussian_nll:
  doc: >-
    `(log(variance) + (mean - target)**2 / variance) / 2`: a normal variable's negative
    log-likelihood, less the constant `log(2 * pi) / 2`. Unlike PyTorch, it does not raise a small
    variance to 1e-6.
  inputs:
    mean: {}
    target: {}
    variance: {domain: [0.2, 4]}
  let:
    error: mean - target
    slope: error / variance
  forward: fma(0.5 * error, slope, 0.5 * log(variance))
  gradient:
    mean: grad * slope
    target: grad * -slope
    variance: grad * (fma(-0.5 * error, slope, 0.5) / variance)
  examples:
    - mean: [0, 3]
      target: [0, 1]
      variance: [1, 4]
      out: [0, 1.1931472]
      gradient: {mean: [0, 0.5], target: [0, -0.5], variance: [0.5, 0]}
  see_also: {torch: torch.nn.functional.gaussian_nll_loss}
