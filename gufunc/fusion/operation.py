"""A typed kernel as a part of a graph, and what fusion needs to know about it."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from gufunc.analysis.accesses import Access, by_buffer
from gufunc.analysis.coverage import overwritten
from gufunc.analysis.liveness import exposed
from gufunc.ir import ops, walk
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Body, Buffer, Effect, Expr, For, Kernel, Load, Op, Space, Store, Var, While, size
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.options import Options
from gufunc.properties import cached_property
from gufunc.transform.simplify import tidy
from gufunc.transform.structure import structure

CHEAP = 4  # additions that take about as long as storing a value and loading it again
_COSTLY = (ops.MATH | {"div", "floordiv", "mod", "pow"}) - {"floor", "ceil", "trunc", "rint", "copysign"}


class Reading(enum.IntEnum):
    """How often a kernel loads each element of an input."""

    ONCE = 1
    AGAIN = 2  # in several loops, or at several indices
    PRODUCT = 3  # as a matrix product does: once for each step of another loop


class Tail(NamedTuple):
    """A kernel's last loops, if each iteration computes its own element of an output and does nothing else."""

    output: str
    counters: tuple[Var, ...]  # in the order of the output's axes
    body: Body


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    kernel: Kernel  # as `normalised` leaves it; it writes to no input
    nin: int
    options: Options | None = None  # those of the user's ufunc

    @cached_property
    def operands(self) -> tuple[Buffer, ...]:
        return tuple(buffer for buffer in self.kernel.buffers if buffer.space is Space.OPERAND)

    @cached_property
    def is_map(self) -> bool:
        """Whether it takes numbers to numbers, and so can run inside any loop."""
        return all(buffer.space is Space.CONSTANT or not buffer.shape for buffer in self.kernel.buffers)

    @cached_property
    def has_effects(self) -> bool:
        return any(isinstance(statement, Effect) for statement in walk.statements(self.kernel.body))

    @cached_property
    def weight(self) -> int:
        """What it adds to the length of a kernel and to its arguments."""
        return max(1, self.nin - 1, sum(1 for _ in walk.statements(self.kernel.body)) // 4)

    @cached_property
    def cost(self) -> int:
        return cost(self.kernel.body)

    @cached_property
    def readings(self) -> tuple[Reading, ...]:
        uses = by_buffer(self.kernel.body)
        repeats = [s.body for s in walk.statements(self.kernel.body) if isinstance(s, While)]
        return tuple(
            _reading(uses.get(buffer.name, []), any(buffer.name in walk.read(body) for body in repeats))
            for buffer in self.operands[: self.nin]
        )

    @property
    def is_product(self) -> bool:
        return Reading.PRODUCT in self.readings

    @cached_property
    def tail(self) -> Tail | None:
        *before, last = self.kernel.body or (None,)
        if not isinstance(last, For) or len(stored := walk.written((last,))) != 1:
            return None
        output = next((buffer for buffer in self.operands if buffer.name in stored), None)
        if output is None or output.name in by_buffer(tuple(before)):
            return None
        stops: dict[Expr, Expr] = {}
        body: Body = (last,)
        for _ in output.shape:
            if len(body) != 1 or not isinstance(loop := body[0], For) or loop.start != ops.const(0):
                return None
            stops[loop.counter], body = loop.stop, loop.body
        index, *others = {use.element.index for use in by_buffer(body)[output.name]}
        whole = not others and set(index) == set(stops) and tuple(map(stops.get, index)) == output.shape
        apart = not (walk.breaks(body) or exposed(body) & walk.assigned(body))
        if not (index and whole and apart) or any(isinstance(s, Effect) for s in walk.statements(body)):
            return None
        return Tail(output.name, tuple(counter for counter in index if isinstance(counter, Var)), body)

    @cached_property
    def as_map(self) -> tuple[Operation, tuple[tuple[int, ...], ...]] | None:
        """`out[i] = f(a[i], b[i])` as `f` alone, with the axis of the output that each input's core axes follow."""
        before, tail = self.kernel.body[:-1], self.tail
        arrays = [buffer for buffer in self.kernel.buffers if buffer.space is not Space.CONSTANT]
        if not tail or len(arrays) != self.nin + 1 or not all(isinstance(s, Assign) for s in before):
            return None
        body, uses, axes = before + tail.body, by_buffer(before + tail.body), []
        for buffer in arrays:
            index, *others = {use.element.index for use in uses.get(buffer.name, [])} or {()}
            axes.append(tuple(tail.counters.index(each) for each in dict.fromkeys(index) if each in tail.counters))
            if others or tuple(arrays[-1].shape[axis] for axis in axes[-1]) != buffer.shape:
                return None
        names = {buffer.name for buffer in arrays}
        body = walk.redirect(body, lambda load: replace(load, index=()) if load.buffer in names else load)
        if exposed(body) or cost(before) > CHEAP:
            return None
        buffers = tuple(replace(each, shape=()) if each.name in names else each for each in self.kernel.buffers)
        return replace(self, kernel=Kernel(self.name, buffers, body)), tuple(axes[:-1])

    def overwritten(self, sizes: Mapping[str, int]) -> frozenset[str]:
        """The outputs that need not start at zero."""
        body = tidy(walk.substitute_all(self.kernel.body, _constants(sizes)), Facts())
        outputs = self.operands[self.nin :]
        sized = [replace(b, shape=tuple(walk.substitute(n, _constants(sizes)) for n in b.shape)) for b in outputs]
        return overwritten(body, sized, Facts())


@compiler_pass(Dialect.COMPOSED)
def normalised(kernel: Kernel) -> Kernel:
    """With no blocks, no copies of counters and no variable that counts on starting at zero."""
    facts = Facts()
    for length in walk.variables(*(length for buffer in kernel.buffers for length in buffer.shape)):
        facts = facts.given(length, 0, 2**48)
    body = tidy(structure(kernel.body), facts)
    unset = walk.in_order(var for var in exposed(body) if not var.name.endswith(size("").name))
    return replace(kernel, body=(*(Assign(var, ops.const(0, var.dtype)) for var in unset), *body))


@compiler_pass(Dialect.COMPOSED)
def on_copies(kernel: Kernel, written: list[int]) -> Kernel:
    """The inputs at these positions become further outputs, which start as copies of the inputs."""
    operands = [buffer for buffer in kernel.buffers if buffer.space is Space.OPERAND]
    others = kernel.buffers[len(operands) :]
    copies: Body = ()
    for position in written:
        changed = operands[position]
        operands[position] = given = replace(changed, name=f"{changed.name}.given")
        operands.append(changed)
        index = tuple(Var(f"i.{changed.name}.{axis}", ops.INDEX) for axis in range(len(changed.shape)))
        copies += nest(index, changed.shape, (Store(changed.name, index, Load(given.name, index, given.dtype)),))
    return Kernel(kernel.name, (*operands, *others), (*copies, *kernel.body))


def nest(counters: tuple[Var, ...], lengths: tuple[Expr, ...], body: Body) -> Body:
    """`body` in a loop for each counter, the first outermost."""
    for counter, length in reversed(list(zip(counters, lengths))):
        body = (For(counter, ops.const(0), length, body),)
    return body


def has_loops(body: Body) -> bool:
    return any(isinstance(statement, For | While) for statement in walk.statements(body))


def cost(body: Body) -> int:
    """In additions. Only whether it passes `CHEAP` matters."""
    names = [value.name for value in walk.expressions(body) if isinstance(value, Op) and value.name != "cast"]
    return len(names) + CHEAP * (has_loops(body) or not _COSTLY.isdisjoint(names))


def _reading(uses: list[Access], in_a_while: bool) -> Reading:
    looped = [use for use in uses if use.loops and use.element.index]
    nested = [use for use in looped if {loop.counter for loop in use.loops} - walk.variables(use.element)]
    if any(len(use.element.index) > 1 for use in nested):
        return Reading.PRODUCT
    again = nested or in_a_while or len({use.element for use in looped}) > 1
    return Reading.AGAIN if again else Reading.ONCE


def _constants(sizes: Mapping[str, int]) -> dict[Var, Expr]:
    return {size(name): ops.const(length) for name, length in sizes.items()}
