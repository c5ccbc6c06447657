# Exponentials, logarithms, and the functions made of them.

exp:
  doc: The exponential function.
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad * conj(out)
  examples:
    - {x: [0, 1, -inf], out: [1, 2.7182818, 0], gradient: {x: [1, 2.7182818, 0]}}
    - {x: [inf, nan], out: [inf, nan]}
  reference: numpy.exp
  see_also:
    numpy: numpy.exp
    torch: torch.exp
    jax: jax.numpy.exp
    tensorflow: tf.math.exp
    tfjs: tf.exp

expm1:
  doc: "`exp(x) - 1`, accurate near zero."
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad * conj(exp(x))
  examples:
    - {x: [0, 1, -inf], out: [0, 1.7182818, -1], gradient: {x: [1, 2.7182818, 0]}}
  reference: numpy.expm1
  see_also:
    numpy: numpy.expm1
    torch: torch.expm1
    jax: jax.numpy.expm1
    tensorflow: tf.math.expm1
    tfjs: tf.expm1

exp2:
  doc: Two to the power x, exact at integers.
  inputs: [x]
  primitive: true
  let:
    # The slope stays finite a little further than the value does.
    halvings: 1.0 if x > 2 else 0.0
  gradient:
    x: grad * (exp2(x - halvings) * ((1 + halvings) * 0.6931471805599453))
  examples:
    - {x: [0, 3, -inf], out: [1, 8, 0], gradient: {x: [0.6931472, 5.5451774, 0]}}
  reference: numpy.exp2
  see_also:
    numpy: numpy.exp2
    torch: torch.exp2
    jax: jax.numpy.exp2

