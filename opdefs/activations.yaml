# Activations. Kinks and defaults follow PyTorch, and an infinite input gives the limit.

bounded:
  doc: >-
    `clip(x, -limit, limit)` in two instructions. It keeps a factor finite where the other factor
    has vanished, since `inf * 0` is NaN.
  internal: true
  inputs: [x]
  attrs: {limit: 1.0}
  let:
    below: limit if x > limit else x
  forward: -limit if below < -limit else below

relu:
  doc: The larger of x and 0. Its gradient at 0 is 0.
  inputs: [x]
  forward: 0 if x <= 0 else x
  examples:
    - {x: [-inf, 0, 2], out: [0, 0, 2], gradient: {x: [0, 0, 1]}}
    - {x: [nan], out: [nan]}
  see_also: {tensorflow: tf.nn.relu, tfjs: tf.relu, torch: torch.relu, jax: jax.nn.relu}

relu6:
  doc: x clipped to [0, 6]. Its gradient at both kinks is 0.
  inputs:
    x: {domain: [-3, 9]}
  forward: 0 if x <= 0 else 6 if x >= 6 else x
  examples:
    - {x: [-1, 0, 2, 6, inf], out: [0, 0, 2, 6, 6], gradient: {x: [0, 0, 1, 0, 0]}}
  see_also:
    {tensorflow: tf.nn.relu6, tfjs: tf.relu6, torch: torch.nn.functional.relu6, jax: jax.nn.relu6}

leaky_relu:
  doc: x where it is positive, else `negative_slope * x`. Its gradient at 0 is `negative_slope`.
  inputs: [x]
  attrs: {negative_slope: 0.01}
  forward: x if x > 0 else negative_slope * x
  examples:
    - {x: [-2, 0, 3], out: [-0.02, 0, 3], gradient: {x: [0.01, 0.01, 1]}}
    - {x: [-2], negative_slope: 0.25, out: [-0.5], gradient: {x: [0.25]}}
  see_also:
    tensorflow: tf.nn.leaky_relu
    tfjs: tf.leakyRelu
    torch: torch.nn.functional.leaky_relu
    jax: jax.nn.leaky_relu

elu:
  doc: x where it is positive, else `alpha * expm1(x)`. Its gradient at 0 is `alpha`.
  inputs:
    x: {domain: [-4, 4]}
  attrs: {alpha: 1.0}
  forward: x if x > 0 else alpha * expm1(x)
  gradient:
    x: grad * (1 if x > 0 else alpha * exp(x))
  examples:
    - x: [-inf, -1, 0, inf]
      alpha: 2
      out: [-2, -1.2642411, 0, inf]
      gradient: {x: [0, 0.73575888, 2, 1]}
  see_also: {tensorflow: tf.nn.elu, tfjs: tf.elu, torch: torch.nn.functional.elu, jax: jax.nn.elu}

selu:
  doc: "`elu`, with the two constants that keep a layer's mean at 0 and its variance at 1."
  inputs:
    x: {domain: [-4, 4]}
  let:
    scale: 1.0507009873554805 if x > 0 else 1.7580993408473768
  forward: scale * (x if x > 0 else expm1(x))
  gradient:
    x: grad * (scale * (1 if x > 0 else exp(x)))
  examples:
    - {x: [-inf, 0, 1], out: [-1.7580993, 0, 1.050701], gradient: {x: [0, 1.7580993, 1.050701]}}
  see_also:
    {tensorflow: tf.nn.selu, tfjs: tf.selu, torch: torch.nn.functional.selu, jax: jax.nn.selu}

celu:
  doc: x where it is positive, else `alpha * expm1(x / alpha)`. Its gradient is continuous.
  inputs:
    x: {domain: [-4, 4]}
  attrs: {alpha: 1.0}
  require:
    alpha != 0: alpha must not be 0
  forward: x if x > 0 else alpha * expm1(x / alpha)
  gradient:
    x: grad * (1 if x > 0 else exp(x / alpha))
  examples:
    - x: [-inf, -2, 0, 3]
      alpha: 2
      out: [-2, -1.2642411, 0, 3]
      gradient: {x: [0, 0.36787944, 1, 1]}
  see_also: {torch: torch.nn.functional.celu, jax: jax.nn.celu}

silu:
  doc: "`x * sigmoid(x)`, also called swish."
  inputs:
    x: {domain: [-6, 6]}
  forward: logistic_gate(x, x)
  gradient:
    x: grad * logistic_gate_slope(x, x)
  examples:
    - x: [-inf, -1, 0, inf]
      out: [0, -0.26894142, 0, inf]
      gradient: {x: [0, 0.072329488, 0.5, 1]}
  see_also: {tensorflow: tf.nn.silu, torch: torch.nn.functional.silu, jax: jax.nn.silu}

logistic_gate:
  doc: "`x * sigmoid(logit)` in one division, accurate even where the sigmoid alone underflows."
  internal: true
  inputs: [x, logit]
  primitive: true
  gradient:
    x: grad * sigmoid(logit)
    logit: grad * (bounded(x, limit=1e30) * sigmoid_slope(logit))

