"""Keeps Ctrl-C out of imports. A package whose import was cut short may never import again in that process."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any


def load_module(module: str) -> Any:
    """`importlib.import_module`, which runs to its end before an interrupt is delivered."""
    if module in sys.modules:
        return importlib.import_module(module)
    with whole_imports():
        return importlib.import_module(module)


@contextlib.contextmanager
def whole_imports() -> Iterator[None]:
    """An interrupt that lands in an import is delivered when the block ends, and any other at once."""
    deliver = signal.getsignal(signal.SIGINT)
    if not callable(deliver) or threading.current_thread() is not threading.main_thread():
        yield  # no Python handler runs here
        return
    outside = _import_frames(inspect.currentframe())  # the caller's own module may be in the middle of its import
    postponed = False
    raised: list[BaseException] = []

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal postponed
        postponed = _import_frames(frame) > outside
        try:
            if not postponed:
                deliver(number, frame)
        except BaseException as error:
            raised.append(error)
            raise

    try:
        signal.signal(signal.SIGINT, handle)
        yield
    finally:
        signal.signal(signal.SIGINT, deliver)
        if postponed:
            deliver(signal.SIGINT, inspect.currentframe())
    if raised:  # the block went on, so it landed where Python drops exceptions, such as one of llvmlite's finalisers
        raise raised[0]


def _import_frames(innermost: FrameType | None) -> int:
    frames = traceback.walk_stack(innermost) if innermost else ()
    return sum(frame.f_code.co_filename == "<frozen importlib._bootstrap>" for frame, _ in frames)
