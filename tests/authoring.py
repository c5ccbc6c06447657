"""What tests of definitions share: building from text, and comparing with NumPy."""

import tempfile
import textwrap
from pathlib import Path

import numpy as np

import opsmith
from opsmith.codegen import build
from opsmith.codegen.errors import DefinitionError


def _saved(folder, text):
    path = Path(folder, "ops.yaml")
    path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
    return path


def package_of(text):
    with tempfile.TemporaryDirectory() as folder:
        return opsmith.load(_saved(folder, text))


def files_of(text):
    with tempfile.TemporaryDirectory() as folder:
        return build.generate([_saved(folder, text)], "mine")


def mistakes_in(text):
    """Each as its line, column and message."""
    try:
        files_of(text)
    except DefinitionError as error:
        return [(m.location.line, m.location.column, m.message) for m in error.mistakes]
    return []


def _as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def assert_values(op, expected, *inputs, **attrs):
    found, wanted = _as_tuple(op(*inputs, **attrs)), _as_tuple(expected(*inputs, **attrs))
    for value, target in zip(found, wanted, strict=True):
        assert np.shape(value) == np.shape(target)
        np.testing.assert_allclose(value, target, rtol=1e-11, atol=1e-13)


def assert_gradients(op, expected, *inputs, **attrs):
    """Against central differences of `expected`, along a random direction for each input."""
    assert_values(op, expected, *inputs, **attrs)
    random = np.random.default_rng(0)
    result, pullback = op.vjp(*inputs, **attrs)
    seeds = tuple(random.normal(size=np.shape(value)) for value in _as_tuple(result))
    gradients = pullback(seeds if isinstance(result, tuple) else seeds[0])
    for place, value in enumerate(inputs):
        if np.asarray(value).dtype.kind != "f":
            assert gradients[place] is None
            continue
        step = 1e-6 * random.normal(size=np.shape(value))
        ahead, behind = (
            _as_tuple(expected(*inputs[:place], moved, *inputs[place + 1 :], **attrs))
            for moved in (value + step, value - step)
        )
        change = sum(np.sum(s * (a - b)) for s, a, b in zip(seeds, ahead, behind, strict=True)) / 2
        assert np.shape(gradients[place]) == np.shape(value)
        np.testing.assert_allclose(np.sum(gradients[place] * step), change, rtol=1e-6, atol=1e-13)
