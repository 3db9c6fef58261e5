"""The verdict on each loop: a map, a fold, a scan or serial, with the reason."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from gufunc.analysis.accesses import accesses, read_back
from gufunc.analysis.bins import bin_cells, binned, fits_bins
from gufunc.analysis.compensation import cancelling
from gufunc.analysis.extremes import as_branches
from gufunc.analysis.flow import Flow, sites
from gufunc.analysis.folds import Matcher, any_of
from gufunc.analysis.hazards import Hazard, guard_product
from gufunc.analysis.liveness import Liveness, computing, exposed
from gufunc.analysis.match import Match, Serial, label, with_additions
from gufunc.ir import walk
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import (
    BOOL,
    INDEX,
    Assign,
    Body,
    Break,
    Buffer,
    Effect,
    Fold,
    For,
    If,
    Line,
    Load,
    Op,
    Raise,
    Stmt,
    Store,
    Var,
)
from gufunc.ir.ops import FALSE, op

_MOST_LEVELS = 4  # of scans that read scans: each costs a long row another pass
TESTABLE_AHEAD = "test only arrays that the loop does not change, counts and extremes, and no running float sum"
DROP_STRICT = "drop strict=True, if its last bits may differ"


@dataclass(frozen=True)
class Verdict:
    """Unless the loop is serial, `before`, `parallel` and `after` replace it, once `position` is defined."""

    loop: For
    kind: str  # map, fold, search, group-by, scan or serial
    detail: str = ""  # its folds, or why it is serial
    line: Line | None = None  # of what keeps it serial
    advice: str | None = None  # a change that would let it be spread
    before: Body = ()
    parallel: For | None = None
    after: Body = ()
    sums: tuple[Var, ...] = ()  # the float sums that may be regrouped

    @property
    def description(self) -> str:
        return f"{self.kind}: {self.detail}" if self.detail else self.kind

    @property
    def folds(self) -> tuple[Fold, ...]:
        return self.parallel and self.parallel.folds or ()


def position(loop: For) -> Var:
    return Var(f"{loop.counter.name}.position", INDEX)


def judge(body: Body, buffers: Mapping[str, Buffer], facts: Facts, strict: bool) -> dict[Var, Verdict]:
    """A verdict for each loop of `body`, by its counter."""
    liveness, verdicts = Liveness(body), {}
    for site in sites(body, facts):
        if isinstance(loop := site.statement, For):
            verdicts[loop.counter] = judge_loop(loop, liveness.after(loop), buffers, site.facts, strict)
    return verdicts


def judge_loop(loop: For, live: Iterable[Var], buffers: Mapping[str, Buffer], facts: Facts, strict: bool) -> Verdict:
    """`live` holds the variables that matter after it."""
    if loop.rare:
        return Verdict(loop, "serial", "it is a fall-back")
    try:
        return _parallel(loop, set(live), buffers, facts, strict)
    except Serial as serial:
        return Verdict(loop, "serial", str(serial), serial.line, serial.advice)


def _parallel(loop: For, live: set[Var], buffers: Mapping[str, Buffer], facts: Facts, strict: bool) -> Verdict:
    _refuse_effects(loop)
    cells = bin_cells(loop, facts)
    body = walk.redirect(loop.body, lambda element: cells.get(element, element))
    changed = walk.assigned(body)
    carried = exposed(body) & changed | set(cells.values())
    outliving = live & changed
    body = as_branches(_eagerly(body, carried, buffers, facts.inside(loop)), carried | outliving)
    flow, hazard = Flow(body, carried, facts.inside(loop)), Hazard(Var(f"{loop.counter.name}.redo", BOOL))
    matches = Matcher(replace(loop, body=body), flow, buffers, position(loop), hazard).matches(carried, outliving)
    _mark_scans(matches, flow, body, cells)
    for match in matches:
        if strict and match.fold.inexact:
            raise Serial(f"strict=True keeps the order of the {match.name}", match.line, DROP_STRICT)
        if match.multiplies:
            guard_product(match, hazard)
    _refuse_compensation(matches, body)
    _refuse_inexact_counts(loop, matches, flow)
    _mark_search(matches, live, loop.body)
    if hazardous := [match for match in matches if match.hazardous]:
        _refuse_redo(loop, hazardous, flow, bool(cells))
    body = with_additions(body, [match.code for match in matches])
    body, matches = binned(replace(loop, body=body), matches, cells, buffers, facts)
    verdict = Verdict(
        loop,
        _kind(matches),
        ", ".join(match.name for match in matches),
        before=tuple(step for match in matches for step in match.code.setup),
        parallel=replace(loop, body=body, folds=tuple(match.fold for match in matches)),
        after=tuple(step for match in matches if live & set(match.fold.state) for step in match.code.finish),
        sums=tuple(match.fold.state[0] for match in matches if match.fold.inexact and not match.hazardous),
    )
    return _with_redo(verdict, hazard.flag, carried | outliving) if hazardous else verdict


def _with_redo(verdict: Verdict, flag: Var, state: set[Var]) -> Verdict:
    """Where `flag` is set, `state` goes back to its incoming values and the loop runs as written."""
    assert verdict.parallel
    saved = {var: Var(f"{var.name}.{flag.name}", var.dtype) for var in walk.in_order(state)}
    redo: Body = *(Assign(var, copy) for var, copy in saved.items()), verdict.loop
    return replace(
        verdict,
        before=(Assign(flag, FALSE), *(Assign(copy, var) for var, copy in saved.items()), *verdict.before),
        parallel=replace(verdict.parallel, folds=(*verdict.folds, any_of(flag))),
        after=(*verdict.after, If(flag, redo, line=verdict.loop.line)),
    )


def _refuse_effects(loop: For) -> None:
    for statement in walk.statements(loop.body):
        if isinstance(statement, Effect) and isinstance(statement.action, Raise):
            raise Serial("it may raise", statement.line, TESTABLE_AHEAD)
        if isinstance(statement, Effect):
            raise Serial("it prints", statement.line, "print after the loop")
    for ordering in walk.orderings(loop.body):
        raise Serial("its iterations sort in one temporary", ordering.line, "make each iteration a row of the call")
    if walk.breaks(loop.body):
        line = next(s.line for s in walk.statements(loop.body) if isinstance(s, Break))
        raise Serial("it may end early", line, TESTABLE_AHEAD)


def _eagerly(body: Body, carried: set[Var], buffers: Mapping[str, Buffer], facts: Facts) -> Body:
    """Turns `v = v or x` into `v |= x`, and `and` likewise, where `x` is safe to evaluate every time."""

    def eager(statement: Stmt) -> Body:
        match statement:
            case Assign(var, Op("and" | "or" as name, (p, q))) if var in carried and var in (p, q):
                if all(facts.contains(buffers[load.buffer].shape, load.index) for load in walk.loads(q)):
                    return (replace(statement, value=op(f"bit{name}", p, q)),)
        return (statement,)

    return walk.rewrite_statements(body, eager)


def _mark_scans(matches: list[Match], flow: Flow, body: Body, cells: dict[Load, Var]) -> None:
    """A fold whose running value anything else needs is a scan, on a level above those whose values it needs."""
    stores = [site for site in flow.sites if isinstance(site.statement, Store)]
    needed = set().union(*map(flow.into, stores), *(match.needs for match in matches))
    for element in cells:
        needed |= flow.of(*element.index)
    for cell in cells.values():
        match = next(match for match in matches if cell in match.fold.state)
        if cell in needed or not fits_bins(match):
            advice = "only add to an element, or keep its minimum or maximum, and read it after the loop"
            raise Serial(f"iterations may meet in an element of {label(cell)}", match.line, advice)
    for match in matches:
        if match.fold.scan or needed & set(match.fold.state):
            match.fold, match.code = match.in_order or (match.fold, match.code)
            match.fold = replace(match.fold, scan=True, level=_level(match, matches, _MOST_LEVELS))
            if walk.read(computing(body, match.fold.state)) & read_back(body):
                advice = "keep the stored value in a variable, and use that"
                raise Serial(f"the running {match.name} reads what its iteration stores", match.line, advice)


def _level(match: Match, matches: list[Match], room: int) -> int:
    below = [other for other in matches if match.needs & set(other.fold.state)]
    if below and room == 1:
        reason = f"the running {match.name} needs the running {below[0].name}, which needs others in turn"
        raise Serial(reason, match.line, "compute one running value in an earlier loop, and keep it in an array")
    return max((_level(other, matches, room - 1) + 1 for other in below), default=0)


def _inexact(matches: list[Match]) -> set[Var]:
    return {var for match in matches if match.fold.inexact for var in match.fold.state}


def _refuse_compensation(matches: list[Match], body: Body) -> None:
    running = _inexact([match for match in matches if match.fold.scan])
    if running and (statement := cancelling(body, running)):
        advice = "use a plain sum in float64, if that is accurate enough"
        raise Serial("it measures its own rounding errors, which regrouping would move", statement.line, advice)


def _refuse_inexact_counts(loop: For, matches: list[Match], flow: Flow) -> None:
    """Two passes over a row might count differently, and so leave gaps or store twice."""
    places = (statement.index for statement in walk.statements(loop.body) if isinstance(statement, Store))
    sources = flow.sources(flow.of(*(index for place in places for index in place)) - _inexact(matches))
    for match in matches:
        if match.fold.inexact and sources & set(match.fold.state):
            advice = "keep the running value in an array, and pick from that in a second loop"
            raise Serial(f"the running {match.name} decides where it stores", match.line, advice)


def _mark_search(matches: list[Match], live: set[Var], body: Body) -> None:
    """A loop that yields nothing but the first iteration to pass a test can stop there."""
    results = [match for match in matches if live & set(match.fold.state)]
    if len(results) == 1 and results[0].finds_first and not walk.written(body):
        results[0].fold = replace(results[0].fold, stops=not results[0].fold.scan)


def _refuse_redo(loop: For, hazardous: list[Match], flow: Flow, has_bins: bool) -> None:
    """A run with wrong running values must be harmless, and must leave what a second run reads."""
    own = {id(site.statement) for match in hazardous if match.speculative for site in match.updates}
    steering = set().union(*(flow.steering(site) for site in flow.sites if id(site.statement) not in own))
    steering |= flow.sources(steering)
    stored: set[Load] = set()
    lost = has_bins
    for access in accesses(loop.body):
        if access.writes and access.certain and not walk.variables(access.element) & walk.assigned(loop.body):
            stored.add(access.element)
        lost |= not access.writes and access.buffer in walk.written(loop.body) and access.element not in stored
    if lost or any(steering & set(match.fold.state) for match in hazardous):
        reason = f"the {hazardous[0].name} may have to be redone, and the loop cannot run twice"
        advice = "store to an array that the loop does not read, at places that do not depend on the running value"
        raise Serial(reason, hazardous[0].line, advice)


def _kind(matches: list[Match]) -> str:
    folds = [match.fold for match in matches]
    if any(fold.stops for fold in folds):
        return "search"
    kinds = {"scan" if fold.scan else "group-by" if fold.bins else "fold" for fold in folds}
    return next((kind for kind in ("scan", "group-by", "fold") if kind in kinds), "map")
