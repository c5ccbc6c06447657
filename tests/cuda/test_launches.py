"""Each way of sharing work among threads, in the simulator, against the CPU.

The simulated device is tiny: a warp of 4, a block of 8, and 32 threads in all. Each test also
checks that the launch took the path that it is there for.
"""

import numpy as np
import pytest
from cuda_devices import H100, SIMULATED, Recorder, aligned
from extreme_rows import check_extreme_rows
from gpu_report.agreement import HOST, assert_agrees, assert_same

from opsmith import ops
from opsmith.cuda.teams import Limits


def normal(*shape, dtype="float32"):
    return aligned(np.random.default_rng(shape).standard_normal(shape).astype(dtype))


def ids(limit, count, dtype="int64"):
    return np.random.default_rng(count).integers(-1, limit, count).astype(dtype)


def launched(op, arrays, attrs=None, modes=("vjp",), limits=(), **options):
    recorder = Recorder(*limits)
    assert_agrees(op, recorder.arrays, arrays, attrs or {}, modes, **options)
    return recorder.launches


def targets(*arguments, **options):
    return [launch.target for launch in launched(*arguments, **options)]


def test_more_elements_than_threads_in_whole_vectors_and_a_ragged_end():
    body, end = launched(ops.multiply, [normal(1203), normal(1203) + 1], modes=["value"])
    assert (body.target.width, end.target.width) == (4, 1)
    assert body.grid[0] * body.target.block * 4 < 1200


def test_one_layout_at_different_alignments():
    for offset in (0, 1, 0, 2):
        assert_agrees(
            ops.multiply, SIMULATED, [aligned(normal(8), offset), normal(8)], {}, ["value"]
        )


VIEWS = {
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-1],
    "every other": lambda x: x[:, ::2],
    "cropped": lambda x: x[1:, :4],
    "stretched": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "three dimensions": lambda x: x.reshape(3, 2, 8).transpose(1, 2, 0)[:, 1:],
    "0-d": lambda x: x[2, 3, ...],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_layouts(view):
    x = view(normal(6, 8))
    launched(ops.multiply, [x, np.asarray(x + 1, order="C")])
    launched(ops.sum, [x])


@pytest.mark.parametrize(
    ("first", "second", "kernels"),
    [
        ((6, 8), (8,), 1),
        ((6, 8), (6, 1), 1),
        ((5, 7), (), 1),
        ((3, 4, 5), (4, 1), 1),
        ((300, 4), (4,), 2),  # Blocks share the sum, and a second launch folds their totals.
        ((5, 1), (1, 7), 2),  # The sums cross.
        ((0, 3), (3,), 1),
    ],
)
def test_gradients_of_broadcast_inputs(first, second, kernels):
    launches = launched(ops.divide, [normal(*first), normal(*second)], borrow=True)
    assert sum(ops.divide.kernels.forward[0] not in each.passes for each in launches) == kernels


ROWS = {
    "part of a warp": ((9, 2), -1, lambda t: t.team < t.warp),
    "a warp": ((5, 13), -1, lambda t: t.team == t.warp),
    "a block": ((3, 100), -1, lambda t: t.team == t.block and t.width == 4),
    "several blocks": ((2, 301), -1, lambda t: t.split and not t.across),
    "a thread": ((3, 160), 0, lambda t: t.across and t.team == 1),
    "a team, across": ((20, 8), 0, lambda t: t.across and t.team > 1),
    "several blocks, across": ((150, 3), 0, lambda t: t.across and t.split),
    "two axes": ((3, 4, 6), (0, 2), lambda t: t.column_rank == 2),
}


@pytest.mark.parametrize(("shape", "axis", "took_path"), ROWS.values(), ids=ROWS)
def test_a_row_is_taken_by(shape, axis, took_path):
    x, along = normal(*shape), np.array(shape)[np.array(axis, ndmin=1)]
    arrays = [x, normal(*along), normal(*along) + 1]
    assert any(map(took_path, targets(ops.layer_norm, arrays, {"axis": axis}, ["vjp", "jvp"])))
    launched(ops.logsumexp, [x], {"axis": axis})
    launched(
        ops.argmax, [x.round()], {"axis": None if isinstance(axis, tuple) else axis}, ["value"]
    )


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (5, 1)])
def test_empty_and_single_rows(shape):
    for op in (ops.sum, ops.prod, ops.cumsum):
        launched(op, [normal(*shape)], {"axis": 1})


@pytest.mark.parametrize("length", [4, 301])
def test_labels(length):
    labels = np.array([length - 1, 0])
    launched(ops.sparse_softmax_cross_entropy, [normal(2, length), labels])
    launched(ops.take_along_axis, [normal(2, length), np.stack([labels, labels, labels], 1)])


SCANS = [((3, 11), -1, False), ((11, 9), 0, False), ((1, 203), -1, True), ((75, 4), 0, True)]


@pytest.mark.parametrize(("shape", "axis", "in_parts"), SCANS)
@pytest.mark.parametrize("flags", [False, True])
def test_running_sums(shape, axis, in_parts, flags):
    attrs = {"axis": axis, "reverse": flags, "exclusive": flags}
    assert any(t.split for t in targets(ops.cumsum, [normal(*shape)], attrs)) == in_parts


@pytest.mark.parametrize("op", ["cummax", "shift"])
def test_other_scans_in_parts(op):
    rising = normal(1, 203) + np.arange(203, dtype="float32") / 50
    assert any(t.split for t in targets(getattr(ops, op), [rising], modes=["value"]))


