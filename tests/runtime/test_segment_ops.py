"""Gathers and segment ops, and formulas fused around them."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from strategies import any_layout
from torch_oracle import as_tensor, assert_close, check_against_torch, torch

import opsmith
from opsmith import ops

DEFINITIONS = """
neighbour_sum:
  inputs:
    table: {shape: [N, D]}
    weight: {shape: [E]}
    source: {dtype: index, shape: [E]}
    target: {dtype: index, shape: [E]}
  attrs: {num_segments: {type: int}}
  forward: unsorted_segment_sum(gather(table, source) * weight[:, None], target, num_segments)

clipped_mean:
  inputs:
    table: {}
    source: {dtype: index}
    target: {dtype: index}
  attrs: {num_segments: {type: int}}
  forward: unsorted_segment_mean(gather(clip(table, -1, 1), source), target, num_segments)

centred:
  inputs: {x: {shape: [N]}, group: {dtype: index, shape: [N]}}
  forward: x - unsorted_segment_mean(x, group, N)[group]
  gradient:
    x: grad - unsorted_segment_mean(grad, group, N)[group]

at_product:
  inputs: {x: {shape: [N]}, factors: {dtype: index, shape: [B, 2]}}
  forward: x[prod(factors, axis=1) % N] * prod(factors, axis=1)

edge_distance:
  inputs:
    points: {shape: [N, D]}
    source: {dtype: index, shape: [E]}
    target: {dtype: index, shape: [E]}
  attrs: {axis: -1}
  forward: sum(square(gather(points, source) - gather(points, target)))
