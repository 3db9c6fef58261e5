"""Whether a GPU can be used, and what its limits are."""

from __future__ import annotations

import functools
import os
from typing import Any

from gufunc.backend.build import version
from gufunc.interrupts import load_module
from gufunc.runtime import toolkit
from gufunc.schedule.geometry import Machine

OLDEST_CAPABILITY = (7, 5)
INITIALIZATION_ERROR, NO_DEVICE = 3, 100  # CUDA's error codes
INSTALL = "install the extra for your driver: pip install 'gufunc[cuda13]' or 'gufunc[cuda12]'"
FORKED = (
    "this process was forked from one that had started CUDA, and CUDA does not survive a fork; "
    "start processes with multiprocessing's 'spawn' or 'forkserver' method"
)

_found: list[str | None] = []  # the obstacle, once it has been looked for


def cupy() -> Any:
    return load_module("cupy")


def supports_cuda() -> bool:
    """Whether the CUDA target can run here. It never raises."""
    return obstacle() is None


def require_cuda() -> None:
    if (reason := obstacle()) is not None:
        raise RuntimeError(f"the CUDA target cannot run: {reason}, or use target='cpu'")


def obstacle() -> str | None:
    """What is missing for CUDA, and how to get it."""
    if not _found:
        _found.append(_look_for_obstacle())
    return _found[0]


def _look_for_obstacle() -> str | None:
    try:
        runtime = cupy().cuda.runtime
    except Exception as error:  # a broken installation fails in many ways
        return f"CuPy cannot be imported ({str(error).strip().partition(chr(10))[0]}); {INSTALL}"
    if version("numba-cuda") is None:
        return f"numba-cuda is not installed; {INSTALL}"
    try:
        capabilities = [capability(device) for device in range(runtime.getDeviceCount())]
    except Exception as error:
        status = getattr(error, "status", None)
        if status == INITIALIZATION_ERROR:
            return f"CUDA cannot start ({error}), most likely because {FORKED}"
        if status != NO_DEVICE:
            return f"there is no usable NVIDIA driver ({error}); install or update the driver"
        capabilities = []
    if not capabilities:
        return "the driver finds no GPU; check CUDA_VISIBLE_DEVICES"
    return _too_old(max(capabilities)) or toolkit.mismatch()


def _too_old(found: tuple[int, int]) -> str | None:
    text = "the GPU has compute capability {}.{}, and gufunc needs {}.{} or later; use a newer GPU"
    return text.format(*found, *OLDEST_CAPABILITY) if found < OLDEST_CAPABILITY else None


def capability(device: int) -> tuple[int, int]:
    digits = cupy().cuda.Device(device).compute_capability
    return int(digits[:-1]), int(digits[-1])


@functools.cache
def machine(device: int) -> Machine:
    if reason := _too_old(capability(device)):
        raise RuntimeError(f"the CUDA target cannot run on device {device}: {reason}, or use target='cpu'")
    limits = cupy().cuda.Device(device).attributes
    processors, threads = limits["MultiProcessorCount"], limits["MaxThreadsPerMultiProcessor"]
    return Machine(True, processors, threads, limits["MaxSharedMemoryPerBlock"])


def _after_fork() -> None:
    if _found == [None]:
        _found[0] = FORKED


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
