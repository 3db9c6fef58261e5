"""Ends a launch at each chosen loop, so that many teams can share it. Live values cross in the workspace."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from gufunc.analysis.liveness import Liveness, computing
from gufunc.ir import walk
from gufunc.ir.affine import ceil_div, minus, plus, times
from gufunc.ir.nodes import (
    BOOL,
    INDEX,
    Assign,
    Body,
    Effect,
    Expr,
    Fold,
    For,
    If,
    Load,
    Ordering,
    Space,
    Stmt,
    Store,
    Var,
    While,
)
from gufunc.ir.ops import TRUE, all_of, const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.bins import bin_seeds, into_bin
from gufunc.transform.memory import WARP, Memory, assign, put
from gufunc.transform.partial import by_level
from gufunc.transform.streams import origin

CHUNK, CHUNKS = Var("chunk.index", INDEX), Var("chunk.count", INDEX)
_HEAD_GRAINS = 4  # a round or two of loads


@dataclass(frozen=True)
class Phase:
    """What one launch does for a row. A wide phase runs `pieces` times for each row, and passes on no variable."""

    body: Body
    pieces: Expr | None = None
    lanes: int | None = None  # set where `body` is already written for a team of this size
    doubling: Expr | None = None  # as a `Launch` has it


def outside_loops(body: Body) -> list[For]:
    """The loops that stand in no other."""
    return [statement for statement in _outside(body) if isinstance(statement, For)]


def outside_orderings(body: Body) -> list[Ordering]:
    """The sorts and selections that stand in no loop."""
    return [statement for statement in _outside(body) if isinstance(statement, Ordering)]


def _outside(body: Body) -> Iterator[For | Ordering]:
    for statement in body:
        if isinstance(statement, For | Ordering):
            yield statement
        elif isinstance(statement, If):
            yield from _outside(statement.then + statement.orelse)


def lifted(body: Body, loops: Collection[Stmt], memory: Memory, guard: Expr = TRUE) -> list[tuple[Expr, Stmt]]:
    """`body` as guarded statements, with each of `loops` at the top level: a branch around one becomes a flag."""
    result: list[tuple[Expr, Stmt]] = []
    for statement in body:
        if isinstance(statement, If) and any(each in loops for each in _outside((statement,))):
            then, orelse = memory.fresh("taken", BOOL), memory.fresh("passed", BOOL)
            flags = Assign(then, all_of(guard, statement.test)), Assign(orelse, all_of(guard, op("not", then)))
            result += [(TRUE, flag) for flag in flags]
            result += lifted(statement.then, loops, memory, then) + lifted(statement.orelse, loops, memory, orelse)
        else:
            result.append((guard, statement))
    return result


def guarded(guard: Expr, body: Body) -> Body:
    return body if guard == TRUE else (If(guard, body),)


@compiler_pass(Dialect.SCHEDULED)
def cut(
    body: Body,
    loops: Collection[For],
    widen: Callable[[For], list[Phase]],
    memory: Memory,
    orderings: Mapping[Stmt, list[Phase]] | None = None,
) -> list[Phase]:
    """`orderings` gives the phases of the sorts and selections that end a launch too."""
    phases, given = [Phase(())], orderings or {}
    for guard, statement in lifted(body, [*loops, *given], memory):
        own = given.get(statement) if isinstance(statement, Ordering) else None
        for phase in (
            widen(statement) if isinstance(statement, For) and statement in loops else own or [Phase((statement,))]
        ):
            phase = replace(phase, body=guarded(guard, phase.body))
            if phase.pieces is None and phases[-1].pieces is None:
                phase = Phase(phases.pop().body + phase.body)
            phases.append(phase)
    opening: Body = ()
    if _repeatable(phases[0].body, walk.written(body)):
        opening = phases.pop(0).body
    return _connected(phases, opening, memory)


def _repeatable(body: Body, stored: set[str]) -> bool:
    """Whether every launch can run `body` for itself, which saves one."""
    costly = any(isinstance(statement, Store | Effect | For | While) for statement in walk.statements(body))
    costly |= bool(walk.orderings(body))
    return not costly and not walk.read(body) & stored


def _connected(phases: list[Phase], opening: Body, memory: Memory) -> list[Phase]:
    cells: dict[Var, Load] = {}

    def cell(var: Var) -> Load:
        if var not in cells:
            cells[var] = memory.element(memory.allocate(var.name, var.dtype, Space.SCRATCH))
        return cells[var]

    needed: set[Var] = set()
    result = []
    for number, phase in reversed(list(enumerate(phases))):
        saved = walk.in_order(walk.assigned(phase.body) & needed) if phase.pieces is None else []
        liveness = Liveness((*phase.body, *(put(cell(var), var) for var in saved)))
        earlier = set().union(*(walk.assigned(other.body) for other in phases[:number] if other.pieces is None))
        restored = walk.in_order(liveness.before & earlier)
        needed.update(restored)
        if liveness.body:
            result.append(replace(phase, body=(*opening, *assign(restored, map(cell, restored)), *liveness.body)))
    return result[::-1]


@compiler_pass(Dialect.SCHEDULED)
def in_chunks(loop: For, grain: int, memory: Memory) -> list[Phase]:
    """Cuts at multiples of `grain`. One team searches the head of a row first, so that an early hit stays cheap."""
    hits = [fold.state[0] for fold in loop.folds or () if fold.stops]
    if not hits:
        return _in_chunks(loop, grain, memory)
    middle = plus(origin(loop.start, memory.facts), _HEAD_GRAINS * max(grain, WARP))
    unfound, missed = memory.fresh("unfound"), memory.fresh("missed", BOOL)
    head = replace(loop, stop=op("min", loop.stop, middle))
    first = Phase((Assign(unfound, hits[0]), head, Assign(missed, op("eq", hits[0], unfound))))
    rest = _in_chunks(replace(loop, start=middle), grain, memory)
    return [first, *(replace(phase, body=guarded(missed, phase.body)) for phase in rest)]


def _in_chunks(loop: For, grain: int, memory: Memory) -> list[Phase]:
    """Each level of scans first finds what each chunk adds, and so where each starts."""
    folds = loop.folds or ()
    bounds, piece = chunk_of(loop, grain, memory)
    phases: list[Phase] = []
    starts: Body = ()
    scans: tuple[Fold, ...] = ()
    for level in map(tuple, by_level([fold for fold in folds if fold.scan])):
        totals, prefixes = _Partials(level, memory), _Partials(level, memory)
        scans += level
        adding = replace(piece, body=computing(loop.body, [var for fold in scans for var in fold.state]), folds=scans)
        limits = (statement for fold in level for statement in fold.limit)
        phases.append(Phase((*bounds, *starts, *totals.seed(), adding, *limits, *totals.save(CHUNK)), CHUNKS))
        phases.append(Phase(totals.merge(prefixes)))
        starts += assign(prefixes.state, prefixes.cells(CHUNK))
    plain = _Partials(tuple(fold for fold in folds if not fold.scan and not fold.bins), memory)
    clear, gathers = plain.seed(), list[Phase]()
    for fold in folds:
        if fold.bins and not fold.bins.atomic_storage:
            own, fill, gather = _chunk_bins(fold, memory)
            piece = replace(piece, folds=tuple(own if other is fold else other for other in piece.folds or ()))
            clear, gathers = (*clear, fill), [*gathers, gather]
    return [
        *phases,
        Phase((*bounds, *starts, *clear, piece, *plain.save(CHUNK)), CHUNKS),
        *gathers,
        Phase(plain.merge()),
    ]


def in_bands(loop: For, memory: Memory) -> list[Phase]:
    """The same for a loop whose inner loops a team shares: it takes the iterations of its chunk in turn."""

    def in_turn(statement: Stmt) -> Body:
        own = isinstance(statement, For) and statement.counter == loop.counter
        return (replace(statement, folds=None) if isinstance(statement, For) and own else statement,)

    return [replace(phase, body=walk.rewrite_statements(phase.body, in_turn)) for phase in in_chunks(loop, 1, memory)]


def chunk_of(loop: For, grain: int, memory: Memory, chunks: Expr = CHUNKS) -> tuple[Body, For]:
    """Code that finds the bounds of the chunk in hand, and the loop over it."""
    first = origin(loop.start, memory.facts)
    share, begin = memory.fresh("share"), memory.fresh("begin")
    memory.facts = memory.facts.given(share, 0, multiple=grain)
    memory.facts = memory.facts.given(begin, 0, multiple=grain)
    length = op("max", minus(loop.stop, first), 0)
    bounds = Assign(share, times(ceil_div(length, times(chunks, grain)), grain)), Assign(begin, times(CHUNK, share))
    start = plus(first, begin) if first == loop.start else op("max", loop.start, plus(first, begin))
    return bounds, replace(loop, start=start, stop=op("min", loop.stop, plus(first, begin, share)))


class _Partials:
    """The state of some folds, once for each chunk."""

    def __init__(self, folds: tuple[Fold, ...], memory: Memory, *bins: Expr) -> None:
        self.folds, self.memory = folds, memory
        self.state = [var for fold in folds for var in fold.state]
        self.names = [memory.allocate(var.name, var.dtype, Space.SCRATCH, *bins, CHUNKS) for var in self.state]

    def cells(self, *index: Expr) -> list[Load]:
        return [Load(name, index, var.dtype) for name, var in zip(self.names, self.state)]

    def seed(self) -> Body:
        return assign(self.state, [value for fold in self.folds for value in fold.seed])

    def save(self, *index: Expr) -> Body:
        return tuple(map(put, self.cells(*index), self.state))

    def merge(self, prefixes: _Partials | None = None, *bins: Expr) -> Body:
        chunk = self.memory.fresh("chunk")
        others = assign([var for fold in self.folds for var in fold.other], self.cells(*bins, chunk))
        body = *others, *(prefixes.save(chunk) if prefixes else ()), *(s for fold in self.folds for s in fold.combine)
        return (For(chunk, const(0), CHUNKS, body, folds=self.folds),) if self.folds else ()


def _chunk_bins(fold: Fold, memory: Memory) -> tuple[Fold, For, Phase]:
    """The fold on one chunk's own bins, the loop that clears those, and a phase that merges each bin."""
    bins = fold.bins
    assert bins
    partials = _Partials((replace(fold, bins=None),), memory, bins.count)
    storage = tuple(partials.cells(bins.counter, CHUNK))
    fill = For(bins.counter, const(0), bins.count, tuple(map(put, storage, bin_seeds(fold, bins))), folds=())
    merge = Assign(bins.counter, CHUNK), *into_bin(fold, bins, partials.merge(None, bins.counter))
    gather = Phase((If(op("lt", CHUNK, bins.count), merge),), op("max", bins.count, 1))
    return replace(fold, bins=replace(bins, storage=storage)), fill, gather
