# Circular functions and their inverses. Angles are in radians.

sin:
  doc: The sine, accurate for angles of any size.
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad * conj(cos(x))
  examples:
    - {x: [0, 1], out: [0, 0.841471], gradient: {x: [1, 0.5403023]}}
    - {x: [inf], out: [nan]}
  reference: numpy.sin
  see_also:
    numpy: numpy.sin
    torch: torch.sin
    jax: jax.numpy.sin
    tensorflow: tf.math.sin
    tfjs: tf.sin

cos:
  doc: The cosine, accurate for angles of any size.
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad * conj(-sin(x))
  examples:
    - {x: [0, 1], out: [1, 0.5403023], gradient: {x: [0, -0.841471]}}
    - {x: [inf], out: [nan]}
  reference: numpy.cos
  see_also:
    numpy: numpy.cos
    torch: torch.cos
    jax: jax.numpy.cos
    tensorflow: tf.math.cos
    tfjs: tf.cos

tan:
  doc: The tangent, accurate for angles of any size.
  inputs:
    x: {domain: [-1.4, 1.4]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad * conj(sech_squared(times_i(x)) if is_complex(x) else fma(real(out), real(out), 1))
  examples:
    - {x: [0, 1], out: [0, 1.5574077], gradient: {x: [1, 3.4255188]}}
    - {x: [inf], out: [nan]}
  reference: numpy.tan
  see_also:
    numpy: numpy.tan
    torch: torch.tan
    jax: jax.numpy.tan
    tensorflow: tf.math.tan
    tfjs: tf.tan

asin:
  doc: The inverse sine. Its complex branch cuts lie on the real axis beyond -1 and 1.
  inputs:
    x: {domain: [-0.95, 0.95]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad / conj(cos_of_asin(x))
  examples:
    - {x: [0, 0.6, 1], out: [0, 0.6435011, 1.5707963], gradient: {x: [1, 1.25, inf]}}
    - {x: [2], out: [nan]}
  reference: numpy.asin
  see_also:
    numpy: numpy.asin
    torch: torch.asin
    jax: jax.numpy.asin
    tensorflow: tf.math.asin
    tfjs: tf.asin

acos:
  doc: The inverse cosine. Its complex branch cuts lie on the real axis beyond -1 and 1.
  inputs:
    x: {domain: [-0.95, 0.95]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad / conj(-cos_of_asin(x))
  examples:
    - {x: [0, 1, -1], out: [1.5707963, 0, 3.1415927], gradient: {x: [-1, -inf, -inf]}}
    - {x: [2], out: [nan]}
  reference: numpy.acos
  see_also:
    numpy: numpy.acos
    torch: torch.acos
    jax: jax.numpy.acos
    tensorflow: tf.math.acos
    tfjs: tf.acos

atan:
  doc: The inverse tangent. Its complex branch cuts lie on the imaginary axis beyond -i and i.
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad / conj(one_minus_square(times_i(x)) if is_complex(x) else fma(real(x), real(x), 1))
  examples:
    - {x: [0, 1, -inf], out: [0, 0.7853982, -1.5707963], gradient: {x: [1, 0.5, 0]}}
  reference: numpy.atan
  see_also:
    numpy: numpy.atan
    torch: torch.atan
    jax: jax.numpy.atan
    tensorflow: tf.math.atan
    tfjs: tf.atan

atan2:
  doc: The angle of the point (x2, x1), from -pi to pi. Its gradient at the origin is 0.
  inputs: [x1, x2]
  primitive: true
  let:
    # A complex reciprocal divides by the squared radius without letting it leave the range.
    inverse: 0 if x1 == 0 and x2 == 0 else 1 / complex(x2, x1)
  gradient:
    x1: grad * real(inverse)
    x2: grad * imag(inverse)
  examples:
    - x1: [1, 0, 0]
      x2: [1, -1, 0]
      out: [0.7853982, 3.1415927, 0]
      gradient: {x1: [0.5, -1, 0], x2: [-0.5, 0, 0]}
  reference: numpy.atan2
  see_also:
    numpy: numpy.atan2
    torch: torch.atan2
    jax: jax.numpy.atan2
    tensorflow: tf.math.atan2
    tfjs: tf.atan2

sinc:
  doc: The normalised sinc function, `sin(pi * x) / (pi * x)`, and 1 at 0.
  inputs: [x]
  forward: 1 if abs(x) < 1e-10 else sinpi(x) / (pi * x)
  gradient:
    x: grad * sinc_slope(x)
  examples:
    - {x: [0, 0.5, 1], out: [1, 0.6366198, 0], gradient: {x: [0, -1.2732395, -1]}}
  reference: numpy.sinc
  see_also:
    numpy: numpy.sinc
    torch: torch.sinc
    jax: jax.numpy.sinc

sinc_slope:
  doc: The derivative of `sinc`. Near zero the closed form cancels, so it sums Taylor's series.
  internal: true
  inputs: [x]
  let:
    u: square(pi * x)
    inner: 1 - u * (1 / 180) * (1 - u * (1 / 238) * (1 - u * (1 / 304) * (1 - u * (1 / 378))))
    middle: 1 - u * (1 / 54) * (1 - u * (1 / 88) * (1 - u * (1 / 130) * inner))
    series: 1 - u * (1 / 10) * (1 - u * (1 / 28) * middle)
  forward: x * (-pi * pi / 3) * series if abs(x) < 0.45 else (cospi(x) - sinc(x)) / x
  examples:
    - {x: [0, 1], out: [0, -1], gradient: {x: [-3.2898681, 2]}}

sinpi:
  doc: "`sin(pi * x)`, without rounding the product."
  internal: true
  inputs: [x]
  primitive: true
  gradient:
    x: grad * (pi * cospi(x))
  examples:
    - {x: [0.5, 1001], out: [1, 0], gradient: {x: [0, -3.1415927]}}

cospi:
  doc: "`cos(pi * x)`, without rounding the product."
  internal: true
  inputs: [x]
  primitive: true
  gradient:
    x: grad * (-pi * sinpi(x))
  examples:
    - {x: [0.5, 1001], out: [0, -1], gradient: {x: [-3.1415927, 0]}}

cos_of_asin:
  doc: "`sqrt(1 - x * x)`. Two complex roots cannot overflow, and have the branch cuts of `asin`."
  internal: true
  inputs:
    x: {domain: [-0.95, 0.95]}
  dtypes: [float, complex]
  forward: sqrt(1 - x) * sqrt(1 + x) if is_complex(x) else sqrt(one_minus_square(x))

one_minus_square:
  doc: "`1 - x * x`, without cancellation near -1 and 1."
  internal: true
  inputs: [x]
  dtypes: [float, complex]
  forward: (1 - x) * (1 + x) if is_complex(x) else fma(-real(x), real(x), 1)

times_i:
  doc: "`1j * x`, keeping the signs of zeros, which choose the side of a branch cut."
  internal: true
  inputs: [x]
  dtypes: [float, complex]
  forward: complex(-imag(x), real(x))
