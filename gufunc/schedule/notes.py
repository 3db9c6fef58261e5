"""What `explain` says about a kernel's loops and arithmetic."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gufunc.analysis.loops import DROP_STRICT, TESTABLE_AHEAD, Verdict
from gufunc.ir import ops, walk
from gufunc.ir.nodes import Body, For, Line, Op, Ordering, Sort, Stmt, Store, While
from gufunc.schedule.prepare import PreparedKernel

_ARITHMETIC = ops.ARITHMETIC | ops.MATH
_DRAWING = ("Generator.", "np.random.")  # how the names of these library functions begin
_MORE_ROWS = "share the draws among more rows, since each row has a generator of its own"
_IN_FLOAT64 = "float64 arithmetic on float32 data"


def notes(kernel: PreparedKernel, cuda: bool) -> tuple[str, ...]:
    caveats = () if cuda else _in_order_on_the_cpu(kernel)
    return tuple(
        dict.fromkeys([*_verdicts(_with_lines(kernel) if cuda else kernel), *caveats, *_double_precision(kernel)])
    )


def _with_lines(kernel: PreparedKernel) -> PreparedKernel:
    """A GPU gives each iteration of a loop that sorts its own temporaries."""
    loops = (kernel.verdicts[counter].loop for counter in kernel.lines)
    return replace(kernel, verdicts={**kernel.verdicts, **{loop.counter: Verdict(loop, "map") for loop in loops}})


def condensed(full: tuple[str, ...]) -> list[str]:
    """The same notes, with one for all the lines that compute in float64."""
    alike = [note for note in full if note.endswith(_IN_FLOAT64)]
    kept = [note for note in full if note not in alike[1:]]
    if len(alike) > 1:
        kept[kept.index(alike[0])] += f" (the first of {len(alike)} such lines)"
    return kept


def on_serial_loops(full: tuple[str, ...]) -> list[str]:
    return [note for note in full if ": serial" in note]


def _verdicts(kernel: PreparedKernel) -> Iterator[str]:
    """A note on each of the user's loops, and one on all the loops of each call of a library function."""
    groups: dict[tuple[Line | None, int], list[Verdict | None]] = {}
    orderings: dict[Line | None, str] = {}
    for number, loop in enumerate(_expected(kernel.body)):
        if isinstance(loop, For | While) and loop.line and not (loop.line.function and _only_repeats(loop, kernel)):
            key = loop.line, 0 if loop.line.function else number
            groups.setdefault(key, []).append(kernel.verdicts[loop.counter] if isinstance(loop, For) else None)
        elif isinstance(loop, Ordering):
            orderings[loop.line] = "sort" if isinstance(loop, Sort) else "selection"
    for (line, _), verdicts in groups.items():
        if line and line.function:
            yield f"{_place(line)}: {line.function}: {_summary(verdicts, orderings.get(line))}"
        else:
            yield f"{_place(line)}: {_described(verdicts[0])}"


def _only_repeats(loop: For | While, kernel: PreparedKernel) -> bool:
    """Whether a serial loop leaves all its work on arrays to loops inside it, as one over a transform's stages does."""

    def is_idle(body: Body) -> bool:
        others = [each for each in body if not isinstance(each, For | While)]
        touches = any(isinstance(each, Store | Ordering) or walk.loads(*walk.operands(each)) for each in others)
        return not touches and all(is_idle(arm) for each in others for arm in walk.bodies(each))

    is_serial = isinstance(loop, While) or not kernel.verdicts[loop.counter].parallel
    return is_serial and any(walk.loops(loop.body)) and is_idle(loop.body)


def _expected(body: Body) -> Iterator[Stmt]:
    """Every statement outside the fall-backs."""
    for statement in body:
        if not (isinstance(statement, For | While) and statement.rare):
            yield statement
            for inner in walk.bodies(statement):
                yield from _expected(inner)


def _described(verdict: Verdict | None) -> str:
    """A `while` loop has no verdict."""
    if verdict is None:
        return (
            f"serial: its end cannot be found ahead\n  to spread it, step an index by a constant, and {TESTABLE_AHEAD}"
        )
    cause = f" ({_place(verdict.line)})" if verdict.line and verdict.line != verdict.loop.line else ""
    if verdict.kind == "serial" and verdict.line and str(verdict.line.function).startswith(_DRAWING):
        return f"serial: each random draw follows from the one before{cause}\n  to spread it, {_MORE_ROWS}"
    advice = f"\n  to spread it, {verdict.advice}" if verdict.advice else ""
    return f"{verdict.description}{cause}{advice}"


def _summary(verdicts: list[Verdict | None], ordering: str | None) -> str:
    """The names of a library function's variables mean nothing to its caller. It takes as long as a serial loop."""
    kinds = dict.fromkeys(verdict.kind if verdict else "serial" for verdict in verdicts)
    if "serial" not in kinds:
        return ", ".join([*kinds, ordering] if ordering else kinds)
    by_choice = any(verdict and verdict.advice == DROP_STRICT for verdict in verdicts)
    return f"serial\n  to spread it, {DROP_STRICT}" if by_choice else "serial"


def _in_order_on_the_cpu(kernel: PreparedKernel) -> Iterator[str]:
    if kernel.original or any(verdict.kind in ("scan", "group-by") for verdict in kernel.verdicts.values()):
        yield "a GPU spreads these loops as judged; what the CPU does with them follows from its schedule"


def _double_precision(kernel: PreparedKernel) -> Iterator[str]:
    floats = [buffer.dtype for buffer in kernel.operands if buffer.dtype.kind == "f"]
    if not floats or any(dtype.itemsize > 4 for dtype in floats):
        return
    lines: dict[Line | None, None] = {}
    for statement in walk.statements(kernel.body):
        parts = (part for value in walk.operands(statement) for part in walk.subexpressions(value))
        if statement.line and any(
            isinstance(part, Op) and part.name in _ARITHMETIC and part.dtype == np.float64 for part in parts
        ):
            lines[statement.line] = None
    yield from (f"{_place(line)}: {_IN_FLOAT64}" for line in lines)
    if lines:
        yield "to compute in float32, write constants as np.float32(...) or pass weak_scalars=True"


def _place(line: Line | None) -> str:
    return f"line {line.number} `{line.text.strip()}`" if line else "a generated line"
