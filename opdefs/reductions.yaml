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
  doc: The arithmetic mean, even where the sum would overflow. That of an empty axis is NaN.
  inputs: [x]
  attrs: {axis: null}
  dtypes: [float, complex]
  forward: sum(x * 2 ** -64) / length() * 2 ** 64 if rarely(not isfinite(sum(x))) else sum(x) / length()
  gradient:
    x: grad / length()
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

all:
  doc: Whether every value is true, or not zero.
  inputs:
    x: {dtype: bool}
  attrs: {axis: null}
  forward: reduce_min(x)
  examples:
    - {x: [[true, false], [true, true]], axis: 1, out: [false, true]}
    - {x: [], out: true}
  reference: numpy.all
  see_also: {numpy: numpy.all, torch: torch.all, jax: jax.numpy.all, tensorflow: tf.math.reduce_all, tfjs: tf.all}

reduce_min:
  doc: The smallest value, and the dtype's highest for an empty axis.
  internal: true
  inputs: [x]
  attrs: {axis: null}
  dtypes: [bool, int, float]
  primitive: true
  let:
    wins: x == reduce_min(x) or isnan(x)
  gradient:
    x: grad / sum(wins) if wins else 0

max:
  doc: The largest value, or NaN if there is one. Ties share the gradient. An empty axis raises.
  inputs: [x]
  attrs: {axis: null}
  dtypes: [bool, int, float]
  require:
    length() > 0: an empty axis has no maximum
  forward: reduce_max(x)
  examples:
    - {x: [[1, 3, 3], [-inf, -inf, -inf]], axis: 1, out: [3, -inf]}
    - {x: [1, 3, 3], out: 3, gradient: {x: [0, 0.5, 0.5]}}
    - {x: [1, nan, 3], out: nan}
  reference: numpy.max
  see_also: {numpy: numpy.max, torch: torch.amax, jax: jax.numpy.max, tensorflow: tf.math.reduce_max, tfjs: tf.max}

min:
  doc: The smallest value, or NaN if there is one. Ties share the gradient. An empty axis raises.
  inputs: [x]
  attrs: {axis: null}
  dtypes: [bool, int, float]
  require:
    length() > 0: an empty axis has no minimum
  forward: reduce_min(x)
  examples:
    - {x: [3, 1, 1], out: 1, gradient: {x: [0, 0.5, 0.5]}}
    - {x: [1, nan, 3], out: nan}
  reference: numpy.min
  see_also: {numpy: numpy.min, torch: torch.amin, jax: jax.numpy.min, tensorflow: tf.math.reduce_min, tfjs: tf.min}

num_present:
  doc: How many losses have a weight that is not zero, once the two are broadcast.
  inputs: [losses, weights]
  attrs: {axis: null}
  forward: sum(weights != 0)
  examples:
    - {losses: [[1, 2, 3], [4, 5, 6]], weights: [0.5, 0, 2], out: 4}
    - {losses: [[1, 2, 3], [4, 5, 6]], weights: [[1], [0]], axis: 1, out: [3, 0]}
