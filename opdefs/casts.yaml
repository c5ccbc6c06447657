# Complex parts, casts, and ops that steer gradients.

conj:
  doc: The complex conjugate. A real x stays as it is.
  inputs: [x]
  dtypes: [int, float, complex]
  primitive: true
  gradient:
    x: conj(grad)
  examples:
    - {x: [1+2j], out: [1-2j]}
  reference: numpy.conj
  see_also: {numpy: numpy.conj, torch: torch.conj, jax: jax.numpy.conj, tensorflow: tf.math.conj}

real:
  doc: The real part.
  inputs: [x]
  dtypes: [int, float, complex]
  primitive: true
  gradient:
    x: grad
  examples:
    - {x: [1+2j], out: [1], gradient: {x: [1+0j]}}
  reference: numpy.real
  see_also: {numpy: numpy.real, torch: torch.real, jax: jax.numpy.real, tensorflow: tf.math.real, tfjs: tf.real}

imag:
  doc: The imaginary part, which for a real x is 0.
  inputs: [x]
  dtypes: [int, float, complex]
  primitive: true
  gradient:
    x: complex(0, grad) if is_complex(x) else 0
  examples:
    - {x: [1+2j], out: [2], gradient: {x: [1j]}}
  reference: numpy.imag
  see_also: {numpy: numpy.imag, torch: torch.imag, jax: jax.numpy.imag, tensorflow: tf.math.imag, tfjs: tf.imag}

angle:
  doc: The angle from the positive real axis, between -pi and pi. Its gradient at 0 is 0.
  inputs: [x]
  dtypes: [float, complex]
  forward: atan2(imag(x), real(x))
  examples:
    - {x: [2j, -1+0j, 0j], out: [1.5707963, 3.1415927, 0], gradient: {x: [-0.5+0j, -1j, 0j]}}
  reference: numpy.angle
  see_also: {numpy: numpy.angle, torch: torch.angle, jax: jax.numpy.angle, tensorflow: tf.math.angle}

complex:
  doc: A complex array from its two parts.
  inputs: [real, imag]
  primitive: true
  gradient:
    real: real(grad)
    imag: imag(grad)
  examples:
    - {real: [1], imag: [2], out: [1+2j], grad: [3+4j], gradient: {real: [3], imag: [4]}}
  see_also: {torch: torch.complex, jax: jax.lax.complex, tensorflow: tf.complex, tfjs: tf.complex}

cast:
  doc: >
    x in another dtype. Floats saturate on their way to integers, with NaN giving 0, and complex
    numbers lose their imaginary part on their way to reals.
  inputs: [x]
  attrs:
    dtype: {type: dtype}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: grad
  examples:
    - {x: [1.5, -2], dtype: float64, out: [1.5, -2], gradient: {x: [1, 1]}}
    - {x: [1.9, -1.9, 300, -inf, nan], dtype: int8, out: [1, -1, 127, -128, 0]}
  see_also: {numpy: numpy.astype, jax: jax.numpy.astype, tensorflow: tf.cast, tfjs: tf.cast}

to_float:
  doc: x as float32.
  inputs: [x]
  dtypes: [bool, int, float, complex]
  forward: cast(x, float32)
  examples:
    - {x: [1.5], out: [1.5], gradient: {x: [1]}}
  see_also: {tensorflow: tf.compat.v1.to_float}

to_bfloat16:
  doc: x as bfloat16, which needs the `ml_dtypes` package.
  inputs: [x]
  dtypes: [bool, int, float, complex]
  forward: cast(x, bfloat16)
  examples:
    - {x: [1.5, 257], out: [1.5, 256], gradient: {x: [1, 1]}}
  see_also: {tensorflow: tf.compat.v1.to_bfloat16}

to_complex64:
  doc: x as complex64.
  inputs: [x]
  dtypes: [bool, int, float, complex]
  forward: cast(x, complex64)
  examples:
    - {x: [1.5], out: [1.5+0j], grad: [2+3j], gradient: {x: [2]}}
  see_also: {tensorflow: tf.compat.v1.to_complex64}

to_complex128:
  doc: x as complex128.
  inputs: [x]
  dtypes: [bool, int, float, complex]
  forward: cast(x, complex128)
  examples:
    - {x: [1.5], out: [1.5+0j], grad: [2+3j], gradient: {x: [2]}}
  see_also: {tensorflow: tf.compat.v1.to_complex128}

zeros_like:
  doc: Zeros in the shape of x, and in its dtype unless another is given.
  inputs: [x]
  attrs:
    dtype: {type: dtype, default: null}
  dtypes: [bool, int, float, complex]
  forward: filled_like(x, 0, dtype)
  examples:
    - {x: [1, nan], out: [0, 0], gradient: {x: [0, 0]}}
  reference: numpy.zeros_like
  see_also: {numpy: numpy.zeros_like, torch: torch.zeros_like, jax: jax.numpy.zeros_like, tensorflow: tf.zeros_like, tfjs: tf.zerosLike}

ones_like:
  doc: Ones in the shape of x, and in its dtype unless another is given.
  inputs: [x]
  attrs:
    dtype: {type: dtype, default: null}
  dtypes: [bool, int, float, complex]
  forward: filled_like(x, 1, dtype)
  examples:
    - {x: [1, nan], out: [1, 1], gradient: {x: [0, 0]}}
  reference: numpy.ones_like
  see_also: {numpy: numpy.ones_like, torch: torch.ones_like, jax: jax.numpy.ones_like, tensorflow: tf.ones_like, tfjs: tf.onesLike}

stop_gradient:
  doc: x itself, treated as a constant.
  inputs: [x]
  dtypes: [bool, int, float, complex]
  forward: x
  gradient: {x: 0}
  surrogate: No gradient passes, on purpose.
  examples:
    - {x: [1, 2], out: [1, 2], gradient: {x: [0, 0]}}
  see_also: {torch: torch.detach, jax: jax.lax.stop_gradient, tensorflow: tf.stop_gradient}

scale_gradient:
  doc: x itself, with its gradient multiplied by `factor`.
  inputs: [x]
  attrs:
    factor: {type: float}
  dtypes: [float, complex]
  forward: x
  gradient:
    x: grad * factor
  surrogate: The gradient is scaled, on purpose.
  examples:
    - {x: [1, 2], factor: -0.5, out: [1, 2], gradient: {x: [-0.5, -0.5]}}
