# Error functions, the normal distribution, gamma and Bessel functions.
#
# Where a formula takes one side of 0 or the other, each side is exact on both, so that higher
# derivatives are right at 0 itself. With `abs` they would not be.

erf:
  doc: The error function, `2 / sqrt(pi)` times the integral of `exp(-t**2)` from 0 to x.
  inputs:
    x: {domain: [-3, 3]}
  primitive: true
  gradient:
    x: grad * (2 / sqrt(pi) * gaussian(x))
  examples:
    - {x: [0, 1, -inf], out: [0, 0.84270079, -1], gradient: {x: [1.1283792, 0.4151075, 0]}}
  reference: scipy.special.erf
  see_also: {tensorflow: tf.math.erf, tfjs: tf.erf, torch: torch.erf, jax: jax.scipy.special.erf}

erfc:
  doc: "`1 - erf(x)`, accurate where that is tiny."
  inputs:
    x: {domain: [-3, 3]}
  primitive: true
  gradient:
    x: grad * (-2 / sqrt(pi) * gaussian(x))
  examples:
    - x: [-inf, 0, 1, inf]
      out: [2, 1, 0.15729921, 0]
      gradient: {x: [0, -1.1283792, -0.4151075, 0]}
  reference: scipy.special.erfc
  see_also: {tensorflow: tf.math.erfc, torch: torch.erfc, jax: jax.scipy.special.erfc}

gaussian:
  doc: "`exp(-x**2)`, without the error that rounding the square would bring."
  internal: true
  inputs:
    x: {domain: [-3, 3]}
  primitive: true
  gradient:
    x: grad * (-2 * bounded(x, limit=40) * out)

erfcx:
  doc: "`exp(x**2) * erfc(x)`, which neither overflows nor underflows for positive x."
  inputs:
    x: {domain: [-2, 10]}
  primitive: true
  gradient:
    x: grad * erfcx_slope(x)
  examples:
    - x: [-1, 0, 100, inf]
      out: [5.0089801, 1, 0.0056416138, 0]
      gradient: {x: [-11.146339, -1.1283792, -5.6410498e-5, 0]}
  reference: scipy.special.erfcx
  see_also: {torch: torch.special.erfcx}

erfcx_slope:
  doc: The derivative of `erfcx`.
  internal: true
  inputs:
    x: {domain: [-2, 10]}
  primitive: true
  gradient:
    x: grad * (0 if x == inf else 2 * fma(x, out, erfcx(x)))

erfinv:
  doc: The inverse of `erf`. It is NaN outside [-1, 1].
  inputs:
    x: {domain: [-0.95, 0.95]}
  let:
    side: -1 if x < 0 else 1
  primitive: true
  gradient:
    # The usual `exp(out**2)` would magnify the rounding of `out`.
    x: grad * (inf if side * x == 1 else sqrt(pi) / 2 * erfcx(side * out) / (1 - side * x))
  examples:
    - x: [-1, 0, 0.5, 2]
      out: [-inf, 0, 0.47693628, nan]
      gradient: {x: [inf, 0.88622693, 1.1125848, nan]}
  reference: scipy.special.erfinv
  see_also: {tensorflow: tf.math.erfinv, torch: torch.erfinv, jax: jax.scipy.special.erfinv}

ndtr:
  doc: The standard normal distribution function, accurate in the left tail too.
  inputs:
    x: {domain: [-4, 4]}
  primitive: true
  gradient:
    x: grad * normal_pdf(x)
  examples:
    - x: [-inf, 0, 1, inf]
      out: [0, 0.5, 0.84134475, 1]
      gradient: {x: [0, 0.39894228, 0.24197072, 0]}
  reference: scipy.special.ndtr
  see_also: {torch: torch.special.ndtr, jax: jax.scipy.special.ndtr}

normal_pdf:
  doc: The standard normal density.
  internal: true
  inputs:
    x: {domain: [-4, 4]}
  primitive: true
  gradient:
    x: grad * (-bounded(x, limit=40) * out)

log_ndtr:
  doc: "`log(ndtr(x))`, accurate where `ndtr` underflows and where it rounds to 1."
  inputs:
    x: {domain: [-10, 4]}
  primitive: true
  gradient:
    x: grad * log_ndtr_slope(x)
  examples:
    - x: [-inf, -100, 0, inf]
      out: [-inf, -5005.5242, -0.69314718, 0]
      gradient: {x: [inf, 100.01, 0.79788456, 0]}
  reference: scipy.special.log_ndtr
  see_also: {torch: torch.special.log_ndtr, jax: jax.scipy.special.log_ndtr}

