"""Chooses the library for an array, and smooths over the libraries' differences."""

import importlib
import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.cpu.threads import get_num_threads
from opsmith.signature import Shape

# From this size, LAPACK in single precision repays SciPy's loop in Python over a batch.
SINGLE_PRECISION_EIGH_FROM = 64

_quiet_matmul = np.errstate(all="ignore")(np.matmul)


class Provider:
    """A library whose `module` has NumPy's names."""

    def __init__(self, module: str) -> None:
        self.module: Any = importlib.import_module(module)

    def is_complex(self, x: Any) -> bool:
        return bool(x.dtype.kind == "c")

    def arange(self, n: int, like: Any) -> Any:
        return self.module.arange(n)

    def reshape(self, x: Any, shape: Shape) -> Any:
        return x.reshape(shape)

    def transpose(self, x: Any, order: Shape) -> Any:
        return x.transpose(order)

    def broadcast_to(self, x: Any, shape: Shape) -> Any:
        return self.module.broadcast_to(x, shape)

    def pad(self, x: Any, widths: Sequence[int]) -> Any:
        """With this many zeros after the end of each axis."""
        return self.module.pad(x, [(0, width) for width in widths])

    def diagonal(self, x: Any) -> Any:
        return self.module.diagonal(x, 0, -2, -1).copy()

    def adjoint(self, x: Any) -> Any:
        return (x.conj() if self.is_complex(x) else x).swapaxes(-1, -2)

    def matmul(self, x1: Any, x2: Any) -> Any:
        return self.module.matmul(x1, x2)

    def transform(self, name: str, x: Any, s: Sequence[int], axes: Sequence[int], norm: str) -> Any:
        return getattr(self.module.fft, name)(x, s, axes, norm)

    def eigh(self, a: Any) -> tuple[Any, Any]:
        values, vectors = self.module.linalg.eigh(a)
        return values, self.with_real_first_row(vectors)

    def with_real_first_row(self, vectors: Any) -> Any:
        """LAPACK's choice of phase, which the gradient assumes and GPU solvers need not make."""
        if not self.is_complex(vectors):
            return vectors
        first = vectors[..., :1, :]
        phase = self.module.where(first.imag == 0, 1, first)
        return vectors * (phase.conj() / abs(phase))


class NumPy(Provider):
    def matmul(self, x1: Any, x2: Any) -> Any:
        if dtypes.name_of(x1.dtype) in dtypes.HALVES:  # BLAS has neither.
            product = self.matmul(x1.astype(np.float32), x2.astype(np.float32))
            with np.errstate(all="ignore"):
                return product.astype(x1.dtype)
        return _quiet_matmul(x1, x2)

    def transform(self, name: str, x: Any, s: Sequence[int], axes: Sequence[int], norm: str) -> Any:
        import scipy.fft  # Slow to import, like scipy.linalg below.

        if len(axes) == 1:  # Which SciPy checks more quickly.
            name, s, axes = name.removesuffix("n"), s[0], axes[0]  # type: ignore[assignment]
        return getattr(scipy.fft, name)(x, s, axes, norm, workers=get_num_threads())

    def eigh(self, a: Any) -> tuple[Any, Any]:
        if not np.isfinite(a).all():
            return self._eigh_with_nans(np.tril(a))
        single = a.real.dtype == np.float32  # Which NumPy would solve in double precision.
        if single and a.size and a.shape[-1] >= SINGLE_PRECISION_EIGH_FROM:
            import scipy.linalg

            values, vectors = scipy.linalg.eigh(a, driver="evd", check_finite=False)
        else:
            with np.errstate(all="ignore"):
                values, vectors = np.linalg.eigh(a)
        return values, vectors

    def _eigh_with_nans(self, lower: Any) -> tuple[Any, Any]:
        """LAPACK would fail the whole batch, or return numbers that mean nothing."""
        spoilt = ~np.isfinite(lower).all(axis=(-2, -1))
        lower[spoilt] = 0
        values, vectors = self.eigh(lower)
        values[spoilt] = vectors[spoilt] = np.nan
        return values, vectors


