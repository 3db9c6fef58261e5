"""Forwards a stored value to the loads of the same iteration, as in `out[i] = f(x[i]); total += out[i]`."""

from __future__ import annotations

from dataclasses import replace

from gufunc.analysis.accesses import accesses
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Expr, For, If, Load, Stmt, Store, Var
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context


@compiler_pass(Dialect.PREPARED)
def forward_stores(loop: For, context: Context) -> Body | None:
    stored = (walk.target(statement) for statement in walk.statements(loop.body) if isinstance(statement, Store))
    loaded = set(walk.expressions(loop.body))
    elements = [element for element in dict.fromkeys(stored) if element in loaded and not walk.loads(*element.index)]
    holders = {e: Var(f"{e.buffer}.{loop.counter.name}.stored.{k}", e.dtype) for k, e in enumerate(elements)}
    body = _forwarded(loop.body, holders, set())
    return (replace(loop, body=body),) if len(list(accesses(body))) < len(list(accesses(loop.body))) else None


def _forwarded(body: Body, holders: dict[Load, Var], held: set[Load]) -> Body:
    """`held` has the elements that equal their holders, and is left as it is after `body`."""
    result: list[Stmt] = []
    for statement in body:
        if not isinstance(statement, Assign | Store | If):
            _forget(held, statement)
        current: dict[Expr, Expr] = {element: holders[element] for element in held}
        if isinstance(statement, If):
            other = set(held)
            arms = _forwarded(statement.then, holders, held), _forwarded(statement.orelse, holders, other)
            test = walk.rewrite(statement.test, lambda value: current.get(value, value))
            result.append(If(test, *arms, line=statement.line))
            held &= other
            continue
        (statement,) = walk.rewrite_expressions((statement,), lambda value: current.get(value, value))
        _forget(held, statement)
        if isinstance(statement, Store) and (holder := holders.get(walk.target(statement))):
            result += Assign(holder, statement.value, line=statement.line), replace(statement, value=holder)
            held.add(walk.target(statement))
        else:
            result.append(statement)
    return tuple(result)


def _forget(held: set[Load], statement: Stmt) -> None:
    stored, changed = walk.written((statement,)), walk.assigned((statement,))
    held -= {element for element in held if element.buffer in stored or walk.variables(element) & changed}
