"""Which derivative of a kernel is wanted, and the operands that it has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Derivation(NamedTuple):
    """Pickles hold this class.

    Forward mode takes the inputs and the tangents of those in `wrt`, and gives the tangent of every output. Reverse
    mode takes the inputs, the outputs and the cotangents of those in `of`, and gives the cotangents of those in `wrt`.
    """

    reverse: bool
    wrt: tuple[int, ...]
    of: tuple[int, ...]

    @property
    def name(self) -> str:
        return "vjp" if self.reverse else "jvp"

    def operands(self, inputs: Sequence[T], outputs: Sequence[T]) -> tuple[tuple[T, ...], tuple[T, ...]]:
        """For each input and each output of the derivative, the kernel's operand whose shape and type it has."""
        varied = tuple(inputs[k] for k in self.wrt)
        if self.reverse:
            return (*inputs, *outputs, *(outputs[k] for k in self.of)), varied
        return (*inputs, *varied), tuple(outputs)

    def primal(self, operands: Sequence[T], nin: int, nout: int) -> tuple[T, ...]:
        """Those of the derivative's operands that stand for the kernel's own."""
        return tuple(operands[: nin + nout]) if self.reverse else (*operands[:nin], *operands[-nout:])