class CuPy(Provider):
    def transform(self, name: str, x: Any, s: Sequence[int], axes: Sequence[int], norm: str) -> Any:
        if name != "irfftn":
            return super().transform(name, x, s, axes, norm)
        # cuFFT leaves undefined what NumPy does with a spectrum that no real signal has.
        fft, n = self.module.fft, s[-1]
        spectrum = fft.ifftn(x, s[:-1], axes[:-1], norm) if axes[1:] else x.copy()
        if self.is_complex(spectrum):
            bins = self.module.moveaxis(spectrum, axes[-1], 0)
            bins[:1].imag[...] = 0
            bins[(n + 1) // 2 :].imag[...] = 0
        return fft.irfft(spectrum, n, axes[-1], norm)


class Jax(Provider):
    def eigh(self, a: Any) -> tuple[Any, Any]:
        values, vectors = self.module.linalg.eigh(a, symmetrize_input=False)
        return values, self.with_real_first_row(vectors)


class Torch(Provider):
    def is_complex(self, x: Any) -> bool:
        return bool(x.is_complex())

    def arange(self, n: int, like: Any) -> Any:
        return self.module.arange(n, device=like.device)

    def pad(self, x: Any, widths: Sequence[int]) -> Any:
        ends = [end for width in widths[::-1] for end in (0, width)]
        return self.module.nn.functional.pad(x, ends)

    def diagonal(self, x: Any) -> Any:
        return x.diagonal(0, -2, -1).clone()

    def adjoint(self, x: Any) -> Any:
        return x.mH.resolve_conj()

    def transpose(self, x: Any, order: Shape) -> Any:
        return x.permute(order)

    def transform(self, name: str, x: Any, s: Sequence[int], axes: Sequence[int], norm: str) -> Any:
        return super().transform(name, x, s, axes, norm).resolve_conj()


class Dask(Provider):
    """What needs a whole row or matrix gets NumPy's answer, one block of them at a time."""

    @staticmethod
    def undivided(x: Any, axes: Sequence[int]) -> Any:
        """x with one chunk along these axes, and blocks that are still of a workable size."""
        import dask

        if all(x.numblocks[axis] == 1 for axis in axes):
            return x
        usual = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
        limit = max(usual, math.prod(x.chunksize) * x.itemsize)
        sizes = [x.shape[dim] if dim in axes else n for dim, n in enumerate(x.chunksize)]
        if (needed := math.prod(x.shape[axis] for axis in axes) * x.itemsize) > limit:
            raise ValueError(
                f"each block must hold the whole of axes {tuple(axes)}, which takes "
                f"{dask.utils.format_bytes(needed)}: if a worker has room for that, "
                f"call .rechunk({dict.fromkeys(axes, -1)}) first"
            )
        others = x.chunks if math.prod(sizes) * x.itemsize <= limit else ["auto"] * x.ndim
        chunks = tuple(-1 if dim in axes else own for dim, own in enumerate(others))
        return x.rechunk(chunks, block_size_limit=limit)

    def arange(self, n: int, like: Any) -> Any:
        alike = [chunks for chunks in like.chunks if sum(chunks) == n]
        return self.module.arange(n, chunks=tuple(alike[-1:]) or "auto")

    def reshape(self, x: Any, shape: Shape) -> Any:
        if not x.size:
            return self.module.empty(shape, dtype=x.dtype)
        try:
            return x.reshape(shape)
        except NotImplementedError:  # Dask only merges or splits axes, and not both at once.
            return x.reshape(-1).reshape(shape)

    def broadcast_to(self, x: Any, shape: Shape) -> Any:
        if x.shape == shape or not math.prod(shape):
            return self.module.broadcast_to(x, shape)
        padded = x[(None,) * (len(shape) - x.ndim)]
        own = zip(padded.shape, shape, padded.chunks, strict=True)
        wanted = tuple(chunks if have == want else "auto" for have, want, chunks in own)
        chunks = self.module.core.normalize_chunks(wanted, shape, dtype=x.dtype)
        return self.module.broadcast_to(padded, shape, chunks)

    def matmul(self, x1: Any, x2: Any) -> Any:
        if dtypes.name_of(x1.dtype) in dtypes.HALVES:  # Each block's share would be rounded.
            return self.matmul(x1.astype(np.float32), x2.astype(np.float32)).astype(x1.dtype)
        return self.module.matmul(x1, x2)

    def transform(self, name: str, x: Any, s: Sequence[int], axes: Sequence[int], norm: str) -> Any:
        x, lengths = self.undivided(x, axes), dict(zip(axes, s, strict=True))
        if name == "rfftn":
            lengths[axes[-1]] = s[-1] // 2 + 1
        chunks = [(lengths[dim],) if dim in axes else own for dim, own in enumerate(x.chunks)]
        dtype = dtypes.complex_of(dtypes.name_of(x.dtype))
        meta = np.empty((0,) * x.ndim, dtypes.real_of(dtype) if name == "irfftn" else dtype)
        each = partial(_transform_block, name, tuple(s), tuple(axes), norm)
        return x.map_blocks(each, chunks=tuple(chunks), meta=meta, token=name)

    def eigh(self, a: Any) -> tuple[Any, Any]:
        a, real = self.undivided(a, (a.ndim - 2, a.ndim - 1)), np.empty(0, a.dtype).real.dtype
        kinds = real, a.dtype
        values, vectors = self.module.apply_gufunc(
            _eigh_block, "(m,n)->(n),(m,n)", a, output_dtypes=kinds
        )
        return values, vectors


def _transform_block(name: str, s: Shape, axes: Shape, norm: str, x: Any) -> Any:
    return NUMPY.transform(name, x, s, axes, norm)


def _eigh_block(a: Any) -> tuple[Any, Any]:
    return NUMPY.eigh(a)


# By the package that defines an array's class. Any other array is NumPy's.
PROVIDERS: dict[str, tuple[type[Provider], str]] = {
    "torch": (Torch, "torch"),
    "jax": (Jax, "jax.numpy"),
    "jaxlib": (Jax, "jax.numpy"),
    "cupy": (CuPy, "cupy"),
    "dask": (Dask, "dask.array"),
}
NUMPY = NumPy("numpy")


@cache
def _provider_of(kind: type) -> Provider:
    for base in kind.__mro__:
        if found := PROVIDERS.get(base.__module__.partition(".")[0]):
            return found[0](found[1])
    return NUMPY


def provider_for(*values: Any) -> Provider:
    for value in values:
        if (provider := _provider_of(value.__class__)) is not NUMPY:
            return provider
    return NUMPY
