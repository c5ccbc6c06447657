"""Library calls and shapes: values against NumPy, and derivatives against PyTorch."""

import ml_dtypes
import numpy as np
import pytest
import torch
from authoring import assert_gradients, package_of
from numpy.testing import assert_allclose, assert_array_equal

from opsmith import grad, ops
from opsmith.library.providers import CuPy, Provider


def sample(shape, dtype=np.float64, seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return np.asarray(real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_matches_torch(ours, theirs, inputs):
    """The value, the gradient, a Hessian-vector product and the tangent."""
    directions = [sample(x.shape, x.dtype, 7 + n) for n, x in enumerate(inputs)]
    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    expected = theirs(*tensors)
    assert_allclose(ours(*inputs), expected.detach().numpy(), atol=1e-12, strict=True)
    weight = sample(expected.shape, expected.detach().numpy().dtype, 5)

    def loss(inputs):
        return ops.sum(ops.sin(ops.real(ours(*inputs) * weight)))

    def slope(inputs):
        pairs = zip(grad(loss)(inputs), directions, strict=True)
        return sum(ops.sum(ops.real(g * d)) for g, d in pairs)

    total = (expected * torch.tensor(weight)).real.sin().sum()
    first = torch.autograd.grad(total, tensors, create_graph=True)
    total = sum((g * torch.tensor(d)).real.sum() for g, d in zip(first, directions, strict=True))
    second = torch.autograd.grad(total, tensors)
    grad(loss)(directions)  # So that the next call repeats a plan that was made for other values.
    found = [*grad(loss)(inputs), *grad(slope)(inputs)]
    for have, want in zip(found, [*first, *second], strict=True):
        assert_allclose(have, want.detach().resolve_conj().numpy(), atol=1e-9, strict=True)


def assert_tangent_is_the_derivative(op, x, **attrs):
    direction, step = sample(x.shape, x.dtype, 3), 1e-6
    ahead, behind = (op(x + sign * step * direction, **attrs) for sign in (1, -1))
    tangents = op.jvp((x,), (direction,), **attrs)[1]
    if isinstance(tangents, np.ndarray):
        tangents, ahead, behind = [tangents], [ahead], [behind]
    for tangent, high, low in zip(tangents, ahead, behind, strict=True):
        assert_allclose(tangent, (high - low) / (2 * step), atol=1e-7)


ONE_AXIS = [{}, {"n": 1}, {"n": 3}, {"n": 4, "axis": 0}, {"n": 9, "norm": "ortho"}, {"axis": 1}]
SEVERAL_AXES = [
    {},
    {"s": (2, 7)},
    {"s": (5, 4), "norm": "forward"},
    {"axes": (2, 0)},
    {"s": (-1, 5), "axes": (0, 1)},
]
TRANSFORMS = [
    *((name, a) for name in ("fft", "ifft", "rfft", "irfft") for a in ONE_AXIS),
    *((name, a) for name in ("rfft2", "irfft2", "fftn", "rfftn", "irfftn") for a in SEVERAL_AXES),
    *((name, {"s": s}) for name in ("ifftn", "rfftn", "irfftn") for s in [(4, 2, 7), (5,)]),
]


@pytest.mark.parametrize(("name", "attrs"), TRANSFORMS, ids=str)
def test_transforms(name, attrs):
    x = sample((3, 5, 6), np.float64 if name.startswith("r") else np.complex128)
    op = getattr(ops, name)
    renamed = {"dim" if key in ("axis", "axes") else key: value for key, value in attrs.items()}
    assert_matches_torch(
        lambda x: op(x, **attrs), lambda x: getattr(torch.fft, name)(x, **renamed), [x]
    )
    assert_tangent_is_the_derivative(op, x, **attrs)


@pytest.mark.parametrize("name", ["fft", "irfft"])
def test_transforms_of_reals_have_real_gradients(name):
    assert_matches_torch(getattr(ops, name), getattr(torch.fft, name), [sample((2, 5))])


@pytest.mark.parametrize("s", [(3, 4), (2, 5), (4, 9), (6,)])
def test_cufft_is_given_only_the_spectra_of_real_signals(s):
    x, axes = sample((3, 4), np.complex128), (0, 1)[-len(s) :]
    before = x.copy()
    found = CuPy("numpy").transform("irfftn", x, s, axes, "ortho")
    assert_allclose(found, np.fft.irfftn(x, s, axes, "ortho"), atol=1e-14)
    assert_array_equal(x, before)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize(
    "shapes",
    [
        [(3,), (3,)],
        [(3,), (3, 2)],
        [(2, 3), (3,)],
        [(2, 3), (3, 4)],
        [(3,), (2, 3, 4)],
        [(4, 2, 3), (3,)],
        [(4, 2, 3), (3, 5)],
        [(2, 3), (4, 3, 1)],
        [(5, 1, 2, 3), (4, 3, 2)],
        [(4, 2, 0), (0, 3)],
    ],
    ids=str,
)
def test_matmul(shapes, dtype):
    inputs = [sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    assert_matches_torch(ops.matmul, torch.matmul, inputs)


def set_diag(x, diagonal):
    return torch.diagonal_scatter(x, diagonal.expand(2, 3), 0, -2, -1)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize(
    ("ours", "theirs", "shapes"),
    [
        (ops.matrix_transpose, lambda x: x.mT, [(2, 3, 4)]),
        (ops.matrix_diag, torch.diag_embed, [(2, 3)]),
        (ops.matrix_diag_part, torch.linalg.diagonal, [(2, 3, 4)]),
        (ops.matrix_diag_part, torch.linalg.diagonal, [(4, 3)]),
        (ops.matrix_set_diag, set_diag, [(2, 3, 4), (3,)]),
        (ops.matrix_set_diag, set_diag, [(2, 4, 3), (2, 3)]),
        (lambda x: ops.matrix_band_part(x, 1, 2), lambda x: x.triu(-1).tril(2), [(2, 4, 5)]),
        (lambda x: ops.matrix_band_part(x, 0, -1), torch.triu, [(4, 3)]),
        (lambda x: ops.moveaxis(x, (0, 1), (2, 0)), lambda x: x.permute(1, 2, 0), [(2, 3, 4)]),
        (lambda x: ops.expand_dims(x, (0, -1)), lambda x: x[None, ..., None], [(2, 3)]),
        (lambda x: ops.broadcast_to(x, (2, 3, 4)), lambda x: x.expand(2, 3, 4), [(3, 1)]),
        (lambda x: ops.resize_axis(x, 2, 0), lambda x: x[:2], [(3, 4)]),
        (lambda x: ops.resize_axis(x, 6), lambda x: torch.cat([x, 0 * x[:, :2]], 1), [(3, 4)]),
        (lambda *x: ops.concat(x, -1), lambda *x: torch.cat(x, -1), [(2, 1), (2, 0), (2, 3)]),
        (
            lambda *x: ops.concat(x, None),
            lambda *x: torch.cat([each.ravel() for each in x]),
            [(3, 1), (), (2, 3)],
        ),
        (lambda x: ops.split(x, 3, 1)[1], lambda x: x[:, 2:4], [(2, 6)]),
        (lambda x: ops.split(x, [1, -2, 9])[2], lambda x: x[3:], [(5, 2)]),
        (lambda *x: ops.add_n(x), lambda *x: sum(x), [(2, 3), (3,), (), (2, 1), (2, 3), (3,)]),
        (lambda *x: ops.add_n(x), lambda x: x, [(3,)]),
    ],
)
def test_shapes_and_matrices(ours, theirs, shapes, dtype):
    assert_matches_torch(ours, theirs, [sample(s, dtype, n) for n, s in enumerate(shapes)])


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16])
def test_rearranging_keeps_every_dtype_exact(dtype):
    x = np.arange(300 * 300).reshape(300, 300).astype(np.uint8).astype(dtype)
    if dtype is np.uint64:
        x = ~x
    replaced = x.copy()
    np.fill_diagonal(replaced, x[0])
    for found, expected in [
        (ops.matrix_band_part(x, 200, -1), np.triu(x, -200)),
        (ops.matrix_diag(x[0]), np.diag(x[0])),
        (ops.matrix_diag_part(x), np.diag(x)),
        (ops.matrix_set_diag(x, x[0]), replaced),
        (ops.resize_axis(x, 600), np.hstack([x, np.zeros_like(x)])),
        (ops.concat(ops.split(x, 3)), x),
    ]:
        assert_array_equal(found, expected.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "real", "spectrum"),
    [
        (np.float32, np.float32, np.complex64),
        (np.float16, np.float16, np.complex64),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16, np.complex64),
        (np.int32, np.float64, np.complex128),
    ],
)
def test_results_keep_the_precision_of_the_input(dtype, real, spectrum):
    x = np.array([[2, 1], [1, 2]], dtype)
    assert_array_equal(ops.rfft(x), np.array([[3, 1], [3, -1]], spectrum), strict=True)
    assert_array_equal(ops.irfft(x), np.array([[1.5, 0.5], [1.5, -0.5]], real), strict=True)
    assert_array_equal(ops.matmul(x, x), np.array([[5, 4], [4, 5]], dtype), strict=True)
    assert [part.dtype for part in ops.eigh(x)] == [real, real]
    if real is dtype:
        found = grad(lambda x: ops.eigh(x)[0][1] + ops.real(ops.rfft(x)[0, 0]))(x)
        assert found.dtype == dtype
        assert_allclose(found.astype(float), [[1.5, 1], [1, 0.5]], atol=0.02)


