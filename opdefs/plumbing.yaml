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
