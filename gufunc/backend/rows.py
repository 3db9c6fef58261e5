"""A user's function that did not lower, as it is handed whole to Numba."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gufunc.errors import CompileError
from gufunc.frontend import Captured
from gufunc.frontend.interface import Interface

THAWED = "gufunc.captured"  # the module that a captured function claims to come from


class Typing(NamedTuple):
    dtypes: tuple[np.dtype, ...]
    written_inputs: frozenset[int]
    independent: bool  # its rows share no state, such as random numbers or standard output
    is_random: bool  # it draws from one of Numba's global generators


@dataclass(frozen=True)
class RowFunction:
    captured: Captured
    interface: Interface
    reason: str  # why it did not lower, with the line
    contiguous: tuple[bool, ...]  # for each operand, whether a row lies in C order without gaps
    independent: bool = False  # see `Typing`

    @property
    def returns(self) -> bool:
        return bool(self.interface.outputs) and self.captured.required == len(self.interface.inputs)

    @property
    def identity(self) -> tuple[object, ...]:
        return self.captured.digest, self.interface, self.contiguous

    def refusal(self, obstacle: str, fix: str = "") -> CompileError:
        second = f"The kernel cannot be handed whole to Numba either: {obstacle}"
        return CompileError("\n".join(filter(None, [self.reason, second, fix])))
