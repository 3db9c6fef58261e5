"""Allocates for a call that is being captured in a CUDA graph, which uses the same addresses at every replay."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

from gufunc.buffers.memory import cupy
from gufunc.interrupts import load_module

Allocator = Callable[[int], Any]

_NO_CHANGE = contextlib.nullcontext()
_recording = contextvars.ContextVar("recording", default=False)

# Nothing tells when a graph is destroyed, so its memory never goes back to CuPy's pool.
_kept: list[Any] = []


def is_capturing(stream: Any) -> bool:
    return stream.ptr > 1 and stream.is_capturing()  # 0 and 1 are the legacy default stream, which cannot be


def replayable(allocator: Allocator | None = None) -> contextlib.AbstractContextManager[None]:
    """If the current stream is being captured, whatever CuPy allocates inside lasts as long as the graph.

    `allocator` is that of a library which began the capture, and sees to this itself. The outermost use decides.
    """
    if not is_capturing(cupy().cuda.get_current_stream()) or _recording.get():
        return _NO_CHANGE
    return _recorded(allocator or functools.partial(_keep, cupy().cuda.get_allocator()))


def _keep(allocate: Allocator, size: int) -> Any:
    _kept.append(memory := allocate(size))
    return memory


@contextlib.contextmanager
def _recorded(allocator: Allocator) -> Iterator[None]:
    """A capture that is not relaxed fails if a pool grows meanwhile, unless the thread declares that to be safe."""
    driver = load_module("cuda.bindings.driver")
    _, mode = driver.cuThreadExchangeStreamCaptureMode(driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    token = _recording.set(True)
    try:
        with cupy().cuda.using_allocator(allocator):
            yield
    finally:
        _recording.reset(token)
        if mode is not None:
            driver.cuThreadExchangeStreamCaptureMode(mode)
