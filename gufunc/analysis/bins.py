"""Recognises a group-by: a fold whose state is an element that each iteration picks by index."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from gufunc.analysis.accesses import by_buffer
from gufunc.analysis.dependence import conflicts
from gufunc.analysis.folds import NEVER
from gufunc.analysis.match import Additions, Match, Serial
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, times
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import (
    INDEX,
    Assign,
    Bins,
    Body,
    Buffer,
    Expr,
    For,
    If,
    Load,
    Stmt,
    Store,
    Var,
)
from gufunc.ir.ops import const, op

_OWN_ELEMENT = "give each iteration elements of its own, and read from an array that the loop does not write"


def bin_cells(loop: For, facts: Facts) -> dict[Load, Var]:
    """A variable for each element that iterations share, in the hope that it is one bin of a fold."""
    cells, uses = {}, by_buffer(loop.body)
    for name, store in conflicts(loop, facts).items():
        element = store.element
        indirect = {load.buffer for load in walk.loads(*element.index)} & walk.written(loop.body)
        if indirect or any(use.element != element for use in uses[name]):
            raise Serial(f"iterations may meet in an element of {name.partition('.')[0]!r}", store.line, _OWN_ELEMENT)
        cells[element] = Var(f"{name}.{loop.counter.name}.bin", element.dtype)
    return cells


def fits_bins(match: Match) -> bool:
    """Whether each update reads and writes one bin, and the fold keeps nothing else of the user's."""
    branches = [site.statement for site in match.updates if isinstance(site.statement, If)]
    plain = not (match.hazardous or match.multiplies or match.fold.scan)
    return plain and all(len(branch.then) == 1 for branch in branches)


def binned(match: Match, element: Load, body: Body, buffers: Mapping[str, Buffer]) -> Body:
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
    match.fold, match.code = replace(match.fold, bins=bins), Additions()

    def store(statement: Stmt) -> Body:
        if isinstance(statement, Assign) and statement.var in cells:
            return (Store(statement.var.name, (flat,), statement.value, line=statement.line),)
        return (statement,)

    return walk.rewrite_statements(walk.substitute_all(body, cells), store)
