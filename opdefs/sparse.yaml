# Segments whose ids come sorted, and sparse data.

sorted_ids:
  doc: The ids, with any that is negative or out of order replaced by one that no range admits.
  internal: true
  inputs:
    segment_ids: {dtype: index, shape: [E]}
  attrs: {axis: -1}
  dtypes: [int]
  let:
    ids: cast(segment_ids, int64)
  forward: ids if ids >= maximum(shift(ids), 0) else highest_finite(ids)
  examples:
    - {segment_ids: [0, 2, 2], out: [0, 2, 2]}

segment_sum:
  doc: The sum of each run of equal ids, or 0 for an id that is missing. Unsorted ids raise.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int, default: null}
  dtypes: [int, float, complex]
  forward: unsorted_segment_sum(data, sorted_ids(segment_ids), segment_count(segment_ids, num_segments))
  examples:
    - {data: [[1, 2], [3, 4], [5, 6]], segment_ids: [0, 0, 2], out: [[4, 6], [0, 0], [5, 6]]}
  see_also: {jax: jax.ops.segment_sum, tensorflow: tf.math.segment_sum}

segment_mean:
  doc: The mean of each run of equal ids, or 0 for an id that is missing. Unsorted ids raise.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int, default: null}
  dtypes: [float, complex]
  forward: unsorted_segment_mean(data, sorted_ids(segment_ids), segment_count(segment_ids, num_segments))
  examples:
    - {data: [[1, 2], [3, 4], [5, 6]], segment_ids: [0, 0, 2], out: [[2, 3], [0, 0], [5, 6]]}
  see_also: {tensorflow: tf.math.segment_mean}

segment_prod:
  doc: The product of each run of equal ids, or 1 for an id that is missing. Unsorted ids raise.
  inputs:
    data: {domain: [-1.5, 1.5]}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int, default: null}
  dtypes: [int, float, complex]
  forward: unsorted_segment_prod(data, sorted_ids(segment_ids), segment_count(segment_ids, num_segments))
  examples:
    - {data: [[1, 2], [3, 4], [5, 6]], segment_ids: [0, 0, 2], out: [[3, 8], [1, 1], [5, 6]]}
  see_also: {jax: jax.ops.segment_prod, tensorflow: tf.math.segment_prod}

segment_max:
  doc: The largest of each run of equal ids, or 0 for an id that is missing. Unsorted ids raise.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int, default: null}
  dtypes: [int, float]
  let:
    found: scatter_max(data, sorted_ids(segment_ids), segment_count(segment_ids, num_segments))
  forward: 0 if segment_sizes(segment_ids, found) == 0 else found
  examples:
    - {data: [[1, 2], [3, 4], [5, 6]], segment_ids: [0, 0, 2], out: [[3, 4], [0, 0], [5, 6]]}
  see_also: {jax: jax.ops.segment_max, tensorflow: tf.math.segment_max}

segment_min:
  doc: The smallest of each run of equal ids, or 0 for an id that is missing. Unsorted ids raise.
  inputs:
    data: {}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int, default: null}
  dtypes: [int, float]
  let:
    found: scatter_min(data, sorted_ids(segment_ids), segment_count(segment_ids, num_segments))
  forward: 0 if segment_sizes(segment_ids, found) == 0 else found
  examples:
    - {data: [[1, 2], [3, 4], [5, 6]], segment_ids: [0, 0, 2], out: [[1, 2], [0, 0], [5, 6]]}
  see_also: {jax: jax.ops.segment_min, tensorflow: tf.math.segment_min}

sparse_segment_sum:
  doc: The sum of the rows `data[indices]` in each run of equal ids. They are never copied out.
  inputs:
    data: {}
    indices: {dtype: index}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int, default: null}
  dtypes: [int, float]
  forward: unsorted_segment_sum(gather(data, indices), sorted_ids(segment_ids), segment_count(segment_ids, num_segments))
  examples:
    - {data: [[1, 2], [3, 4], [5, 6]], indices: [2, 0, 2], segment_ids: [0, 0, 2], out: [[6, 8], [0, 0], [5, 6]]}
  see_also: {tensorflow: tf.sparse.segment_sum, tfjs: tf.sparse.sparseSegmentSum}

