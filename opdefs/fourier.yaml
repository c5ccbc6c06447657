# Discrete Fourier transforms, with NumPy's conventions. The adjoint of each is its inverse with
# the scaling moved to the other side, which is what `dual` says.

fftn:
  doc: >
    The Fourier transform over several axes: `axes`, or else the last `len(s)`, or else all. Each
    is first cropped, or padded with zeros, to its length in `s`.
  inputs: [x]
  attrs: &several
    s: {type: ints, default: null}
    axes: {type: ints, default: null}
    norm: &norm {type: [backward, ortho, forward], default: backward}
  dtypes: [float, complex]
  primitive: true
  let:
    dual: &dual >
      "forward" if norm == "backward" else "backward" if norm == "forward" else "ortho"
  gradient:
    x: resize(ifftn(grad, s, axes, dual), shape(x))
  examples:
    - {x: [[1, 2], [3, 4]], out: [[10+0j, -2], [-4, 0]]}
    - {x: [[1, 2, 3], [4, 5, 6]], s: [2, 4], axes: [1, 0], norm: forward, out: [[1.5+0j, -0.25], [0.375-1.125j, -0.125+0.125j], [-0.75, 0], [0.375+1.125j, -0.125-0.125j]]}
  reference: numpy.fft.fftn
  see_also: {numpy: numpy.fft.fftn, torch: torch.fft.fftn, jax: jax.numpy.fft.fftn, tensorflow: tf.signal.fftnd}

ifftn:
  doc: The inverse of `fftn`.
  inputs: [x]
  attrs: *several
  dtypes: [float, complex]
  primitive: true
  let:
    dual: *dual
  gradient:
    x: resize(fftn(grad, s, axes, dual), shape(x))
  examples:
    - {x: [[10, -2], [-4, 0]], out: [[1+0j, 2], [3, 4]]}
    - {x: [[2, 4, 6]], s: [2], norm: ortho, out: [[4.2426407+0j, -1.4142136]]}
  reference: numpy.fft.ifftn
  see_also: {numpy: numpy.fft.ifftn, torch: torch.fft.ifftn, jax: jax.numpy.fft.ifftn, tensorflow: tf.signal.ifftnd}

rfftn:
  doc: >
    `fftn` of real values. The last axis transformed, of length n, keeps the `n // 2 + 1` bins
    that the others mirror.
  inputs: [x]
  attrs: *several
  primitive: true
  let:
    dual: *dual
    last: &last -1 if axes is None else axes[-1]
    count: rank(axes) if axes is not None else rank(x) if s is None else rank(s)
    n: size(x, last) if s is None or s[-1] == -1 else s[-1]
  gradient:
    x: >
      resize(
        irfftn(scale_mirrored(grad, n, 0.5, axis=last), (-1,) * (count - 1) + (n,), axes, dual),
        shape(x))
  examples:
    - {x: [[1, 2], [3, 4]], out: [[10+0j, -2], [-4, 0]]}
    - {x: [[[1, 1, 1], [1, 1, 1]]], s: [2, 1, 4], out: [[[3, -1j, 1]], [[3, -1j, 1]]]}
    - {x: [[1, 2], [1, 2], [1, 2]], axes: [1, 0], out: [[9+0j, -3], [0, 0]]}
  reference: numpy.fft.rfftn
  see_also: {numpy: numpy.fft.rfftn, torch: torch.fft.rfftn, jax: jax.numpy.fft.rfftn, tensorflow: tf.signal.rfftnd}

irfftn:
  doc: >
    The inverse of `rfftn`, which is real. `s` is the result's shape along the axes; without it,
    m bins on the last of them give a length of `2 * (m - 1)`.
  inputs: [x]
  attrs: *several
  dtypes: [float, complex]
  primitive: true
  let:
    dual: *dual
    last: *last
  gradient:
    x: resize(scale_mirrored(rfftn(grad, s, axes, dual), size(out, last), 2, axis=last), shape(x))
  examples:
    - {x: [[10, -2], [-4, 0]], out: [[1, 2], [3, 4]]}
    - {x: [[[6, 0, 5], [7, 7, 7]]], s: [2, 1, 3], out: [[[1, 1, 1]], [[1, 1, 1]]]}
    - {x: [[9, -3], [0, 0]], s: [2, 3], axes: [1, 0], out: [[1, 2], [1, 2], [1, 2]]}
  reference: numpy.fft.irfftn
  see_also: {numpy: numpy.fft.irfftn, torch: torch.fft.irfftn, jax: jax.numpy.fft.irfftn, tensorflow: tf.signal.irfftnd}

scale_mirrored:
  doc: Half of a spectrum of length n, with the bins that stand for two multiplied by a factor.
  internal: true
  inputs: [x]
  attrs:
    n: {type: int}
    factor: {type: float}
    axis: {type: int, default: -1}
  dtypes: [float, complex]
  forward: x if position() == 0 or 2 * position() == n else factor * x
  examples:
    - {x: [1, 1, 1], n: 4, factor: 2, out: [1, 2, 1]}
    - {x: [1, 1, 1], n: 5, factor: 2, out: [1, 2, 2]}

