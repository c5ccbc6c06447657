"""Chooses the library for an array, and smooths over the libraries' differences."""

import importlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from opsmith import dtypes

# From this size, LAPACK in single precision repays SciPy's loop in Python over a batch.
SINGLE_PRECISION_EIGH_FROM = 64


class Provider:
    """A library whose `module` has NumPy's names."""

    def __init__(self, module: str) -> None:
        self.module: Any = importlib.import_module(module)

    def is_complex(self, x: Any) -> bool:
        return bool(x.dtype.kind == "c")

    def arange(self, n: int, like: Any) -> Any:
        return self.module.arange(n)

    def pad(self, x: Any, widths: Sequence[int]) -> Any:
        """With this many zeros after the end of each axis."""
        return self.module.pad(x, [(0, width) for width in widths])

    def diagonal(self, x: Any) -> Any:
        return self.module.diagonal(x, 0, -2, -1).copy()

    def adjoint(self, x: Any) -> Any:
        return self.module.swapaxes(x.conj() if self.is_complex(x) else x, -1, -2)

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
        with np.errstate(all="ignore"):
            return np.matmul(x1, x2)

    def transform(self, name: str, x: Any, s: Sequence[int], axes: Sequence[int], norm: str) -> Any:
        import scipy.fft  # Slow to import, like scipy.linalg below.

        from opsmith import get_num_threads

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

    def transform(self, name: str, x: Any, s: Sequence[int], axes: Sequence[int], norm: str) -> Any:
        return super().transform(name, x, s, axes, norm).resolve_conj()


# By the package that defines an array's class. Any other array is NumPy's.
PROVIDERS: dict[str, tuple[type[Provider], str]] = {
    "torch": (Torch, "torch"),
    "jax": (Jax, "jax.numpy"),
    "jaxlib": (Jax, "jax.numpy"),
    "cupy": (CuPy, "cupy"),
}
NUMPY = NumPy("numpy")


@cache
def _provider_of(kind: type) -> Provider:
    for base in kind.__mro__:
        if found := PROVIDERS.get(base.__module__.partition(".")[0]):
            return found[0](found[1])
    return NUMPY


def provider_for(*values: Any) -> Provider:
    providers = map(_provider_of, map(type, values))
    return next((provider for provider in providers if provider is not NUMPY), NUMPY)
