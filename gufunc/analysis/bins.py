"""Recognises a group-by: a fold whose state is an element that each iteration picks by index."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gufunc.analysis.accesses import accesses, by_buffer
from gufunc.analysis.algebra import neutral
from gufunc.analysis.dependence import conflicts
from gufunc.analysis.extremes import conjuncts
from gufunc.analysis.folds import NEVER
from gufunc.analysis.match import Additions, Match, Serial
from gufunc.ir import walk
from gufunc.ir.affine import minus, plus, polynomial, times
from gufunc.ir.evaluate import evaluate
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import (
    INDEX,
    Assign,
    Atomic,
    Bins,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    If,
    Load,
    Op,
    Stmt,
    Store,
    Var,
    While,
)
from gufunc.ir.ops import ATOMIC, all_of, cast, const, is_op, op

_OWN_ELEMENT = "give each iteration elements of its own, and read from an array that the loop does not write"
_ONE_OPERATION = "update all its elements in one way: add to them, or keep their minimum, or their maximum"
_LARGEST_STEP = 256  # of a count in floats, so that no row can overflow 64 bits
_INT32, _UINT32 = np.dtype(np.int32), np.dtype(np.uint32)


def bin_cells(loop: For, facts: Facts) -> dict[Load, Var]:
    """A variable for each element that iterations share, in the hope that it is one bin of a fold."""
    cells, uses = {}, by_buffer(loop.body)
    computed = {statement.var for statement in walk.statements(loop.body) if isinstance(statement, Assign)}
    for name, store in conflicts(loop, facts).items():
        elements = list(dict.fromkeys(use.element for use in uses[name]))
        indices = [index for element in elements for index in element.index]
        indirect = {load.buffer for load in walk.loads(*indices)} & walk.written(loop.body)
        by_data = walk.loads(*indices) or walk.variables(*indices) & computed
        if indirect or (len(elements) > 1 and not by_data):  # neighbours, as in a stencil, are no bins
            raise Serial(f"iterations may meet in an element of {name.partition('.')[0]!r}", store.line, _OWN_ELEMENT)
        for number, element in enumerate(elements):
            cells[element] = Var(f"{name}.{loop.counter.name}.bin{number or ''}", element.dtype)
    return cells


def fits_bins(match: Match) -> bool:
    """Whether each update reads and writes one bin, and the fold keeps nothing else of the user's."""
    branches = [site.statement for site in match.updates if isinstance(site.statement, If)]
    plain = not (match.hazardous or match.multiplies or match.fold.scan)
    return plain and all(len(branch.then) == 1 for branch in branches)


def binned(
    loop: For, matches: list[Match], cells: Mapping[Load, Var], buffers: Mapping[str, Buffer], facts: Facts
) -> tuple[Body, list[Match]]:
    """The loop's body with `cells` put back into elements, and its matches with one for all the cells of a buffer."""
    for name in dict.fromkeys(element.buffer for element in cells):
        own = {e: next(m for m in matches if cell in m.fold.state) for e, cell in cells.items() if e.buffer == name}
        first, *rest = own.values()
        operation, flag = _operation(first), _flag(first)
        if any(operation is None or (_operation(other), _flag(other)) != (operation, flag) for other in rest):
            raise Serial(f"iterations may meet in an element of {name.partition('.')[0]!r}", first.line, _ONE_OPERATION)
        bins, places = _layout(list(own), first.fold.state, buffers[name], loop, facts)
        targets = {
            var: Load(to, (places[element],), var.dtype)
            for element, match in own.items()
            for var, to in zip(match.fold.state, bins.buffers)
        }
        dtype = buffers[name].dtype
        if operation and operation in ATOMIC and (body := _as_atomics(loop.body, targets, operation)):
            word = _word(replace(loop, body=body), bins, operation, facts)
            takes_atomics = dtype.kind in "iu" and dtype.itemsize >= 4 and flag is None
            bins = replace(bins, atomic=operation, word=word, atomic_storage=takes_atomics)
            loop = replace(loop, body=_in_words(body, bins))
        else:
            loop = replace(loop, body=_as_stores(loop.body, targets))
        first.fold, first.code = replace(first.fold, bins=bins), Additions()
        matches = [match for match in matches if not any(match is other for other in rest)]
    return loop.body, matches


def _operation(match: Match) -> str | None:
    """The operation by which the terms of a fold are joined, if their order does not matter."""
    fold = match.fold
    if flag := _flag(match):
        return "max" if flag.value > 0 else "min"  # whose neutral element differs from the flag's value
    match fold.combine:
        case (Assign(_, Op(name, args)),) if args == (*fold.state, *fold.other):
            return name
        case (If(test),) if match.kind == "extreme" and len(fold.state) == 1:
            takes_larger = evaluate(test, {fold.other[0].name: 1, fold.state[0].name: 0})
            return "max" if takes_larger else "min"
    return None


def _flag(match: Match) -> Const | None:
    """The one value that a flag is ever given."""
    match match.kind, match.fold.combine:
        case "flag", (If(_, (Assign(_, Const() as value),)),):
            return value
    return None


