# Running totals along an axis.

cumsum:
  doc: The running sum. With `exclusive`, each element's own value is left out.
  inputs: [x]
  attrs: {axis: -1, reverse: false, exclusive: false}
  dtypes: [int, float, complex]
  primitive: true
  gradient:
    x: cumsum(grad, reverse=not reverse, exclusive=exclusive)
  examples:
    - {x: [1, 2, 3], out: [1, 3, 6], gradient: {x: [3, 2, 1]}}
    - {x: [1, 2, 3], reverse: true, exclusive: true, out: [5, 3, 0], gradient: {x: [0, 1, 2]}}
  see_also: {numpy: numpy.cumsum, torch: torch.cumsum, jax: jax.numpy.cumsum, tensorflow: tf.math.cumsum, tfjs: tf.cumsum}

shift:
  doc: The element before each one (after it, with `reverse`), and 0 where there is none.
  internal: true
  inputs: [x]
  attrs: {axis: -1, reverse: false}
  dtypes: [int, float, complex]
  primitive: true
  gradient:
    x: shift(grad, reverse=not reverse)
  examples:
    - {x: [1, 2, 3], out: [0, 1, 2], gradient: {x: [1, 1, 0]}}

linear_scan:
  doc: "The recurrence `h[t] = a[t] * h[t-1] + b[t]`, starting from zero."
  inputs:
    a: {domain: [-1, 1]}
    b: {}
  attrs: {axis: -1, reverse: false}
  primitive: true
  gradient:
    a: linear_scan(shift(a, reverse=not reverse), grad, reverse=not reverse) * shift(out, reverse=reverse)
    b: linear_scan(shift(a, reverse=not reverse), grad, reverse=not reverse)
  examples:
    - {a: [9, 0.5, 2], b: [4, 1, 1], out: [4, 3, 7], gradient: {a: [0, 12, 3], b: [2.5, 3, 1]}}
  see_also: {jax: jax.lax.associative_scan}
