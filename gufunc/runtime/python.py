"""Runs the kernel as plain Python, row by row."""

from __future__ import annotations

import dis
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from gufunc.errors import CompileError
from gufunc.frontend import Captured
from gufunc.frontend.interface import Interface, Parameter
from gufunc.runtime.plan import Plan
from gufunc.runtime.views import core_shape, strided
from gufunc.schedule.geometry import Geometry, Placement


class PythonPlan(Plan):
    def __init__(self, captured: Captured, interface: Interface, geometry: Geometry) -> None:
        self.captured, self.interface, self.geometry = captured, interface, geometry
        self.parameters = interface.inputs + interface.outputs
        self.overwritten = (False,) * len(self.parameters)

    def _runner(self) -> Callable[..., object]:
        return self._rows

    def explain(self, source: bool) -> str:
        return "schedule: plain Python, one row after another, with NumPy's scalar types"

    def _rows(self, *arrays: Any) -> None:
        views = list(map(self._view, arrays, self.parameters, self.geometry.operands))
        function, nin = self.captured.function, len(self.interface.inputs)
        returns = bool(self.interface.outputs) and self.captured.required == nin
        with np.errstate(all="ignore"):  # as in compiled code, integers wrap and division by zero gives a value
            for index in np.ndindex(self.geometry.loop_shape):
                rows = [_argument(view[index], each) for view, each in zip(views, self.parameters)]
                if returns:
                    self._store(function(*rows[:nin]), rows[nin:])
                elif function(*rows) is not None:
                    raise CompileError(
                        f"{self.captured.name} returns a value, which would be lost; store it instead: out[0] = ..."
                    )

    def _view(self, array: Any, parameter: Parameter, placement: Placement) -> np.ndarray:
        shape, strides = core_shape(parameter, self.geometry) or (1,), placement.core_strides or (1,)
        return strided(array, self.geometry.loop_shape + shape, placement.loop_strides + strides)

    def _store(self, returned: Any, outputs: list[np.ndarray]) -> None:
        results = returned if len(outputs) > 1 and isinstance(returned, tuple) else (returned,)
        if len(results) != len(outputs) or (returned is None and outputs[0].dtype != object):
            raise CompileError(f"{self.captured.name} must return {len(outputs)} result(s), but returned {returned!r}")
        for output, parameter, result in zip(outputs, self.interface.outputs, results):
            if output.dtype == object and not parameter.dimensions:
                output[0] = result
            else:
                output[...] = np.asarray(
                    result
                )  # an array is cast as compiled code does, where a Python int is refused


def _argument(row: np.ndarray, parameter: Parameter) -> Any:
    return row.item() if parameter.weak else row[0] if parameter.scalar else row


def stored_to(code: CodeType) -> set[str]:
    """The variables that stand before the bracket in `x[...] = ` or `x[...] += `, found without the source."""
    instructions, names = list(dis.get_instructions(code)), set()
    for store in (each for each in instructions if each.opname in ("STORE_SUBSCR", "STORE_SLICE")):
        start, end = _span(store)
        k = next((k for k, each in enumerate(instructions) if start <= _span(each)[0] < end), 0)
        # From Python 3.13 one instruction may load two variables, and it has the place of the first.
        load, which = (instructions[k], 0) if _span(instructions[k])[0] == start else (instructions[k - 1], -1)
        if load.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "STORE_FAST_LOAD_FAST")):
            names.add(load.argval[which] if isinstance(load.argval, tuple) else load.argval)
    return names


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = (each or 0 for each in instruction.positions or dis.Positions())
    return (line, column), (end_line, end_column)
