"""Runs compiled launches on CuPy's current device and stream."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gufunc.backend import build
from gufunc.backend.listing import LaunchFunction, Listing, is_half
from gufunc.ir.nodes import WIDTH
from gufunc.runtime import devices, reports
from gufunc.runtime.plan import CompiledPlan, counted, once

MOST_BLOCKS = 2**31 - 1

Frame = tuple[Any, ...]


class CudaPlan(CompiledPlan):
    def __init__(self, *arguments: Any, device: int) -> None:
        super().__init__(*arguments)
        self.device = device

    @once
    def kernels(self) -> list[Any]:
        cubin = build.for_cuda(self.listing, self.options, self.row, devices.capability(self.device))
        return [_module(cubin, self.device).get_function(f"launch_{k}") for k in range(len(self.listing.functions))]

    def _runner(self) -> Callable[..., object]:
        if max(self.blocks, default=0) > MOST_BLOCKS:
            raise ValueError(f"this call needs {max(self.blocks):,} blocks, more than a GPU takes; split the arrays")
        launches = [
            (kernel, (blocks,), (function.threads,), _picker(function, positions, width))
            for kernel, blocks, function, positions, widths in zip(
                self.kernels, self.blocks, self.listing.functions, self.positions, self.widths
            )
            for width in widths
        ]
        constants = tuple(self.constants.values())

        def launch(*arguments: Any) -> None:
            frame = arguments + constants
            for kernel, grid, block, pick in launches:
                kernel(grid, block, pick(frame))

        run = _with_errors(launch, self.listing) if self.listing.raises else launch
        run = _with_workspaces(run, tuple(self.workspaces.values())) if self.workspaces else run
        halves = {var.name for var in self.arrangement.program.parameters if is_half(var.dtype)}
        return _with_halves(run, [name in halves for name in self.operands]) if halves else run

    def _launches(self, compiled: bool) -> list[str]:
        shapes = [
            f"{counted(blocks, 'block')} of {counted(function.threads, 'thread')}"
            + (f", {len(widths)} times" if len(widths) > 1 else "")
            for blocks, function, widths in zip(self.blocks, self.listing.functions, self.widths)
        ]
        return [f"{shape}, {_resources(kernel)}" for shape, kernel in zip(shapes, self.kernels)] if compiled else shapes


def _resources(kernel: Any) -> str:
    driver = devices.cupy().cuda.driver
    registers, shared, local = (
        driver.funcGetAttribute(getattr(driver, f"CU_FUNC_ATTRIBUTE_{name}"), kernel.ptr)
        for name in ("NUM_REGS", "SHARED_SIZE_BYTES", "LOCAL_SIZE_BYTES")
    )
    memory = [f"{size:,} bytes of {kind} memory" for kind, size in (("shared", shared), ("local", local)) if size]
    return ", ".join([counted(registers, "register"), *memory])


@functools.cache
def _module(cubin: bytes, device: int) -> Any:
    cuda = devices.cupy().cuda
    with cuda.Device(device):
        module = cuda.Module()
        module.load(cubin)
    return module


def _picker(function: LaunchFunction, positions: list[int], width: int) -> Callable[[Frame], Frame]:
    """Takes a launch's arguments from the frame. `itemgetter` gives a tuple only for two or more."""
    if width > 1:
        names, given = [argument.name for argument in function.arguments], np.int64(width)
        return lambda frame: tuple(given if name == WIDTH.name else frame[k] for name, k in zip(names, positions))
    return operator.itemgetter(*positions) if len(positions) > 1 else lambda frame: tuple(frame[k] for k in positions)


def _with_halves(run: Callable[..., None], halves: list[bool]) -> Callable[..., None]:
    return lambda *arrays: run(*(array.view(np.uint16) if half else array for array, half in zip(arrays, halves)))


def _with_workspaces(run: Callable[..., None], sizes: tuple[int, ...]) -> Callable[..., None]:
    allocate = devices.cupy().cuda.alloc
    return lambda *arrays: run(*arrays, *map(allocate, sizes))


def _with_errors(run: Callable[..., None], listing: Listing) -> Callable[..., None]:
    cupy, length = devices.cupy(), listing.error_words

    def checking(*arguments: Any) -> None:
        if cupy.cuda.get_current_stream().is_capturing():
            raise RuntimeError(
                "a kernel that can raise waits for the device, so it cannot be captured in a graph; "
                "remove its raise and assert statements, and boundscheck=True; a random generator raises unless its "
                "seed is unsigned and its parameters are constants"
            )
        on_device = cupy.zeros(length, np.uint64)
        run(*arguments, on_device)
        if (record := on_device.get())[0]:
            raise reports.error(listing.raises, record)

    return checking
