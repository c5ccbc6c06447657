# Spreads, norms, and the layers that divide by them.

spread:
  doc: >
    Of a row times `scale`, which is 1 unless squares would leave the range: a rough mean, the
    `drift` that its rounding left, and the sum of the squared deviations.
  internal: true
  inputs: [x]
  attrs: {axis: -1, eps: 0}
  let:
    plain_centre: sum(x) / length()
    plain: x - plain_centre
    wanted: range_scale(sum(plain * plain) / length() + eps)
    # Beside a larger mean, deviations that small are all 0.
    factor: 1 if wanted > 1 and abs(plain_centre) > 1 else wanted
    strays: rarely(factor != 1)
    rough_centre: sum(x * factor) / length() if strays else plain_centre
    rough: fma(x, factor, -rough_centre)
    residue: sum(rough) if strays else sum(plain)
    offset: residue / length()
    squares: maximum((sum(rough * rough) if strays else sum(plain * plain)) - offset * residue, 0)
    # A constant row needs no scale, which would lose `eps`.
    is_flat: strays and squares == 0
  forward:
    scale: 1 if is_flat else factor
    centre: (rough_centre + offset) / factor if is_flat else rough_centre
    drift: 0 if is_flat else offset
    squares: squares
  examples:
    - {x: [1, 2, 6], scale: 1, centre: 3, drift: 0, squares: 14}
    - {x: [1e308, 1e308], scale: 1, centre: 1e308, drift: 0, squares: 0}

var:
  doc: The variance, with `length - correction` as its divisor. It stays accurate at a large mean.
  inputs: [x]
  attrs: {axis: null, keepdims: false, correction: 0}
  let:
    scale, centre, drift, squares: spread(x)
    divisor: maximum(length() - correction, 0)
  forward: squares / divisor / scale / scale
  gradient:
    x: grad * ((fma(x, scale, -centre) - drift) * (2 / divisor / scale))
  examples:
    - {x: [1, 2, 3, 4], out: 1.25, gradient: {x: [-0.75, -0.25, 0.25, 0.75]}}
    - {x: [1000000001, 1000000002, 1000000003], correction: 1, out: 1}
  reference: numpy.var
  see_also: {numpy: numpy.var, torch: torch.var, jax: jax.numpy.var, tensorflow: tf.math.reduce_variance}

std:
  doc: The standard deviation. That of a constant has gradient 0.
  inputs: [x]
  attrs: {axis: null, keepdims: false, correction: 0}
  let:
    scale, centre, drift, squares: spread(x)
    divisor: maximum(length() - correction, 0)
    deviation: sqrt(squares / divisor)
  forward: deviation / scale
  gradient:
    x: 0 if deviation == 0 else grad * ((fma(x, scale, -centre) - drift) * (1 / (divisor * deviation)))
  examples:
    - {x: [1, 3], out: 1, gradient: {x: [-0.5, 0.5]}}
    - {x: [0.1, 0.1, 0.1], out: 0, gradient: {x: [0, 0, 0]}}
  reference: numpy.std
  see_also: {numpy: numpy.std, torch: torch.std, jax: jax.numpy.std, tensorflow: tf.math.reduce_std}

moments:
  doc: The mean and the variance, together.
  inputs: [x]
  attrs: {axis: null}
  forward:
    mean: mean(x)
    variance: var(x)
  examples:
    - {x: [[1, 3], [2, 2]], axis: 1, mean: [2, 2], variance: [1, 0]}
  see_also: {torch: torch.var_mean, tensorflow: tf.nn.moments, tfjs: tf.moments}

# No standard op calls this, but users' stored definitions may.
norm_scale:
  doc: A power of two to divide a row by so that its squares stay in range. For most rows that is 1.
  internal: true
  inputs: [x]
  attrs: {axis: -1}
  dtypes: [float, complex]
  let:
    peak: reduce_max(maximum(abs(real(x)), abs(imag(x))) if is_complex(x) else abs(real(x)))
  forward: exp2(ceil(log2(peak)) - (peak > 1)) if 0 < peak < 1e-9 or 1e9 < peak < inf else 1
  examples:
    - {x: [[3, 4], [1e-12, 0]], out: [1, 1.8189894035458565e-12]}

squared_modulus:
  doc: "`abs(x) ** 2`, without the root."
  internal: true
  inputs: [x]
  dtypes: [float, complex]
  forward: square(real(x)) + square(imag(x)) if is_complex(x) else square(real(x))

scaled_squares:
  doc: The sum of the squares of a row times `scale`, which is 1 unless they would leave the range.
  internal: true
  inputs: [x]
  attrs: {axis: -1, eps: 0}
  dtypes: [float, complex]
  let:
    plain: sum(squared_modulus(x))
    scale: range_scale(plain / length() + eps)
  forward:
    scale: scale
    squares: sum(squared_modulus(x * scale)) if rarely(scale != 1) else plain
  examples:
    - {x: [3, 4], scale: 1, squares: 25}

times_scaled:
  doc: "`x * scale * factor`, in an order that does not flush the small elements of a large row."
  internal: true
  inputs:
    x: {}
    scale: {dtype: [float], domain: [0.5, 2]}
    factor: {dtype: [float]}
  dtypes: [float, complex]
  let:
    first: maximum(scale, 2 ** -24)
  forward: x * first * (factor * (scale / first))
  examples:
    - {x: 1e-200, scale: 1e-200, factor: 1e100, out: 1e-300}

