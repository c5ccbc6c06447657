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
