# Arithmetic, rounding and bounds.

add:
  doc: The sum of two arrays.
  inputs: [x1, x2]
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x1: grad
    x2: grad
  examples:
    - {x1: [1, 2], x2: 3, out: [4, 5], gradient: {x1: [1, 1], x2: 2}}
  reference: numpy.add
  see_also: {numpy: numpy.add, torch: torch.add, jax: jax.numpy.add, tensorflow: tf.math.add, tfjs: tf.add}

subtract:
  doc: The difference of two arrays.
  inputs: [x1, x2]
  dtypes: [int, float, complex]
  primitive: true
  gradient:
    x1: grad
    x2: -grad
  examples:
    - {x1: [1, 2], x2: 3, out: [-2, -1], gradient: {x1: [1, 1], x2: -2}}
  reference: numpy.subtract
  see_also: {numpy: numpy.subtract, torch: torch.sub, jax: jax.numpy.subtract, tensorflow: tf.math.subtract, tfjs: tf.sub}

multiply:
  doc: The product of two arrays.
  inputs: [x1, x2]
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x1: grad * conj(x2)
    x2: grad * conj(x1)
  examples:
    - {x1: [1, 2], x2: 3, out: [3, 6], gradient: {x1: [3, 3], x2: 3}}
    - {x1: [1], x2: [inf], grad: [0], out: [inf], gradient: {x1: [0], x2: [0]}}
  reference: numpy.multiply
  see_also: {numpy: numpy.multiply, torch: torch.mul, jax: jax.numpy.multiply, tensorflow: tf.math.multiply, tfjs: tf.mul}