log:
  doc: The natural logarithm. Its complex branch cut is the negative real axis.
  inputs:
    x: {domain: [0.1, 10]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad / conj(x)
  examples:
    - {x: [1, 2, inf], out: [0, 0.6931472, inf], gradient: {x: [1, 0.5, 0]}}
    - {x: [0, -1], out: [-inf, nan]}
  reference: numpy.log
  see_also:
    numpy: numpy.log
    torch: torch.log
    jax: jax.numpy.log
    tensorflow: tf.math.log
    tfjs: tf.log

log1p:
  doc: "`log(1 + x)`, accurate near zero."
  inputs:
    x: {domain: [-0.9, 10]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad / conj(1 + x)
  examples:
    - {x: [0, 1, inf], out: [0, 0.6931472, inf], gradient: {x: [1, 0.5, 0]}}
    - {x: [-1, -2], out: [-inf, nan]}
  reference: numpy.log1p
  see_also:
    numpy: numpy.log1p
    torch: torch.log1p
    jax: jax.numpy.log1p
    tensorflow: tf.math.log1p
    tfjs: tf.log1p

log1p_of_fraction:
  doc: "`log1p` for x from 0 to 1 only, which takes half the work."
  internal: true
  inputs:
    x: {domain: [0.01, 0.99]}
  primitive: true
  gradient:
    x: grad / (1 + x)
  reference: numpy.log1p

log2:
  doc: The logarithm to base 2, exact at powers of two.
  inputs:
    x: {domain: [0.1, 10]}
  primitive: true
  gradient:
    x: grad / (x * 0.6931471805599453)
  examples:
    - {x: [1, 8], out: [0, 3], gradient: {x: [1.442695, 0.1803369]}}
    - {x: [0, -1], out: [-inf, nan]}
  reference: numpy.log2
  see_also:
    numpy: numpy.log2
    torch: torch.log2
    jax: jax.numpy.log2

log10:
  doc: The logarithm to base 10.
  inputs:
    x: {domain: [0.1, 10]}
  primitive: true
  gradient:
    x: grad / (x * 2.302585092994046)
  examples:
    - {x: [1, 100], out: [0, 2], gradient: {x: [0.4342945, 0.004342945]}}
    - {x: [0, -1], out: [-inf, nan]}
  reference: numpy.log10
  see_also:
    numpy: numpy.log10
    torch: torch.log10
    jax: jax.numpy.log10

logaddexp:
  doc: "`log(exp(x1) + exp(x2))`, without overflow."
  inputs: [x1, x2]
  let:
    lead: 0 if isinf(x1) and x1 == x2 else x1 - x2
    behind: lead < 0
    lesser_share: sigmoid(lead if behind else -lead)
  forward: maximum(x1, x2) + log1p_of_fraction(exp(-abs(lead)))
  gradient:
    x1: grad * (lesser_share if behind else 1 - lesser_share)
    x2: grad * (1 - lesser_share if behind else lesser_share)
  examples:
    - x1: [0, 1000, -inf]
      x2: [0, 0, -inf]
      out: [0.6931472, 1000, -inf]
      gradient: {x1: [0.5, 1, 0.5], x2: [0.5, 0, 0.5]}
  reference: numpy.logaddexp
  see_also:
    numpy: numpy.logaddexp
    torch: torch.logaddexp
    jax: jax.numpy.logaddexp

xlogy:
  doc: "`x1 * log(x2)`, and 0 where x1 is 0 and x2 is not NaN."
  inputs:
    x1: {}
    x2: {domain: [0.1, 10]}
  forward: 0 if x1 == 0 and not isnan(x2) else x1 * log(x2)
  gradient:
    x1: 0 if x1 == 0 and x2 <= 0 else grad * log(x2)
    x2: 0 if x1 == 0 and x2 == 0 else grad * (x1 / x2)
  examples:
    - x1: [2, 0, 0]
      x2: [2, 2, 0]
      out: [1.3862944, 0, 0]
      gradient: {x1: [0.6931472, 0.6931472, 0], x2: [1, 0, 0]}
  reference: scipy.special.xlogy
  see_also:
    torch: torch.special.xlogy
    jax: jax.scipy.special.xlogy
    tensorflow: tf.math.xlogy

xlog1py:
  doc: "`x1 * log1p(x2)`, and 0 where x1 is 0 and x2 is not NaN."
  inputs:
    x1: {}
    x2: {domain: [-0.9, 10]}
  forward: 0 if x1 == 0 and not isnan(x2) else x1 * log1p(x2)
  gradient:
    x1: 0 if x1 == 0 and x2 <= -1 else grad * log1p(x2)
    x2: 0 if x1 == 0 and x2 == -1 else grad * (x1 / (1 + x2))
  examples:
    - x1: [2, 0, 0]
      x2: [1, 1, -1]
      out: [1.3862944, 0, 0]
      gradient: {x1: [0.6931472, 0.6931472, 0], x2: [1, 0, 0]}
  reference: scipy.special.xlog1py
  see_also:
    torch: torch.special.xlog1py
    jax: jax.scipy.special.xlog1py
    tensorflow: tf.math.xlog1py

sigmoid:
  doc: The logistic function, `1 / (1 + exp(-x))`.
  inputs: [x]
  dtypes: [float, complex]
  let:
    left: real(x) < 0
    # tanh keeps its accuracy beside the poles, where 1 + exp(-x) cancels.
    right_half: 0.5 + 0.5 * tanh(0.5 * (-x if left else x))
  forward: (exp(x) * right_half if left else right_half) if is_complex(x) else logistic(real(x))
  gradient:
    x: grad * conj(0.25 * sech_squared(0.5 * x) if is_complex(x) else sigmoid_slope(real(x)))
  examples:
    - {x: [0, -inf, inf], out: [0.5, 0, 1], gradient: {x: [0.25, 0, 0]}}
  see_also:
    torch: torch.sigmoid
    jax: jax.nn.sigmoid
    tensorflow: tf.math.sigmoid
    tfjs: tf.sigmoid

logistic:
  doc: "`sigmoid` of a real number. One division serves both it and its exponential."
  internal: true
  inputs: [x]
  primitive: true
  gradient:
    x: grad * sigmoid_slope(x)
  reference: scipy.special.expit

sigmoid_slope:
  doc: The derivative of `sigmoid`. Unlike `y * (1 - y)`, it keeps its digits in both tails.
  internal: true
  inputs: [x]
  primitive: true
  gradient:
    x: grad * (-out * tanh(0.5 * x))
  examples:
    - {x: [0, inf], out: [0.25, 0], gradient: {x: [0, 0]}}

softplus:
  doc: "`log(1 + exp(x))`, a smooth `relu`, accurate in both tails."
  inputs: [x]
  forward: (x if x > 0 else 0) + log1p_of_fraction(exp(-abs(x)))
  gradient:
    x: grad * sigmoid(x)
  examples:
    - {x: [0, 1000, -inf], out: [0.6931472, 1000, 0], gradient: {x: [0.5, 1, 0]}}
  see_also:
    torch: torch.nn.functional.softplus
    jax: jax.nn.softplus
    tensorflow: tf.math.softplus
    tfjs: tf.softplus

log_sigmoid:
  doc: "`log(sigmoid(x))`, accurate in both tails."
  inputs: [x]
  forward: -softplus(-x)
  examples:
    - {x: [0, -1000, inf], out: [-0.6931472, -1000, 0], gradient: {x: [0.5, 1, 0]}}
  reference: scipy.special.log_expit
  see_also:
    torch: torch.nn.functional.logsigmoid
    jax: jax.nn.log_sigmoid
    tensorflow: tf.math.log_sigmoid
    tfjs: tf.logSigmoid
