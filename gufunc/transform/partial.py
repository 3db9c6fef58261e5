"""Gives each lane its own state of a loop's folds, and combines the states: plain folds, scans and bins."""

from __future__ import annotations

from collections.abc import Collection

from gufunc.ir.nodes import Body, Fold, If
from gufunc.ir.ops import op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.bins import in_shared_memory
from gufunc.transform.memory import assign
from gufunc.transform.scan import scan
from gufunc.transform.scan_shortcuts import cheapest_scan
from gufunc.transform.split import Split


@compiler_pass(Dialect.SCHEDULED)
def partial(split: Split) -> Body:
    """The whole loop of `split`. Afterwards every lane has the final state of each fold."""
    team, memory, body = split.team, split.memory, split.loop.body
    folds = split.loop.folds or ()
    plain = [fold for fold in folds if not fold.scan and not fold.bins]
    scans = [fold for fold in folds if fold.scan and team.lanes > 1]
    before: Body = (If(op("ne", team.lane, 0), sum((assign(fold.state, fold.seed) for fold in plain), ())),)
    after = team.merge(plain, memory)
    for fold in folds:
        if fold.bins:
            clear, body, merge = in_shared_memory(fold, body, team, memory)
            before, after = (*before, *clear), (*after, *merge)
    levels = [cheapest_scan(split, level, body) for level in by_level(scans)]
    loop = scan(split, levels, body) if levels else split.rounds((split.iterations(body),))
    return *before, *loop, *after


def by_level(scans: Collection[Fold]) -> list[list[Fold]]:
    return [[fold for fold in scans if fold.level == level] for level in sorted({fold.level for fold in scans})]
