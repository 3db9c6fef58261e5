"""Rewrites for a loop whose iterations meet in an array: into several loops in which they do not."""

from __future__ import annotations

import itertools
from dataclasses import replace

from gufunc.analysis.accesses import Access, accesses, by_buffer
from gufunc.analysis.dependence import conflicts, meets_at_once, meets_later
from gufunc.analysis.linear import MOST_VARIABLES
from gufunc.analysis.liveness import Liveness
from gufunc.analysis.match import derived
from gufunc.ir import walk
from gufunc.ir.affine import ceil_div, minus, plus, polynomial, times
from gufunc.ir.nodes import Assign, Body, Buffer, Effect, Expr, For, If, Load, Space, Store, While
from gufunc.ir.ops import const, inside, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context, copied, duplicate, named_for, restored, wrapping
from gufunc.transform.memory import put

_MOST_STORES = 8
_SHORTEST_LAG = MOST_VARIABLES + 1  # a shorter one is a recurrence, or leaves lanes too little to do
_LONGEST_LAG = 2**40  # so that the bounds of a strip cannot overflow
_RESULTS = ""  # stands for the variables that outlive the loop, beside the buffers that it writes


def _can_reorder(loop: For) -> bool:
    return not walk.breaks(loop.body) and not any(isinstance(s, Effect) for s in walk.statements(loop.body))


@compiler_pass(Dialect.PREPARED)
def distribute(loop: For, context: Context) -> Body | None:
    """A loop for each group of arrays whose stores depend on each other. Each computes the scalars that it needs."""
    names = sorted(walk.written(loop.body))
    if not _can_reorder(loop) or len(names) > _MOST_STORES or not conflicts(loop, context.facts):
        return None
    groups = _in_dependence_order(_dependences(loop, [*names, _RESULTS], context))
    parts = [(group, part) for group in groups if (part := _slice(loop, group, context))]
    if len(parts) < 2:
        return None
    changed = {statement.var for statement in walk.statements(loop.body) if isinstance(statement, Assign)}
    incoming, results = named_for(loop, "entry", changed), named_for(loop, "result", changed & context.live)
    body = copied(incoming)
    for number, (group, part) in enumerate(parts):
        body += *restored(incoming), *duplicate(part, f"part.{number}"), *(copied(results) if _RESULTS in group else ())
    return *body, *(restored(results) if any(_RESULTS in group for group, _ in parts) else ())


def _slice(loop: For, group: frozenset[str], context: Context) -> Body:
    """The loop with only the stores to `group`, and what leads to them."""
    kept = walk.rewrite_statements((loop,), lambda s: () if isinstance(s, Store) and s.buffer not in group else (s,))
    return Liveness(kept, context.live if _RESULTS in group else ()).body


def _dependences(loop: For, names: list[str], context: Context) -> dict[str, set[str]]:
    """For each name, those whose loops must run before its own."""
    uses = list(accesses(loop.body))
    earlier: dict[str, set[str]] = {name: set() for name in names}
    repeats = any(isinstance(statement, For | While) for statement in walk.statements(loop.body))
    for reader in names:
        needed = set(walk.expressions(_slice(loop, frozenset([reader]), context)))
        loads = [(k, use) for k, use in enumerate(uses) if not use.writes and use.element in needed]
        stores = [(k, use) for k, use in enumerate(uses) if use.writes and use.buffer != reader]
        for (loaded, load), (stored, store) in itertools.product(loads, stores):
            if load.buffer != store.buffer:
                continue
            at_once = meets_at_once(store, load, loop, context.facts)
            if meets_later(store, load, loop, context.facts) or (at_once and (stored < loaded or repeats)):
                earlier[reader].add(store.buffer)
            if meets_later(load, store, loop, context.facts) or (at_once and (loaded < stored or repeats)):
                earlier[store.buffer].add(reader)
    return earlier


def _in_dependence_order(earlier: dict[str, set[str]]) -> list[frozenset[str]]:
    """The strongly connected parts of the graph, each after those that it needs."""
    reach = {name: {name, *before} for name, before in earlier.items()}
    for middle in reach:
        for name in reach:
            if middle in reach[name]:
                reach[name] |= reach[middle]
    groups = {frozenset(other for other in reach[name] if name in reach[other]): len(reach[name]) for name in reach}
    return sorted(groups, key=groups.__getitem__)


