# Rows chosen, and combined, by index.

gather:
  doc: The rows of `data` at the given indices. One out of range raises, unless `fill` is given.
  inputs:
    data: {}
    indices: {dtype: index}
  attrs:
    fill: {type: float, default: null}
  dtypes: [bool, int, float, complex]
  primitive: true
  examples:
    - {data: [[1, 2], [3, 4], [5, 6]], indices: [2, 0, 2], out: [[5, 6], [1, 2], [5, 6]], gradient: {data: [[1, 1], [0, 0], [2, 2]]}}
    - {data: [1, 2], indices: [1, 2, -1], fill: 9, out: [2, 9, 9], gradient: {data: [0, 1]}}
  see_also: {numpy: numpy.take, torch: torch.index_select, jax: jax.numpy.take, tensorflow: tf.gather, tfjs: tf.gather}

unsorted_segment_sum:
  doc: The sum of the rows that share each id. A negative id drops its row.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  dtypes: [int, float, complex]
  primitive: true
  examples:
    - {data: [[1, 2], [3, 4], [5, 6]], segment_ids: [2, -1, 2], num_segments: 3, out: [[0, 0], [0, 0], [6, 8]], gradient: {data: [[1, 1], [0, 0], [1, 1]]}}
  see_also: {torch: torch.index_add, jax: jax.ops.segment_sum, tensorflow: tf.math.unsorted_segment_sum, tfjs: tf.unsortedSegmentSum}

segment_sizes:
  doc: How many ids name each segment, shaped to broadcast against the rows of `like`.
  internal: true
  inputs:
    segment_ids: {dtype: index}
    like: {differentiable: false}
  dtypes: [int, float, complex]
  let:
    sizes: unsorted_segment_sum(ones_like(segment_ids, int64), segment_ids, size(like, 0), check=false)
  forward: reshape(sizes, shape(sizes) + (1,) * (rank(like) - 1))
  examples:
    - {segment_ids: [1, -1, 1], like: [[0, 0], [0, 0]], out: [[0], [2]]}

unsorted_segment_mean:
  doc: The mean of the rows that share each id, or 0 where there are none.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  dtypes: [float, complex]
  let:
    total: unsorted_segment_sum(data, segment_ids, num_segments)
  forward: total / maximum(segment_sizes(segment_ids, total), 1)
  examples:
    - {data: [1, 2, 4], segment_ids: [2, -1, 2], num_segments: 3, out: [0, 0, 2.5], gradient: {data: [0.5, 0, 0.5]}}
  see_also: {torch: torch.scatter_reduce, tensorflow: tf.math.unsorted_segment_mean}

unsorted_segment_sqrt_n:
  doc: The sum of the rows that share each id, over the square root of their number.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  dtypes: [float, complex]
  let:
    total: unsorted_segment_sum(data, segment_ids, num_segments)
  forward: total / sqrt(maximum(segment_sizes(segment_ids, total), 1))
  examples:
    - {data: [1, 2, 3, 4], segment_ids: [1, 1, 1, 1], num_segments: 2, out: [0, 5], gradient: {data: [0.5, 0.5, 0.5, 0.5]}}
  see_also: {tensorflow: tf.math.unsorted_segment_sqrt_n}

unsorted_segment_prod:
  doc: The product of the rows that share each id, or 1 where there are none.
  inputs:
    data: {domain: [-1.5, 1.5]}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  dtypes: [int, float, complex]
  primitive: true
  let:
    factor: unless_special(data)
    power: binary_exponent(abs(factor))
    plain: unsorted_segment_prod(factor, segment_ids, num_segments)
    strays: range_scale(abs(plain)) != 1
    near_one: times_exp2(factor, -power)
    # Hundreds of factors near 1 can still leave the range, so then their logarithms are added.
    logarithms: unsorted_segment_sum(log2(abs(near_one)), segment_ids, num_segments)
    logarithm: logarithms if strays and abs(logarithms) > 100 else 0
    rest: unsorted_segment_prod(near_one if gather(logarithm, segment_ids) == 0 else sign(near_one), segment_ids, num_segments)
    moderate: rest * exp2(logarithm - round(logarithm)) if strays else plain
    significand: times_exp2(moderate, -binary_exponent(abs(moderate)))
    powers: unsorted_segment_sum(power, segment_ids, num_segments) + round(logarithm) if strays else 0
    exponent: powers + binary_exponent(abs(moderate))
    zeros: >
      other_zeros(
        data,
        gather(unsorted_segment_sum(data == 0, segment_ids, num_segments), segment_ids),
        gather(unsorted_segment_prod(data if data == 0 else 1, segment_ids, num_segments), segment_ids),
        gather(unsorted_segment_sum(data if data == 0 else 0, segment_ids, num_segments), segment_ids)
      )
    infinities: >
      other_infinities(
        data,
        gather(unsorted_segment_sum(not isfinite(data), segment_ids, num_segments), segment_ids),
        gather(unsorted_segment_prod(1 if isfinite(data) else data, segment_ids, num_segments), segment_ids)
      )
  gradient:
    data: gather(grad, segment_ids) * conj(other_factors(factor, gather(significand, segment_ids), gather(exponent, segment_ids), zeros * infinities))
  examples:
    - {data: [4, 0, 5, 0, 0], segment_ids: [0, 0, 0, 1, 1], num_segments: 3, out: [0, 0, 1], gradient: {data: [0, 20, 0, 0, 0]}}
  see_also: {torch: torch.scatter_reduce, jax: jax.ops.segment_prod, tensorflow: tf.math.unsorted_segment_prod}