divide:
  doc: True division. Integers become floats.
  inputs:
    x1: {}
    x2: {domain: [0.5, 4]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    x1: grad / conj(x2)
    # Not x1 / x2**2, whose square leaves the range long before the result does.
    x2: -grad * conj(out / x2)
  examples:
    - {x1: [6, 1], x2: [3, 0], out: [2, inf], gradient: {x1: [0.3333333, inf], x2: [-0.6666667, -inf]}}
    - {x1: 5, x2: [4, 0], grad: [1, 0], gradient: {x1: 0.25, x2: [-0.3125, 0]}}
  reference: numpy.divide
  see_also: {numpy: numpy.divide, torch: torch.div, jax: jax.numpy.divide, tensorflow: tf.math.truediv, tfjs: tf.div}

negative:
  doc: Minus x.
  inputs: [x]
  dtypes: [int, float, complex]
  primitive: true
  gradient:
    x: -grad
  examples:
    - {x: [1, -2], out: [-1, 2], gradient: {x: [-1, -1]}}
  reference: numpy.negative
  see_also: {numpy: numpy.negative, torch: torch.neg, jax: jax.numpy.negative, tensorflow: tf.math.negative, tfjs: tf.neg}

square:
  doc: x times itself.
  inputs: [x]
  dtypes: [int, float, complex]
  forward: x * x
  gradient:
    x: grad * conj(x) * 2
  examples:
    - {x: [3, -2], out: [9, 4], gradient: {x: [6, -4]}}
  reference: numpy.square
  see_also: {numpy: numpy.square, torch: torch.square, jax: jax.numpy.square, tensorflow: tf.math.square, tfjs: tf.square}

reciprocal:
  doc: One over x. Integers become floats.
  inputs:
    x: {domain: [0.5, 4]}
  dtypes: [float, complex]
  forward: 1 / x
  gradient:
    x: -grad * conj(out * out)
  examples:
    - {x: [2, 0, inf], out: [0.5, inf, 0], gradient: {x: [-0.25, -inf, 0]}}
  reference: numpy.reciprocal
  see_also: {numpy: numpy.reciprocal, torch: torch.reciprocal, jax: jax.numpy.reciprocal, tensorflow: tf.math.reciprocal, tfjs: tf.reciprocal}

fma:
  doc: "`a * b + c`, rounded once."
  inputs: [a, b, c]
  dtypes: [int, float]
  primitive: true
  gradient:
    a: grad * b
    b: grad * a
    c: grad
  examples:
    - {a: 2, b: 3, c: 4, out: 10, gradient: {a: 3, b: 2, c: 1}}
  see_also: {torch: torch.addcmul}

remainder:
  doc: What floored division leaves, with the sign of x2. For integers, 0 where x2 is 0.
  inputs:
    x1: {domain: [-10, 10]}
    x2: {domain: [0.5, 4]}
  dtypes: [int, float]
  primitive: true
  gradient:
    x1: grad
    x2: -grad * floor_divide(x1, x2)
  examples:
    - {x1: [7, -7, 7], x2: [2, 2, -2], out: [1, 1, -1], gradient: {x1: [1, 1, 1], x2: [-3, 4, 4]}}
    - {x1: [1, -1, inf], x2: [inf, inf, 2], out: [1, inf, nan]}
  reference: numpy.remainder
  see_also: {numpy: numpy.remainder, torch: torch.remainder, jax: jax.numpy.remainder, tensorflow: tf.math.floormod, tfjs: tf.mod}

floor_divide:
  doc: The quotient, rounded down. For integers, 0 where x2 is 0.
  inputs:
    x1: {domain: [-10, 10]}
    x2: {domain: [0.5, 4]}
  dtypes: [int, float]
  primitive: true
  gradient: {x1: 0, x2: 0}
  examples:
    - {x1: [7, -7, 7], x2: [2, 2, -2], out: [3, -4, -4], gradient: {x1: [0, 0, 0], x2: [0, 0, 0]}}
  reference: numpy.floor_divide
  see_also: {numpy: numpy.floor_divide, torch: torch.floor_divide, jax: jax.numpy.floor_divide, tensorflow: tf.math.floordiv, tfjs: tf.floorDiv}

safe_div:
  doc: "`x1 / x2` where x2 is positive, else 0."
  inputs: [x1, x2]
  forward: x1 / x2 if x2 > 0 else 0
  examples:
    - {x1: [1, 1, 6], x2: [0, -2, 3], out: [0, 0, 2], gradient: {x1: [0, 0, 0.3333333], x2: [0, 0, -0.6666667]}}

div_no_nan:
  doc: "`x1 / x2`, and 0 where x2 is 0."
  inputs: [x1, x2]
  dtypes: [float, complex]
  forward: 0 if x2 == 0 else x1 / x2
  examples:
    - {x1: [1, 6], x2: [0, -3], out: [0, -2], gradient: {x1: [0, -0.3333333], x2: [0, -0.6666667]}}
  see_also: {tensorflow: tf.math.divide_no_nan, tfjs: tf.divNoNan}

squared_difference:
  doc: The square of `x1 - x2`.
  inputs: [x1, x2]
  dtypes: [int, float]
  forward: square(x1 - x2)
  examples:
    - {x1: [5, 1], x2: [2, 1], out: [9, 0], gradient: {x1: [6, 0], x2: [-6, 0]}}
  see_also: {tensorflow: tf.math.squared_difference, tfjs: tf.squaredDifference}

lerp:
  doc: The point `weight` of the way from `start` to `end`, exact at both.
  inputs: [start, end, weight]
  let:
    span: end - start
    near: fma(weight, span, start) if weight < 0.5 else fma(weight - 1, span, end)
    far: start if weight == 0 else (end if weight == 1 else fma(weight, end, (1 - weight) * start))
  forward: far if rarely(not isfinite(span)) else near
  gradient:
    start: grad * (1 - weight)
    end: grad * weight
    weight: grad * span
  examples:
    - {start: 2, end: 6, weight: [0, 0.25, 1], out: [2, 3, 6], gradient: {weight: [4, 4, 4]}}
    - {start: -1e308, end: [1e308, 1e308, inf], weight: [0.5, 1, 0], out: [0, 1e308, -1e308]}
  see_also: {torch: torch.lerp}

normalize_moments:
  doc: >
    The mean and variance from sufficient statistics: a count, and the sums of the values and of
    their squares after `shift` was subtracted. The variance is never negative, and its gradient
    is that of the formula before this clamp.
  inputs:
    counts: {domain: [2, 10]}
    mean_ss: {domain: [-1, 1]}
    variance_ss: {domain: [2, 10]}
    shift: {default: 0}
  let:
    shifted_mean: mean_ss / counts
    spread: variance_ss / counts - square(shifted_mean)
  forward:
    mean: shifted_mean + shift
    variance: maximum(spread, 0)
  gradient:
    counts: (grad_variance * (square(shifted_mean) - spread) - grad_mean * shifted_mean) / counts
    mean_ss: (grad_mean - grad_variance * (2 * shifted_mean)) / counts
    variance_ss: grad_variance / counts
  examples:
    - {counts: 4, mean_ss: 8, variance_ss: 20, shift: 1, mean: 3, variance: 1}
    - {counts: 2, mean_ss: 2, variance_ss: 1, mean: 1, variance: 0, gradient: {variance_ss: 0.5}}
  see_also: {tensorflow: tf.nn.normalize_moments}

floor:
  doc: The largest integer that is not above x.
  inputs: [x]
  dtypes: [int, float]
  primitive: true
  gradient: {x: 0}
  examples:
    - {x: [1.5, -1.5, inf], out: [1, -2, inf], gradient: {x: [0, 0, 0]}}
  reference: numpy.floor
  see_also: {numpy: numpy.floor, torch: torch.floor, jax: jax.numpy.floor, tensorflow: tf.math.floor, tfjs: tf.floor}

ceil:
  doc: The smallest integer that is not below x.
  inputs: [x]
  dtypes: [int, float]
  primitive: true
  gradient: {x: 0}
  examples:
    - {x: [1.5, -1.5, inf], out: [2, -1, inf], gradient: {x: [0, 0, 0]}}
  reference: numpy.ceil
  see_also: {numpy: numpy.ceil, torch: torch.ceil, jax: jax.numpy.ceil, tensorflow: tf.math.ceil, tfjs: tf.ceil}

round:
  doc: The nearest integer. Halves go to the even one.
  inputs: [x]
  dtypes: [int, float]
  primitive: true
  gradient: {x: 0}
  examples:
    - {x: [0.5, 1.5, 2.5, -2.6], out: [0, 2, 2, -3], gradient: {x: [0, 0, 0, 0]}}
  reference: numpy.round
  see_also: {numpy: numpy.round, torch: torch.round, jax: jax.numpy.round, tensorflow: tf.math.round, tfjs: tf.round}

trunc:
  doc: x without its fractional part.
  inputs: [x]
  dtypes: [int, float]
  primitive: true
  gradient: {x: 0}
  examples:
    - {x: [1.5, -1.5], out: [1, -1], gradient: {x: [0, 0]}}
  reference: numpy.trunc
  see_also: {numpy: numpy.trunc, torch: torch.trunc, jax: jax.numpy.trunc}

copysign:
  doc: The magnitude of x1 with the sign of x2.
  inputs: [x1, x2]
  primitive: true
  gradient:
    x1: grad * (sign(x1) * copysign(1, x2))
    x2: 0
  examples:
    - {x1: [2, -2, 0], x2: [-1, -0.0, 1], out: [-2, -2, 0], gradient: {x1: [-1, 1, 0], x2: [0, 0, 0]}}
  reference: numpy.copysign
  see_also: {numpy: numpy.copysign, torch: torch.copysign, jax: jax.numpy.copysign}

maximum:
  doc: The larger of two values, or NaN if either is. A tie shares the gradient equally.
  inputs: [x1, x2]
  dtypes: [bool, int, float]
  primitive: true
  gradient:
    x1: grad * 0.5 if x1 == x2 else (0 if x1 < x2 else grad)
    x2: grad * 0.5 if x1 == x2 else (0 if x2 < x1 else grad)
  examples:
    - {x1: [1, 2, 3], x2: [2, 2, 2], out: [2, 2, 3], gradient: {x1: [0, 0.5, 1], x2: [1, 0.5, 0]}}
    - {x1: [nan, 1], x2: [1, nan], out: [nan, nan]}
  reference: numpy.maximum
  see_also: {numpy: numpy.maximum, torch: torch.maximum, jax: jax.numpy.maximum, tensorflow: tf.math.maximum, tfjs: tf.maximum}

minimum:
  doc: The smaller of two values, or NaN if either is. A tie shares the gradient equally.
  inputs: [x1, x2]
  dtypes: [bool, int, float]
  primitive: true
  gradient:
    x1: grad * 0.5 if x1 == x2 else (0 if x1 > x2 else grad)
    x2: grad * 0.5 if x1 == x2 else (0 if x2 > x1 else grad)
  examples:
    - {x1: [1, 2, 3], x2: [2, 2, 2], out: [1, 2, 2], gradient: {x1: [1, 0.5, 0], x2: [0, 0.5, 1]}}
    - {x1: [nan, 1], x2: [1, nan], out: [nan, nan]}
  reference: numpy.minimum
  see_also: {numpy: numpy.minimum, torch: torch.minimum, jax: jax.numpy.minimum, tensorflow: tf.math.minimum, tfjs: tf.minimum}

clip:
  doc: x, held between two bounds. NaN stays, and the gradient passes at the bounds themselves.
  inputs: [x]
  attrs: {min: -inf, max: inf}
  dtypes: [int, float]
  require:
    not min > max: min must not be above max
  forward: minimum(maximum(x, min), max)
  gradient:
    x: grad if min <= x <= max else 0
  examples:
    - {x: [nan, -1, 0, 1, 2], min: 0, max: 1, out: [nan, 0, 0, 1, 1], gradient: {x: [0, 0, 1, 1, 0]}}
  see_also: {numpy: numpy.clip, torch: torch.clamp, jax: jax.numpy.clip, tensorflow: tf.clip_by_value, tfjs: tf.clipByValue}

step:
  doc: 1 where x is positive, NaN at NaN, and `alpha` elsewhere.
  inputs: [x]
  attrs: {alpha: 0.0}
  forward: x if isnan(x) else (1 if x > 0 else alpha)
  gradient: {x: 0}
  examples:
    - {x: [2, 0, -1, nan], alpha: 0.25, out: [1, 0.25, 0.25, nan], gradient: {x: [0, 0, 0, 0]}}
  see_also: {tfjs: tf.step}

nan_to_num:
  doc: Replaces NaN and the infinities, by default with 0 and the dtype's finite extremes.
  inputs: [x]
  attrs:
    nan: 0.0
    posinf: {type: float, default: null}
    neginf: {type: float, default: null}
  dtypes: [int, float]
  let:
    high: highest_finite(x) if posinf is None else posinf
    low: lowest_finite(x) if neginf is None else neginf
  forward: x if isfinite(x) else (nan if isnan(x) else (high if x > 0 else low))
  examples:
    - {x: [1, nan, inf, -inf], posinf: 9, neginf: -8, out: [1, 0, 9, -8], gradient: {x: [1, 0, 0, 0]}}
  reference: numpy.nan_to_num
  see_also: {numpy: numpy.nan_to_num, torch: torch.nan_to_num, jax: jax.numpy.nan_to_num}