def test_the_parts_of_a_scan_are_scanned_in_parts():
    x, limits = ids(9, 2500, "int32"), [Limits(processors=40, warp=4, block=8, resident=2)]
    assert sum(t.split for t in targets(ops.cumsum, [x], {}, ["value"], limits)) == 4


@pytest.mark.parametrize(("shape", "axis"), [case[:2] for case in SCANS[:3]])
def test_recurrences(shape, axis):
    a, b = np.tanh(normal(*shape)), normal(*shape) + 1
    launched(ops.linear_scan, [a, b], {"axis": axis})
    launched(ops.linear_scan, [a[:1, :1], b], {"axis": axis, "reverse": True})
    launched(ops.logcumsumexp, [b], {"axis": axis})


def test_one_gradient_of_a_scan():
    launched(ops.linear_scan, [np.tanh(normal(3, 11)), normal(3, 11)], wrt=("b",))


def test_a_running_product_is_never_regrouped():
    x = np.repeat([1e-30, 1e30], 100)
    assert not any(t.split for t in targets(ops.cumprod, [x], modes=["value"]))


@pytest.mark.parametrize("op", ["sum", "prod", "max"])
@pytest.mark.parametrize(("shape", "count"), [((700,), 2), ((40, 3), 7), ((90, 12), 30)])
def test_segments(op, shape, count):
    data, op = np.exp(normal(*shape) / 9), getattr(ops, f"unsorted_segment_{op}")
    launches = launched(op, [data, ids(count, shape[0], "int32")], {"num_segments": count})
    has_copies = any("copies" in word for launch in launches for word in launch.target.words)
    assert has_copies == (count == 2)


def test_sorted_ids_take_few_atomics(monkeypatch):
    from opsmith.cuda import simulator

    accesses, run = [], simulator._Block.run

    class Counted(list):
        def __iter__(self):
            accesses.append(1)
            return super().__iter__()

    def counted(block, kernel):
        block.spans = Counted(block.spans)
        run(block, kernel)

    def count(labels):
        accesses.clear()
        launched(ops.unsorted_segment_sum, [normal(200, 4), labels], {"num_segments": 5}, ["value"])
        return len(accesses)

    monkeypatch.setattr(simulator._Block, "run", counted)
    labels = np.arange(200) % 5
    assert count(labels) - count(np.sort(labels)) > 0.9 * 200 * 4


@pytest.mark.parametrize("place", [1, 52, 100, 202])
def test_unsorted_ids_are_found_wherever_parts_meet(place):
    labels = np.arange(203) + 1
    labels[place] -= 2
    with pytest.raises(IndexError, match="out of order"):
        ops.segment_sum(SIMULATED.send(normal(203)), SIMULATED.send(labels), 204)


def test_no_index_reaches_out_of_bounds():
    wild = np.array([0, -1, 4, 3, 1 << 62, -(1 << 63), (1 << 63) - 1, 1 << 32])
    launched(ops.gather, [normal(4, 8), wild], {"fill": -7.0})
    launched(ops.gather, [normal(4, 8), wild], {"check": False})
    launched(ops.unsorted_segment_sum, [normal(8, 3), wild], {"num_segments": 4, "check": False})


def test_float32_sums_are_gathered_in_float64():
    x = np.ones(2001, "float32")
    x[0] = 2**26
    assert SIMULATED.fetch(ops.sum(SIMULATED.send(x))) == 2**26 + 2000


@pytest.mark.parametrize(
    ("op", "shape", "axis"),
    [(ops.softmax, (2, 515), -1), (ops.sum, (40, 5), 0), (ops.cumsum, (1, 70), -1)],
)
def test_real_warps_and_blocks(op, shape, axis):
    launched(op, [normal(*shape)], {"axis": axis}, ["value"], [H100])


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_axes_and_layouts(seed):
    random = np.random.default_rng(seed)
    shape = random.choice([1, 2, 3, 4, 8, 13], random.integers(2, 5))
    shape[random.integers(len(shape))] = random.choice([5, 4000 // shape.prod() + 1]) % 350 + 1
    x = normal(*map(int, shape)).transpose(random.permutation(len(shape)))
    x = x[tuple(slice(None, None, random.choice([1, 1, -1, 2])) for _ in shape)]
    other = normal(*(size if random.random() < 0.5 else 1 for size in x.shape))
    axes = tuple(map(int, np.flatnonzero(random.random(x.ndim) < 0.5))) or None
    op = [ops.cosine_similarity, ops.softmax_cross_entropy, ops.rms_norm][seed % 3]
    launched(op, [x, other], {"axis": axes}, borrow=True)


def test_addresses_past_four_gigabytes(tmp_path):
    # The file is sparse, so only the pages that are touched exist.
    memory = np.memmap(tmp_path / "sparse", "float32", "w+", shape=(3, 1 << 30))
    x = np.asarray(memory)[:, -4:]
    x[...] = normal(3, 4)
    for device in (HOST, SIMULATED):
        assert_same(device.fetch(ops.negative(device.send(x))), -x)
        assert_same(device.fetch(ops.gather(*map(device.send, (x, np.array([2], "int32"))))), x[2:])


@pytest.mark.parametrize(
    ("shape", "axis"), [((9, 12), -1), ((2, 700), -1), ((6, 40), 0), ((700, 2), 0)]
)
@pytest.mark.parametrize("name", ["mean", "layer_norm"])
def test_rows_that_need_the_rare_passes(name, shape, axis):
    def vjp(x, **attrs):
        value, pullback = getattr(ops, name).vjp(SIMULATED.send(aligned(x)), **attrs, wrt=["x"])
        return SIMULATED.fetch(value), lambda g: SIMULATED.fetch(pullback(SIMULATED.send(g))[0])

    check_extreme_rows(name, vjp, shape, axis)