"""
# Rows, segments and a row's shape: narrow and wide, few and many, and none.
SIZES = [(9, 4, (2, 3)), (90_000, 7, ()), (90_000, 60_000, ()), (9000, 5000, (21,)), (0, 3, (2,))]
WILD = [-(2**63), -(2**31) - 1, -1, 3, 2**31, 2**32, 2**61, 2**63 - 1]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    path = tmp_path_factory.mktemp("segments") / "graph_ops.yaml"
    path.write_text(DEFINITIONS)
    return opsmith.load(path)


def by_segment(reduce, count, empty):
    def function(data, ids):
        kept = ids >= 0
        data, ids = data[kept], ids[kept]
        index = ids.reshape(-1, *[1] * (data.ndim - 1)).expand_as(data)
        start = data.new_full((count, *data.shape[1:]), empty)
        return start.scatter_reduce(0, index, data, reduce, include_self=False)

    return function


@pytest.mark.parametrize(("rows", "count", "row"), SIZES)
@pytest.mark.parametrize(
    ("name", "reduce", "empty"),
    [
        ("sum", "sum", 0),
        ("mean", "mean", 0),
        ("prod", "prod", 1),
        ("max", "amax", -np.finfo(float).max),
    ],
)
def test_unsorted_segments(name, reduce, empty, rows, count, row):
    random = np.random.default_rng(rows)
    data = any_layout(np.exp(random.normal(0, 0.02, (rows, *row)).round(2)), random)
    ids = np.floor(random.random(rows) ** 3 * (count + 0.05) - 0.05).astype("int32")
    op, function = getattr(ops, f"unsorted_segment_{name}"), by_segment(reduce, count, empty)
    check_against_torch(op, function, [data, ids], random, 2000, rows < 10, num_segments=count)
    filled = np.isin(np.arange(count), ids)
    assert_close(
        op(data, ids, count)[filled], function(as_tensor(data), as_tensor(ids))[filled], 2000
    )


@pytest.mark.parametrize(("rows", "count", "row"), SIZES)
def test_gather(rows, count, row):
    random = np.random.default_rng(rows)
    arrays = [
        random.normal(size=(count, *row)).astype("float32"),
        random.integers(0, count, (rows, 1)),
    ]
    check_against_torch(ops.gather, lambda data, indices: data[indices], arrays, random, 8)


@pytest.mark.parametrize("axis", [0, 1])
def test_take_along_axis(axis):
    random = np.random.default_rng(axis)
    arrays = [random.normal(size=(19, 19)), random.integers(0, 19, np.roll((40, 19), axis))]
    check_against_torch(
        ops.take_along_axis, lambda x, i: x.gather(axis, i), arrays, random, axis=axis
    )


def test_ids_may_span_several_axes():
    data, ids = np.arange(12).reshape(2, 3, 2), np.array([[0, 1, -1], [1, 1, 0]])
    expected = np.array([[10, 12], [16, 19]])
    np.testing.assert_array_equal(ops.unsorted_segment_sum(data, ids, 2), expected, strict=True)


@pytest.mark.parametrize(
    ("edges", "nodes", "width"), [(11, 5, 3), (6000, 3000, 40), (40_000, 9, 4)]
)
def test_formulas_fuse_around_gathers_and_sums(own, edges, nodes, width):
    random = np.random.default_rng(edges)
    table, (source, target) = (
        random.normal(size=(nodes, width)),
        random.integers(0, nodes, (2, edges)),
    )

    def neighbour_sum(table, weight, source, target):
        return torch.zeros_like(table).index_add(0, target, table[source] * weight[:, None])

    arrays = [table, random.normal(size=edges), source, target]
    check_against_torch(own.neighbour_sum, neighbour_sum, arrays, random, num_segments=nodes)
    check_against_torch(
        own.edge_distance,
        lambda p, s, t: ((p[s] - p[t]) ** 2).sum(-1),
        [table, source, target],
        random,
    )


@pytest.mark.parametrize(
    ("name", "slope"),
    [("neighbour_sum", 256), ("sparse_segment_mean", 1), ("sparse_segment_sqrt_n", 16)],
)
def test_a_sum_over_neighbours_builds_no_array_of_edges_times_width(own, name, slope):
    edges, table = 256_000, np.ones((1000, 64), "float32")
    arrays = [table, np.arange(edges) % 1000, np.arange(edges) // 256]
    op = getattr(own if name == "neighbour_sum" else ops, name)
    if name == "neighbour_sum":
        arrays.insert(1, np.ones(edges, "float32"))
    op.vjp(*arrays, 1000)[1](table)
    opsmith.release_memory()
    tracemalloc.start()
    gradients = op.vjp(*arrays, 1000)[1](table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (gradients[0] == slope).all()
    assert peak < edges * table[0].nbytes / 4


def test_a_step_whose_shape_is_read_may_follow_a_call(own):
    found = own.clipped_mean(np.array([0.5, 7.0]), [0, 1, 1], [0, 0, 1], 2)
    np.testing.assert_array_equal(found, [0.75, 1])


def test_a_gradient_can_take_a_segment_mean_of_its_cotangent(own):
    x, group = np.array([1.0, 5.0, 3.0]), np.array([0, 1, 0])
    value, pullback = own.centred.vjp(x, group)
    for found in (value, pullback(x)[0], own.centred.jvp((x, group), (x, None))[1]):
        np.testing.assert_array_equal(found, [-1, 0, 1])


def test_a_product_of_indices_is_an_index(own):
    found = own.at_product(np.float32([1, 2, 3, 4]), [[2, 3], [1, 1]])
    np.testing.assert_array_equal(found, np.float32([18, 2]), strict=True)


def test_declared_shapes_must_agree(own):
    with pytest.raises(ValueError, match=r"source has shape \(2,\), but must be \[E\], E=3"):
        own.neighbour_sum(np.ones((2, 2)), np.ones(3), [0, 1], [0, 1, 1], 2)


@pytest.mark.parametrize("row", [(), (19,)])
def test_wild_indices_raise_or_are_dropped(row):
    data, ids = np.ones((len(WILD) + 1, *row)), np.array([*WILD, 1])
    total, pullback = ops.unsorted_segment_sum.vjp(data, ids, 3, check=False)
    np.testing.assert_array_equal(total.T, np.broadcast_to([0, 1, 0], total.T.shape))
    assert pullback(np.ones_like(total))[0].sum() == data[0].size
    np.testing.assert_array_equal(ops.gather(data[:3], ids, fill=7)[:-1], data[:-1] * 7)
    for wild in WILD:
        with pytest.raises(IndexError):
            ops.gather(data[:3], [0, wild])
        if wild > 0:
            with pytest.raises(IndexError):
                ops.unsorted_segment_max(data[:2], [0, wild], 3)
    assert ops.gather(data[:0], [0], fill=5).min() == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.segment_sum(np.ones(2), [1, 0]), "out of order"),
        (lambda: ops.segment_max(np.ones(2), [-1, 0]), "negative"),
        (lambda: ops.segment_mean(np.ones(2), [0, 2], 2), r"outside \[0, 2\)"),
        (lambda: ops.sparse_segment_sum(np.ones(2), [2], [0]), "indices holds 2"),
        (lambda: ops.sparse_segment_sum(np.ones(2), [0, 1], [0]), "shape"),
        (lambda: ops.unsorted_segment_sum(np.ones(1), [0], -1), "cannot be negative"),
        (lambda: ops.unsorted_segment_sum(np.ones(1), [0], 2**62), "too large"),
        (lambda: ops.unsorted_segment_sum(np.ones((1, 3)), [0, 1], 2), "shape"),
        (lambda: ops.sparse_to_dense([[0, 3]], 1.0, (2, 3)), "too large"),
        (lambda: ops.sparse_row_envelope([-1], [0], 2), "negative"),
    ],
)
def test_bad_ids_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_float32_segment_sums_do_not_drift():
    data = np.full(2_000_000, 0.1, "float32")
    total = ops.segment_sum(data, np.zeros(len(data), "int32"))
    np.testing.assert_allclose(total, [2e6 * float(data[0])], rtol=2**-23)


def test_half_precision_is_not_rounded_between_steps():
    mean = ops.unsorted_segment_mean(np.full(100, 60_000, "float16"), np.zeros(100, int), 1)
    np.testing.assert_array_equal(mean, np.array([60_000], "float16"), strict=True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_an_empty_segment_has_the_limit_of_its_own_dtype(dtype):
    data, largest = np.array([1, 2], dtype), float(ml_dtypes.finfo(dtype).max)
    assert ops.unsorted_segment_max(data, [0, 0], 2).tolist() == [2, -largest]
    assert ops.unsorted_segment_min(data, [0, 0], 2).tolist() == [1, largest]


def test_segment_softmax_and_logsumexp_match_their_dense_forms():
    random = np.random.default_rng(0)
    arrays = [random.normal(size=(12, 2)) * 300, np.arange(12) % 3]
    for op, dense in (
        (ops.unsorted_segment_softmax, lambda x, _: x.reshape(4, 3, 2).softmax(0).reshape(12, 2)),
        (ops.unsorted_segment_logsumexp, lambda x, _: x.reshape(4, 3, 2).logsumexp(0)),
    ):
        check_against_torch(op, dense, arrays, random, num_segments=3)


@pytest.mark.parametrize("ordered", [False, True])
def test_many_wide_segments_drop_wild_ids(ordered):
    random = np.random.default_rng(0)
    ids = np.r_[random.integers(0, 3001, 9000), [wild + 3001 * (wild == 3) for wild in WILD]]
    ids = np.sort(ids) if ordered else random.permutation(ids)
    data, kept = (
        random.integers(-9, 9, (len(ids), 2, 9)).astype("float32"),
        (ids >= 0) & (ids < 3001),
    )
    expected = np.zeros((3001, 2, 9), "float32")
    np.add.at(expected, ids[kept], data[kept])
    for rows in (data, data.transpose(0, 2, 1).copy().transpose(0, 2, 1)):
        found = ops.unsorted_segment_sum(rows, ids, 3001, check=False)
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64"])
def test_one_bad_index_is_found_wherever_it_lies(dtype):
    data, out = np.arange(5.0), np.zeros(70_001)
    for place in (0, 17, 35_000, 70_000):
        indices = np.ones(140_002, dtype)[::2]
        indices[place] = 5
        with pytest.raises(IndexError, match="holds 5"):
            ops.gather(data, indices, out=out)
    assert not out.any()


def test_a_written_gradient_of_several_steps_rounds_halves_once():
    random = np.random.default_rng(0)
    data, cotangent = random.normal(size=(2, 40, 3)).astype("float16")
    ids = random.integers(0, 7, 40)
    found, wide = (
        ops.unsorted_segment_softmax.vjp(data.astype(dtype), ids, 7)[1](cotangent.astype(dtype))[0]
        for dtype in ("float16", "float32")
    )
    np.testing.assert_array_equal(found, wide.astype("float16"), strict=True)
