# Spreads, norms, and the layers that divide by them.

var:
  doc: The variance, with `length - correction` as its divisor. It stays accurate at a large mean.
  inputs: [x]
  attrs: {axis: null, keepdims: false, correction: 0}
  let:
    rough: x - mean(x)
    # What rounding left of the mean.
    drift: mean(rough)
    divisor: maximum(length() - correction, 0)
  forward: maximum(sum(rough * rough) - drift * sum(rough), 0) / divisor
  gradient:
    x: grad * (2 / divisor) * (rough - drift)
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
    scale: norm_scale(x)
    rough: x / scale - mean(x / scale)
    variance: var(x / scale, correction=correction)
  forward: 0 if variance == 0 else sqrt(variance) * scale
  gradient:
    x: 0 if variance == 0 else grad / (maximum(length() - correction, 0) * sqrt(variance)) * (rough - mean(rough))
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

norm_scale:
  doc: A power of two to divide a row by so that its squares stay in range. For most rows that is 1.
  internal: true
  inputs: [x]
  attrs: {axis: -1}
  dtypes: [float, complex]
  let:
    peak: reduce_max(maximum(abs(real(x)), abs(imag(x))) if is_complex(x) else abs(real(x)))
  forward: exp2(ceil(log2(peak)) - (peak > 1)) if 0 < peak < 1e-9 or 1e9 < peak < inf else 1

squared_modulus:
  doc: "`abs(x) ** 2`, without the root."
  internal: true
  inputs: [x]
  dtypes: [float, complex]
  forward: square(real(x)) + square(imag(x)) if is_complex(x) else square(real(x))

vector_norm:
  doc: The Euclidean norm, without overflow or underflow on the way. Its gradient at 0 is 0.
  inputs: [x]
  attrs: {axis: null}
  dtypes: [float, complex]
  let:
    scale: norm_scale(x)
  forward: sqrt(sum(squared_modulus(x / scale))) * scale
  gradient:
    x: 0 if out == 0 else grad * (x / out)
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
    scale: norm_scale(x)
    norm: sqrt(sum(square(x / scale)))
    shrink: 0 if norm == 0 else 1 / norm
  forward: x / scale * shrink
  gradient:
    x: (grad - sum(grad * out) * out) * shrink / scale
  examples:
    - {x: [[3, 4], [0, 0]], out: [[0.6, 0.8], [0, 0]], gradient: {x: [[0.032, -0.024], [0, 0]]}}
  see_also: {torch: torch.nn.functional.normalize, tensorflow: tf.math.l2_normalize}

cosine_similarity:
  doc: The cosine of the angle between two vectors. A norm below `eps` counts as `eps`.
  inputs: [x1, x2]
  attrs: {axis: -1, eps: 1e-8}
  let:
    scale1: norm_scale(x1)
    scale2: norm_scale(x2)
    u: x1 / scale1
    v: x2 / scale2
    long_u: sqrt(sum(u * u)) > eps / scale1
    long_v: sqrt(sum(v * v)) > eps / scale2
    norm_u: sqrt(sum(u * u)) if long_u else eps / scale1
    norm_v: sqrt(sum(v * v)) if long_v else eps / scale2
    across: 1 / norm_u / norm_v
  forward: sum(u * v) * across
  gradient:
    x1: grad / scale1 * (v * across - u * (out / square(norm_u) if long_u else 0))
    x2: grad / scale2 * (u * across - v * (out / square(norm_v) if long_v else 0))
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
    rough: x - mean(x)
    scale: rsqrt(var(x) + eps)
    standard: (rough - mean(rough)) * scale
  forward: fma(standard, weight, bias)
  gradient:
    x: (grad * weight - mean(grad * weight) - mean(grad * weight * standard) * standard) * scale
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
    scale: rsqrt(mean(x * x) + eps)
    standard: x * scale
  forward: standard * weight
  gradient:
    x: (grad * weight - mean(grad * weight * standard) * standard) * scale
  examples:
    - {x: [[1, 7]], weight: [5, 10], eps: 0, out: [[1, 14]], gradient: {weight: [0.2, 1.4]}}
  see_also: {torch: torch.nn.functional.rms_norm}
