"""What a rewrite of one loop knows of its surroundings, and the pieces that such rewrites share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gufunc.analysis.liveness import exposed
from gufunc.analysis.match import derived
from gufunc.ir import walk
from gufunc.ir.affine import Operand, plus
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Body, Buffer, Expr, For, Load, Op, Var
from gufunc.ir.ops import const, inside, op

_WRAPPING = {"iadd": "add", "isub": "sub", "imul": "mul"}


@dataclass(frozen=True)
class Context:
    buffers: dict[str, Buffer]  # a rewrite may add scratch
    facts: Facts
    live: frozenset[Var]  # after the loop

    def guarded(self, element: Expr) -> Expr:
        """A load that may run where the source's would not: out of bounds, it gives zero."""
        if not isinstance(element, Load):
            return element
        in_bounds = inside(self.buffers[element.buffer].shape, element.index)
        return op("select", in_bounds, element, const(0, element.dtype))


def wrapping(value: Operand) -> Expr:
    """A polynomial of the user's integers, which may overflow as they do."""

    def wrapped(part: Expr) -> Expr:
        return replace(part, name=_WRAPPING.get(part.name, part.name)) if isinstance(part, Op) else part

    return walk.rewrite(plus(value), wrapped)


def duplicate(body: Body, role: str) -> Body:
    """`body` with counters of its own, so that it can stand beside the original."""
    counters = {loop.counter for loop in walk.loops(body)}
    while any(derived(counter, role) in counters for counter in counters):  # an inner loop has such a copy already
        role += ".again"
    return walk.rename(body, {counter: derived(counter, role) for counter in counters})


def named_for(loop: For, role: str, variables: Iterable[Var]) -> dict[Var, Var]:
    """A new variable for each of `variables`, which no other loop or role shares."""
    return {var: derived(var, f"{loop.counter.name}.{role}") for var in walk.in_order(variables)}


def copied(copies: dict[Var, Var]) -> Body:
    return tuple(Assign(copy, var) for var, copy in copies.items())


def restored(copies: dict[Var, Var]) -> Body:
    return tuple(Assign(var, copy) for var, copy in copies.items())


def carried(loop: For) -> set[Var]:
    return exposed(loop.body) & walk.assigned(loop.body)
