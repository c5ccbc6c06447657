"""What the generator knows of each primitive. Its gradient is YAML, like any other op's.

An elementwise primitive is implemented in `opsmith.scalar` for kernels and `opsmith.reference`
for NumPy; a library one in `opsmith.library`.
"""

from dataclasses import dataclass
from typing import Literal

from opsmith.program import Reduce

Kind = Literal["elementwise", "reduce", "scan", "gather", "scatter", "library"]
# The family of the result: that of the promoted inputs, or those made inexact, and so on.
Result = Literal["same", "inexact", "real", "complex", "bool", "int", "cast"]


@dataclass(frozen=True)
class Primitive:
    kind: Kind = "elementwise"
    result: Result = "inexact"
    # Each group of inputs in which it is linear, when the others are held fixed.
    linear: tuple[tuple[int, ...], ...] = ()
    reduce: Reduce | None = None
    symbol: str | None = None  # The Python operator that kernels write it with.
    costly: bool = False  # Worth keeping from one pass to the next.
    outputs: tuple[str, ...] = ("out",)
    results: tuple[Result, ...] = ()  # Of the outputs after the first.
    variadic: bool = False  # Whether it returns a list.
    widens: bool = False  # Whether a library call needs halves as float32.
    along_axis: bool = False  # Whether a gather's or scatter's index counts along `axis`.


_FIRST = ((0,),)
_EITHER = ((0,), (1,))
_MATH = """
    exp expm1 exp2 log log1p log2 log10 sin cos tan sinpi cospi asin acos atan atan2
    sinh cosh tanh asinh acosh atanh cbrt hypot pow_slope log1p_of_fraction
    erf erfc erfcx erfcx_slope erfinv gaussian ndtr ndtri normal_pdf
    lgamma digamma polygamma i0e i0e_slope i1e i1e_slope logistic_gate logistic_gate_slope
    logistic sigmoid_slope tanh_slope log_ndtr log_ndtr_slope
"""
_EXACT = """
    sign floor ceil round trunc maximum minimum remainder floor_divide fma
    lowest_finite highest_finite on_axis
"""
# The library calls that compute nothing.
REARRANGING = (
    *("reshape", "expand_dims", "broadcast_to", "moveaxis", "resize", "concat"),
    *("split", "split_sizes", "adjoint", "matrix_diag_part"),
)
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}

PRIMITIVES: dict[str, Primitive] = {
    **dict.fromkeys(_MATH.split(), Primitive(costly=True)),
    **dict.fromkeys(_EXACT.split(), Primitive(result="same")),
    **{name: Primitive(result="bool", symbol=symbol) for name, symbol in _COMPARISONS.items()},
    **dict.fromkeys(
        ("logical_and", "logical_or", "logical_not", "rarely", "is_complex", "is_inexact"),
        Primitive(result="bool"),
    ),
    "add": Primitive(result="same", linear=((0, 1),), symbol="+"),
    "subtract": Primitive(result="same", linear=((0, 1),), symbol="-"),
    "negative": Primitive(result="same", linear=_FIRST, symbol="-"),
    "multiply": Primitive(result="same", linear=_EITHER, symbol="*"),
    "divide": Primitive(linear=_FIRST, symbol="/"),
    "times_slope": Primitive(linear=_EITHER),
    "over_slope": Primitive(linear=_FIRST),
    "pow": Primitive(result="same", costly=True),
    "sqrt": Primitive(),
    "copysign": Primitive(),
    **dict.fromkeys(("binary_exponent", "range_scale"), Primitive()),
    "times_exp2": Primitive(linear=_FIRST),
    "abs": Primitive(result="real"),
    "where": Primitive(result="same", linear=((1, 2),)),
    "conj": Primitive(result="same", linear=_FIRST),
    "real": Primitive(result="real", linear=_FIRST),
    "imag": Primitive(result="real", linear=_FIRST),
    "complex": Primitive(result="complex", linear=((0, 1),)),
    "cast": Primitive(result="cast", linear=_FIRST),
    "filled_like": Primitive(result="cast"),
    "inexact": Primitive(linear=_FIRST),
    # Along an axis.
    "sum": Primitive("reduce", "same", _FIRST, "sum"),
    "reduce_prod": Primitive("reduce", "same", reduce="prod"),
    "reduce_max": Primitive("reduce", "same", reduce="max"),
    "reduce_min": Primitive("reduce", "same", reduce="min"),
    "cumsum": Primitive("scan", "same", _FIRST, "sum"),
    "cumprod": Primitive("scan", "same", reduce="prod"),
    "cummax": Primitive("scan", "same", reduce="max"),
    "shift": Primitive("scan", "same", _FIRST, "sum"),
    "linear_scan": Primitive("scan", "same", ((1,),), "sum"),
    "adjoint_scan": Primitive("scan", "same", ((1,),), "sum"),
    # By index.
    "gather": Primitive("gather", "same", _FIRST),
    "take_along_axis": Primitive("gather", "same", _FIRST, along_axis=True),
    "add_along_axis": Primitive("scatter", "same", _FIRST, "sum", along_axis=True),
    "unsorted_segment_sum": Primitive("scatter", "same", _FIRST, "sum"),
    "unsorted_segment_prod": Primitive("scatter", "same", reduce="prod"),
    "scatter_max": Primitive("scatter", "same", reduce="max"),
    "scatter_min": Primitive("scatter", "same", reduce="min"),
    # Library calls.
    **{
        name: Primitive("library", "same", _FIRST, variadic=name.startswith("split"))
        for name in REARRANGING
    },
    **dict.fromkeys(("flat_indices", "arange_beside"), Primitive("library", "int")),
    **dict.fromkeys(
        ("fftn", "ifftn", "rfftn"), Primitive("library", "complex", _FIRST, widens=True)
    ),
    "irfftn": Primitive("library", "real", _FIRST, widens=True),
    "add_n": Primitive("library", "same", _FIRST, widens=True),
    "matmul": Primitive("library", "same", _EITHER),
    "eigh": Primitive(
        "library",
        "real",
        outputs=("eigenvalues", "eigenvectors"),
        results=("inexact",),
        widens=True,
    ),
}
