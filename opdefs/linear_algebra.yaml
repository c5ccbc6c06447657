# Matrices, which lie along the last two axes. Any axes before those are a batch.

matmul:
  doc: >
    The matrix product, as `x1 @ x2`. Batches broadcast. A 1-d x1 counts as a row and a 1-d x2 as
    a column, and the result loses that axis.
  inputs: [x1, x2]
  dtypes: [bool, int, float, complex]
  primitive: true
  let:
    row: rank(x1) == 1
    column: rank(x2) == 1
    # One x2 for the whole batch gets its gradient from one product, with the batch as more rows.
    shared: rank(x2) <= 2
    rows: size(shape(x1)[:-1])
    left: reshape(x1, (rows, size(x1, -1)) if shared or row else shape(x1))
  gradient:
    x1: >
      expand_dims(grad, ((-2,) if row else ()) + ((-1,) if column else ()))
      @ adjoint(expand_dims(x2, -1 if column else ()))
    x2: >
      moveaxis(
        adjoint(left) @ reshape(
          grad,
          (rows, 1 if column else size(x2, -1)) if shared
          else shape(out)[:-1] + ((1,) if row else ()) + shape(out)[-1:]),
        -1, -2 if column else -1)
  examples:
    - {x1: [[1, 2], [3, 4]], x2: [[1], [10]], out: [[21], [43]], gradient: {x1: [[1, 10], [1, 10]], x2: [[4], [6]]}}
    - {x1: [1, 2], x2: [3, 4], out: 11, gradient: {x1: [3, 4], x2: [1, 2]}}
    - {x1: [[[1, 2]], [[3, 4]]], x2: [1, 10], out: [[21], [43]], gradient: {x2: [4, 6]}}
    - {x1: [1, 10], x2: [[[1], [2]], [[3], [4]]], out: [[21], [43]], gradient: {x1: [4, 6]}}
    - {x1: [[[1, 2]], [[3, 4]]], x2: [[[1], [10]]], out: [[[21]], [[43]]]}
  reference: numpy.matmul
  see_also: {numpy: numpy.matmul, torch: torch.matmul, jax: jax.numpy.matmul, tensorflow: tf.linalg.matmul, tfjs: tf.matMul}

matrix_transpose:
  doc: Each matrix with its rows and columns swapped, and not conjugated.
  inputs:
    x: {shape: [..., M, N]}
  dtypes: [bool, int, float, complex]
  forward: moveaxis(x, -1, -2)
  examples:
    - {x: [[1, 2, 3], [4, 5, 6]], out: [[1, 4], [2, 5], [3, 6]]}
  reference: numpy.matrix_transpose
  see_also: {numpy: numpy.matrix_transpose, torch: torch.Tensor.mT, jax: jax.numpy.matrix_transpose, tensorflow: tf.linalg.matrix_transpose}

adjoint:
  doc: The conjugate transpose of each matrix, which for reals is a view.
  internal: true
  inputs:
    x: {shape: [..., M, N]}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: adjoint(grad)
  examples:
    - {x: [[1j, 2]], out: [[-1j], [2]]}

matrix_diag:
  doc: Square matrices with the last axis of x on their diagonals, and zeros elsewhere.
  inputs:
    x: {shape: [..., N]}
  dtypes: [bool, int, float, complex]
  let:
    index: arange_beside(x, N)
  forward: x[..., None, :] if index[:, None] == index else false
  gradient:
    x: matrix_diag_part(grad)
  examples:
    - {x: [1, inf], out: [[1, 0], [0, inf]], grad: [[1, 2], [3, 4]], gradient: {x: [1, 4]}}
  see_also: {torch: torch.diag_embed, tensorflow: tf.linalg.diag}

matrix_diag_part:
  doc: The main diagonal of each matrix, square or not.
  inputs:
    x: {shape: [..., M, N]}
  dtypes: [bool, int, float, complex]
  primitive: true
  gradient:
    x: resize(matrix_diag(grad), shape(x))
  examples:
    - {x: [[1, 2, 3], [4, 5, 6]], out: [1, 5], gradient: {x: [[1, 0, 0], [0, 1, 0]]}}
  reference: numpy.linalg.diagonal
  see_also: {numpy: numpy.linalg.diagonal, torch: torch.linalg.diagonal, jax: jax.numpy.linalg.diagonal, tensorflow: tf.linalg.diag_part}

matrix_set_diag:
  doc: Each matrix with its main diagonal replaced. The two batches broadcast.
  inputs:
    x: {shape: [..., M, N]}
    diagonal: {shape: [..., K]}
  dtypes: [bool, int, float, complex]
  require:
    K == minimum(M, N): diagonal must be as long as the shorter side of the matrices
  forward: >
    resize(diagonal, shape(diagonal)[:-1] + (N,))[..., None, :]
    if arange_beside(x, M)[:, None] == arange_beside(x, N) else x
  examples:
    - {x: [[1, 2, 3], [4, 5, 6]], diagonal: [8, 9], out: [[8, 2, 3], [4, 9, 6]], gradient: {x: [[0, 1, 1], [1, 0, 1]], diagonal: [1, 1]}}
    - {x: [[[1], [2]], [[3], [4]]], diagonal: [9], out: [[[9], [2]], [[9], [4]]], gradient: {diagonal: [2]}}
  see_also: {torch: torch.diagonal_scatter, tensorflow: tf.linalg.set_diag}

