"""Loops that sort one line after another, as along an axis or in a moving window, and the room that a line needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from gufunc.analysis.accesses import by_buffer
from gufunc.analysis.bounds import is_hosted
from gufunc.analysis.coverage import overwritten
from gufunc.analysis.flow import sites
from gufunc.analysis.intervals import largest
from gufunc.analysis.liveness import Liveness
from gufunc.analysis.loops import judge_loop
from gufunc.ir import walk
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Assign, Body, Buffer, Expr, For, If, Ordering, Sort, Space, Stmt, Store, Var
from gufunc.ir.ops import const, op


def line_loops(body: Body, buffers: Mapping[str, Buffer], facts: Facts) -> dict[Var, frozenset[str]]:
    """The outermost loops that sort or select and are maps, once each iteration has these temporaries to itself."""
    found: dict[Var, frozenset[str]] = {}
    candidates = [loop for loop in _outermost(body) if walk.orderings(loop.body)]
    liveness = Liveness(body if candidates else ())
    for loop in candidates:
        own = _temporaries(loop, body, buffers, facts)
        if all(own.issuperset(walk.ordered(each)) for each in walk.orderings(loop.body)):
            if judge_loop(_without(loop, own), liveness.after(loop), buffers, facts, True).kind == "map":
                found[loop.counter] = own
    return found


def sorted_buffers(ordering: Ordering) -> tuple[str, ...]:
    """Those that need room for its count."""
    return walk.ordered(ordering) if isinstance(ordering, Sort) else (ordering.keys,)


def fitted_to_counts(body: Body, buffers: Mapping[str, Buffer], facts: Facts) -> dict[str, Buffer]:
    """`buffers` with no more room for keys than their count can need, as in a window that the row's ends cut short."""
    needed: dict[str, int] = {}
    for site in sites(body, facts) if walk.orderings(body) else ():
        if isinstance(ordering := site.statement, Ordering):
            for name in sorted_buffers(ordering):
                needed[name] = max(needed.get(name, 1), largest(ordering.count, site.facts))
    return dict(buffers) | {
        name: replace(buffers[name], shape=(op("min", buffers[name].shape[0], const(most)),))
        for name, most in needed.items()
        if most < largest(buffers[name].shape[0], facts)
    }


def varying_counts(loop: For) -> dict[Ordering, Expr]:
    """Each ordering's count, as known when an iteration begins. Empty unless all are, and sizes do not fix them."""
    changing = Counter(each.var for each in walk.statements(loop.body) if isinstance(each, Assign))
    changing.update(each.counter for each in walk.loops(loop.body))
    known: dict[Var, Expr] = {}
    for each in loop.body:
        if isinstance(each, Assign) and changing[each.var] == 1 and each.var.dtype == INDEX:
            known[each.var] = walk.substitute(each.value, known)
    counts = {each: walk.substitute(each.count, known) for each in walk.orderings(loop.body)}
    is_ahead = not walk.loads(*counts.values()) and not walk.variables(*counts.values()) & changing.keys()
    return counts if is_ahead and not is_hosted(*counts.values()) else {}


def _outermost(body: Body) -> list[For]:
    arms = (_outermost(each.then + each.orelse) if isinstance(each, If) else [each] for each in body)
    return [each for arm in arms for each in arm if isinstance(each, For)]


def _temporaries(loop: For, whole: Body, buffers: Mapping[str, Buffer], facts: Facts) -> frozenset[str]:
    """The scratch that nothing else uses, and in which no iteration finds what an earlier one left."""
    inside, everywhere = by_buffer(loop.body), by_buffer(whole)
    local = [buffers[name] for name, uses in inside.items() if len(uses) == len(everywhere[name])]
    scratch = [buffer for buffer in local if buffer.space == Space.SCRATCH]
    fresh = overwritten(loop.body, scratch, facts.inside(loop))
    return frozenset(b.name for b in scratch if b.name in fresh or _is_sorted_first(b.name, loop.body))


def _is_sorted_first(name: str, body: Body) -> bool:
    """Whether it is read only by and after an ordering in the same block. The front end fills keys just before that."""
    using = [statement for statement in body if name in walk.read((statement,)) | walk.written((statement,))]
    for statement in using:
        if isinstance(statement, Ordering) and name in walk.ordered(statement):
            return True
        if len(using) == 1 and not walk.loads(*walk.operands(statement)):
            arms = [arm for arm in walk.bodies(statement) if name in walk.read(arm) | walk.written(arm)]
            return bool(arms) and all(_is_sorted_first(name, arm) for arm in arms)
        if name in walk.read((statement,)):
            return False
    return False


def _without(loop: For, own: frozenset[str]) -> For:
    """`loop` with no stores to these buffers. What they would compute is still read."""

    def reading(statement: Stmt) -> Body:
        if isinstance(statement, Ordering) or (isinstance(statement, Store) and statement.buffer in own):
            return tuple(Assign(Var(f"unused.{value.dtype}", value.dtype), value) for value in walk.operands(statement))
        return (statement,)

    return replace(loop, body=walk.rewrite_statements(loop.body, reading))
