"""Whether two iterations of a loop can touch one element, with at least one of them writing it."""

from __future__ import annotations

from gufunc.analysis.accesses import Access, by_buffer
from gufunc.ir.affine import plus, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Expr, For, Var
from gufunc.ir.walk import assigned, loads, substitute, variables


def conflicts(loop: For, facts: Facts) -> dict[str, Access]:
    """The buffers through which iterations may depend on each other, each with a store that may collide."""
    later: dict[Var, Expr] = {var: Var(f"{var.name}.later", var.dtype) for var in assigned((loop,))}
    counter = later[loop.counter]
    assert isinstance(counter, Var)
    both = facts.inside(loop).counting(counter, plus(loop.counter, 1), loop.stop)
    found = {}
    for name, uses in by_buffer(loop.body).items():
        distinct = list({(use.element, use.writes, *map(id, use.loops)): use for use in uses}.values())
        pairs = ((a, b) for a in distinct for b in distinct if a.writes or b.writes)
        if pair := next((pair for pair in pairs if not _apart(*pair, later, both)), None):
            found[name] = pair[0] if pair[0].writes else pair[1]
    return found


def _apart(first: Access, second: Access, later: dict[Var, Expr], facts: Facts) -> bool:
    """Whether `first` in one iteration and `second` in any later one differ in some index."""
    for loop in first.loops:
        facts = facts.inside(loop)
    for loop in second.loops:
        (counter,) = variables(later[loop.counter])
        facts = facts.counting(counter, substitute(loop.start, later), substitute(loop.stop, later))
    for mine, theirs in zip(first.element.index, second.element.index):
        gap = polynomial(substitute(theirs, later)) - mine
        if not loads(mine, theirs) and (facts.nonnegative(gap - 1) or facts.nonnegative(-gap - 1)):
            return True
    return False
