"""Where the elements of one call lie, and the machine that runs it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Placement:
    """One operand. Strides count elements, and are 0 along a dimension that it is broadcast over."""

    loop_strides: tuple[int, ...]
    core_strides: tuple[int, ...]
    alignment: int  # of its first element, in bytes: a power of two, at most 16
    by_value: bool = False  # a single host value that is never written, passed with the launch


@dataclass(frozen=True)
class Geometry:
    loop_shape: tuple[int, ...]  # no length is 0
    sizes: tuple[tuple[str, int], ...]  # the value of each `size` variable, by the name of its dimension
    operands: tuple[Placement, ...]


@dataclass(frozen=True)
class Machine:
    cuda: bool
    processors: int  # multiprocessors, or the CPU's workers
    threads_per_processor: int = 1
    shared_bytes: int = 0  # what a block may declare statically
