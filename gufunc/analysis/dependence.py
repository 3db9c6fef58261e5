"""Whether two iterations of a loop can touch one element, with at least one of them writing it."""

from __future__ import annotations

from gufunc.analysis.accesses import Access, by_buffer
from gufunc.analysis.compaction import cursors
from gufunc.ir.affine import plus, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Expr, For, Var
from gufunc.ir.walk import assigned, loads, substitute, variables


def conflicts(loop: For, facts: Facts) -> dict[str, Access]:
    """The buffers through which iterations may depend on each other, each with a store that may collide."""
    later, both = _two_iterations(loop, facts)
    found, appended = {}, cursors(loop.body)
    for name, uses in by_buffer(loop.body).items():
        distinct = list({(use.element, use.writes, *map(id, use.loops)): use for use in uses}.values())
        pairs = ((a, b) for a in distinct for b in distinct if a.writes or b.writes)
        if name not in appended and (pair := next((pair for pair in pairs if not _apart(*pair, later, both)), None)):
            found[name] = pair[0] if pair[0].writes else pair[1]
    return found


def meets_later(first: Access, second: Access, loop: For, facts: Facts) -> bool:
    """Whether `second` may touch an element that `first` touched in an earlier iteration."""
    return not _apart(first, second, *_two_iterations(loop, facts))


def meets_at_once(first: Access, second: Access, loop: For, facts: Facts) -> bool:
    """Whether the two may touch one element in the same iteration."""
    return not _apart(first, second, _later(assigned(loop.body)), facts.inside(loop))


def _later(changing: set[Var]) -> dict[Var, Expr]:
    return {var: Var(f"{var.name}.later", var.dtype) for var in changing}


def _two_iterations(loop: For, facts: Facts) -> tuple[dict[Var, Expr], Facts]:
    """The variables of a later iteration, and what is known of it and of an earlier one."""
    later = _later(assigned((loop,)))
    (counter,) = variables(later[loop.counter])
    return later, facts.inside(loop).counting(counter, plus(loop.counter, 1), loop.stop)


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