def test_add_n_adds_in_order_and_exactly():
    terms = [np.array([1e16, -0.0]), *[np.array([1.0, -0.0])] * 15]
    assert_array_equal(ops.add_n(terms), [1e16, 0])
    assert np.signbit(ops.add_n(terms)[1]) and np.signbit(ops.add_n(terms[:1])[1])
    assert ops.add_n([np.int64(2**62 + 1), *[np.int64(1)] * 8]) == 2**62 + 9


def test_add_n_rounds_halves_once():
    assert ops.add_n([np.float16(2048), *[np.float16(1)] * 8]) == 2056


def test_pullbacks_give_separate_arrays():
    x, cotangent = np.zeros(3), np.ones(3)
    ((first, second),) = ops.add_n.vjp([x, x])[1](cotangent)
    (third,) = ops.reshape.vjp(x, -1)[1](cotangent)
    for array in (first, third):
        array += 1
    assert_array_equal([first, second, third, cotangent], np.repeat([[2], [1], [2], [1]], 3, 1))


def hermitian(a):
    lower = a.tril(-1)
    return lower + lower.mH + torch.diag_embed(torch.linalg.diagonal(a).real)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (2, 1, 3, 3)])
def test_eigh(shape, dtype):
    def ours(a):
        values, vectors = ops.eigh(a)
        return (vectors * ops.sin(values)[..., None, :]) @ ops.conj(ops.matrix_transpose(vectors))

    def theirs(a):
        values, vectors = torch.linalg.eigh(hermitian(a))
        return (vectors * values.sin()[..., None, :]) @ vectors.mH

    assert_matches_torch(ours, theirs, [sample(shape, dtype)])
    # Unlike the function above, the eigenvectors themselves depend on the choice of phase.
    assert_tangent_is_the_derivative(ops.eigh, sample(shape, dtype))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float64, 1e-10), (np.complex128, 1e-10), (np.float32, 1e-3)]
)
@pytest.mark.parametrize(("size", "scale"), [(3, 1), (5, 1e-25), (8, 1e25), (70, 1)])
@pytest.mark.parametrize("repeated", [0, 1])
def test_eigh_with_eigenvalues_that_repeat_but_for_rounding(
    dtype, tolerance, size, scale, repeated
):
    basis = np.linalg.qr(sample((200 // size, size, size), np.result_type(dtype, float)))[0]
    count, inverse = size // 2 + 1, basis.conj().mT
    values = np.r_[[repeated] * count, np.linspace(2, 3, size - count)]
    weight = sample((size, size), dtype, 1)

    def loss(a):
        group = ops.eigh(a)[1][..., :count]
        return ops.sum(ops.real(weight.conj() * (group @ group.conj().mT)))

    # First-order perturbation of the projector, which couples the group only to the others.
    coupling = np.zeros((size, size))
    coupling[:count, count:] = 1 / (repeated - values[count:])
    whole = basis @ ((coupling + coupling.T) * (inverse @ weight @ basis)) @ inverse
    expected = np.tril(whole + whole.conj().mT) - whole.real * np.eye(size)
    found = grad(loss)((scale * basis * values @ inverse).astype(dtype))
    assert_allclose(found * scale, expected, atol=tolerance)


def test_eigh_tells_small_eigenvalues_apart_beside_a_huge_one():
    found = grad(lambda a: ops.eigh(a)[1][2, 0] * ops.eigh(a)[1][1, 0])(np.diag([1e20, 1, 3]))
    assert_allclose(found, [[0, 0, 0], [0, 0, 0], [0, -0.5, 0]])


@pytest.mark.parametrize("size", [3, 64])
def test_eigh_gives_nan_for_a_matrix_that_is_not_finite(size):
    a = np.stack([np.eye(size, dtype=np.float32)] * 3)
    a[0, 1, 0], a[1, 0, 1], a[2, 2, 2] = np.nan, np.nan, np.inf
    values, vectors = ops.eigh(a)
    assert np.isnan(values[::2]).all() and np.isnan(vectors[::2]).all()
    assert_array_equal(values[1], 1)


def test_other_solvers_get_lapacks_phase():
    vectors = np.linalg.eigh(sample((4, 4), np.complex128))[1]
    turned = Provider("numpy").with_real_first_row(vectors * np.exp(1j * np.arange(1, 5)))
    assert_allclose(turned, vectors * np.sign(vectors[0].real), atol=1e-14)


M = np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.reshape(M, (4, -1)), r"reshape: x has shape \(2, 3\)"),
        (lambda: ops.reshape(M, (-2, -3)), "reshape: .* does not fit"),
        (lambda: ops.expand_dims(M, 3), "expand_dims: axis 3 is out of bounds"),
        (lambda: ops.broadcast_to(M, (3, 3)), "broadcast_to: .* does not broadcast"),
        (lambda: ops.concat([M, M.T]), "concat: .* may differ only along axis 0"),
        (lambda: ops.concat([]), "concat: arrays must be a list of one or more"),
        (lambda: ops.split(M, 2, 1), "split: an axis of length 3 has no 2 equal"),
        (lambda: ops.split(M, [2, 1]), "split: .* in order"),
        (lambda: ops.resize_axis(M, -1), "resize_axis: n must not be negative"),
        (lambda: ops.resize_axis(M, 1, 2), "resize_axis: x has no such axis"),
        (lambda: ops.add_n([M, M.T]), "add_n: .* do not broadcast"),
        (lambda: ops.matmul(M, M), r"matmul: x1 of shape \(2, 3\) and x2"),
        (lambda: ops.matmul(M, 2.0), "matmul: .* cannot be multiplied"),
        (lambda: ops.eigh(M), r"eigh: a has shape \(2, 3\)"),
        (lambda: ops.matrix_transpose(M[0]), "matrix_transpose: x has shape"),
        (lambda: ops.matrix_set_diag(M, M[0]), "matrix_set_diag: diagonal must be as long"),
        (lambda: ops.rfft(M + 1j), "rfft: x has dtype complex128"),
        (lambda: ops.fft(M, axis=2**62), "fft: .*out of bounds"),
        (lambda: ops.moveaxis(M, (0, -2), (0, 1)), "moveaxis: .* twice"),
        (lambda: ops.fft(M, -1), "fft: n must be at least 1"),
        (lambda: ops.irfft(M[:, :1]), "irfft: .* at least 1, not 0"),
        (lambda: ops.rfft2(M[0]), "rfft2: .*axis -2 is out of bounds"),
        (lambda: ops.rfft2(M, (1, 2, 3)), "rfft2: .*one length for each"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("dtypes", ["[float]", "[float, complex]"])
def test_a_real_value_stays_real_beside_a_spectrum(dtypes):
    op = package_of(f"""
        mixed:
          inputs: [x]
          dtypes: {dtypes}
          forward: x * abs(fft(x)) + maximum(real(x), real(fft(x)))
    """).mixed
    x = np.random.default_rng(0).normal(size=(2, 5))
    assert op(np.float32(x)).dtype == np.float32
    assert_gradients(op, lambda x: x * abs(np.fft.fft(x)) + np.maximum(x, np.fft.fft(x).real), x)
