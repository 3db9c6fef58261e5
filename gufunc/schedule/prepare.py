"""Brings a kernel into the form that schedules start from, for one class of sizes."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from gufunc.analysis.facts import Facts
from gufunc.analysis.loops import Verdict, judge
from gufunc.ir import walk
from gufunc.ir.nodes import Body, Buffer, Call, Effect, Expr, Kernel, Space, Var, size
from gufunc.ir.ops import const
from gufunc.schedule.classes import SizeClass, capacities, facts_of
from gufunc.transform.contract import contract
from gufunc.transform.promote import promote_in_loops, promote_scalars
from gufunc.transform.simplify import reduced, simplify
from gufunc.transform.structure import structure


@dataclass(frozen=True, eq=False)
class Row:
    """The serial code of one row, and the verdict on each of its loops."""

    name: str
    buffers: Mapping[str, Buffer]
    body: Body
    facts: Facts
    verdicts: Mapping[Var, Verdict]

    @property
    def operands(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers.values() if buffer.space == Space.OPERAND]


@functools.lru_cache(maxsize=512)
def prepare(kernel: Kernel, sizes: tuple[SizeClass, ...], fuses: bool, strict: bool) -> Row:
    facts = facts_of(sizes)
    fixed: dict[Var, Expr] = {each.var: const(each.least) for each in sizes if each.least == each.most}
    given = {length: size(name) for name, length in capacities(kernel)}
    buffers = {
        buffer.name: replace(
            buffer, shape=tuple(reduced(walk.substitute(given.get(n, n), fixed), facts) for n in buffer.shape)
        )
        for buffer in kernel.buffers
    }
    body = structure(walk.substitute_all(kernel.body, fixed))
    if not any(isinstance(s, Effect) and isinstance(s.action, Call) for s in walk.statements(body)):
        body = simplify(promote_scalars(contract(body) if fuses else body, buffers.values()), facts)
        body = simplify(promote_in_loops(body, buffers, facts), facts)
    return Row(kernel.name, buffers, body, facts, judge(body, buffers, facts, strict))