logistic_gate_slope:
  doc: "`sigmoid(logit) * (1 + factor * sigmoid(-logit))`, sharing `logistic_gate`'s exponential."
  internal: true
  inputs: [factor, logit]
  primitive: true
  gradient:
    factor: grad * sigmoid_slope(logit)
    logit: grad * (fma(-bounded(factor, limit=1e30), tanh(0.5 * logit), 1) * sigmoid_slope(logit))

mish:
  doc: "`x * tanh(softplus(x))`."
  inputs:
    x: {domain: [-6, 6]}
  let:
    left: -800 if x < -800 else x
    # Past 25 the gate is 1, and further on these squares would overflow.
    middle: 25 if left > 25 else left
    growth: exp(middle)
    top: fma(growth, growth, 2 * growth)
    bottom: top + 2
  forward: left * (top / bottom)
  gradient:
    x: grad * (fma(4 * middle, fma(growth, growth, growth) / bottom, top) / bottom)
  examples:
    - x: [-inf, 0, 1, inf]
      out: [0, 0, 0.86509839, inf]
      gradient: {x: [0, 0.6, 1.0490362, 1]}
  see_also:
    {tensorflow: tf.keras.activations.mish, torch: torch.nn.functional.mish, jax: jax.nn.mish}

softsign:
  doc: "`x / (1 + abs(x))`."
  inputs:
    x: {domain: [-5, 5]}
  let:
    finite: bounded(x, limit=1e30)
    bottom: 1 + abs(x)
  forward: finite / (1 + abs(finite))
  gradient:
    x: grad / (bottom * bottom)
  examples:
    - {x: [-inf, 0, 1], out: [-1, 0, 0.5], gradient: {x: [0, 1, 0.25]}}
  see_also:
    {tensorflow: tf.nn.softsign, torch: torch.nn.functional.softsign, jax: jax.nn.soft_sign}

hardsigmoid:
  doc: "`relu6(x + 3) / 6`. Its gradient at both kinks is 0."
  inputs:
    x: {domain: [-5, 5]}
  forward: (bounded(x, limit=3) + 3) / 6
  gradient:
    x: 0 if abs(x) >= 3 else grad * (1 / 6)
  examples:
    - {x: [-inf, -3, 0, 3], out: [0, 0, 0.5, 1], gradient: {x: [0, 0, 0.16666667, 0]}}
  see_also:
    tensorflow: tf.keras.activations.hard_sigmoid
    torch: torch.nn.functional.hardsigmoid
    jax: jax.nn.hard_sigmoid

hardswish:
  doc: "`x * hardsigmoid(x)`. Its gradient is 0 at -3 and 1 at 3."
  inputs:
    x: {domain: [-5, 5]}
  forward: 0 if x <= -3 else x if x >= 3 else x * (x + 3) / 6
  gradient:
    x: grad * (0 if x <= -3 else 1 if x >= 3 else (x + 1.5) / 3)
  examples:
    - x: [-inf, -3, 0, 1, 3]
      out: [0, 0, 0, 0.66666667, 3]
      gradient: {x: [0, 0, 0.5, 0.83333333, 1]}
  see_also:
    tensorflow: tf.keras.activations.hard_silu
    torch: torch.nn.functional.hardswish
    jax: jax.nn.hard_swish

gelu:
  doc: >-
    `x * ndtr(x)`. With `approximate`, it is
    `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))`. Both keep their digits in the left
    tail.
  inputs:
    x: {domain: [-4, 4]}
  attrs: {approximate: false}
  let:
    linear: sqrt(8 / pi)
    cubic: sqrt(8 / pi) * 0.044715
    logit: x * fma(cubic, x * x, linear)
    logit_slope: fma(3 * cubic, x * x, linear)
  forward: logistic_gate(x, logit) if approximate else (-40 if x < -40 else x) * ndtr(x)
  gradient:
    x: >-
      grad * (logistic_gate_slope(x * logit_slope, logit) if approximate
      else fma(bounded(x, limit=40), normal_pdf(x), ndtr(x)))
  examples:
    - x: [-inf, 0, 1, inf]
      out: [0, 0, 0.84134475, inf]
      gradient: {x: [0, 0.5, 1.0833155, 1]}
    - x: [-inf, 0, 1, inf]
      approximate: true
      out: [0, 0, 0.84119199, inf]
      gradient: {x: [0, 0.5, 1.0829641, 1]}
  see_also: {tensorflow: tf.nn.gelu, torch: torch.nn.functional.gelu, jax: jax.nn.gelu}

swiglu:
  doc: "`silu(a) * b`, the gate of a transformer's feed-forward layer."
  inputs:
    a: {domain: [-6, 6]}
    b: {}
  forward: silu(a) * b
  examples:
    - a: [-inf, 0, 1]
      b: [2, 2, 2]
      out: [0, 0, 1.4621172]
      gradient: {a: [0, 1, 1.855341], b: [0, 0, 0.73105858]}

geglu:
  doc: "`gelu(a) * b`, the gate of a transformer's feed-forward layer."
  inputs:
    a: {domain: [-4, 4]}
    b: {}
  attrs: {approximate: false}
  forward: gelu(a, approximate=approximate) * b
  examples:
    - a: [-inf, 0, 1]
      b: [2, 2, 2]
      out: [0, 0, 1.6826895]
      gradient: {a: [0, 1, 2.1666309], b: [0, 0, 0.84134475]}
