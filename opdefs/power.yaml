# Powers, roots, magnitudes and signs.

abs:
  doc: The absolute value, or the modulus of a complex number. Its gradient at 0 is 0.
  inputs: [x]
  dtypes: [float, complex, int, bool]
  primitive: true
  gradient:
    x: grad * sign(x)
  examples:
    - {x: [-2.5, 0, inf], out: [2.5, 0, inf], gradient: {x: [-1, 0, 1]}}
  reference: numpy.abs
  see_also:
    numpy: numpy.abs
    torch: torch.abs
    jax: jax.numpy.abs
    tensorflow: tf.math.abs
    tfjs: tf.abs

sign:
  doc: -1, 0 or 1, and NaN at NaN. For a complex number it is `x / abs(x)`, and 0 at 0.
  inputs: [x]
  dtypes: [float, complex, int]
  primitive: true
  gradient:
    # Only the part of the cotangent that lies along the unit circle passes.
    x: (0 if x == 0 else times_i(out) * (imag(grad * conj(out)) / abs(x))) if is_complex(x) else 0
  examples:
    - {x: [-2.5, 0, inf], out: [-1, 0, 1], gradient: {x: [0, 0, 0]}}
    - {x: [nan], out: [nan]}
  reference: numpy.sign
  see_also:
    numpy: numpy.sign
    torch: torch.sign
    jax: jax.numpy.sign
    tensorflow: tf.math.sign
    tfjs: tf.sign

sqrt:
  doc: The square root. Its complex branch cut is the negative real axis.
  inputs:
    x: {domain: [0.1, 10]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad / conj(2 * out)
  examples:
    - {x: [0, 4, inf], out: [0, 2, inf], gradient: {x: [inf, 0.25, 0]}}
    - {x: [-1], out: [nan]}
  reference: numpy.sqrt
  see_also:
    numpy: numpy.sqrt
    torch: torch.sqrt
    jax: jax.numpy.sqrt
    tensorflow: tf.math.sqrt
    tfjs: tf.sqrt

rsqrt:
  doc: The reciprocal of the square root.
  inputs:
    x: {domain: [0.1, 10]}
  dtypes: [float, complex]
  forward: 1 / sqrt(x)
  gradient:
    x: grad * conj(-0.5 * out / x if is_complex(x) else -0.5 * out * out * out)
  examples:
    - {x: [0, 4, inf], out: [inf, 0.5, 0], gradient: {x: [-inf, -0.0625, 0]}}
  see_also:
    torch: torch.rsqrt
    jax: jax.lax.rsqrt
    tensorflow: tf.math.rsqrt
    tfjs: tf.rsqrt

cbrt:
  doc: The real cube root.
  inputs:
    x: {domain: [0.1, 10]}
  primitive: true
  gradient:
    x: grad / (3 * out * out)
  examples:
    - {x: [-8, 0, inf], out: [-2, 0, inf], gradient: {x: [0.08333333, inf, 0]}}
  reference: numpy.cbrt
  see_also:
    numpy: numpy.cbrt
    jax: jax.numpy.cbrt

hypot:
  doc: "`sqrt(x1 * x1 + x2 * x2)`, without overflow or underflow. Its gradient at the origin is 0."
  inputs: [x1, x2]
  primitive: true
  let:
    # The gradient is accurate even where the value is subnormal or overflows.
    extent: abs(x1) + abs(x2)
    scale: 2.0 ** 60 if extent < 2.0 ** -60 else 0.5 if extent > 2.0 ** 60 else 1.0
    radius: hypot(x1 * scale, x2 * scale)
  gradient:
    x1: 0 if extent == 0 else grad * (x1 * scale / radius)
    x2: 0 if extent == 0 else grad * (x2 * scale / radius)
  examples:
    - {x1: [3, 0], x2: [-4, 0], out: [5, 0], gradient: {x1: [0.6, 0], x2: [-0.8, 0]}}
    - {x1: [inf], x2: [nan], out: [inf]}
  reference: numpy.hypot
  see_also:
    numpy: numpy.hypot
    torch: torch.hypot
    jax: jax.numpy.hypot

pow:
  doc: >-
    x1 to the power x2. Integers stay exact and wrap, and a negative integer exponent gives 0
    unless the base is 1 or -1. The gradient to the base is 0 where the exponent is 0. The gradient
    to the exponent is 0 where a real base is not positive, or a complex base is 0.
  inputs:
    x1: {domain: [0.2, 4]}
    x2: {domain: [-3, 3]}
  dtypes: [float, complex, int]
  primitive: true
  gradient:
    x1: grad * conj(pow_slope(x1, x2))
    x2: 0 if has_no_log(x1) else grad * conj(out * log(x1))
  examples:
    - x1: [2.0, -2, 0, 0]
      x2: [3.0, 3, 0, 2]
      out: [8, -8, 1, 0]
      gradient: {x1: [12, 12, 0, 0], x2: [5.5451774, 0, 0, 0]}
    - {x1: [-8, 1, nan], x2: [0.5, nan, 0], out: [nan, 1, 1]}
  see_also:
    numpy: numpy.pow
    torch: torch.pow
    jax: jax.numpy.pow
    tensorflow: tf.math.pow
    tfjs: tf.pow

pow_slope:
  doc: >-
    The derivative of `pow` to its base, `x2 * x1 ** (x2 - 1)`. Written that way, the rounding of
    `x2 - 1` would be magnified by `log(x1)`.
  internal: true
  inputs:
    x1: {domain: [0.2, 4]}
    x2: {domain: [-3, 3]}
  dtypes: [float, complex]
  primitive: true
  let:
    lower: pow_slope(x1, x2 - 1)
  gradient:
    x1: 0 if x2 == 0 and not isfinite(lower) else grad * conj(x2 * lower)
    x2: 0 if has_no_log(x1) else grad * conj(pow(x1, x2 - 1) + out * log(x1))
  examples:
    - {x1: [2.0, 0], x2: [3.0, 0], out: [12, 0], gradient: {x1: [12, 0], x2: [12.317766, 0]}}

has_no_log:
  doc: Whether x is a real number that is not positive, or a complex zero.
  internal: true
  inputs: [x]
  dtypes: [float, complex]
  forward: x == 0 if is_complex(x) else real(x) <= 0