@compiler_pass(Dialect.PREPARED)
def load_ahead(loop: For, context: Context) -> Body | None:
    """In `a[i] = a[i + 1] + b[i]` every load wants the old value, so a loop of their own copies those first."""
    if not _can_reorder(loop):
        return None
    uses, copies = by_buffer(loop.body), dict[Expr, Load]()
    fills: Body = ()
    for name in conflicts(loop, context.facts):
        for element in dict.fromkeys(use.element for use in uses[name] if not use.writes):
            if _is_overwritten_later(element, uses[name], loop, context):
                copies[element] = _copy_of(element, len(copies), loop, context)
                fills += (If(inside(context.buffers[name].shape, element.index), (put(copies[element], element),)),)
    if not copies:
        return None
    body = walk.rewrite_expressions(loop.body, lambda value: copies.get(value, value))
    return *duplicate((replace(loop, body=fills),), "ahead"), replace(loop, body=body)


def _is_overwritten_later(element: Load, uses: list[Access], loop: For, context: Context) -> bool:
    """Whether later iterations, and only they, store to what each iteration loads there."""
    if walk.loads(*element.index) or walk.variables(element) & walk.assigned(loop.body):
        return False
    facts, load = context.facts, next(use for use in uses if use.element == element and not use.writes)
    stores = [use for use in uses if use.writes]
    if any(meets_later(store, load, loop, facts) or meets_at_once(store, load, loop, facts) for store in stores):
        return False
    return any(meets_later(load, store, loop, facts) for store in stores)


def _copy_of(element: Load, number: int, loop: For, context: Context) -> Load:
    """A place in new scratch. It goes by the counter if it can, so that the lane which fills it also reads it."""
    name, shape = f"{element.buffer}.{loop.counter.name}.old.{number}", context.buffers[element.buffer].shape
    fitting = [length for length in shape if context.facts.inside(loop).contains((length,), (loop.counter,))]
    context.buffers[name] = Buffer(name, element.dtype, (fitting[0],) if fitting else shape, Space.SCRATCH)
    return Load(name, (loop.counter,) if fitting else element.index, element.dtype)


@compiler_pass(Dialect.PREPARED)
def strip_mine(loop: For, context: Context) -> Body | None:
    """In `b[i] = b[i - d] + a[i]` any `d` adjacent iterations are independent, so they become an inner loop."""
    met = conflicts(loop, context.facts)
    lags = {_lag(use, met[name], loop) for name, uses in by_buffer(loop.body).items() if name in met for use in uses}
    lags.discard(const(0))
    if len(lags) != 1 or (lag := lags.pop()) is None or not _can_reorder(loop):
        return None
    if (polynomial(lag).constant or _SHORTEST_LAG) < _SHORTEST_LAG:
        return None
    strip, within = derived(loop.counter, "strip"), derived(loop.counter, "within")
    first = plus(loop.start, times(strip, lag))
    body = walk.substitute_all(loop.body, {loop.counter: plus(first, within)})
    inner = For(within, const(0), op("min", lag, minus(loop.stop, first)), body, line=loop.line)
    strips = For(strip, const(0), ceil_div(op("max", minus(loop.stop, loop.start), 0), lag), (inner,))
    usable = op("and", op("gt", lag, 0), op("lt", lag, _LONGEST_LAG))
    return (If(usable, (strips,), duplicate((replace(loop, rare=True),), "whole"), line=loop.line),)


def _lag(use: Access, store: Access, loop: For) -> Expr | None:
    """How many iterations before its own the element of `use` is stored, if that is always the same."""
    if len(use.element.index) != 1:
        return None
    stored = polynomial(store.element.index[0])
    slope, gap = stored.slope(loop.counter), stored - use.element.index[0]
    varies = walk.loads(*gap.atoms) or walk.variables(*gap.atoms) & walk.assigned((loop,))
    if varies or slope is None or slope.constant not in (1, -1):
        return None
    return wrapping(gap * slope.constant)
