"""Times ops through PyTorch and JAX, beside those frameworks' own, with gradients in float32."""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bench.tables import replace_sections, table
from bench_frameworks_cases import LARGE, SMALL, arguments_of, jax_natives

from opsmith import ops

PAGE = Path(__file__).parents[1] / "docs" / "frameworks.md"
TURN_SECONDS = 0.03
MIN_TURNS = 5
Call = Callable[[], Any]
Times = dict[str, list[float]]


def race(calls: Sequence[Call], seconds: float) -> list[float]:
    """Each call's median time. They take turns, so that a slow spell falls on them all."""
    samples: list[list[float]] = [[] for _ in calls]
    for call in [*calls] * 2:
        call()
    for _ in range(max(MIN_TURNS, int(seconds / TURN_SECONDS))):
        for call, times in zip(calls, samples, strict=True):
            end, stop = time.perf_counter() + TURN_SECONDS, 0.0
            while stop < end:
                start = time.perf_counter()
                call()
                stop = time.perf_counter()
                times.append(stop - start)
    return list(map(statistics.median, samples))


def first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def torch_call(function: Any, arguments: Sequence[Any], compiled: bool = False) -> Call:
    import torch

    given = [torch.tensor(v) if isinstance(v, np.ndarray) else v for v in arguments]
    leaves = [v.requires_grad_() for v in given if getattr(v, "dtype", None) is torch.float32]

    def result(*inputs: Any) -> Any:
        return first(function(*inputs))

    run = torch.compile(result, fullgraph=True, dynamic=False) if compiled else result
    cotangent = torch.randn_like(run(*given))
    return lambda: torch.autograd.grad(run(*given), leaves, cotangent)


def in_torch(seconds: float) -> tuple[Times, Times, Times]:
    import torch
    from framework_models import NATIVE, GraphNetwork, Transformer, trainer

    def compare(make: Callable[[Any, bool], Call], forms: Sequence[bool]) -> list[float]:
        torch.compiler.reset()
        return race([make(own, compiled) for compiled in forms for own in (ops, NATIVE)], seconds)

    def one_op(name: str, given: Sequence[Any], own: Any, compiled: bool) -> Call:
        return torch_call(getattr(own, name), given, compiled)

    def model(kind: Any, sizes: Sequence[int], own: Any, compiled: bool) -> Call:
        return trainer(kind, own, *sizes, compiled=compiled)

    small = {n: compare(partial(one_op, n, arguments_of(n, 4, 4)), [False]) for n in SMALL}
    large = {
        name: compare(partial(one_op, name, arguments_of(name, *shape)), [False, True])
        for name, shape in LARGE.items()
    }
    models = {
        "transformer block": (Transformer, (8, 128, 128, 4096)),
        "graph network": (GraphNetwork, (10_000, 100_000, 64, 16)),
    }
    return small, large, {n: compare(partial(model, *m), [False, True]) for n, m in models.items()}


def jax_call(function: Any, arguments: Sequence[Any]) -> Call:
    import jax

    arrays = [jax.numpy.array(v) for v in arguments if isinstance(v, np.ndarray)]
    rest = arguments[len(arrays) :]

    def result(*inputs: Any) -> Any:
        return first(function(*inputs, *rest))

    @jax.jit
    def with_gradients(cotangent: Any, *inputs: Any) -> Any:
        value, pullback = jax.vjp(result, *inputs)
        return value, *(g for g in pullback(cotangent) if g.dtype == np.float32)

    cotangent = jax.jit(result)(*arrays)
    return lambda: [array.block_until_ready() for array in with_gradients(cotangent, *arrays)]


def in_jax(seconds: float) -> tuple[Times, Times]:
    import jax

    # Handing each call to another thread would cost more than a small op, and vary more.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    natives = jax_natives()

    def compare(name: str, *shape: int) -> list[float]:
        given = arguments_of(name, *shape)
        return race([jax_call(f, given) for f in (getattr(ops, name), natives[name])], seconds)

    return {n: compare(n, 4, 4) for n in SMALL}, {n: compare(n, *s) for n, s in LARGE.items()}


def tables(seconds: float) -> dict[str, str]:
    def alone(measure: Callable[[float], Any]) -> Any:
        """In a process of its own, since each framework's idle threads spin."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(measure, seconds).result()

    def extra(ours: float, native: float) -> list[str]:
        return [f"{native * 1e6:.0f}", f"{(ours - native) * 1e6:+.1f}"]

    def milliseconds(times: Sequence[float]) -> list[str]:
        pairs = zip(times[::2], times[1::2], strict=True)
        return [f"{ours * 1e3:.1f} / {native * 1e3:.1f}" for ours, native in pairs]

    (torch_small, torch_large, steps), (jax_small, jax_large) = alone(in_torch), alone(in_jax)
    forms = ["PyTorch", "`torch.compile`"]
    return {
        "small calls": table(
            ["µs", "PyTorch's own", "Opsmith's extra", "`jax.jit`'s own", "Opsmith's extra"],
            [[f"`{n}`", *extra(*torch_small[n]), *extra(*jax_small[n])] for n in SMALL],
        ),
        "large calls": table(
            ["ms, Opsmith / native", *forms, "`jax.jit`"],
            [
                [f"`{n}`, {rows} x {width}", *milliseconds(torch_large[n] + jax_large[n])]
                for n, (rows, width) in LARGE.items()
            ],
        ),
        "training steps": table(
            ["ms, Opsmith / native", *forms], [[n, *milliseconds(t)] for n, t in steps.items()]
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.4, help="to spend on each timing")
    parser.add_argument("--publish", action="store_true", help=f"rewrite the tables of {PAGE.name}")
    options = parser.parse_args()
    results = tables(options.seconds)
    print(*(f"{name}\n\n{text}" for name, text in results.items()), sep="\n")
    if options.publish:
        replace_sections(PAGE, results)


if __name__ == "__main__":
    main()
