"""What every plan offers, and what the plans of compiled code have in common."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from gufunc.backend.listing import ERRORS, PRINTER, Listing
from gufunc.backend.rows import RowFunction
from gufunc.ir.evaluate import evaluate
from gufunc.ir.nodes import Expr, Space, widths
from gufunc.options import Options

if TYPE_CHECKING:
    from gufunc.schedule.arrange import Arrangement

T = TypeVar("T")


class once(Generic[T]):
    """A cached property. That of Python 3.11 holds a lock for all instances, which a forked child may never get."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        return self if instance is None else vars(instance).setdefault(self.compute.__name__, self.compute(instance))  # type: ignore[return-value]


class Plan(abc.ABC):
    """One kind of call, ready to run. Threads may share it."""

    overwritten: tuple[bool, ...]  # for each operand, whether every element is written before it is read

    def __call__(self, arrays: Sequence[Any]) -> None:
        """`arrays` holds, for each operand, an array that lies as the geometry says, or a NumPy scalar."""
        self.run(*arrays)

    @once
    def run(self) -> Callable[..., object]:
        """The same as a call, with an argument for each operand. Getting it may compile; calling it costs least."""
        return self._runner()

    @abc.abstractmethod
    def _runner(self) -> Callable[..., object]: ...

    @abc.abstractmethod
    def explain(self, source: bool) -> str:
        """Without `source` it is short, and compiles nothing."""

    def outline(self) -> list[str]:
        """Shorter still, for one kernel of many: the schedule, and what stays serial."""
        return self.explain(source=False).splitlines()


class CompiledPlan(Plan):
    """Launches take their arguments from a frame: operands, workspaces, the error record, then `constants`."""

    def __init__(
        self,
        operands: tuple[str, ...],
        arrangement: Arrangement,
        listing: Listing,
        options: Options,
        row: RowFunction | None,
    ) -> None:
        self.operands, self.arrangement, self.listing = operands, arrangement, listing
        self.options, self.row = options, row
        self.overwritten = tuple(name in arrangement.overwritten for name in operands)

    @once
    def blocks(self) -> list[int]:
        return [self._value(launch.blocks) for launch in self.arrangement.program.launches]

    @once
    def widths(self) -> list[list[int]]:
        """For each launch, an entry for each time that it is made."""
        ends = (self._value(each.doubling) if each.doubling else None for each in self.arrangement.program.launches)
        return [widths(end) if blocks > 0 else [] for end, blocks in zip(ends, self.blocks)]

    @once
    def workspaces(self) -> dict[str, int]:
        """The size of each, in bytes."""
        buffers = [buffer for buffer in self.arrangement.program.buffers if buffer.space is Space.WORKSPACE]
        return {buffer.name: max(self._value(buffer.shape[0]), 1) * buffer.dtype.itemsize for buffer in buffers}

    @once
    def constants(self) -> dict[str, np.generic]:
        values, parameters = self.arrangement.values, self.arrangement.program.parameters
        return {var.name: var.dtype.type(values[var.name]) for var in parameters if var.name not in self.operands}

    @once
    def positions(self) -> list[list[int]]:
        """For each launch, where its arguments are in the frame."""
        errors = [ERRORS.name] * bool(self.listing.raises)
        frame = [*self.operands, *self.workspaces, *errors, *self.constants, PRINTER.name]
        return [[frame.index(argument.name) for argument in function.arguments] for function in self.listing.functions]

    def explain(self, source: bool) -> str:
        from gufunc.schedule.notes import condensed  # like the compiler's stages, it is imported late

        lines = self._schedule()
        lines += self.arrangement.notes if source else condensed(self.arrangement.notes)
        lines += [f"launch {k + 1}: {text}" for k, text in enumerate(self._launches(compiled=source))]
        if self.workspaces:
            lines.append(f"workspace: {sum(self.workspaces.values()):,} bytes")
        return "\n".join([*lines, "", self.listing.source] if source else lines)

    def outline(self) -> list[str]:
        from gufunc.schedule.notes import on_serial_loops

        return "\n".join([*self._schedule(), *on_serial_loops(self.arrangement.notes)]).splitlines()

    def _schedule(self) -> list[str]:
        lines = [f"schedule: {self.arrangement.schedule}"]
        if self.row:
            lines += ["Numba compiles the kernel whole, and each row runs serially, because:", self.row.reason]
        return lines

    @abc.abstractmethod
    def _launches(self, compiled: bool) -> list[str]:
        """A description of each. `compiled` adds what only the machine code can tell."""

    def _value(self, value: Expr) -> int:
        return int(evaluate(value, self.arrangement.values))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
