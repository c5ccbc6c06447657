# Reductions along an axis.

sum:
  doc: The sum. Integers widen to 64 bits, and float32 is accumulated in float64.
  inputs: [x]
  attrs: {axis: null}
  dtypes: [int, float, complex]
  primitive: true
  gradient:
    x: grad
  examples:
    - {x: [[1, 2], [3, 4]], axis: 0, out: [4, 6], gradient: {x: [[1, 1], [1, 1]]}}
    - {x: [], out: 0}
  reference: numpy.sum
  see_also: {numpy: numpy.sum, torch: torch.sum, jax: jax.numpy.sum, tensorflow: tf.math.reduce_sum, tfjs: tf.sum}

mean:
  doc: The arithmetic mean, which for an empty axis is NaN.
  inputs: [x]
  attrs: {axis: null}
  dtypes: [float, complex]
  forward: sum(x) / length()
  examples:
    - {x: [[1, 2], [3, 5]], axis: 1, out: [1.5, 4], gradient: {x: [[0.5, 0.5], [0.5, 0.5]]}}
  reference: numpy.mean
  see_also: {numpy: numpy.mean, torch: torch.mean, jax: jax.numpy.mean, tensorflow: tf.math.reduce_mean, tfjs: tf.mean}

reduce_max:
  doc: The largest value, and the dtype's lowest for an empty axis.
  internal: true
  inputs: [x]
  attrs: {axis: null}
  dtypes: [bool, int, float]
  primitive: true
  let:
    wins: x == reduce_max(x) or isnan(x)
  gradient:
    x: grad / sum(wins) if wins else 0

any:
  doc: Whether any value is true, or not zero.
  inputs:
    x: {dtype: bool}
  attrs: {axis: null}
  forward: reduce_max(x)
  examples:
    - {x: [[true, false], [false, false]], axis: 1, out: [true, false]}
    - {x: [], out: false}
  reference: numpy.any
  see_also: {numpy: numpy.any, torch: torch.any, jax: jax.numpy.any, tensorflow: tf.math.reduce_any, tfjs: tf.any}

softmax:
  inputs: [x]
  attrs: {axis: -1}
  let:
    weight: exp(x - reduce_max(x))
  forward: weight * (1 / sum(weight))
  gradient:
    x: (grad - sum(grad * out)) * out

layer_norm:
  inputs:
    x: {}
    weight: {along_axis: true}
    bias: {along_axis: true}
  attrs: {axis: -1, eps: 1e-5}
  let:
    centred: x - mean(x)
  forward: centred * rsqrt(mean(centred * centred) + eps) * weight + bias

axis_position:
  doc: The index of each element along the axis.
  internal: true
  inputs: [x]
  attrs: {axis: -1}
  dtypes: [bool, int, float, complex]
  forward: position()
  examples:
    - {x: [[5, 5], [5, 5]], axis: 0, out: [[0, 0], [1, 1]]}

pick:
  doc: The element of each row at that row's index.
  internal: true
  inputs:
    x: {}
    index: {dtype: index, per_row: true}
  attrs: {axis: -1}
  dtypes: [int, float, complex]
  forward: sum(x if position() == on_axis(index) else 0)
  examples:
    - {x: [[1, 2], [3, inf]], index: [1, 0], out: [2, 3], gradient: {x: [[0, 1], [1, 0]]}}

take_along_axis:
  doc: The elements of x at the given indices along an axis. An index out of range raises.
  inputs:
    x: {}
    indices: {dtype: index}
  attrs:
    axis: {type: int, default: -1}
  dtypes: [bool, int, float, complex]
  primitive: true
  examples:
    - {x: [[1, 2, 3], [4, 5, 6]], indices: [[2, 2], [0, 1]], out: [[3, 3], [4, 5]], gradient: {x: [[0, 0, 2], [1, 1, 0]]}}
  see_also: {numpy: numpy.take_along_axis, torch: torch.take_along_dim, jax: jax.numpy.take_along_axis}

add_along_axis:
  doc: Adds each element of x into a row of `size` zeros, at its index along an axis.
  internal: true
  inputs:
    x: {}
    indices: {dtype: index}
  attrs:
    size: {type: int}
    axis: {type: int, default: -1}
  dtypes: [int, float, complex]
  primitive: true
  examples:
    - {x: [[1, 2], [4, 5]], indices: [[2, 2], [0, 1]], size: 3, out: [[0, 0, 3], [4, 5, 0]]}