vector_norm:
  doc: The Euclidean norm, without overflow or underflow on the way. Its gradient at 0 is 0.
  inputs: [x]
  attrs: {axis: null}
  dtypes: [float, complex]
  let:
    scale, squares: scaled_squares(x)
  forward: sqrt(squares) / scale
  gradient:
    x: grad * times_scaled(x, scale, 0 if squares == 0 else 1 / sqrt(squares))
  examples:
    - {x: [[3, -4], [0, 0]], axis: 1, out: [5, 0], gradient: {x: [[0.6, -0.8], [0, 0]]}}
    - {x: [3e200, 4e200], out: 5e200, gradient: {x: [0.6, 0.8]}}
  reference: numpy.linalg.vector_norm
  see_also: {numpy: numpy.linalg.vector_norm, torch: torch.linalg.vector_norm, jax: jax.numpy.linalg.vector_norm, tensorflow: tf.norm, tfjs: tf.norm}

l2_normalize:
  doc: x over its Euclidean norm. A row of zeros stays zeros, and has gradient 0.
  inputs: [x]
  attrs: {axis: -1}
  let:
    scale, squares: scaled_squares(x)
    shrink: 0 if squares == 0 else 1 / sqrt(squares)
  forward: times_scaled(x, scale, shrink)
  gradient:
    x: (grad - sum(grad * out) * out) * shrink * scale
  examples:
    - {x: [[3, 4], [0, 0]], out: [[0.6, 0.8], [0, 0]], gradient: {x: [[0.032, -0.024], [0, 0]]}}
  see_also: {torch: torch.nn.functional.normalize, tensorflow: tf.math.l2_normalize}

cosine_similarity:
  doc: The cosine of the angle between two vectors. A norm below `eps` counts as `eps`.
  inputs: [x1, x2]
  attrs: {axis: -1, eps: 1e-8}
  let:
    scale1, squares1: scaled_squares(x1, eps=eps * eps)
    scale2, squares2: scaled_squares(x2, eps=eps * eps)
    long1: sqrt(squares1) > eps * scale1
    long2: sqrt(squares2) > eps * scale2
    shrink1: 1 / (sqrt(squares1) if long1 else eps * scale1)
    shrink2: 1 / (sqrt(squares2) if long2 else eps * scale2)
    u: times_scaled(x1, scale1, shrink1)
    v: times_scaled(x2, scale2, shrink2)
    strays: rarely(scale1 != 1 or scale2 != 1 or not (long1 and long2))
  forward: sum(u * v) if strays else sum(x1 * x2) * shrink1 * shrink2
  gradient:
    x1: (v - u * (out if long1 else 0)) * shrink1 * scale1 * grad
    x2: (u - v * (out if long2 else 0)) * shrink2 * scale2 * grad
  examples:
    - {x1: [[1, 0], [0, 0]], x2: [[3, 4], [3, 4]], out: [0.6, 0]}
    - {x1: [1, 0], x2: [3, 4], gradient: {x1: [0, 0.8], x2: [0.128, -0.096]}}
  see_also: {torch: torch.nn.functional.cosine_similarity}

layer_norm:
  doc: Standardises each row, then scales and shifts it. It stays accurate at a large mean.
  inputs:
    x: {}
    weight: {along_axis: true, default: 1}
    bias: {along_axis: true, default: 0}
  attrs: {axis: -1, eps: 1e-5}
  let:
    scale, centre, drift, squares: spread(x, eps=eps)
    shrink: rsqrt(squares / length() + eps * scale * scale)
    # The gradients use `standard` in a form that keeps three numbers a row, not four.
    inverse: shrink * scale
    standard: (fma(x, 0.5, -centre * (0.5 / scale)) - drift * (0.5 / scale)) * inverse * 2
  forward: fma((fma(x, scale, -centre) - drift) * shrink, weight, bias)
  gradient:
    x: (grad * weight - sum(grad * weight) / length() - sum(grad * weight * standard) / length() * standard) * inverse
    weight: grad * standard
    bias: grad
  examples:
    - {x: [[1, 3]], weight: [2, 4], bias: [0, 1], eps: 0, out: [[-2, 5]], gradient: {weight: [-1, 1], bias: [1, 1]}}
  see_also: {torch: torch.nn.functional.layer_norm, tensorflow: tf.keras.layers.LayerNormalization, tfjs: tf.layers.layerNormalization}

rms_norm:
  doc: Divides each row by its root mean square, then scales it.
  inputs:
    x: {}
    weight: {along_axis: true, default: 1}
  attrs: {axis: -1, eps: 1e-6}
  let:
    scale, squares: scaled_squares(x, eps=eps)
    shrink: rsqrt(squares / length() + eps * scale * scale)
    inverse: shrink * scale
    standard: x * inverse
  forward: times_scaled(x, scale, shrink) * weight
  gradient:
    x: (grad * weight - sum(grad * weight * standard) / length() * standard) * inverse
    weight: grad * standard
  examples:
    - {x: [[1, 7]], weight: [5, 10], eps: 0, out: [[1, 14]], gradient: {weight: [0.2, 1.4]}}
  see_also: {torch: torch.nn.functional.rms_norm}
