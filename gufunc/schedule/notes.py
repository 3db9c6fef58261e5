"""What `explain` says about a kernel's loops and arithmetic."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gufunc.ir import ops, walk
from gufunc.ir.nodes import Line, Op
from gufunc.schedule.prepare import PreparedKernel

_ARITHMETIC = ops.ARITHMETIC | ops.MATH


def notes(kernel: PreparedKernel) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*_verdicts(kernel), *_double_precision(kernel)]))


def _verdicts(kernel: PreparedKernel) -> Iterator[str]:
    for verdict in kernel.verdicts.values():
        cause = f" ({_place(verdict.line)})" if verdict.line and verdict.line != verdict.loop.line else ""
        yield f"{_place(verdict.loop.line)}: {verdict.description}{cause}"


def _double_precision(kernel: PreparedKernel) -> Iterator[str]:
    floats = [buffer.dtype for buffer in kernel.operands if buffer.dtype.kind == "f"]
    if not floats or any(dtype.itemsize > 4 for dtype in floats):
        return
    lines: dict[Line | None, None] = {}
    for statement in walk.statements(kernel.body):
        parts = (part for value in walk.operands(statement) for part in walk.subexpressions(value))
        if any(isinstance(part, Op) and part.name in _ARITHMETIC and part.dtype == np.float64 for part in parts):
            lines[statement.line] = None
    yield from (f"{_place(line)}: float64 arithmetic on float32 data" for line in lines)
    if lines:
        yield "to compute in float32, write constants as np.float32(...) or pass weak_scalars=True"


def _place(line: Line | None) -> str:
    return f"line {line.number} `{line.text.strip()}`" if line else "a generated line"
