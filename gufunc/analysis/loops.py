"""The verdict on each loop: a map, a fold, a scan or serial, with the reason."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gufunc.analysis.accesses import accesses, by_buffer
from gufunc.analysis.dependence import conflicts
from gufunc.analysis.extremes import as_branches
from gufunc.analysis.flow import Flow, sites
from gufunc.analysis.folds import NEVER, Match, Matcher, Serial, any_of, label
from gufunc.analysis.liveness import Liveness, computing, exposed
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import (
    BOOL,
    INDEX,
    Assign,
    Bins,
    Body,
    Break,
    Buffer,
    Effect,
    Expr,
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
from gufunc.ir.ops import FALSE, const, op


@dataclass(frozen=True)
class Verdict:
    """Unless the loop is serial, `before`, `parallel` and `after` replace it, once `position` is defined."""

    loop: For
    description: str
    line: Line | None = None  # of what keeps it serial
    before: Body = ()
    parallel: For | None = None
    after: Body = ()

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
            try:
                verdicts[loop.counter] = _parallel(loop, set(liveness.after(loop)), buffers, site.facts, strict)
            except Serial as serial:
                verdicts[loop.counter] = Verdict(loop, f"serial: {serial}", serial.line)
    return verdicts


def _parallel(loop: For, live: set[Var], buffers: Mapping[str, Buffer], facts: Facts, strict: bool) -> Verdict:
    _refuse_effects(loop)
    cells = _bin_cells(loop, facts)
    body = walk.redirect(loop.body, lambda element: cells.get(element, element))
    changed = walk.assigned(body)
    carried = exposed(body) & changed | set(cells.values())
    outliving = live & changed
    body = as_branches(_eagerly(body, carried, buffers, facts.inside(loop)), carried | outliving)
    flow, hazard = Flow(body, carried, facts.inside(loop)), Var(f"{loop.counter.name}.redo", BOOL)
    matches = Matcher(flow, buffers, position(loop), hazard).matches(carried, outliving)
    for match in matches:
        if strict and match.regroups_floats:
            raise Serial(f"strict=True keeps the order of the {_name(match)}", match.line)
    _mark_scans(matches, flow, body, cells)
    body = _replaced(body, {key: steps for match in matches for key, steps in match.steps.items()})
    for element, cell in cells.items():
        body = _binned(next(match for match in matches if cell in match.fold.state), element, body, buffers)
    before, folds = [step for match in matches for step in match.setup], [match.fold for match in matches]
    after: Body = ()
    if hazardous := [match for match in matches if match.hazardous]:
        _refuse_redo(loop, hazardous, flow, bool(cells))
        saved = {var: Var(f"{var.name}.{hazard.name}", var.dtype) for var in walk.in_order(carried | outliving)}
        before = [Assign(hazard, FALSE), *(Assign(copy, var) for var, copy in saved.items()), *before]
        folds.append(any_of(hazard))
        after = (If(hazard, (*(Assign(var, copy) for var, copy in saved.items()), loop), line=loop.line),)
    return Verdict(loop, _describe(matches), None, tuple(before), replace(loop, body=body, folds=tuple(folds)), after)


def _refuse_effects(loop: For) -> None:
    for statement in walk.statements(loop.body):
        if isinstance(statement, Effect):
            raise Serial("it may raise" if isinstance(statement.action, Raise) else "it prints", statement.line)
    if walk.breaks(loop.body):
        raise Serial("it may end early", next(s.line for s in walk.statements(loop.body) if isinstance(s, Break)))


def _bin_cells(loop: For, facts: Facts) -> dict[Load, Var]:
    """A variable for each element that iterations share, in the hope that it is one bin of a fold."""
    cells, uses = {}, by_buffer(loop.body)
    for name, store in conflicts(loop, facts).items():
        element = store.element
        indirect = {load.buffer for load in walk.loads(*element.index)} & walk.written(loop.body)
        if indirect or any(use.element != element for use in uses[name]):
            raise Serial(f"iterations may meet in an element of {name.partition('.')[0]!r}", store.line)
        cells[element] = Var(f"{name}.{loop.counter.name}.bin", element.dtype)
    return cells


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
    """A fold whose running value anything else needs is a scan, and must itself need no other running value."""
    stores = [site for site in flow.sites if isinstance(site.statement, Store)]
    needed = set().union(*map(flow.into, stores), *(flow.of(*match.inputs) for match in matches))
    for element, cell in cells.items():
        needed |= flow.of(*element.index)
        match = next(match for match in matches if cell in match.fold.state)
        if cell in needed or not _fits_bins(match):
            raise Serial(f"iterations may meet in an element of {label(cell)}", match.line)
    for match in matches:
        if match.fold.scan or needed & set(match.fold.state):
            match.fold, line = replace(match.fold, scan=True), match.line
            if others := walk.in_order(flow.of(*match.inputs)):
                raise Serial(f"the running {_name(match)} needs the running value of {label(others[0])}", line)
            if walk.read(computing(body, match.fold.state)) & _read_back(body):
                raise Serial(f"the running {_name(match)} reads what its iteration stores", line)


def _fits_bins(match: Match) -> bool:
    """Whether each update reads and writes one bin, and the fold keeps nothing else of the user's."""
    branches = [site.statement for site in match.updates if isinstance(site.statement, If)]
    return all(len(branch.then) == 1 for branch in branches) and not match.hazardous and not match.fold.scan


