"""Marks the loops that a schedule runs in parallel, and collapses a nest of them into one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from gufunc.analysis.loops import Verdict, position
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Body, For, Stmt, Var
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.simplify import reduced


def nest(loop: For, verdicts: Mapping[Var, Verdict]) -> list[For]:
    """`loop` and the parallel loops right inside it that form a box with it."""
    verdict = verdicts[loop.counter]
    if verdict.parallel is None:
        return []
    match loop.body:
        case (For() as inner,) if not walk.loads(inner.start, inner.stop):
            deeper = nest(inner, verdicts)
            bounds = walk.variables(*(bound for part in deeper for bound in (part.start, part.stop)))
            keeps_bins = all(_binned(verdicts[part.counter]) <= _binned(verdict) for part in deeper)
            if keeps_bins and not bounds & walk.assigned((loop,)):
                return [loop, *deeper]
    return [loop]


def _binned(verdict: Verdict) -> set[str]:
    return walk.binned((verdict.parallel,) if verdict.parallel else ())


@compiler_pass(Dialect.MARKED)
def parallelise(body: Body, depths: Mapping[Var, int], verdicts: Mapping[Var, Verdict]) -> Body:
    """`depths` gives, for each chosen loop, how many loops of its nest become one."""
    result: list[Stmt] = []
    for statement in body:
        if isinstance(statement, For) and statement.counter in depths:
            verdict = verdicts[statement.counter]
            assert verdict.parallel
            loop = verdict.parallel
            if not loop.folds:  # before a collapse replaces the counters, which the inner verdicts name
                loop = replace(loop, body=parallelise(loop.body, depths, verdicts))
            for _ in range(depths[statement.counter] - 1):
                loop = _collapsed(loop)
            loop = replace(loop, body=walk.substitute_all(loop.body, {position(statement): loop.counter}))
            result += *verdict.before, loop, *verdict.after
        else:
            result.append(walk.with_bodies(statement, lambda inner: parallelise(inner, depths, verdicts)))
    return tuple(result)


def _collapsed(outer: For) -> For:
    (inner,) = outer.body
    assert isinstance(inner, For)
    both = Var(f"{inner.counter.name}.joined", INDEX)
    rows, columns = (reduced(op("max", minus(loop.stop, loop.start), 0), Facts()) for loop in (outer, inner))
    row = op("idiv", both, op("max", columns, 1))
    counters = {
        outer.counter: plus(outer.start, row),
        inner.counter: plus(inner.start, minus(both, times(row, columns))),
    }
    return replace(
        outer, counter=both, start=const(0), stop=times(rows, columns), body=walk.substitute_all(inner.body, counters)
    )
