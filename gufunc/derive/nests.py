"""Turns the backward nests that add into arrays, as that of a matrix product does, into one sum for each element.

The adjoint of a nest adds to the cotangent of everything that the nest read, in an order that suits none of them. Each
such store gets a nest of its own, with its indices outermost, which is the form that schedules tile.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from gufunc.analysis.liveness import Liveness, exposed
from gufunc.derive.cotangents import added_terms, wide
from gufunc.derive.dead import needed
from gufunc.derive.primal import Primal, element, put
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Expr, For, If, Op, Space, Stmt, Store, Var
from gufunc.ir.ops import MATH, cast, const, is_op, op

_COSTLY = (*MATH, "div", "pow")


def gathered(body: Body, primal: Primal) -> Body:
    liveness = Liveness(body)

    def within(part: Body) -> Body:
        result: list[Stmt] = []
        for each in part:
            nests = _split(each, liveness.after(each), primal) if isinstance(each, For) else None
            result += nests or (walk.with_bodies(each, within),)
        return tuple(result)

    return within(body)


def _split(nest: For, live: Collection[Var], primal: Primal) -> Body | None:
    chain = _storing_loops(nest)
    totals = _only_added_to(nest)
    sums = [store for store in _stores(chain[-1]) if store.buffer in totals and _is_reduction(store, chain, primal)]
    if len(chain) < 2 or not sums:
        return None
    own = walk.rewrite_statements((nest,), lambda each: _without_stores(each, but=sums))
    (pruned,) = needed(own, totals, primal.buffers)
    assert isinstance(pruned, For)
    loops = _chain(pruned)
    if not _is_regular(loops) or not (parts := _perfected(loops, primal)):
        return None
    before, innermost = parts
    nests = *before, *(_summing(loops, innermost, store, primal) for store in _stores(loops[-1]))
    rest = walk.rewrite_statements((nest,), lambda each: () if _is_among(each, sums) else (each,))
    rest = needed(rest, {*walk.written(rest), *(var.name for var in live)}, primal.buffers)
    return *(new for code in nests for new in _renamed(code, primal)), *rest


def _storing_loops(loop: For) -> list[For]:
    """`loop`, the last loop in its body that stores, and so on."""
    inner = [each for each in loop.body if isinstance(each, For) and walk.written(each.body)]
    return [loop, *_storing_loops(inner[-1])] if inner else [loop]


def _chain(loop: For) -> list[For]:
    """`loop`, the loop that ends its body, and so on."""
    last = loop.body[-1] if loop.body else None
    return [loop, *_chain(last)] if isinstance(last, For) else [loop]


def _stores(loop: For) -> list[Store]:
    return [each for each in walk.statements(loop.body) if isinstance(each, Store)]


def _is_among(statement: Stmt, stores: Sequence[Store]) -> bool:
    return any(statement is store for store in stores)


def _without_stores(statement: Stmt, but: Sequence[Store]) -> Body:
    return () if isinstance(statement, Store) and not _is_among(statement, but) else (statement,)


def _only_added_to(nest: For) -> set[str]:
    """The buffers that it only adds to. There are none if it may end early, or needs anything that it stores."""
    read, overwritten = set(), set()
    for statement in walk.statements((nest,)):
        if isinstance(statement, Store) and (terms := added_terms(statement)):
            read |= {load.buffer for load in walk.loads(terms, *statement.index)}
        elif isinstance(statement, Assign | Store | If | For):
            read |= {load.buffer for load in walk.loads(*walk.operands(statement))}
            overwritten |= {statement.buffer} if isinstance(statement, Store) else set()
        else:
            return set()
    written = set(walk.written(nest.body))
    return written - overwritten if written.isdisjoint(read) else set()


def _is_regular(loops: Sequence[For]) -> bool:
    """Whether the nest is rectangular, and no iteration at any level leaves a variable to another."""
    bounds = [bound for loop in loops for bound in (loop.start, loop.stop)]
    is_rectangular = not walk.variables(*bounds) & walk.assigned((loops[0],)) and not walk.loads(*bounds)
    return is_rectangular and not any(exposed(loop.body) & walk.assigned(loop.body) for loop in loops)


def _is_reduction(store: Store, loops: Sequence[For], primal: Primal) -> bool:
    """Whether its indices are some of the counters, and in range even in the iterations that skip it."""
    counted: dict[Expr, For] = {loop.counter: loop for loop in loops}
    if len(set(store.index)) < len(store.index) or not set(store.index) < counted.keys():
        return False
    ranges = zip((counted[index] for index in store.index), primal.buffers[store.buffer].shape)
    return all(primal.facts.nonnegative(loop.start) and primal.facts.at_most(loop.stop, n) for loop, n in ranges)


def _cannot_sink(code: Body) -> bool:
    is_costly = any(walk.loops(code)) or any(is_op(part, *_COSTLY) for part in walk.expressions(code))
    return is_costly or bool(walk.written(code))


def _perfected(loops: Sequence[For], primal: Primal) -> tuple[list[Body], Body] | None:
    """The nests that compute costly values ahead, and an innermost body that needs nothing between the loops."""
    before: list[Body] = []
    leading: Body = ()
    for depth, (loop, inner) in enumerate(zip(loops, loops[1:]), 1):
        leading += loop.body[:-1]
        if _cannot_sink(leading):
            shape, index = zip(*((each.stop, each.counter) for each in loops[:depth]))
            if any(each.start != const(0) for each in loops[:depth]) or not _is_modest(shape, primal):
                return None
            passed = walk.in_order(exposed((inner,)) & walk.assigned(leading))
            places = [element(primal.declare(var.name, var.dtype, shape), index) for var in passed]
            before.append(_nested(loops[:depth], (*leading, *map(put, places, passed))))
            leading = tuple(map(put, passed, places))
    return before, (*leading, *loops[-1].body)


def _is_modest(shape: Sequence[Expr], primal: Primal) -> bool:
    """Whether an operand has these dimensions."""
    operands = (buffer for buffer in primal.buffers.values() if buffer.space is Space.OPERAND)
    return any(Counter(shape) <= Counter(buffer.shape) for buffer in operands)


def _summing(loops: Sequence[For], innermost: Body, store: Store, primal: Primal) -> Body:
    place, terms = walk.target(store), added_terms(store)
    assert terms is not None
    total = primal.variable("total", wide(place.dtype))
    if isinstance(terms, Op) and terms.name == "add" and terms.args[0] == const(0, terms.dtype):
        terms = terms.args[1]
    adding = Assign(total, op("add", total, cast(terms, total.dtype)), line=store.line)

    alone = walk.rewrite_statements(innermost, lambda each: (adding,) if each is store else _without_stores(each, ()))
    outer = [loop for counter in store.index for loop in loops if loop.counter == counter]
    inner = _nested([loop for loop in loops if loop.counter not in store.index], alone)
    added = replace(store, value=op("add", place, cast(total, place.dtype)))
    return needed(_nested(outer, (Assign(total, const(0, total.dtype)), *inner, added)), {store.buffer}, primal.buffers)


def _nested(loops: Sequence[For], body: Body) -> Body:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


def _renamed(code: Body, primal: Primal) -> Body:
    return walk.rename(code, {var: primal.variable(var.name, var.dtype) for var in walk.in_order(walk.assigned(code))})