log_ndtr_slope:
  doc: The derivative of `log_ndtr`.
  internal: true
  inputs:
    x: {domain: [-10, 4]}
  primitive: true
  gradient:
    # `-out * (x + out)`, whose sum cancels on the left.
    x: >-
      grad * (-out * (bounded(x, limit=40) + out) if x >= 0 else -1 if x < -1e9
      else erfcx_slope(-sqrt(0.5) * x) * out * out * (sqrt(pi) / 2))
  examples:
    - {x: [-inf, 0, inf], out: [inf, 0.79788456, 0], gradient: {x: [-1, -0.63661977, 0]}}

ndtri:
  doc: The standard normal quantile, the inverse of `ndtr`. It is NaN outside [0, 1].
  inputs:
    x: {domain: [0.02, 0.98]}
  let:
    side: -sqrt(0.5) if x < 0.5 else sqrt(0.5)
    tail: x if x < 0.5 else 1 - x
  primitive: true
  gradient:
    # The usual `1 / normal_pdf(out)` would magnify the rounding of `out`.
    x: grad * (inf if tail == 0 else sqrt(pi / 2) * erfcx(side * out) / tail)
  examples:
    - x: [0, 0.5, 0.75, 1]
      out: [-inf, 0, 0.67448975, inf]
      gradient: {x: [inf, 2.5066283, 3.1468651, inf]}
  reference: scipy.special.ndtri
  see_also: {tensorflow: tf.math.ndtri, torch: torch.special.ndtri, jax: jax.scipy.special.ndtri}

logit:
  doc: "`log(x / (1 - x))`, the inverse of `sigmoid`. It is NaN outside [0, 1]."
  inputs:
    x: {domain: [0.02, 0.98]}
  let:
    tail: x if x < 0.5 else 1 - x
    odds: tail / (1 - tail)
    # Near a half the quotient's rounding would swamp its logarithm, so the residual is added.
    residual: fma(odds, tail, tail - odds)
  forward: copysign(fma(residual, fma(-4, tail, 4), log(odds)), x - 0.5)
  gradient:
    x: grad / fma(-x, x, x)
  examples:
    - x: [0, 0.5, 0.75, 1]
      out: [-inf, 0, 1.0986123, inf]
      gradient: {x: [inf, 4, 5.3333333, inf]}
    - {x: [-0.5, 1.5], out: [nan, nan]}
  reference: scipy.special.logit
  see_also: {torch: torch.logit, jax: jax.scipy.special.logit}

log1mexp:
  doc: >-
    `log(1 - exp(-abs(x)))`, accurate near 0 and far from it. Libraries differ over the sign of
    the argument, and this takes either: a log-probability or its negative.
  inputs:
    x: {domain: [0.1, 5]}
  let:
    size: abs(x)
    gap: -expm1(-size)
    decay: exp(-size)
    # Where the gap rounds towards 1, what it lost is added to its logarithm.
    lost: (1 - gap) - decay if size > log(2) else 0
  forward: fma(lost, fma(decay, decay, decay), lost) + log(gap)
  gradient:
    x: grad / copysign(expm1(size), x)
  examples:
    - x: [-1, 0, 1, inf]
      out: [-0.45867515, -inf, -0.45867515, 0]
      gradient: {x: [-0.58197671, inf, 0.58197671, 0]}
  see_also: {jax: jax.nn.log1mexp}

entr:
  doc: "`-x * log(x)`, a term of an entropy. It is 0 at 0 and `-inf` below."
  inputs:
    x: {domain: [0.05, 3]}
  forward: -inf if x < 0 else 0 if x == 0 else -x * log(x)
  gradient:
    x: grad * (-1 - log(x))
  examples:
    - {x: [0, 0.5, 1], out: [0, 0.34657359, 0], gradient: {x: [inf, -0.30685282, -1]}}
    - {x: [-1, inf], out: [-inf, -inf]}
  reference: scipy.special.entr
  see_also: {torch: torch.special.entr, jax: jax.scipy.special.entr}

