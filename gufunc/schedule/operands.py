"""Lays out the operands of a class of calls in a `Memory`, and finds a row's elements in them."""

from __future__ import annotations

from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, polynomial, times
from gufunc.ir.nodes import INDEX, WIDTH, Assign, Body, Expr, Stmt, Var
from gufunc.ir.ops import const, op
from gufunc.schedule.classes import CallClass
from gufunc.schedule.prepare import PreparedKernel
from gufunc.transform.bind import ROW, ROWS, SLOT, SLOTS, TOP, ProgramBuilder
from gufunc.transform.cut import CHUNK, CHUNKS
from gufunc.transform.memory import Addressing, Memory
from gufunc.transform.streams import MOST_ELEMENTS
from gufunc.transform.tasks import RUN_ROWS, SPAN, TASK_RUNS


def bind_operands(kernel: PreparedKernel, call: CallClass, within: Expr = const(0)) -> ProgramBuilder:
    """The row in hand lies `within` steps along the last loop dimension from ROW."""
    facts = kernel.facts
    for var in call.multiples:
        facts = facts.dividing(var, MOST_ELEMENTS)
    for var, least in (ROW, 0), (TOP, 0), (SLOT, 0), (CHUNK, 0), (ROWS, 1), (SLOTS, 1), (CHUNKS, 1):
        facts = facts.given(var, least)
    memory = Memory(facts)
    locate, indices = _loop_indices(call)
    for buffer in kernel.buffers.values():
        memory.declare(buffer)
    for buffer, operand in zip(kernel.operands, call.operands):
        even = len(operand.loop_strides) == 1
        offset = plus(*map(times, [ROW] if even else indices, operand.loop_strides))
        if polynomial(offset).constant is None:
            start = Var(f"{buffer.name}.row", INDEX)
            memory.facts = memory.facts.dividing(start, facts.multiple(offset))
            locate, offset = (*locate, Assign(start, offset)), start
        spacing = operand.loop_strides[0] if even else None
        memory.declare(
            buffer,
            Addressing(
                buffer.name,
                plus(offset, times(within, operand.loop_strides[-1])),
                operand.core_strides,
                operand.aligned,
                spacing,
            ),
        )
    strides = walk.variables(
        *(stride for operand in call.operands for stride in operand.loop_strides + operand.core_strides)
    )
    sizes = {each.var for each in call.sizes}
    parameters = {
        *strides,
        *sizes,
        *call.loop_shape,
        *kernel.by_value,
        ROWS,
        SLOTS,
        RUN_ROWS,
        SPAN,
        TASK_RUNS,
        CHUNKS,
        WIDTH,
    }
    return ProgramBuilder(memory, locate, frozenset(parameters), persistent=False)


def _loop_indices(call: CallClass) -> tuple[Body, list[Expr]]:
    body: list[Stmt] = []
    indices: list[Expr] = []
    rest: Expr = ROW
    for length in reversed(call.loop_shape[1:]):
        outer = Var(f"{length.name}.outer", INDEX)
        body.append(Assign(outer, op("idiv", rest, length)))
        indices.insert(0, minus(rest, times(outer, length)))
        rest = outer
    return tuple(body), [rest, *indices]
