# Comparisons, logic and selection.

equal:
  doc: Whether x1 equals x2.
  inputs: [x1, x2]
  dtypes: [bool, int, float, complex]
  primitive: true
  examples:
    - {x1: [1, 2, 3, nan], x2: 2, out: [false, true, false, false]}
  reference: numpy.equal
  see_also: {numpy: numpy.equal, torch: torch.eq, jax: jax.numpy.equal, tensorflow: tf.math.equal, tfjs: tf.equal}

not_equal:
  doc: Whether x1 differs from x2.
  inputs: [x1, x2]
  dtypes: [bool, int, float, complex]
  primitive: true
  examples:
    - {x1: [1, 2, 3, nan], x2: 2, out: [true, false, true, true]}
  reference: numpy.not_equal
  see_also: {numpy: numpy.not_equal, torch: torch.ne, jax: jax.numpy.not_equal, tensorflow: tf.math.not_equal, tfjs: tf.notEqual}

less:
  doc: Whether x1 is below x2.
  inputs: [x1, x2]
  dtypes: [bool, int, float]
  primitive: true
  examples:
    - {x1: [1, 2, 3, nan], x2: 2, out: [true, false, false, false]}
  reference: numpy.less
  see_also: {numpy: numpy.less, torch: torch.lt, jax: jax.numpy.less, tensorflow: tf.math.less, tfjs: tf.less}

less_equal:
  doc: Whether x1 is at most x2.
  inputs: [x1, x2]
  dtypes: [bool, int, float]
  primitive: true
  examples:
    - {x1: [1, 2, 3, nan], x2: 2, out: [true, true, false, false]}
  reference: numpy.less_equal
  see_also: {numpy: numpy.less_equal, torch: torch.le, jax: jax.numpy.less_equal, tensorflow: tf.math.less_equal, tfjs: tf.lessEqual}

greater:
  doc: Whether x1 is above x2.
  inputs: [x1, x2]
  dtypes: [bool, int, float]
  primitive: true
  examples:
    - {x1: [1, 2, 3, nan], x2: 2, out: [false, false, true, false]}
  reference: numpy.greater
  see_also: {numpy: numpy.greater, torch: torch.gt, jax: jax.numpy.greater, tensorflow: tf.math.greater, tfjs: tf.greater}

greater_equal:
  doc: Whether x1 is at least x2.
  inputs: [x1, x2]
  dtypes: [bool, int, float]
  primitive: true
  examples:
    - {x1: [1, 2, 3, nan], x2: 2, out: [false, true, true, false]}
  reference: numpy.greater_equal
  see_also: {numpy: numpy.greater_equal, torch: torch.ge, jax: jax.numpy.greater_equal, tensorflow: tf.math.greater_equal, tfjs: tf.greaterEqual}

logical_and:
  doc: Whether both are true, or not zero.
  inputs:
    x1: {dtype: bool}
    x2: {dtype: bool}
  primitive: true
  examples:
    - {x1: [true, true, false], x2: [true, false, false], out: [true, false, false]}
  reference: numpy.logical_and
  see_also: {numpy: numpy.logical_and, torch: torch.logical_and, jax: jax.numpy.logical_and, tensorflow: tf.math.logical_and, tfjs: tf.logicalAnd}

logical_or:
  doc: Whether either is true, or not zero.
  inputs:
    x1: {dtype: bool}
    x2: {dtype: bool}
  primitive: true
  examples:
    - {x1: [true, true, false], x2: [true, false, false], out: [true, true, false]}
  reference: numpy.logical_or
  see_also: {numpy: numpy.logical_or, torch: torch.logical_or, jax: jax.numpy.logical_or, tensorflow: tf.math.logical_or, tfjs: tf.logicalOr}

logical_not:
  doc: Whether x is false, or zero.
  inputs:
    x: {dtype: bool}
  primitive: true
  examples:
    - {x: [true, false], out: [false, true]}
  reference: numpy.logical_not
  see_also: {numpy: numpy.logical_not, torch: torch.logical_not, jax: jax.numpy.logical_not, tensorflow: tf.math.logical_not, tfjs: tf.logicalNot}

where:
  doc: x1 where the condition holds, else x2. The other contributes nothing to any gradient.
  inputs:
    condition: {dtype: bool}
    x1: {}
    x2: {}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x1: where(condition, grad, 0)
    x2: where(condition, 0, grad)
  examples:
    - {condition: [true, false], x1: [1, nan], x2: [inf, 4], out: [1, 4], gradient: {x1: [1, 0], x2: [0, 1]}}
  reference: numpy.where
  see_also: {numpy: numpy.where, torch: torch.where, jax: jax.numpy.where, tensorflow: tf.where, tfjs: tf.where}

isnan:
  doc: Whether x, or either part of a complex x, is NaN.
  inputs: [x]
  dtypes: [int, float, complex]
  forward: x != x
  examples:
    - {x: [1, inf, nan], out: [false, false, true]}
  reference: numpy.isnan
  see_also: {numpy: numpy.isnan, torch: torch.isnan, jax: jax.numpy.isnan, tensorflow: tf.math.is_nan, tfjs: tf.isNaN}

isinf:
  doc: Whether x, or either part of a complex x, is infinite.
  inputs: [x]
  dtypes: [int, float, complex]
  forward: abs(real(x)) == inf or (abs(imag(x)) == inf if is_complex(x) else false)
  examples:
    - {x: [1, -inf, nan], out: [false, true, false]}
  reference: numpy.isinf
  see_also: {numpy: numpy.isinf, torch: torch.isinf, jax: jax.numpy.isinf, tensorflow: tf.math.is_inf, tfjs: tf.isInf}

isfinite:
  doc: Whether x is neither infinite nor NaN.
  inputs: [x]
  dtypes: [int, float, complex]
  forward: abs(real(x)) < inf and (abs(imag(x)) < inf if is_complex(x) else true)
  examples:
    - {x: [1, -inf, nan], out: [true, false, false]}
  reference: numpy.isfinite
  see_also: {numpy: numpy.isfinite, torch: torch.isfinite, jax: jax.numpy.isfinite, tensorflow: tf.math.is_finite, tfjs: tf.isFinite}
