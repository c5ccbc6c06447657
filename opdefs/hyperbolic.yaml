# Hyperbolic functions and their inverses.

sinh:
  doc: The hyperbolic sine.
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad * conj(cosh(x))
  examples:
    - {x: [0, 1, -inf], out: [0, 1.1752012, -inf], gradient: {x: [1, 1.5430806, inf]}}
  reference: numpy.sinh
  see_also:
    numpy: numpy.sinh
    torch: torch.sinh
    jax: jax.numpy.sinh
    tensorflow: tf.math.sinh
    tfjs: tf.sinh

cosh:
  doc: The hyperbolic cosine.
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad * conj(sinh(x))
  examples:
    - {x: [0, 1, -inf], out: [1, 1.5430806, inf], gradient: {x: [0, 1.1752012, -inf]}}
  reference: numpy.cosh
  see_also:
    numpy: numpy.cosh
    torch: torch.cosh
    jax: jax.numpy.cosh
    tensorflow: tf.math.cosh
    tfjs: tf.cosh

tanh:
  doc: The hyperbolic tangent.
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad * conj(sech_squared(x))
  examples:
    - {x: [0, 1, -inf], out: [0, 0.7615942, -1], gradient: {x: [1, 0.4199743, 0]}}
  reference: numpy.tanh
  see_also:
    numpy: numpy.tanh
    torch: torch.tanh
    jax: jax.numpy.tanh
    tensorflow: tf.math.tanh
    tfjs: tf.tanh

sech_squared:
  doc: The derivative of `tanh`. Unlike `1 - y * y`, it keeps its digits in the tails.
  internal: true
  inputs: [x]
  dtypes: [float, complex]
  forward: square(1 / cosh(x)) if is_complex(x) else tanh_slope(real(x))
  gradient:
    x: grad * conj(-2 * out * tanh(x))
  examples:
    - {x: [0, inf], out: [1, 0], gradient: {x: [0, 0]}}

tanh_slope:
  doc: "`sech_squared` of a real number."
  internal: true
  inputs: [x]
  primitive: true
  gradient:
    x: grad * (-2 * out * tanh(x))

asinh:
  doc: >-
    The inverse hyperbolic sine. Its complex branch cuts lie on the imaginary axis beyond
    -i and i.
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad / conj(cos_of_asin(times_i(x)) if is_complex(x) else hypot(real(x), 1))
  examples:
    - {x: [0, 0.75, -inf], out: [0, 0.6931472, -inf], gradient: {x: [1, 0.8, 0]}}
  reference: numpy.asinh
  see_also:
    numpy: numpy.asinh
    torch: torch.asinh
    jax: jax.numpy.asinh
    tensorflow: tf.math.asinh
    tfjs: tf.asinh

acosh:
  doc: The inverse hyperbolic cosine. Its complex branch cut is the real axis below 1.
  inputs:
    x: {domain: [1.1, 10]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad / conj(sqrt(x - 1) * sqrt(x + 1))
  examples:
    - {x: [1, 1.25, inf], out: [0, 0.6931472, inf], gradient: {x: [inf, 1.3333333, 0]}}
    - {x: [0], out: [nan]}
  reference: numpy.acosh
  see_also:
    numpy: numpy.acosh
    torch: torch.acosh
    jax: jax.numpy.acosh
    tensorflow: tf.math.acosh
    tfjs: tf.acosh

atanh:
  doc: >-
    The inverse hyperbolic tangent. Its complex branch cuts lie on the real axis beyond
    -1 and 1.
  inputs:
    x: {domain: [-0.95, 0.95]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad / conj(one_minus_square(x))
  examples:
    - {x: [0, 0.6, -1], out: [0, 0.6931472, -inf], gradient: {x: [1, 1.5625, inf]}}
    - {x: [2], out: [nan]}
  reference: numpy.atanh
  see_also:
    numpy: numpy.atanh
    torch: torch.atanh
    jax: jax.numpy.atanh
    tensorflow: tf.math.atanh
    tfjs: tf.atanh
