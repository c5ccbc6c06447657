# Products along an axis. A special factor is 0, infinite or NaN: nothing can be divided by it.

prod:
  doc: >
    The product, even where partial products overflow or reach 0. Its gradient is the product of the other
    factors, even where some are 0 or infinite, or the whole is out of range.
  inputs:
    x: {domain: [-1.5, 1.5]}
  attrs: {axis: null}
  dtypes: [int, float, complex]
  let:
    plain: reduce_prod(x)
    strays: rarely(is_inexact(plain) and range_scale(abs(plain)) != 1)
    factor: unless_special(x)
    power: binary_exponent(abs(factor))
    near_one: times_exp2(factor, -power)
    special: reduce_prod(x if is_special(x) else 1) if strays else 1
    rest: reduce_prod(near_one) if strays else plain
    # Hundreds of factors near 1 can still leave the range.
    still_strays: rarely(strays and range_scale(abs(rest)) != 1)
    logarithm: sum(log2(abs(near_one))) if still_strays else 0
    moderate: reduce_prod(sign(near_one)) * exp2(logarithm - round(logarithm)) if still_strays else rest
    # The factors that are not special come to `significand * 2 ** exponent`.
    significand: times_exp2(moderate, -binary_exponent(abs(moderate)))
    exponent: (sum(power) if strays else 0) + round(logarithm) + binary_exponent(abs(moderate))
    whole: times_exp2(significand, exponent) if special == 1 else special * significand
  forward: (whole if strays else plain) if is_inexact(plain) else plain
  gradient:
    x: grad * conj(other_factors(factor, significand, exponent, other_specials(x) if rarely(special != 1) else 1))
  examples:
    - {x: [2, 0, 3, 5], out: 0, gradient: {x: [0, 30, 0, 0]}}
    - {x: [[2, 3], [0, 0]], axis: 1, out: [6, 0], gradient: {x: [[3, 2], [0, 0]]}}
    - {x: [], out: 1}
  reference: numpy.prod
  see_also: {numpy: numpy.prod, torch: torch.prod, jax: jax.numpy.prod, tensorflow: tf.math.reduce_prod, tfjs: tf.prod}

reduce_prod:
  doc: The product, in whatever order suits the backend.
  internal: true
  inputs:
    x: {domain: [-1.5, 1.5]}
  attrs: {axis: null}
  dtypes: [int, float, complex]
  primitive: true
  gradient:
    x: grad * conj(times_slope(other_specials(x), reduce_prod(unless_special(x)) / unless_special(x)))
  examples:
    - {x: [2, 0, 3, 5], out: 0, gradient: {x: [0, 30, 0, 0]}}

is_special:
  doc: Whether x is 0, infinite or NaN.
  internal: true
  inputs: [x]
  dtypes: [int, float, complex]
  forward: x == 0 or not isfinite(x)

unless_special:
  doc: x, or 1 where that is 0, infinite or NaN.
  internal: true
  inputs: [x]
  dtypes: [int, float, complex]
  forward: 1 if is_special(x) else x

other_factors:
  doc: "`specials * significand * 2 ** exponent / factor`, in steps that stay in range."
  internal: true
  inputs:
    factor: {domain: [0.5, 3]}
    significand: {}
    exponent: {dtype: [float], domain: [1.6, 2.4]}
    specials: {}
  dtypes: [float, complex]
  let:
    early: maximum(minimum(exponent, 64), -64)
    ordinary: times_exp2(times_exp2(significand, early) / factor, exponent - early)
  forward: times_slope(specials, significand * conj(factor) if isinf(specials) else ordinary)
  examples:
    - {factor: [1e-300, 1e300], significand: 1, exponent: -1100, specials: [1, -inf], out: [7.3621518e-32, -inf]}

other_specials:
  doc: For each factor of a row, the product of the others that are 0, infinite or NaN.
  internal: true
  inputs: [x]
  attrs: {axis: -1}
  dtypes: [float, complex]
  forward: >
    other_zeros(x, sum(x == 0), reduce_prod(x if x == 0 else 1), sum(x if x == 0 else 0))
    * other_infinities(x, sum(not isfinite(x)), reduce_prod(1 if isfinite(x) else x))
  examples:
    - {x: [2, 0, -inf], out: [nan, -inf, 0]}

other_zeros:
  doc: >
    The product of the zeros other than x, from how many there are, their product and their sum.
    Those two are 0 or 1, but carry the second derivatives at one zero and at two.
  internal: true
  inputs: [x, count, product, total]
  dtypes: [float, complex]
  forward: (1 if count == 1 else (total - x if count == 2 else 0)) if x == 0 else product

other_infinities:
  doc: The product of the infinities and NaNs other than x, from how many there are and their product.
  internal: true
  inputs: [x, count, product]
  dtypes: [float, complex]
  forward: product if isfinite(x) else (1 if count == 1 else product * conj(x))
