"""Gives the compiler's stages, which walk a kernel by recursion, more frames than Python allows by default."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

from gufunc.errors import CompileError

# An `elif` or an operator nests in the one before it, at up to ten frames each. Python 3.11 has no other guard of the
# C stack than this limit, and Windows gives a thread a quarter of the stack that Linux and macOS do.
FRAMES = 3_000 if sys.platform == "win32" else 10_000

_lock = threading.RLock()
_limits: list[int] = []  # the limit that each open block found, in any thread; the first is the process's own


@contextlib.contextmanager
def within_the_stack(name: str) -> Iterator[None]:
    """The limit belongs to the process, so the last thread to leave restores it."""
    with _lock:
        _limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_limits[-1], FRAMES))
    try:
        yield
    except RecursionError:
        raise CompileError(
            f"`{name}` is nested too deeply to compile; split long expressions into statements, and nest helpers, "
            "branches and loops less deeply"
        ) from None
    finally:
        with _lock:
            sys.setrecursionlimit(_limits.pop())


if hasattr(os, "register_at_fork"):  # a child would wait for ever for a lock that another thread held
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