lgamma:
  doc: The logarithm of the gamma function's absolute value. It is `inf` at the poles 0, -1, -2, ...
  inputs:
    x: {domain: [0.1, 12]}
  primitive: true
  gradient:
    x: grad * digamma(x)
  examples:
    - x: [-0.5, 1, 2, 10]
      out: [1.2655121, 0, 0, 12.801827]
      gradient: {x: [0.036489974, -0.57721566, 0.42278434, 2.2517526]}
    - {x: [-inf, -3, 0, inf], out: [inf, inf, inf, inf]}
  reference: scipy.special.gammaln
  see_also: {tensorflow: tf.math.lgamma, torch: torch.lgamma, jax: jax.scipy.special.gammaln}

digamma:
  doc: The derivative of `lgamma`. It is `-inf` at 0, `inf` at -0 and NaN at the other poles.
  inputs:
    x: {domain: [0.2, 12]}
  primitive: true
  gradient:
    x: grad * polygamma(x, n=1)
  examples:
    - x: [-0.5, 0, 1, inf]
      out: [0.036489974, -inf, -0.57721566, inf]
      gradient: {x: [8.9348022, inf, 1.6449341, 0]}
    - {x: [-inf, -3], out: [nan, nan]}
  reference: scipy.special.digamma
  see_also: {tensorflow: tf.math.digamma, torch: torch.digamma, jax: jax.scipy.special.digamma}

polygamma:
  doc: >-
    The n-th derivative of `digamma`. At a pole it is `inf` for odd n and `-inf` for even n above 0.
    The order comes second, unlike in other libraries.
  inputs:
    x: {domain: [0.5, 12]}
  attrs:
    n: {type: int}
  require:
    n >= 0: n must not be negative
    n <= 170: n must be at most 170, beyond which its factorial overflows
  primitive: true
  gradient:
    x: grad * polygamma(x, n=n + 1)
  examples:
    - {x: [1], n: 0, out: [-0.57721566], gradient: {x: [1.6449341]}}
    - {x: [0, 1, inf], n: 1, out: [inf, 1.6449341, 0], gradient: {x: [-inf, -2.4041138, 0]}}
    - {x: [-0.5, 1], n: 2, out: [-0.82879664, -2.4041138], gradient: {x: [193.40909, 6.4939394]}}
  see_also:
    {tensorflow: tf.math.polygamma, torch: torch.polygamma, jax: jax.scipy.special.polygamma}

betaln:
  doc: >-
    `lgamma(a) + lgamma(b) - lgamma(a + b)`, the logarithm of the beta function's absolute value,
    accurate also where those terms cancel.
  inputs:
    a: {domain: [0.2, 20]}
    b: {domain: [0.2, 20]}
  let:
    small: minimum(a, b)
    large: maximum(a, b)
    total: a + b
    # Stirling's series needs an argument of 10 or more, so the recurrence adds 8 to a smaller one.
    far: large + 8 if large < 10 else large
    steps: rising_eight(total) / rising_eight(large) if large < 10 else 1
    # The series for `lgamma(far) - lgamma(far + small)`, less its terms in `small`.
    gap: fma(0.5 - far, log1p(small / far), stirling_excess(far) - stirling_excess(far + small))
    span: log(far + small if small < 10 else 1 + large / small)
    rest: log(steps if small < 10 else small / (2 * pi))
    one_large: lgamma(small) + (fma(-small, span - 1, gap) + rest)
    both_large: fma(-small, span, gap + fma(-0.5, rest, stirling_excess(small)))
    plain: lgamma(small) + (lgamma(large) - lgamma(total))
  forward: >-
    (inf if small == 0 else plain) if large < 2 or small <= 0
    else -inf if large == inf
    else one_large if small < 10
    else both_large
  gradient:
    a: grad * -digamma_rise(a, b)
    b: grad * -digamma_rise(b, a)
  examples:
    - a: [1, 0.5, 1, 20]
      b: [1, 0.5, 1e10, 20]
      out: [0, 1.1447299, -23.025851, -27.951992]
      gradient:
        a: [-1, -1.3862944, -23.603067, -0.70580338]
        b: [-1, -1.3862944, -1e-10, -0.70580338]
    - {a: [0, inf, -0.5], b: [1, 1, 2], out: [inf, -inf, 1.3862944]}
  reference: scipy.special.betaln
  see_also: {jax: jax.scipy.special.betaln}

