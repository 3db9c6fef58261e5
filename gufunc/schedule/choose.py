"""What every target's choice of a schedule starts from: the call's loops, sizes and strides."""

from __future__ import annotations

import abc
from collections.abc import Iterator, Sequence

from gufunc.ir.nodes import Program, Stmt
from gufunc.ir.ops import const
from gufunc.schedule.classes import CallClass
from gufunc.schedule.cost import Estimator
from gufunc.schedule.geometry import Machine
from gufunc.schedule.operands import bind_operands
from gufunc.schedule.prepare import PreparedKernel
from gufunc.schedule.schedule import Schedule
from gufunc.transform.bind import ROWS
from gufunc.transform.memory import volume

_FEWEST_ADJACENT = 8  # rows side by side that fill a sector, or a vector


class Chooser(abc.ABC):
    def __init__(self, kernel: PreparedKernel, call: CallClass, values: dict[str, int], machine: Machine) -> None:
        self.prepared, self.call, self.values, self.machine = kernel, call, values, machine
        self.kernel = kernel if machine.cuda else kernel.for_cpu or kernel.in_order
        self.rows, self.memory = values[ROWS.name], bind_operands(self.kernel, call).memory
        self.estimator = Estimator(self.kernel, self.memory, values, machine)

    @abc.abstractmethod
    def schedules(self) -> Iterator[Schedule]:
        """The best first. Some may turn out not to apply, and some repeat."""

    @abc.abstractmethod
    def program(self, schedule: Schedule) -> Program:
        """Raises `Inapplicable` if there is none."""

    @abc.abstractmethod
    def parameters(self, schedule: Schedule) -> dict[str, int]:
        """The values of the program's parameters for this call."""

    def tiles(self, size: int | None) -> Schedule | None:
        """Tiles of the given size, or else of the best, if the target has them and there is a nest to tile."""
        return None

    def is_most_work(self, statements: Sequence[Stmt]) -> bool:
        return self.estimator.alone(tuple(statements)) > self.estimator.alone() / 2

    def rows_adjacent(self) -> bool:
        """Whether most of the elements belong to operands whose rows lie side by side."""
        weights = {True: 0, False: 0}
        for buffer, operand in zip(self.kernel.operands, self.call.operands):
            if buffer.shape and any(stride != const(0) for stride in operand.loop_strides):
                step = abs(self.estimator.value(operand.loop_strides[-1]) or 0)
                along = min(abs(self.estimator.value(stride) or step) for stride in operand.core_strides)
                weights[0 < step < along] += self.estimator.value(volume(buffer.shape).expr) or 0
        return self.values[self.call.loop_shape[-1].name] >= _FEWEST_ADJACENT and 0 < weights[True] >= weights[False]
