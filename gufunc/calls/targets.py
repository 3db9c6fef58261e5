"""Decides whether a call runs on the host or on a GPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from gufunc import runtime
from gufunc.buffers.operand import Operand
from gufunc.calls.broadcast import Broadcast
from gufunc.calls.layout import Layout, is_name
from gufunc.options import Options

# Host arrays go to the GPU from this many steps: rows times the product of the core sizes. A CPU takes some
# milliseconds for as many, so below it the two copies and the wait cannot pay. Reasoned, not measured on a GPU.
LEAST_STEPS = 1 << 24


class Location(NamedTuple):
    cuda: bool
    device: int | None  # that of the device arrays; without any, the current device is used
    reason: str


def device_of(layout: Layout, operands: Sequence[Operand | None], options: Options) -> int | None:
    """The device that holds the call's device arrays."""
    found = [(k, op.device) for k, op in enumerate(operands) if op is not None and op.device is not None]
    if not found:
        return None
    first, device = found[0]
    if options.forceobj or options.target not in ("auto", "cuda"):
        option = "forceobj=True" if options.forceobj else f"target={options.target!r}"
        raise TypeError(
            f"{layout.role(first)} is a device array, but {option} runs on the host; "
            f"remove {option} to run on the GPU, or copy the array to the host"
        )
    for position, other in found:
        if other != device:
            raise ValueError(
                f"{layout.role(first)} is on device {device}, but {layout.role(position)} is on device {other}; "
                "move them to one device"
            )
    return device


def choose_location(
    options: Options, routine: runtime.Routine, broadcast: Broadcast, device: int | None, stream: bool
) -> Location:
    if options.forceobj or options.target not in ("auto", "cuda"):
        option = "forceobj=True" if options.forceobj else f"target={options.target!r}"
        if stream:
            raise TypeError(f"stream= is for the GPU, but {option} runs on the host; remove one of the two")
        return Location(False, None, option)
    if device is not None or options.target == "cuda" or stream:
        runtime.require_cuda()
        asked = "a stream was given" if options.target == "auto" else "target='cuda'"
        return Location(True, device, asked if device is None else f"the arrays are on device {device}")
    lengths = (size for dimension, size in broadcast.sizes.items() if is_name(dimension) or isinstance(dimension, int))
    steps = broadcast.rows * math.prod(lengths)
    if steps < LEAST_STEPS:
        return Location(False, None, f"host arrays go to a GPU from {LEAST_STEPS:,} steps, and this call has {steps:,}")
    if routine.seeds_rows:
        return Location(False, None, "the kernel cannot run on CUDA with the same numbers from np.random")
    if routine.cuda_obstacle:
        return Location(False, None, f"the kernel cannot run on CUDA: {routine.cuda_obstacle}")
    if not runtime.supports_cuda():
        return Location(False, None, "no GPU is usable here")
    return Location(True, None, f"host arrays go to a GPU from {LEAST_STEPS:,} steps, and this call has {steps:,}")
