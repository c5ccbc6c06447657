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
    a: adjoint_scan(shift(a, reverse=not reverse), grad, reverse=not reverse) * shift(out, reverse=reverse)
    b: adjoint_scan(shift(a, reverse=not reverse), grad, reverse=not reverse)
  examples:
    - {a: [9, 0.5, 2], b: [4, 1, 1], out: [4, 3, 7], gradient: {a: [0, 12, 3], b: [2.5, 3, 1]}}
  see_also: {jax: jax.lax.associative_scan}

adjoint_scan:
  doc: "`linear_scan` for cotangents: a state of zero stays zero, whatever `a` is."
  internal: true
  inputs:
    a: {domain: [-1, 1]}
    b: {}
  attrs: {axis: -1, reverse: false}
  primitive: true
  gradient:
    a: adjoint_scan(shift(a, reverse=not reverse), grad, reverse=not reverse) * shift(out, reverse=reverse)
    b: adjoint_scan(shift(a, reverse=not reverse), grad, reverse=not reverse)
  examples:
    - {a: [inf, nan, 2], b: [0, 1, 1], out: [0, 1, 3]}

cumprod:
  doc: The running product. Its gradient is right with any number of zeros.
  inputs:
    x: {domain: [-1.5, 1.5]}
  attrs: {axis: -1, reverse: false, exclusive: false}
  dtypes: [int, float]
  primitive: true
  gradient:
    x: >
      adjoint_scan(
        shift(x, reverse=not reverse),
        shift(grad, reverse=not reverse) if exclusive else grad,
        reverse=not reverse
      ) * cumprod(x, reverse=reverse, exclusive=true)
  examples:
    - {x: [2, 0, 3], out: [2, 0, 0], gradient: {x: [1, 8, 0]}}
    - {x: [2, 3, 4], reverse: true, exclusive: true, out: [12, 4, 1], gradient: {x: [0, 4, 4]}}
  see_also: {numpy: numpy.cumprod, torch: torch.cumprod, jax: jax.numpy.cumprod, tensorflow: tf.math.cumprod, tfjs: tf.cumprod}

cummax:
  doc: The running maximum. Of tied values, the first gets the gradient.
  internal: true
  inputs: [x]
  attrs: {axis: -1, reverse: false, exclusive: false}
  primitive: true
  let:
    is_record: x > cummax(x, reverse=reverse, exclusive=true)
  gradient:
    x: >
      adjoint_scan(
        shift(0.0 if is_record else 1.0, reverse=not reverse),
        shift(grad, reverse=not reverse) if exclusive else grad,
        reverse=not reverse
      ) if is_record else 0
  examples:
    - {x: [1, 3, 2], out: [1, 3, 3], gradient: {x: [1, 2, 0]}}

logcumsumexp:
  doc: "`log(cumsum(exp(x)))`, without overflow."
  inputs: [x]
  attrs: {axis: -1, reverse: false, exclusive: false}
  let:
    earlier: cummax(x, reverse=reverse, exclusive=true)
    highest: x if x > earlier else earlier
    peak: highest if isfinite(highest) else 0
    # The sum is kept relative to the peak so far, and shrinks whenever that rises.
    decay: exp(earlier - peak)
    weight: exp(x - peak)
    total: linear_scan(decay, weight, reverse=reverse)
    # `total - 1`, with the digits that adding the peak's own 1 would lose.
    excess: linear_scan(1 if highest == inf else decay, decay if x > earlier else weight, reverse=reverse)
    inclusive: log1p(excess) + highest
    is_first: position() == (length() - 1 if reverse else 0)
  forward: (-inf if is_first else shift(inclusive, reverse=reverse)) if exclusive else inclusive
  gradient:
    x: >
      adjoint_scan(
        shift(decay, reverse=not reverse),
        0 if total == 0 else (shift(grad, reverse=not reverse) if exclusive else grad) / total,
        reverse=not reverse
      ) * weight
  examples:
    - {x: [-inf, 1000, 1000], out: [-inf, 1000, 1000.6931472], gradient: {x: [0, 1.5, 0.5]}}
    - {x: [0, 0, 0], reverse: true, exclusive: true, out: [0.6931472, 0, -inf], gradient: {x: [0, 0.5, 1.5]}}
  see_also: {torch: torch.logcumsumexp, jax: jax.lax.cumlogsumexp, tensorflow: tf.math.cumulative_logsumexp}
