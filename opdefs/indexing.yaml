# What formulas' subscripts stand for. None of these is exported.

slice_axis:
  doc: "`x[start:stop:step]` along an axis."
  internal: true
  inputs: [x]
  attrs:
    start: {type: int, default: null}
    stop: {type: int, default: null}
    step: {type: int, default: 1}
    axis: {type: int, default: 0}
  dtypes: [bool, int, float, complex]
  require:
    step != 0: a slice's step must not be 0
    -rank(x) <= axis < rank(x): the array has too few dimensions for this index
  let:
    n: size(x, axis)
    low: 0 if step > 0 else -1
    high: low + n
    from_start: minimum(maximum(start + n if start < 0 else start, low), high)
    to_stop: minimum(maximum(stop + n if stop < 0 else stop, low), high)
    first: (low if step > 0 else high) if start is None else from_start
    last: (high if step > 0 else low) if stop is None else to_stop
    count: maximum(-((first - last) // step), 0)
    before: axis % rank(x)
    lined_up: (1,) * before + (count,) + (1,) * (rank(x) - 1 - before)
    places: reshape(arange_beside(x, count) * step + first, lined_up)
  forward: take_along_axis(x, places, axis=axis, check=false)
  examples:
    - {x: [1, 2, 3, 4], start: 1, stop: -1, out: [2, 3], gradient: {x: [0, 1, 1, 0]}}
    - {x: [[1, 2, 3], [4, 5, 6]], step: -2, axis: -1, out: [[3, 1], [6, 4]]}

index_axis:
  doc: "`x[index]` along an axis, which the result loses."
  internal: true
  inputs: [x]
  attrs:
    index: {type: int, default: 0}
    axis: {type: int, default: 0}
  dtypes: [bool, int, float, complex]
  require:
    -rank(x) <= axis < rank(x): the array has too few dimensions for this index
    -size(x, axis) <= index < size(x, axis): an index is out of range
  let:
    place: index % size(x, axis)
  forward: reshape(slice_axis(x, place, place + 1, axis=axis), shape(x)[:axis] + shape(x)[axis:][1:])
  examples:
    - {x: [[1, 2], [3, 4]], index: -1, axis: 1, out: [2, 4], gradient: {x: [[0, 1], [0, 1]]}}

section_of:
  doc: "`split(x, count)[index]`."
  internal: true
  inputs: [x]
  attrs:
    count: {type: int, default: 1}
    index: {type: int, default: 0}
    axis: {type: int, default: 0}
  dtypes: [bool, int, float, complex]
  require:
    -count <= index < count: split gives no such section
    size(x, axis) % count == 0: the axis does not split into equal sections
  let:
    width: size(x, axis) // count
    start: index % count * width
  forward: slice_axis(x, start, start + width, axis=axis)
  examples:
    - {x: [1, 2, 3, 4], count: 2, index: 1, out: [3, 4], gradient: {x: [0, 0, 1, 1]}}