rising_eight:
  doc: "`x * (x + 1) * ... * (x + 7)`."
  internal: true
  inputs: [x]
  let:
    ends: fma(x, x, 7 * x)
  forward: ends * (ends + 6) * ((ends + 10) * (ends + 12))

stirling_excess:
  doc: "`lgamma(x) - (x - 0.5) * log(x) + x - log(2 * pi) / 2`, for x of 10 or more."
  internal: true
  inputs:
    x: {domain: [10, 20]}
  let:
    inverse: 1 / x
    s: inverse * inverse
    late: fma(s, fma(s, fma(s, 1 / 156, -691 / 360360), 1 / 1188), -1 / 1680)
  forward: inverse * fma(s, fma(s, fma(s, late, 1 / 1260), -1 / 360), 1 / 12)

digamma_rise:
  doc: "`digamma(x + step) - digamma(x)`, subtracted term by term wherever the two would cancel."
  internal: true
  inputs:
    x: {domain: [0.2, 20]}
    step: {domain: [0.2, 20]}
  let:
    end: x + step
    # The series needs an argument of 10 or more, so the recurrence adds 10 to a smaller one.
    far: x + 10 if x < 10 else x
    nine_steps: >-
      three_steps(x + 7, end + 7) + three_steps(x + 4, end + 4) + three_steps(x + 1, end + 1)
    steps: fma(step, nine_steps, step / end / x) if x < 10 else 0
    u: 1 / far
    v: 1 / (far + step)
    first_terms: step * v * u * fma(u + v, 1 / 12, 0.5)
    series: log1p(step / far) + (first_terms + (digamma_excess(v * v) - digamma_excess(u * u)))
  forward: series + steps if x > 0 and step >= 0 and step < 1e6 * x else digamma(end) - digamma(x)

three_steps:
  doc: The sum of `1 / ((a + k) * (b + k))` for k of 0, 1 and 2.
  internal: true
  inputs:
    a: {domain: [1, 10]}
    b: {domain: [1, 10]}
  forward: 1 / ((a + 2) * (b + 2)) + 1 / ((a + 1) * (b + 1)) + 1 / (a * b)

digamma_excess:
  doc: "`digamma(x) - log(x) + 1 / (2 * x) + 1 / (12 * x**2)` for `s = 1 / x**2` up to 0.01."
  internal: true
  inputs:
    s: {domain: [0, 0.01]}
  let:
    late: fma(s, fma(s, fma(s, 3617 / 8160, -1 / 12), 691 / 32760), -1 / 132)
  forward: s * s * fma(s, fma(s, fma(s, late, 1 / 240), -1 / 252), 1 / 120)

i0e:
  doc: The modified Bessel function of order 0, times `exp(-abs(x))`. Its gradient at 0 is 0.
  inputs:
    x: {domain: [-12, 12]}
  primitive: true
  gradient:
    x: grad * i0e_slope(x)
  examples:
    - x: [-1, 0, 100, inf]
      out: [0.46575961, 1, 0.039944379, 0]
      gradient: {x: [0.25784919, 0, -0.00020022627, 0]}
  reference: scipy.special.i0e
  see_also: {tensorflow: tf.math.bessel_i0e, torch: torch.special.i0e, jax: jax.scipy.special.i0e}

i0e_slope:
  doc: The derivative of `i0e`.
  internal: true
  inputs:
    x: {domain: [-12, 12]}
  primitive: true
  gradient:
    x: grad * (i1e_slope(x) - sign(x) * out)

i1e:
  doc: The modified Bessel function of order 1, times `exp(-abs(x))`.
  inputs:
    x: {domain: [-12, 12]}
  primitive: true
  gradient:
    x: grad * i1e_slope(x)
  examples:
    - x: [-1, 0, 100, inf]
      out: [-0.20791042, 0, 0.039744153, 0]
      gradient: {x: [0.049938777, 0.5, -0.00019721526, 0]}
  reference: scipy.special.i1e
  see_also: {tensorflow: tf.math.bessel_i1e, torch: torch.special.i1e, jax: jax.scipy.special.i1e}

i1e_slope:
  doc: The derivative of `i1e`.
  internal: true
  inputs:
    x: {domain: [-12, 12]}
  primitive: true
  gradient:
    x: grad * (0 if x == 0 else i0e_slope(x) - sign(x) * out - (out - i1e(x) / x) / x)
