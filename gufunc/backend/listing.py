"""A printed program: all that a compiler is told, and all that a launcher must know about the result."""

from __future__ import annotations

import enum
from dataclasses import dataclass

import numpy as np

from gufunc.ir.nodes import Print, Raise

# A failing row leaves its error in words that each hold the row's number above `PAYLOAD_BITS` bits of the error. Every
# word is kept by an atomic maximum of its complement, so the lowest row wins them all, and no lock is needed.
PAYLOAD_BITS = 22
PAYLOADS_PER_WORD = 3


@dataclass(frozen=True)
class Argument:
    name: str  # in the IR
    dtype: np.dtype
    pointer: bool = False
    written: bool = False
    exclusive: bool = False  # no other pointer, and no other thread across a barrier, changes what it points to


@dataclass(frozen=True)
class LaunchFunction:
    """One launch. After its `arguments` it takes the numbers of the thread and of the block."""

    name: str
    arguments: tuple[Argument, ...]
    threads: int
    resident: int
    # For the CPU's tasks of unknown cost: the argument that says how many to run. The function returns the next one.
    span: int | None = None


class Unfinished(enum.IntEnum):
    """What the CPU's entry point of a launch with a `span` does about the tasks that its time does not suffice for."""

    RETURN = 0  # returns the first of them
    RESUME = 1  # calls `frame[0](first of them, all its own arguments)`
    SKIP = 2  # makes that call without running any task


@dataclass(frozen=True)
class EffectSite:
    """A `raise` or a `print`, and the types of the values that it reports."""

    action: Raise | Print
    dtypes: tuple[np.dtype, ...]


@dataclass(frozen=True)
class Listing:
    source: str
    functions: tuple[LaunchFunction, ...]
    constants: tuple[tuple[str, np.dtype, bytes], ...]  # the source gets a pointer to each by calling its name
    raises: tuple[EffectSite, ...]
    prints: tuple[EffectSite, ...]
    standalone: bool  # it calls nothing that Numba compiles separately, so its code runs without Numba

    @property
    def error_words(self) -> int:
        """The length of the record that a failing row fills: the site's number, then its values."""
        return max((1 + PAYLOADS_PER_WORD * words(site.dtypes) for site in self.raises), default=0)


ERRORS = Argument(".errors", np.dtype(np.uint64), pointer=True, written=True)
PRINTER = Argument(".printer", np.dtype(np.int64))  # on the CPU, the address of the function that prints


def words(dtypes: tuple[np.dtype, ...]) -> int:
    """How many 64-bit words carry values of these types to the host."""
    return sum(-(-dtype.itemsize // 8) for dtype in dtypes)


def is_half(dtype: np.dtype) -> bool:
    return dtype.name in ("float16", "bfloat16")


def storage(dtype: np.dtype) -> np.dtype:
    """The type that Numba sees in memory. A 16-bit float is its bits, also in a variable."""
    return np.dtype(np.uint16) if is_half(dtype) else np.dtype(np.uint8) if dtype.kind == "b" else dtype