scatter_max:
  doc: The largest of the rows that share each id, or `-inf` where there are none.
  internal: true
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  dtypes: [int, float]
  primitive: true
  gradient:
    data: >
      gather(
        grad / unsorted_segment_sum(data == gather(out, segment_ids) or isnan(data), segment_ids, num_segments),
        segment_ids
      ) if data == gather(out, segment_ids) or isnan(data) else 0
  examples:
    - {data: [1, 3, 3, -inf], segment_ids: [0, 0, 0, 1], num_segments: 2, out: [3, -inf], gradient: {data: [0, 0.5, 0.5, 1]}}

unsorted_segment_max:
  doc: >
    The largest of the rows that share each id, or the dtype's lowest finite value where there
    are none. NaN wins, and ties share the gradient.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  dtypes: [int, float]
  let:
    found: scatter_max(data, segment_ids, num_segments)
  forward: lowest_finite(found) if segment_sizes(segment_ids, found) == 0 else found
  examples:
    - {data: [1, 3, 3, -inf], segment_ids: [0, 0, 0, 1], num_segments: 2, out: [3, -inf], gradient: {data: [0, 0.5, 0.5, 1]}}
    - {data: [nan, 1], segment_ids: [0, 0], num_segments: 2, out: [nan, -1.7976931348623157e308]}
  see_also: {torch: torch.scatter_reduce, jax: jax.ops.segment_max, tensorflow: tf.math.unsorted_segment_max}

scatter_min:
  doc: The smallest of the rows that share each id, or `inf` where there are none.
  internal: true
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  dtypes: [int, float]
  primitive: true
  gradient:
    data: >
      gather(
        grad / unsorted_segment_sum(data == gather(out, segment_ids) or isnan(data), segment_ids, num_segments),
        segment_ids
      ) if data == gather(out, segment_ids) or isnan(data) else 0
  examples:
    - {data: [3, 1, 1, inf], segment_ids: [0, 0, 0, 1], num_segments: 2, out: [1, inf], gradient: {data: [0, 0.5, 0.5, 1]}}

unsorted_segment_min:
  doc: >
    The smallest of the rows that share each id, or the dtype's highest finite value where there
    are none. NaN wins, and ties share the gradient.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  dtypes: [int, float]
  let:
    found: scatter_min(data, segment_ids, num_segments)
  forward: highest_finite(found) if segment_sizes(segment_ids, found) == 0 else found
  examples:
    - {data: [3, 1, 1, inf], segment_ids: [0, 0, 0, 1], num_segments: 2, out: [1, inf], gradient: {data: [0, 0.5, 0.5, 1]}}
    - {data: [nan, 1], segment_ids: [0, 0], num_segments: 2, out: [nan, 1.7976931348623157e308]}
  see_also: {torch: torch.scatter_reduce, jax: jax.ops.segment_min, tensorflow: tf.math.unsorted_segment_min}

softmax_pullback:
  doc: The textbook gradient of a softmax by segment, from its result.
  internal: true
  inputs:
    cotangent: {}
    shares: {domain: [0, 1]}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  forward: (cotangent - gather(unsorted_segment_sum(cotangent * shares, segment_ids, num_segments), segment_ids)) * shares

unsorted_segment_softmax:
  doc: The softmax among the rows that share each id. A row with a negative id gives 0.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  let:
    weight: exp(data - gather(scatter_max(data, segment_ids, num_segments), segment_ids, check=false))
    total: gather(unsorted_segment_sum(weight, segment_ids, num_segments, check=false), segment_ids, check=false)
  forward: 0 if total == 0 else weight / total
  gradient:
    # Taking away the cotangent of a share near 1 changes nothing, but leaves nothing to cancel.
    data: >
      0 if out == 0 else softmax_pullback(
        grad - gather(unsorted_segment_sum(grad if out > 0.75 else 0, segment_ids, num_segments), segment_ids),
        out, segment_ids, num_segments
      )
  examples:
    - {data: [1000, 5, 1000, inf], segment_ids: [1, 0, 1, -1], num_segments: 2, grad: [1, 1, 0, 1], out: [0.5, 1, 0.5, 0], gradient: {data: [0.25, 0, -0.25, 0]}}

unsorted_segment_logsumexp:
  doc: The `logsumexp` of the rows that share each id. An empty segment gives 0, like the others.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int}
  let:
    highest: scatter_max(data, segment_ids, num_segments)
    peak: highest if isfinite(highest) else 0
    shifted: data - gather(peak, segment_ids, check=false)
    # The sum less 1, with the digits that adding the peak's own 1 would lose.
    excess: >
      unsorted_segment_sum(0 if shifted == 0 else exp(shifted), segment_ids, num_segments, check=false)
      + (unsorted_segment_sum(shifted == 0, segment_ids, num_segments, check=false) - 1)
  forward: 0 if segment_sizes(segment_ids, excess) == 0 else log1p(excess) + peak
  gradient:
    # The shares would sum to 1 already, but for the rounding of `out`.
    data: >
      0 if data == -inf else gather(
        grad / unsorted_segment_sum(
          0 if data == -inf else exp(data - gather(out, segment_ids)), segment_ids, num_segments
        ),
        segment_ids
      ) * exp(data - gather(out, segment_ids))
  examples:
    - {data: [1000, -inf, 1000], segment_ids: [0, 1, 0], num_segments: 3, out: [1000.6931472, -inf, 0], gradient: {data: [0.5, 0, 0.5]}}
