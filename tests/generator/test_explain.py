"""`opsmith explain` and `opsmith warm`, and that the core ops' loops are vectorised."""

import itertools
import os
import subprocess
import sys

import pytest

from opsmith import ops
from opsmith.codegen import cli
from opsmith.codegen.observation import work_of
from opsmith.codegen.typical import typical_call
from opsmith.codegen.vectorisation import analyse

CORE = """
    negative abs sign square reciprocal sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh ceil floor round isnan isinf isfinite erf erfc lgamma digamma
    sigmoid log_sigmoid softplus step clip add subtract multiply divide pow maximum minimum
    remainder floor_divide safe_div div_no_nan equal not_equal less less_equal greater
    greater_equal logical_and logical_or logical_not where fma zeros_like ones_like
    normalize_moments
"""
# One of each way of computing. `make test-vectorised` checks them all.
SAMPLE = "tanh log sin lgamma pow remainder round clip"
FLOATS = ("float32", "float64")
if os.environ.get("OPSMITH_TEST_EVERY_OP"):
    LOOPS = itertools.product(CORE.split(), FLOATS)
else:
    LOOPS = zip(SAMPLE.split(), itertools.cycle(FLOATS))


@pytest.mark.parametrize(("name", "dtype"), list(LOOPS))
def test_core_loops_are_vectorised(name, dtype):
    call = typical_call(getattr(ops, name), dtype)
    loops = [loop for fused in work_of(lambda: call.gradients(borrow=True)) for loop in fused]
    has_gradient = not call.op.kernels.predicate
    assert len(loops) == 1 + has_gradient
    for loop in loops:
        assert loop.analysis.is_vectorised and not loop.analysis.scalar_operations, loop


def kernel(usual, rare="", weights="i32 1, i32 99"):
    return f"""define i64 @kernel(i64 %tile) {{
entry:
  {usual}
  br i1 %odd, label %entry.if, label %done, !prof !0

entry.if:
  {rare}
  br label %done

done:
  ret i64 0
}}
!0 = !{{!"branch_weights", {weights}}}
"""


VECTOR = "%a = fmul <2 x float> %x, %x"
LIBM = "%b = tail call float @sinf(float %y)"


@pytest.mark.parametrize(
    ("module", "verdict"),
    [
        (kernel(VECTOR, LIBM), "vectorised, 2 lanes"),
        (kernel(VECTOR, LIBM, "i32 1, i32 1"), "not vectorised: calls sinf"),
        (kernel("%a = frem <2 x float> %x, %x"), "not vectorised: calls frem"),
        (kernel("%a = call <2 x float> @llvm.exp.v2f32(%x)"), "not vectorised: calls exp"),
        (kernel("%a = fadd float %x, %x"), "not vectorised: it takes one element at a time"),
        (
            kernel(
                f"{VECTOR}\n%b = fdiv contract float %y, %y\n%c = call float @llvm.sqrt.f32(%b)"
            ),
            "not vectorised: it takes one element at a time",
        ),
    ],
)
def test_the_analysis_tells_vectors_from_scalars(module, verdict):
    assert str(analyse(module)) == verdict


def sections_of(text):
    return {title: lines for title, *lines in map(str.splitlines, text.split("\n\n"))}


def test_explain_shows_library_calls_among_the_passes(tmp_path, capsys):
    path = tmp_path / "mine.yaml"
    path.write_text("spectrum: {inputs: [x], forward: real(fft(x * x + 1))}")
    assert cli.main(["explain", "spectrum", str(path)]) == 0
    sections = sections_of(capsys.readouterr().out)
    assert "1. in part 1 of spectrum, over the elements" in sections["Forward passes"][0]
    assert any(line.endswith(". library call: fftn") for line in sections["Forward passes"])
    assert any(line.endswith(". library call: ifftn") for line in sections["Backward passes"])
    assert sections["Saved for the backward pass"] == ["  x: float32[64, 64]"]


def test_explain_shows_gradients_passes_and_what_is_saved(tmp_path, capsys):
    path = tmp_path / "mine.yaml"
    path.write_text("share: {inputs: [x], attrs: {axis: -1}, forward: x / sum(x)}")
    assert cli.main(["explain", "share", str(path), "--dtype", "float64"]) == 0
    sections = sections_of(capsys.readouterr().out)
    assert sections["Value"] == ["  out = x / sum(x)"]
    assert sections["Gradients"][-1] == "  x: derived from the formula"
    assert sections["Gradients"][-2].startswith("  gradient of x = grad / ")
    first, sums, second, writes, fused = sections["Forward passes"]
    assert "1 to 2 share one trip" in fused
    assert "over the elements: vectorised" in first and "over the elements: vectorised" in second
    assert "reads x; sums" in sums and writes.endswith("writes out")
    assert any("float64[64, 64]" in line for line in sections["Saved for the backward pass"])
    assert sections["Backward passes"][-2].endswith("writes gradient of x")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("explain tnah", "did you mean `tanh`"),
        ("explain erf --dtype complex64", "takes no complex numbers"),
        ("warm no_such_package", "cannot import `no_such_package`"),
        ("warm json", "not a package that `opsmith generate` wrote"),
        ("warm --ops tnah", "did you mean `tanh`"),
    ],
)
def test_bad_commands_say_why(arguments, message, capsys):
    assert cli.main(arguments.split()) == 1
    assert message in capsys.readouterr().err


def test_after_warm_a_program_compiles_nothing(tmp_path):
    def run(*arguments):
        environment = os.environ | {"OPSMITH_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr, set((tmp_path / "cache" / "kernels").iterdir())

    (tmp_path / "a.yaml").write_text("gate: {inputs: [a, b], forward: a * a * b}")
    cli.main(["generate", str(tmp_path / "a.yaml"), "--out", str(tmp_path), "--package", "mine"])
    progress, warmed = run("-m", "opsmith", "warm", "mine", "--dtypes", "float32")
    assert "100%" in progress
    use = "import mine, numpy; x = numpy.ones(999, 'f'); mine.gate(x, x); mine.gate.vjp(x, x)[1](x)"
    assert run("-c", use)[1] == warmed
