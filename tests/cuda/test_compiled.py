"""Every op's CUDA kernels compile for sm_90, and assemble into code that is fit to run."""

import math
import re

import numpy as np
import pytest
from cuda_devices import H100, Recorder, aligned, kernels_for, op_dtype_modes
from gpu_report.agreement import is_pointwise, results, sample_calls

from opsmith import dtypes, ops
from opsmith.codegen.testing_plan import standard_plan
from opsmith.cuda import compiler
from opsmith.cuda.teams import form_teams

# What a float64 accumulator needs: conversion, moves, and its own way of combining.
MOVES = {"cvt", "ld", "st", "mov", "selp"}
COMBINES = {
    "sum": {"add", "red"},
    "prod": {"mul", "fma", "add", "sub", "neg"},
    "max": {"setp", "max", "min"},
    "min": {"setp", "max", "min"},
}
RECURRENCE = {"mul", "add", "setp"}
ROUNDS_ONCE = {"abs", "setp"}  # From a float64 total to a half.


def allowed_float64(target):
    accesses = [a for call in target.calls for a in (*call.reads, *(a for _, a in call.writes))]
    stored = {dtypes.real_of(access.stored) for access in accesses}
    allowed = MOVES if "float64" in stored else set()
    for access in accesses:
        if access.kind == "carry":
            allowed = allowed | MOVES | COMBINES[access.reduce or "sum"] | RECURRENCE
        elif access.reduce in ("sum", "prod"):
            allowed = allowed | MOVES | COMBINES[access.reduce]
    return allowed | ROUNDS_ONCE if allowed and stored & set(dtypes.HALVES) else allowed


def lengthened(op, arrays):
    """With rows long enough for whole vectors and a block, which need the most registers."""
    if is_pointwise(op) or not hasattr(op, "kernels") or not arrays[0].ndim:
        return arrays
    last = arrays[0].shape[-1]
    shapes = [[256 * n if n == last else n for n in array.shape] for array in arrays]
    return list(map(np.resize, arrays, shapes))


def kernels_of(op, arrays, attrs=None, modes=("vjp",)):
    arrays = list(map(aligned, arrays))
    return kernels_for(lambda device: results(op, device, arrays, attrs or {}, modes, borrow=True))


def assert_fit(kernels, dtype):
    for kernel in kernels:
        formulas = [call.formula for call in kernel.target.calls]
        assert not kernel.local_bytes, f"{formulas} spill registers"
        if dtypes.real_of(dtype) in ("float32", *dtypes.HALVES):
            stray = kernel.float64_instructions - allowed_float64(kernel.target)
            assert not stray, f"{formulas} compute in float64"


@pytest.mark.parametrize(("name", "dtype", "modes"), op_dtype_modes())
def test_no_spills_and_no_stray_float64(name, dtype, modes):
    op, modes = getattr(ops, name), modes if standard_plan(name).has_gradient else ["value"]
    for arrays, attrs in sample_calls(name, dtype):
        kernels = kernels_of(op, lengthened(op, arrays), attrs, modes)
        assert kernels or not hasattr(op, "kernels")
        assert_fit(kernels, "float64" if name == "to_complex128" else dtype)


def test_stray_float64_would_be_noticed():
    (kernel,) = kernels_of(ops.cast, [np.ones(8, "float32")], {"dtype": "float64"}, ["value"])
    assert "cvt" in kernel.float64_instructions
    with pytest.raises(AssertionError, match="compute in float64"):
        assert_fit(kernels_of(ops.tanh, [np.ones(8)], modes=["value"]), "float32")


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        (ops.layer_norm, [(4, 8), (8,), (8,)], {}),
        (ops.layer_norm, [(2, 1 << 17), (1 << 17,), (1 << 17,)], {}),
        (ops.softmax, [(4096, 64)], {"axis": 0}),
        (ops.cumsum, [(1 << 18,)], {}),
        (ops.divide, [(4096, 64), (64,)], {}),
    ],
)
def test_other_layouts(op, shapes, attrs):
    assert_fit(kernels_of(op, [np.ones(shape, "float32") for shape in shapes], attrs), "float32")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64"])
def test_aligned_arrays_move_16_bytes_at_a_time(dtype):
    for kernel in kernels_of(ops.tanh, [np.ones(64, dtypes.to_numpy(dtype))]):
        accesses = re.findall(r"(?:ld|st)\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", kernel.ptx)
        assert {int(count or 1) * int(bits) for count, bits in accesses} == {128}


def test_no_product_is_fused_behind_a_formulas_back():
    (kernel,) = kernels_of(ops.rms_norm, [np.ones(8, "float32")] * 2, modes=["value"])
    # The assembler may fuse only those that name no rounding.
    assert not re.search(r"\b(fma|mad)\.\w*\.?f32|\b(add|sub|mul)\.f32", kernel.ptx)


def test_a_new_size_or_number_compiles_nothing():
    first = kernels_of(ops.leaky_relu, [np.ones(64, "float32")])
    attrs = {ops.leaky_relu.signature.attrs[0].name: 0.125}
    assert kernels_of(ops.leaky_relu, [np.ones((30, 400), "float32")], attrs) == first


def test_machine_code_is_kept_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path))
    recorder = Recorder(H100, runs=False)
    for op in (ops.add, ops.subtract):
        op(*map(recorder.arrays.send, np.ones((2, 8), "float32")))
    add, subtract = ((launch.passes, launch.target) for launch in recorder.launches)
    code = compiler.machine_code(*add, (9, 0))
    assert code.startswith(b"\x7fELF") and compiler.SYMBOL.encode() in code
    assert code != compiler.machine_code(*subtract, (9, 0))
    assert code != compiler.machine_code(*add, (8, 0))
    monkeypatch.setattr(compiler, "to_ptx", None)
    assert code == compiler.machine_code(*add, (9, 0))


@pytest.mark.parametrize("scan", [None, "in order", "in parts"])
@pytest.mark.parametrize("across", [False, True])
def test_grids_stay_within_the_hardwares_limits(across, scan):
    sizes = [1, 3, 33, 1000, 10**6, 2**33]
    for rows, columns in ((r, c) for r in sizes for c in sizes):
        teams = form_teams(H100, rows, columns, across, scan)
        assert 0 < teams.blocks < 2**31 and 0 < teams.parts < 2**16
        assert teams.block % math.lcm(H100.warp, teams.size) == 0 and teams.block <= 256
        assert teams.size <= H100.warp or not scan
        if rows * columns >= 2**33 and scan != "in order":
            assert teams.blocks * teams.parts >= H100.processors