matrix_band_part:
  doc: >
    Each matrix with zeros outside a band: the main diagonal, `num_lower` diagonals below it and
    `num_upper` above. A negative number keeps that whole triangle.
  inputs:
    x: {shape: [..., M, N]}
  attrs:
    num_lower: {type: int}
    num_upper: {type: int}
  dtypes: [bool, int, float, complex]
  let:
    row: arange_beside(x, M)[:, None]
    column: arange_beside(x, N)
    below: M if num_lower < 0 else num_lower
    above: N if num_upper < 0 else num_upper
  forward: x if row - column <= below and column - row <= above else false
  examples:
    - {x: [[1, 2, nan], [4, 5, 6], [7, 8, 9]], num_lower: -1, num_upper: 0, out: [[1, 0, 0], [4, 5, 0], [7, 8, 9]]}
    - {x: [[1, 2, 3], [4, 5, 6]], num_lower: 0, num_upper: 1, out: [[1, 2, 0], [0, 5, 6]], gradient: {x: [[1, 1, 0], [0, 1, 1]]}}
  see_also: {numpy: numpy.tril, torch: torch.tril, tensorflow: tf.linalg.band_part, tfjs: tf.linalg.bandPart}

eigh:
  doc: >
    The eigenvalues, in ascending order, and the unit eigenvectors, as columns, of each real
    symmetric or complex Hermitian matrix. It reads the lower triangle, so its gradient is lower
    triangular. Each eigenvector starts with a real number. A matrix that is not finite gives NaNs.


    With repeated eigenvalues the gradient is finite, and is right if the loss uses each repeated
    group only through symmetric functions of its eigenvalues and the projector onto its eigenspace.
  inputs:
    a: {shape: [..., N, N]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    a: >
      folded_below(
        eigenvectors @ (
          matrix_diag(grad_eigenvalues)
          + inverse_gaps(eigenvalues, eigenvalue_error(a, eigenvalues, eigenvectors))
          * (adjoint(eigenvectors) @ with_phase_held(grad_eigenvectors, eigenvectors, axis=-2))
        ) @ adjoint(eigenvectors))
  examples:
    - {a: [[2, 99], [1, 2]], eigenvalues: [1, 3], grad_eigenvalues: [0, 1], grad_eigenvectors: [[0, 0], [0, 0]], gradient: {a: [[0.5, 0], [1, 0.5]]}}
    - {a: [[[2, 0], [0, 2]], [[1, 0], [0, 5]]], eigenvalues: [[2, 2], [1, 5]], grad_eigenvectors: [[[0, 0], [0, 0]], [[0, 0], [0, 0]]], gradient: {a: [[[1, 0], [0, 1]], [[1, 0], [0, 1]]]}}
  see_also: {numpy: numpy.linalg.eigh, torch: torch.linalg.eigh, jax: jax.numpy.linalg.eigh, tensorflow: tf.linalg.eigh}

folded_below:
  doc: The gradient for a Hermitian matrix, as that for the lower triangle that it was read from.
  internal: true
  inputs:
    x: {shape: [..., N, N]}
  dtypes: [float, complex]
  let:
    column: arange_beside(x, N)
    row: column[:, None]
  forward: x + adjoint(x) if row > column else real(x) if row == column else 0
  examples:
    - {x: [[1, 2], [3, 4]], out: [[1, 0], [5, 4]]}

eigenvalue_error:
  doc: >
    How far rounding, in the solver and in the matrix itself, may have moved each eigenvalue. One
    bound for the whole matrix would merge the small eigenvalues of a badly scaled one.
  internal: true
  inputs:
    a: {shape: [..., N, N]}
    values: {shape: [..., N], dtype: [float]}
    vectors: {shape: [..., N, N]}
  dtypes: [float, complex]
  let:
    column: arange_beside(a, N)
    row: column[:, None]
    whole: a if row > column else real(a) if row == column else adjoint(a)
    residual: vector_norm(whole @ vectors - vectors * values[..., None, :], axis=-2)
    scale: (vector_norm(whole, axis=-1)[..., None, :] @ square(abs(vectors)))
    epsilon: 2 ** -52 if highest_finite(values) > 3.5e38 else 2 ** -23
  forward: 2 * residual + 4 * epsilon * reshape(scale, shape(residual))
  examples:
    - {a: [[1, 9], [0, 2]], values: [1, 2.5], vectors: [[1, 0], [0, 1]], out: [0, 1]}

inverse_gaps:
  doc: One over each difference of two eigenvalues, or 0 where rounding could explain it.
  internal: true
  inputs:
    values: {shape: [..., N]}
    error: {shape: [..., N], differentiable: false, domain: [0, 0.001]}
  let:
    gap: values[..., None, :] - values[..., None]
  forward: 1 / gap if abs(gap) > error[..., None, :] + error[..., None] else 0
  examples:
    - {values: [1, 1.001, 3], error: [0.001, 0.001, 0], out: [[0, 0, 0.5], [0, 0, 0.5002501], [-0.5, -0.5002501, 0]]}

with_phase_held:
  doc: >
    An eigenvector's cotangent, allowing for the turn of phase that keeps its first element real.
    Where that element is nearly 0 the phase means nothing, and the term would magnify rounding.
  internal: true
  inputs: [cotangent, vector]
  attrs: {axis: -1}
  dtypes: [float, complex]
  let:
    least: 1e-5 if highest_finite(real(vector)) > 3.5e38 else 5e-3
    turn: sum(imag(conj(vector) * cotangent))
  forward: >
    (cotangent - complex(0, turn / real(vector))
     if position() == 0 and abs(real(vector)) > least else cotangent)
    if is_complex(vector) else cotangent
  examples:
    - {cotangent: [0, 1j], vector: [0.5, 2], out: [-4j, 1j]}
