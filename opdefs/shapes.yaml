# Ops that rearrange an array.

reshape:
  doc: The same elements in another shape.
  inputs: [x]
  attrs:
    shape: {type: ints}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: reshape(grad, shape(x))
  examples:
    - {x: [1, 2, 3, 4], shape: [2, -1], out: [[1, 2], [3, 4]]}

expand_dims:
  doc: x with dimensions of size 1 added.
  inputs: [x]
  attrs:
    axis: {type: ints, default: 0}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: reshape(grad, shape(x))
  examples:
    - {x: [1, 2], axis: 1, out: [[1], [2]]}

broadcast_to:
  doc: x, repeated to fill a shape.
  inputs: [x]
  attrs:
    shape: {type: ints}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: grad
  examples:
    - {x: [1, 2], shape: [2, 2], out: [[1, 2], [1, 2]], gradient: {x: [2, 2]}}
