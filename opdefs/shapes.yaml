# Ops that rearrange an array. As in NumPy, the result is a view of the input where it can be.

reshape:
  doc: The same elements in another shape, in which one size may be -1.
  inputs: [x]
  attrs:
    shape: {type: ints}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: reshape(grad, shape(x))
  examples:
    - {x: [1, 2, 3, 4], shape: [2, -1], out: [[1, 2], [3, 4]]}
    - {x: [[1, 2, 3], [4, 5, 6]], shape: -1, out: [1, 2, 3, 4, 5, 6]}
  reference: numpy.reshape
  see_also: {numpy: numpy.reshape, torch: torch.reshape, jax: jax.numpy.reshape, tensorflow: tf.reshape, tfjs: tf.reshape}

expand_dims:
  doc: x with dimensions of size 1 added, at these places in the result.
  inputs: [x]
  attrs:
    axis: {type: ints, default: 0}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: reshape(grad, shape(x))
  examples:
    - {x: [1, 2], axis: 1, out: [[1], [2]]}
    - {x: [1, 2], axis: [0, -1], out: [[[1], [2]]]}
  reference: numpy.expand_dims
  see_also: {numpy: numpy.expand_dims, torch: torch.unsqueeze, jax: jax.numpy.expand_dims, tensorflow: tf.expand_dims, tfjs: tf.expandDims}

broadcast_to:
  doc: x, repeated to fill a shape. The result is a read-only view.
  inputs: [x]
  attrs:
    shape: {type: ints}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: grad
  examples:
    - {x: [1, 2], shape: [2, 2], out: [[1, 2], [1, 2]], gradient: {x: [2, 2]}}
    - {x: [[1], [2]], shape: [2, 3], out: [[1, 1, 1], [2, 2, 2]], gradient: {x: [[3], [3]]}}
  reference: numpy.broadcast_to
  see_also: {numpy: numpy.broadcast_to, torch: torch.broadcast_to, jax: jax.numpy.broadcast_to, tensorflow: tf.broadcast_to, tfjs: tf.broadcastTo}

moveaxis:
  doc: x with some of its axes moved to new places, and the others in their old order.
  inputs: [x]
  attrs:
    source: {type: ints}
    destination: {type: ints}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: moveaxis(grad, destination, source)
  examples:
    - {x: [[1, 2, 3], [4, 5, 6]], source: 0, destination: -1, out: [[1, 4], [2, 5], [3, 6]]}
    - {x: [[[1, 2, 3], [4, 5, 6]]], source: [0, 1], destination: [1, 2], out: [[[1, 4]], [[2, 5]], [[3, 6]]]}
  reference: numpy.moveaxis
  see_also: {numpy: numpy.moveaxis, torch: torch.movedim, jax: jax.numpy.moveaxis}

concat:
  doc: A list of arrays, joined along an axis. With `axis=None` each is flattened first.
  inputs:
    arrays: {variadic: true}
  attrs: {axis: 0}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    arrays: split_sizes(grad, size(arrays, axis), axis=0 if axis is None else axis)
  examples:
    - {arrays: [[1, 2], [3]], out: [1, 2, 3], grad: [4, 5, 6], gradient: {arrays: [[4, 5], [6]]}}
    - {arrays: [[[1], [2]], [[3, 4], [5, 6]]], axis: -1, out: [[1, 3, 4], [2, 5, 6]]}
  reference: numpy.concatenate
  see_also: {numpy: numpy.concat, torch: torch.cat, jax: jax.numpy.concatenate, tensorflow: tf.concat, tfjs: tf.concat}

split:
  doc: >
    A list of the parts of x along an axis: so many equal sections, or those between the given
    indices, which must be in order.
  inputs: [x]
  attrs:
    indices_or_sections: {type: ints}
    axis: {type: int, default: 0}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: concat(grad, axis=axis)
  examples:
    - {x: [1, 2, 3, 4], indices_or_sections: 2, out: [[1, 2], [3, 4]]}
    - {x: [[1, 2, 3, 4]], indices_or_sections: [1, -1], axis: 1, out: [[[1]], [[2, 3]], [[4]]]}
  reference: numpy.split
  see_also: {numpy: numpy.split, torch: torch.tensor_split, jax: jax.numpy.split, tensorflow: tf.split, tfjs: tf.split}

split_sizes:
  doc: A list of the parts of x along an axis, with the given sizes.
  internal: true
  inputs: [x]
  attrs:
    sizes: {type: ints}
    axis: {type: int, default: 0}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: concat(grad, axis=axis)
  examples:
    - {x: [1, 2, 3], sizes: [2, 1], out: [[1, 2], [3]]}

resize_axis:
  doc: x with one axis cropped, or padded with zeros, to length n.
  inputs: [x]
  attrs:
    n: {type: int}
    axis: {type: int, default: -1}
  dtypes: [bool, int, float, complex]
  require:
    n >= 0: n must not be negative
    -rank(x) <= axis < rank(x): x has no such axis
  forward: resize(x, shape(x)[:axis] + (n,) + shape(x)[axis:][1:])
  examples:
    - {x: [1, 2, 3], n: 2, out: [1, 2], gradient: {x: [1, 1, 0]}}
    - {x: [[1, 2]], n: 3, axis: 0, out: [[1, 2], [0, 0], [0, 0]], gradient: {x: [[1, 1]]}}

resize:
  doc: x with each axis cropped, or padded with zeros, to its size in a shape.
  internal: true
  inputs: [x]
  attrs:
    shape: {type: ints}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: resize(grad, shape(x))
  examples:
    - {x: [[1, 2], [3, 4]], shape: [1, 3], out: [[1, 2, 0]], gradient: {x: [[1, 1], [0, 0]]}}

arange_beside:
  doc: The integers from 0 up to n, as the same kind of array as `like` and on its device.
  internal: true
  inputs:
    like: {differentiable: false}
  attrs:
    n: {type: int}
  dtypes: [bool, int, float, complex]
  primitive: true
  examples:
    - {like: [5], n: 3, out: [0, 1, 2]}

add_n:
  doc: The sum of a list of arrays, which broadcast, added from first to last.
  inputs:
    arrays: {variadic: true}
  dtypes: [int, float, complex]
  primitive: true
  gradient:
    arrays: grad
  examples:
    - {arrays: [[1, 2], [3, 4], [5, 6]], out: [9, 12]}
    - {arrays: [[1, 2], [10]], out: [11, 12], gradient: {arrays: [[1, 1], [2]]}}
  see_also: {tensorflow: tf.math.add_n, tfjs: tf.addN}

add_eight:
  doc: Eight arrays added from first to last, which is one pass of `add_n` over memory.
  internal: true
  inputs: [x1, x2, x3, x4, x5, x6, x7, x8]
  dtypes: [int, float, complex]
  forward: x1 + x2 + x3 + x4 + x5 + x6 + x7 + x8
