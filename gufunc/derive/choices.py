"""Takes the derivative out of a loop that only chooses a value, as a maximum does.

The loop notes the iteration of its last choice, and the value is computed again after it. So neither mode carries a
derivative through the loop, which stays the fold that it was.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from gufunc.analysis.liveness import exposed
from gufunc.derive.activity import Activity
from gufunc.derive.partials import TAKES_SECOND
from gufunc.derive.primal import Primal
from gufunc.ir import walk
from gufunc.ir.nodes import BOOL, Assign, Body, Expr, For, If, Op, Stmt, Store, Var
from gufunc.ir.ops import FALSE, TRUE, const, op

_LARGEST = 64  # nodes of a value that is computed again


def with_choices_outside(body: Body, primal: Primal, activity: Activity) -> Body:
    result: list[Stmt] = []
    for statement in body:
        after: Body = ()
        for var in walk.in_order(walk.assigned((statement,))) if isinstance(statement, For) else ():
            assert isinstance(statement, For)
            if activity.has(var) and (parts := _moved(statement, var, primal, activity)):
                before, statement, chosen = parts
                result += before
                after += (chosen,)
        result += walk.with_bodies(statement, lambda inner: with_choices_outside(inner, primal, activity)), *after
    return tuple(result)


def _moved(loop: For, var: Var, primal: Primal, activity: Activity) -> tuple[Body, For, If] | None:
    body = walk.rewrite_statements(loop.body, lambda statement: (_as_branch(statement, var),))
    writes = [each for each in walk.statements(body) if isinstance(each, Assign | Store)]
    choices = [each for each in writes if isinstance(each, Assign) and each.var == var]
    alone = Activity(frozenset({var.name}))
    if len(choices) != 1 or any(alone.has(each.value) and activity.changes(each) for each in writes):
        return None
    counters = {loop.counter, *(inner.counter for inner in walk.loops(body))}
    value = _in_counters(choices[0].value, body)
    if value is None or not activity.has(value):
        return None
    candidate, is_chosen = primal.variable(var.name, var.dtype), primal.variable("is_chosen", BOOL)
    noted = {counter: primal.variable("chosen") for counter in walk.in_order(walk.variables(value) & counters)}
    notes = tuple(Assign(copy, counter) for counter, copy in noted.items())
    before = Assign(candidate, var), Assign(is_chosen, FALSE), *(Assign(copy, const(0)) for copy in noted.values())
    notes += (Assign(is_chosen, TRUE),)
    body = walk.rewrite_statements(body, lambda each: (each, *notes) if each is choices[0] else (each,))
    chosen = If(is_chosen, (replace(choices[0], value=walk.substitute(value, noted)),))
    return before, replace(loop, body=walk.rename(body, {var: candidate})), chosen


def _as_branch(statement: Stmt, var: Var) -> Stmt:
    """`v = max(v, x)` and `v = x if p else v` as branches that may assign `x`."""
    match statement:
        case Assign(target, Op(name, (*_, first, second) as arguments)) if target == var and var in (first, second):
            if name in TAKES_SECOND or name == "select":
                takes_second = op("not", arguments[0]) if name == "select" else TAKES_SECOND[name](first, second)
                test, value = (takes_second, second) if first == var else (op("not", takes_second), first)
                return If(test, (replace(statement, value=value),), line=statement.line)
    return statement


def _in_counters(value: Expr, body: Body) -> Expr | None:
    """`value` in terms of the counters and of what `body` leaves alone, if it can be."""
    assignments = [each for each in walk.statements(body) if isinstance(each, Assign)]
    counts, carried = Counter(each.var for each in assignments), exposed(body)
    definitions = {each.var: each.value for each in assignments if counts[each.var] == 1 and each.var not in carried}
    while changing := walk.variables(value) & counts.keys():
        if not changing <= definitions.keys() or sum(1 for _ in walk.subexpressions(value)) > _LARGEST:
            return None
        value = walk.substitute(value, definitions)
    return None if walk.written(body) & {load.buffer for load in walk.loads(value)} else value
