"""Keeps `fork` and Ctrl-C out of imports and compilation, which cannot be left half done.

A child that is forked in the middle of one inherits locks that nobody will release, and Numba
never recovers from an exception that cuts its start-up short.
"""

import functools
import logging  # noqa: F401  Imported first, so that `fork` takes its lock after waiting here.
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

_changed = threading.Condition()
_inside: list[int] = []  # A thread's identity, for each block that it is in.
_held_for_fork = ExitStack()


@contextmanager
def undisturbed() -> Iterator[None]:
    """Another thread's `fork`, and a first Ctrl-C, wait until the block ends."""
    with _interrupt_deferred():
        with _changed:
            _inside.append(threading.get_ident())
        try:
            yield
        finally:
            with _changed:
                _inside.remove(threading.get_ident())
                _changed.notify_all()


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    pending = []

    def defer(number: int, frame: Any) -> None:
        pending.append(frame)
        if len(pending) > 1:
            handler(number, frame)

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            handler(signal.SIGINT, pending[0])


def _before_fork() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: set(_inside) <= {threading.get_ident()})
    _held_for_fork.callback(_changed.release)
    # The user's own Numba code may be compiling too, under the lock that kernels need.
    module = sys.modules.get("numba.core.compiler_lock")
    if numba_lock := getattr(module, "global_compiler_lock", None):
        _held_for_fork.enter_context(numba_lock)


def _after_fork() -> None:
    _held_for_fork.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )

if TYPE_CHECKING or sys.version_info >= (3, 12):
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock that Python 3.11 shares among all instances, and 3.12 dropped."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