fft:
  doc: The Fourier transform along an axis, which is first cropped, or padded with zeros, to length n.
  inputs: [x]
  attrs: &one
    n: {type: int, default: null}
    axis: {type: int, default: -1}
    norm: *norm
  dtypes: [float, complex]
  require: &positive
    n is None or n > 0: n must be at least 1
  forward: fftn(x, n, axis, norm)
  examples:
    - {x: [1, 2, 3, 4], out: [10, -2+2j, -2, -2-2j], gradient: {x: [4, 0, 0, 0]}}
    - {x: [[1, 2]], n: 3, axis: 0, out: [[1+0j, 2], [1, 2], [1, 2]]}
  reference: numpy.fft.fft
  see_also: {numpy: numpy.fft.fft, torch: torch.fft.fft, jax: jax.numpy.fft.fft, tensorflow: tf.signal.fft, tfjs: tf.spectral.fft}

ifft:
  doc: The inverse of `fft`.
  inputs: [x]
  attrs: *one
  dtypes: [float, complex]
  require: *positive
  forward: ifftn(x, n, axis, norm)
  examples:
    - {x: [10, -2+2j, -2, -2-2j], out: [1+0j, 2, 3, 4]}
    - {x: [3, 1, 7], n: 2, out: [2+0j, 1], gradient: {x: [1, 0, 0]}}
  reference: numpy.fft.ifft
  see_also: {numpy: numpy.fft.ifft, torch: torch.fft.ifft, jax: jax.numpy.fft.ifft, tensorflow: tf.signal.ifft, tfjs: tf.spectral.ifft}

rfft:
  doc: "`fft` of real values, keeping the `n // 2 + 1` bins that the others mirror."
  inputs: [x]
  attrs: *one
  require: *positive
  forward: rfftn(x, n, axis, norm)
  examples:
    - {x: [1, 2, 3, 4], out: [10, -2+2j, -2]}
    - {x: [1, 1, 1, 9], n: 3, out: [3+0j, 0], gradient: {x: [2, 0.5, 0.5, 0]}}
    - {x: [[1, 2]], n: 4, axis: 0, out: [[1+0j, 2], [1, 2], [1, 2]]}
  reference: numpy.fft.rfft
  see_also: {numpy: numpy.fft.rfft, torch: torch.fft.rfft, jax: jax.numpy.fft.rfft, tensorflow: tf.signal.rfft, tfjs: tf.spectral.rfft}

irfft:
  doc: "The inverse of `rfft`: n real values, or without n, `2 * (m - 1)` from m bins."
  inputs: [x]
  attrs: *one
  dtypes: [float, complex]
  require: *positive
  forward: irfftn(x, n, axis, norm)
  examples:
    - {x: [10, -2+2j, -2], out: [1, 2, 3, 4]}
    - {x: [3+0j, 0, 7], n: 3, out: [1, 1, 1], grad: [3, 0, 0], gradient: {x: [1+0j, 2, 0]}}
    - {x: [[5+0j, 10]], n: 5, axis: 0, out: [[1, 2], [1, 2], [1, 2], [1, 2], [1, 2]]}
  reference: numpy.fft.irfft
  see_also: {numpy: numpy.fft.irfft, torch: torch.fft.irfft, jax: jax.numpy.fft.irfft, tensorflow: tf.signal.irfft, tfjs: tf.spectral.irfft}

rfft2:
  doc: "`rfftn` over two axes, by default the last two."
  inputs: [x]
  attrs: &two
    s: {type: ints, default: null}
    axes: [-2, -1]
    norm: *norm
  forward: rfftn(x, s, axes, norm)
  examples:
    - {x: [[1, 2], [3, 4]], out: [[10+0j, -2], [-4, 0]]}
    - {x: [[1, 1, 1, 9]], s: [2, 3], out: [[3+0j, 0], [3, 0]]}
  reference: numpy.fft.rfft2
  see_also: {numpy: numpy.fft.rfft2, torch: torch.fft.rfft2, jax: jax.numpy.fft.rfft2, tensorflow: tf.signal.rfft2d}

irfft2:
  doc: The inverse of `rfft2`.
  inputs: [x]
  attrs: *two
  dtypes: [float, complex]
  forward: irfftn(x, s, axes, norm)
  examples:
    - {x: [[10, -2], [-4, 0]], out: [[1, 2], [3, 4]]}
    - {x: [[3, 0], [3, 0]], s: [2, 3], out: [[1, 1, 1], [0, 0, 0]]}
  reference: numpy.fft.irfft2
  see_also: {numpy: numpy.fft.irfft2, torch: torch.fft.irfft2, jax: jax.numpy.fft.irfft2, tensorflow: tf.signal.irfft2d}
