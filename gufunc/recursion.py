"""Suits the interpreter to the compiler's stages, which walk a kernel by recursion and make many small objects."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import threading
from collections.abc import Iterator

from gufunc.errors import CompileError

# An `elif` or an operator nests in the one before it, at up to ten frames each. Python 3.11 has no other guard of the
# C stack than this limit, and Windows gives a thread a quarter of the stack that Linux and macOS do.
FRAMES = 3_000 if sys.platform == "win32" else 10_000
# New objects between two runs of the garbage collector. With its default of 700, it takes a sixth of a warm start.
YOUNG_OBJECTS = 100_000

_lock = threading.RLock()
_limits: list[tuple[int, int]] = []  # those that each open block found, in any thread; the first are the process's own


@contextlib.contextmanager
def within_the_stack(name: str) -> Iterator[None]:
    """The limits belong to the process, so the last thread to leave restores them."""
    with _lock:
        frames, young = sys.getrecursionlimit(), gc.get_threshold()[0]
        _limits.append((frames, young))
        _set_limits(max(frames, FRAMES), young and max(young, YOUNG_OBJECTS))  # zero turns the collector off
    try:
        yield
    except RecursionError:
        raise CompileError(
            f"`{name}` is nested too deeply to compile; split long expressions into statements, and nest helpers, "
            "branches and loops less deeply"
        ) from None
    finally:
        with _lock:
            _set_limits(*_limits.pop())


def _set_limits(frames: int, young: int) -> None:
    sys.setrecursionlimit(frames)
    gc.set_threshold(young)


if hasattr(os, "register_at_fork"):  # a child would wait for ever for a lock that another thread held
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
