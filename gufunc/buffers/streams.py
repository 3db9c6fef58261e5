"""Puts a call on the caller's CUDA stream, in order with other streams and with no wait on the host."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

from gufunc.buffers import graphs
from gufunc.buffers.memory import cupy
from gufunc.runtime import require_cuda

LEGACY = 1  # the handle that the array protocols use for the null stream

# Arrays whose memory another stream's pool would hand out again, each kept until the event after its last use.
_in_use: dict[Any, Any] = {}


class _Handle:
    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def as_stream(given: Any) -> Any:
    """A CuPy stream for that of any library, or for a handle."""
    if isinstance(given, cupy().cuda.stream._BaseStream):
        return given
    if hasattr(given, "__cuda_stream__"):
        return cupy().cuda.Stream.from_external(given)
    handle = getattr(given, "cuda_stream", given)
    if isinstance(handle, bool) or not hasattr(handle, "__index__"):
        raise TypeError(f"stream= takes a stream of CuPy, Numba or PyTorch, or a CUDA handle, not {given!r}")
    if handle in (0, LEGACY):
        return cupy().cuda.Stream.null
    return cupy().cuda.Stream.from_external(_Handle(operator.index(handle)))


def same(one: Any, other: Any) -> bool:
    return (one.ptr or LEGACY) == (other.ptr or LEGACY)


def order(earlier: Any, later: Any) -> None:
    """Makes what is queued on `later` from now on wait for what is on `earlier` now."""
    # A stream that is being captured may wait only for streams of the same capture.
    if not same(earlier, later) and graphs.is_capturing(earlier) == graphs.is_capturing(later):
        later.wait_event(_mark(earlier))


def keep_until_done(values: Any, stream: Any) -> None:
    """Keeps `values` alive while the work now on `stream` may use them. The next such call lets go of them."""
    if graphs.is_capturing(stream):
        return
    for event in list(_in_use):
        if event.done:
            _in_use.pop(event, None)
    if values:
        _in_use[_mark(stream)] = values


@contextlib.contextmanager
def using(stream: Any) -> Iterator[Any]:
    """Makes a stream current, and yields the one that was. CuPy's `with stream:` would undo the caller's `use()`."""
    before = cupy().cuda.get_current_stream()
    stream.use()
    try:
        yield before
    finally:
        before.use()


@contextlib.contextmanager
def running_on(device: int | None, given: Any, allocator: graphs.Allocator | None = None) -> Iterator[tuple[Any, Any]]:
    """Makes the device and the stream current. Yields the stream that was current on that device, and the new one.

    `allocator` is that of the library whose stream is `given`. It serves a capture, unless that may be CuPy's own.
    """
    require_cuda()
    with cupy().cuda.Device(device):
        stream = cupy().cuda.get_current_stream() if given is None else as_stream(given)
        with using(stream) as before, graphs.replayable(None if same(before, stream) else allocator):
            yield before, stream


def _mark(stream: Any) -> Any:
    event = cupy().cuda.Event(disable_timing=True)
    event.record(stream)
    return event