sparse_segment_mean:
  doc: The mean of the rows `data[indices]` in each run of equal ids. They are never copied out.
  inputs:
    data: {}
    indices: {dtype: index}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int, default: null}
  forward: unsorted_segment_mean(gather(data, indices), sorted_ids(segment_ids), segment_count(segment_ids, num_segments))
  examples:
    - {data: [[1, 2], [3, 4], [5, 6]], indices: [2, 0, 2], segment_ids: [0, 0, 2], out: [[3, 4], [0, 0], [5, 6]]}
  see_also: {tensorflow: tf.sparse.segment_mean, tfjs: tf.sparse.sparseSegmentMean}

sparse_segment_sqrt_n:
  doc: The sum, over the square root of their number, of the rows `data[indices]` in each run of equal ids. They are never copied out.
  inputs:
    data: {}
    indices: {dtype: index}
    segment_ids: {dtype: index}
  attrs:
    num_segments: {type: int, default: null}
  forward: unsorted_segment_sqrt_n(gather(data, indices), sorted_ids(segment_ids), segment_count(segment_ids, num_segments))
  examples:
    - {data: [[1, 2], [3, 4], [5, 6]], indices: [2, 0, 2], segment_ids: [0, 0, 2], out: [[4.2426407, 5.6568542], [0, 0], [5, 6]]}
  see_also: {tensorflow: tf.sparse.segment_sqrt_n}

flat_indices:
  doc: Coordinates as positions in a flattened array, with any outside it replaced as in `sorted_ids`.
  internal: true
  inputs:
    indices: {dtype: index}
  attrs:
    shape: {type: ints}
  dtypes: [int]
  primitive: true
  examples:
    - {indices: [[0, 1], [1, 2]], shape: [2, 3], out: [1, 5]}

sparse_to_dense:
  doc: >
    An array of `shape` that holds `values` at `indices`, and `default` elsewhere. Each row of
    `indices` is one position; for a 1-d result they may be plain numbers. Values at the same
    position add up, and a position outside the array raises.
  inputs:
    indices: {dtype: index}
    values: {}
  attrs:
    shape: {type: ints}
    default: 0
  dtypes: [int, float, complex]
  let:
    places: flat_indices(indices, shape)
    sums: unsorted_segment_sum(broadcast_to(values, shape(places)), places, size(shape))
  forward: reshape(default if segment_sizes(places, sums) == 0 else sums, shape)
  examples:
    - {indices: [[0, 1], [1, 2]], values: [7, 8], shape: [2, 3], out: [[0, 7, 0], [0, 0, 8]], gradient: {values: [1, 1]}}
    - {indices: [2, 0], values: 5, shape: [3], default: -1, out: [5, -1, 5], gradient: {values: 2}}
  see_also: {tensorflow: tf.compat.v1.sparse_to_dense, tfjs: tf.sparseToDense}

sparse_row_envelope:
  doc: For each row of a sparse matrix, its largest column index plus one, or 0 if it is empty.
  inputs:
    row_indices: {dtype: index, shape: [E]}
    col_indices: {dtype: index, shape: [E]}
  attrs:
    num_rows: {type: int}
  dtypes: [int]
  let:
    rows: cast(row_indices, int64)
    checked: highest_finite(rows) if rows < 0 or col_indices < 0 else rows
  forward: maximum(scatter_max(cast(col_indices, int64) + 1, checked, num_rows), 0)
  examples:
    - {row_indices: [0, 2, 0], col_indices: [4, 0, 1], num_rows: 4, out: [5, 0, 1, 0]}
