"""JAX is imported only by the tests that use it, so that PyTorch's can run without it."""

from contextlib import contextmanager

import pytest


@pytest.fixture
def x64():
    """Not by the context manager, which XLA's own threads would not see."""
    import jax

    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


@pytest.fixture
def by_formulas(monkeypatch):
    """A context in which the CPU gets the lowering that other devices do."""
    import jax

    from opsmith.bindings.jax import ffi, formulas

    @contextmanager
    def context():
        with monkeypatch.context() as patch:
            patch.setattr(ffi, "run", formulas.run)
            jax.clear_caches()
            yield
        jax.clear_caches()

    return context