def _read_back(body: Body) -> set[str]:
    """The buffers that may be loaded after a store in the same iteration."""
    stored, found = set(), set()
    for access in accesses(body):
        if access.writes:
            stored.add(access.buffer)
        elif access.buffer in stored or (access.buffer in walk.written(body) and not access.certain):
            found.add(access.buffer)
    return found


def _refuse_redo(loop: For, hazardous: list[Match], flow: Flow, binned: bool) -> None:
    """A run with wrong running values must be harmless, and must leave what a second run reads."""
    own = {id(site.statement) for match in hazardous if match.fold.kind == "extreme" for site in match.updates}
    steering = set().union(*(flow.steering(site) for site in flow.sites if id(site.statement) not in own))
    stored: set[Load] = set()
    lost = binned
    for access in accesses(loop.body):
        if access.writes and access.certain and not walk.variables(access.element) & walk.assigned(loop.body):
            stored.add(access.element)
        lost |= not access.writes and access.buffer in walk.written(loop.body) and access.element not in stored
    if lost or any(steering & set(match.fold.state) for match in hazardous):
        reason = f"the {_name(hazardous[0])} may have to be redone, and the loop cannot run twice"
        raise Serial(reason, hazardous[0].line)


def _replaced(body: Body, steps: dict[int, Body]) -> Body:
    inside = (steps.get(id(s)) or (walk.with_bodies(s, lambda inner: _replaced(inner, steps)),) for s in body)
    return tuple(statement for part in inside for statement in part)


def _binned(match: Match, element: Load, body: Body, buffers: Mapping[str, Buffer]) -> Body:
    """Puts the state of `match` back into elements."""
    state, counter = match.fold.state, Var(f"{match.fold.state[0].name}.index", INDEX)
    flat: Expr = const(0)
    count: Expr = const(1)
    place: list[Expr] = []
    for index, length in zip(reversed(element.index), reversed(buffers[element.buffer].shape)):
        above = op("idiv", counter, op("max", count, 1))
        flat, count = plus(flat, times(index, count)), times(count, length)
        outermost = len(place) == len(element.index) - 1
        place.insert(0, above if outermost else minus(above, times(op("idiv", above, op("max", length, 1)), length)))
    cells = {var: Load(var.name, (flat,), var.dtype) for var in state}
    storage = (replace(element, index=tuple(place)), NEVER)[: len(state)]
    bins = Bins(tuple(var.name for var in state), count, counter, storage)
    match.fold, match.setup = replace(match.fold, bins=bins), ()

    def store(statement: Stmt) -> Body:
        if isinstance(statement, Assign) and statement.var in cells:
            return (Store(statement.var.name, (flat,), statement.value, line=statement.line),)
        return (statement,)

    return walk.rewrite_statements(walk.substitute_all(body, cells), store)


def _name(match: Match) -> str:
    return f"{match.fold.kind} in {label(match.fold.state[0])}"


def _describe(matches: list[Match]) -> str:
    kinds = {"scan" if match.fold.scan else "group-by" if match.fold.bins else "fold" for match in matches}
    kind = next((kind for kind in ("scan", "group-by", "fold") if kind in kinds), None)
    return f"{kind}: {', '.join(map(_name, matches))}" if kind else "map"
