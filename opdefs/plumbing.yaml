# What the generator and other definitions are built on. None of these is exported.

times_slope:
  doc: >
    A cotangent times a slope, and exactly 0 where the cotangent is (or, with `either`, where the
    slope is). It differentiates as a plain product.
  internal: true
  inputs: [cotangent, slope]
  attrs: {either: false}
  dtypes: [float, complex]
  primitive: true
  gradient:
    cotangent: times_slope(grad, conj(slope), either)
    slope: times_slope(grad, conj(cotangent), either=true)
  examples:
    - {cotangent: [0, 2], slope: [inf, 3], out: [0, 6], gradient: {cotangent: [inf, 3], slope: [0, 2]}}

over_slope:
  doc: A cotangent over a divisor, and exactly 0 where the cotangent is.
  internal: true
  inputs:
    cotangent: {}
    divisor: {domain: [0.5, 4]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    cotangent: grad / conj(divisor)
    divisor: -times_slope(grad, conj(over_slope(out, divisor)), either=true)
  examples:
    - {cotangent: [0, 6], divisor: [0, 3], out: [0, 2], gradient: {divisor: [0, -0.6666667]}}

inexact:
  doc: An integer or bool as the float that a float op would make of it.
  internal: true
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: grad

is_complex:
  doc: Whether x has a complex dtype. Kernels decide this when they are compiled.
  internal: true
  inputs: [x]
  dtypes: [bool, int, float, complex]
  primitive: true
  examples:
    - {x: [1j], out: [true]}

is_inexact:
  doc: In a formula, whether x has a float or complex dtype. Kernels decide this when they are compiled.
  internal: true
  inputs: [x]
  dtypes: [float, complex]
  primitive: true
  examples:
    - {x: [0.5], out: [true]}

rarely:
  doc: >
    The condition itself. In `a if rarely(c) else b`, `a` is a slower and safer way to what `b`
    computes, and the reductions that only it needs are skipped unless some row's `c` holds.
  internal: true
  inputs:
    condition: {dtype: bool}
  primitive: true
  examples:
    - {condition: [true, false], out: [true, false]}

range_scale:
  doc: >
    A power of two to multiply a row by, given the mean of its squares, so that their sum neither
    overflows nor underflows. For all but extreme rows that is 1.
  internal: true
  inputs:
    square: {domain: [0.1, 9]}
  primitive: true
  examples:
    - {square: [1e-200, 1e200, 0], out: [1, 1, 4.149515568880993e180]}

binary_exponent:
  doc: The exponent of the power of two that is nearest to x in ratio, and 0 at 0, infinity and NaN.
  internal: true
  inputs: [x]
  primitive: true
  examples:
    - {x: [1, -1.5, 0.7, 1e-320, 0, inf, nan], out: [0, 1, -1, -1063, 0, 0, 0]}

times_exp2:
  doc: "`x * 2 ** round(power)`, even where that power of two is out of range."
  internal: true
  inputs:
    x: {}
    power: {dtype: [float], domain: [1.6, 2.4]}
  dtypes: [float, complex]
  primitive: true
  gradient:
    x: times_exp2(grad, power)
  examples:
    - {x: [3, 1e-300, 1, 0], power: [-1, 1100, 1e9, 1e9], out: [1.5, 1.3582985e31, inf, 0]}

filled_like:
  doc: One value, in the dtype of x unless another is given.
  internal: true
  inputs: [x]
  attrs:
    value: {type: int}
    dtype: {type: dtype, default: null}
  dtypes: [bool, int, float, complex]
  primitive: true
  examples:
    - {x: [1, 2], value: 3, out: [3, 3]}

lowest_finite:
  doc: The lowest finite value of the dtype of x.
  internal: true
  inputs: [x]
  dtypes: [bool, int, float]
  primitive: true

highest_finite:
  doc: The highest finite value of the dtype of x.
  internal: true
  inputs: [x]
  dtypes: [bool, int, float]
  primitive: true

on_axis:
  doc: Marks an index input that an op checks against the length of its axis.
  internal: true
  inputs:
    index: {dtype: index}
  primitive: true
