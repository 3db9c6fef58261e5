"""Rewrites for a branch that shuts itself off: its test reads a variable that only the branch changes.

Once it is shut, whether it would have been taken makes no difference. So that is asked in every iteration, without the
variable and with guarded loads, and a scan of the answers tells each iteration whether the branch is still open.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gufunc.analysis.evolution import values_after
from gufunc.analysis.extremes import conjuncts
from gufunc.analysis.liveness import computing, exposed
from gufunc.analysis.match import derived
from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.nodes import BOOL, INDEX, Assign, Body, Expr, For, If, Op, Stmt, Var
from gufunc.ir.ops import TRUE, all_of, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context, carried, duplicate

_HIGHEST_START = 2**62  # so that a count which runs on past its limit cannot wrap around


class _Gate(NamedTuple):
    branch: If
    update: Assign  # the only one of its variable, which stands directly in the branch
    is_open: Expr  # the part of the test that reads the variable, and nothing else that the loop changes
    others: list[Expr]  # the rest of the test, in order


@compiler_pass(Dialect.PREPARED)
def count_past_limit(loop: For, context: Context) -> Body | None:
    """In `if test and n < limit: out[n] = x; n += 1`, lets `n` count on, and clamps it after the loop."""
    body, tops = _with_joined_tests(loop.body), dict[Var, Expr]()
    for gate in _gates(loop, body):
        count, limit = gate.update.var, _limit(gate)
        if limit is None or count in walk.expressions(_replaced(body, gate.branch, ())):
            continue
        at = gate.branch.then.index(gate.update)
        work = *gate.branch.then[:at], *walk.substitute_all(gate.branch.then[at + 1 :], {count: gate.update.value})
        counted = replace(gate.branch, test=gate.is_open, then=work), gate.update
        wanted = walk.rewrite(all_of(*gate.others), context.guarded)
        new = _replaced(body, gate.branch, (replace(gate.branch, test=wanted, then=counted),))
        if new != body and _follows_from_inputs(count, new):
            body, tops[count] = new, op("max", count, limit)
    if not tops:
        return None
    kept = {count: derived(count, f"{loop.counter.name}.top") for count in tops}
    fast = (
        *(Assign(kept[count], top) for count, top in tops.items()),
        *duplicate((replace(loop, body=body),), "unlimited"),
        *(Assign(count, op("min", count, top)) for count, top in kept.items()),
    )
    modest = all_of(*(op("lt", count, _HIGHEST_START) for count in tops))
    return (If(modest, fast, (replace(loop, rare=True),), line=loop.line),)


def _limit(gate: _Gate) -> Expr | None:
    """If the variable counts by one while it is below a limit."""
    count = gate.update.var
    if count.dtype != INDEX or (polynomial(gate.update.value) - count).constant != 1:
        return None
    match gate.is_open:
        case Op("lt", (low, high)) | Op("gt", (high, low)) if low == count and high.dtype == INDEX:
            return None if count in walk.variables(high) else high
    return None


@compiler_pass(Dialect.PREPARED)
def flag_first(loop: For, context: Context) -> Body | None:
    """In `if test and k < 0: k = i`, a flag that never reads `k` takes over its test."""
    body, before = _with_joined_tests(loop.body), list[Stmt]()
    for gate in _gates(loop, body):
        var, line = gate.update.var, gate.branch.line
        value = values_after(gate.branch.then, walk.written(body))[var]
        if value is None or var in walk.variables(value):
            continue
        shut, shuts = (Var(f"{var.name}.{loop.counter.name}.{role}", BOOL) for role in ("shut", "shuts"))
        shutting = all_of(*gate.others, op("not", walk.substitute(gate.is_open, {var: value})))
        steps = (
            Assign(shuts, walk.rewrite(shutting, context.guarded), line=line),
            replace(gate.branch, test=all_of(op("not", shut), *gate.others)),
            If(shuts, (Assign(shut, TRUE, line=line),), line=line),
        )
        new = _replaced(body, gate.branch, steps)
        if new != body and _follows_from_inputs(shut, new):
            body = new
            before.append(Assign(shut, op("not", gate.is_open)))
    return (*before, replace(loop, body=body)) if before else None


def _gates(loop: For, body: Body) -> Iterator[_Gate]:
    if walk.breaks(body):
        return
    changing, statements = walk.assigned((loop,)), list(walk.statements(body))
    for var in walk.in_order(carried(loop) - {inner.counter for inner in walk.loops(body)}):
        updates = [each for each in statements if isinstance(each, Assign) and each.var == var]
        if len(updates) != 1:
            continue
        for branch in statements:
            if isinstance(branch, If) and not branch.orelse and updates[0] in branch.then:
                parts = conjuncts(branch.test)
                own = [part for part in parts if var in walk.variables(part)]
                if walk.variables(*own) & changing == {var} and not walk.loads(*own):
                    yield _Gate(branch, updates[0], all_of(*own), [part for part in parts if part not in own])


def _follows_from_inputs(var: Var, body: Body) -> bool:
    """Or else from running values, which regrouping may round differently in each pass over the row."""
    needed = computing(body, [var])
    return exposed(needed) & walk.assigned(body) <= {var} and not walk.read(needed) & walk.written(body)


def _with_joined_tests(body: Body) -> Body:
    def joined(statement: Stmt) -> Body:
        match statement:
            case If(outer, (If(inner, then, ()),), ()):
                return (replace(statement, test=op("and", outer, inner), then=then),)
        return (statement,)

    return walk.rewrite_statements(body, joined)


def _replaced(body: Body, old: Stmt, new: Body) -> Body:
    return walk.rewrite_statements(body, lambda statement: new if statement == old else (statement,))