def _layout(
    elements: list[Load], state: tuple[Var, ...], buffer: Buffer, loop: For, facts: Facts
) -> tuple[Bins, dict[Load, Expr]]:
    """The bins, and the number of each element among them. They span only the dimensions that the loop moves along."""
    counter, changing = Var(f"{state[0].name}.index", INDEX), walk.assigned((loop,))
    place = list(elements[0].index)

    def is_fixed(axis: int) -> bool:
        index = place[axis]
        steady = not walk.loads(index) and not walk.variables(index) & changing
        same = all(element.index[axis] == index for element in elements)
        return steady and same and facts.contains((buffer.shape[axis],), (index,))

    axes = [axis for axis in range(len(place)) if not is_fixed(axis)]
    numbers: dict[Load, Expr] = dict.fromkeys(elements, const(0))
    count: Expr = const(1)
    for axis in reversed(axes):
        length, above = buffer.shape[axis], op("idiv", counter, op("max", count, 1))
        place[axis] = above if axis == axes[0] else minus(above, times(op("idiv", above, op("max", length, 1)), length))
        numbers = {element: plus(number, times(element.index[axis], count)) for element, number in numbers.items()}
        count = times(count, length)
    storage = (replace(elements[0], index=tuple(place)), NEVER)[: len(state)]
    return Bins(tuple(var.name for var in state), count, counter, storage), numbers


def _as_stores(body: Body, targets: Mapping[Var, Load]) -> Body:
    def store(statement: Stmt) -> Body:
        if isinstance(statement, Assign) and (target := targets.get(statement.var)):
            return (Store(target.buffer, target.index, statement.value, line=statement.line),)
        return (statement,)

    return walk.rewrite_statements(walk.substitute_all(body, targets), store)


def _as_atomics(body: Body, targets: Mapping[Var, Load], operation: str) -> Body | None:
    """None unless every term is an integer.

    An atomic does its own reading: a sum loses its state, and the test of an extreme its comparison.
    """

    def update(statement: Stmt) -> Body:
        match statement:
            case Assign(cell, value) if target := targets.get(cell):
                term = _as_count(walk.substitute(value, {cell: neutral(operation, cell.dtype)}), operation)
                return (Atomic(target.buffer, target.index, term, operation, line=statement.line),)
            case If(test) if walk.variables(test) & targets.keys():
                guards = (part for part in conjuncts(test) if not walk.variables(part) & targets.keys())
                return (replace(statement, test=all_of(*guards)),)
        return (statement,)

    body = walk.rewrite_statements(body, update)
    return body if all(s.value.dtype.kind in "biu" for s in walk.statements(body) if isinstance(s, Atomic)) else None


def _as_count(term: Expr, operation: str) -> Expr:
    """Floats that only count, as in `out[k] += 1`, are counted in integers, and the count is added at the end."""
    constant = all(isinstance(part, Const) or is_op(part, "add", "cast") for part in walk.subexpressions(term))
    if term.dtype.kind == "f" and operation == "add" and constant:
        step = float(evaluate(term))
        return const(int(step)) if step.is_integer() and 1 <= step <= _LARGEST_STEP else term
    return term


def _in_words(body: Body, bins: Bins) -> Body:
    def converted(statement: Stmt) -> Body:
        if isinstance(statement, Atomic) and statement.buffer in bins.buffers:
            return (replace(statement, value=cast(statement.value, bins.word)),)
        return (statement,)

    return walk.rewrite_statements(body, converted)


def _word(loop: For, bins: Bins, operation: str, facts: Facts) -> np.dtype:
    """Shared memory has atomics for 32 bits, and slower ones for 64. Most counts of 64 bits need only 32."""
    terms = [s.value for s in walk.statements(loop.body) if isinstance(s, Atomic) and s.buffer in bins.buffers]
    dtype = terms[0].dtype
    if dtype.itemsize <= 4:
        return _INT32 if dtype.kind == "i" else _UINT32
    unbounded = tuple(statement for statement in walk.statements(loop.body) if isinstance(statement, While))
    if operation != "add" or walk.written(unbounded) & set(bins.buffers):
        return dtype
    most_runs = np.iinfo(_INT32).max / max(1, sum(map(_magnitude, terms)))
    for access in accesses((loop,)):
        if access.buffer in bins.buffers:
            runs, known = polynomial(1), facts
            for around in access.loops:
                runs, known = runs * minus(around.stop, around.start), known.inside(around)
            if not known.at_most(runs, int(most_runs)):
                return dtype
    return _INT32


def _magnitude(term: Expr) -> float:
    """What the absolute value of an integer never exceeds."""
    match term:
        case Const(value):
            return abs(value)
        case _ if term.dtype.itemsize <= 2:
            return 1 if term.dtype.kind == "b" else 2 ** (8 * term.dtype.itemsize)
        case Op("cast", (source,)) if np.can_cast(source.dtype, term.dtype):
            return _magnitude(source)
        case Op("add" | "sub", parts) if term.dtype.itemsize == 8:
            return sum(map(_magnitude, parts))
        case Op("select", (_, *parts)):
            return max(map(_magnitude, parts))
    return math.inf
