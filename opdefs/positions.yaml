# Ops that choose elements by their place along an axis.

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

axis_position:
  doc: The index of each element along the axis.
  internal: true
  inputs: [x]
  attrs: {axis: -1}
  dtypes: [bool, int, float, complex]
  forward: position()
  examples:
    - {x: [[5, 5], [5, 5]], axis: 0, out: [[0, 0], [1, 1]]}

argmax:
  doc: The position of the first largest value, or of the first NaN. An empty axis raises.
  inputs: [x]
  attrs: {axis: null}
  dtypes: [bool, int, float]
  forward: reduce_min(position() if x == max(x) or x != x else length())
  examples:
    - {x: [[1, 5, 5], [2, nan, 9]], axis: 1, out: [1, 1]}
  reference: numpy.argmax
  see_also: {numpy: numpy.argmax, torch: torch.argmax, jax: jax.numpy.argmax, tensorflow: tf.math.argmax, tfjs: tf.argMax}

argmin:
  doc: The position of the first smallest value, or of the first NaN. An empty axis raises.
  inputs: [x]
  attrs: {axis: null}
  dtypes: [bool, int, float]
  forward: reduce_min(position() if x == min(x) or x != x else length())
  examples:
    - {x: [[5, 1, 1], [2, nan, 0]], axis: 1, out: [1, 1]}
  reference: numpy.argmin
  see_also: {numpy: numpy.argmin, torch: torch.argmin, jax: jax.numpy.argmin, tensorflow: tf.math.argmin, tfjs: tf.argMin}

zero_out:
  doc: Keeps the first element along the axis, and zeroes the rest.
  inputs: [x]
  attrs: {axis: null}
  dtypes: [int, float, complex]
  forward: x if position() == 0 else 0
  examples:
    - {x: [[5, 4], [3, nan]], out: [[5, 0], [0, 0]], gradient: {x: [[1, 0], [0, 0]]}}
    - {x: [[5, 4], [3, 2]], axis: 1, out: [[5, 0], [3, 0]]}
