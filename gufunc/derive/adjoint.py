"""Reverse mode: the buffers of cotangents, and their first values."""

from __future__ import annotations

import functools
from dataclasses import replace

from gufunc.analysis.coverage import overwritten
from gufunc.derive.activity import Activity
from gufunc.derive.cotangents import Cotangents, summing
from gufunc.derive.dead import needed
from gufunc.derive.nests import gathered
from gufunc.derive.partials import zero
from gufunc.derive.precedence import Precedence, replace_loads, rewrite_downwards
from gufunc.derive.primal import Formula, Primal, element
from gufunc.derive.sweeps import Sweeper
from gufunc.ir import walk
from gufunc.ir.nodes import Body, Buffer, Op, Space, Stmt, Store
from gufunc.ir.ops import cast
from gufunc.transform.simplify import simplify


def adjoint_code(primal: Primal, activity: Activity, given: dict[str, Buffer], results: dict[str, Buffer]) -> Body:
    """`given` has the cotangents of some outputs and `results` those of some inputs, each by that operand's name."""
    buffers = {}
    first: dict[str, Formula] = {result.name: _zeros(result) for result in results.values()}
    narrowing = []
    for name, buffer in list(primal.buffers.items()):
        if name in activity.names:
            result, dtype = results.get(name), summing(buffer.dtype)
            own = result if result and result.dtype == dtype else primal.declare(f"d_{name}", dtype, buffer.shape)
            buffers[name], first[own.name] = own, _copy(given[name], own) if name in given else _zeros(own)
            if result and result is not own:
                narrowing.append(primal.fill(result, _copy(own, result)))
    forward, backward = Sweeper(primal, activity, Cotangents(primal, activity, buffers), given).whole()
    names = {result.name for result in results.values()}
    body = simplify(needed((*forward, *backward, *narrowing), names, primal.buffers), primal.facts)
    body = needed(_without_dead_stores(_with_first_values(body, first, primal), primal), names, primal.buffers)
    body = _with_first_values(gathered(body, primal), first, primal)
    return _with_fills(body, {name: first[name] for name in first if name in names | walk.read(body)}, primal)


def _zeros(buffer: Buffer) -> Formula:
    return lambda _: zero(buffer.dtype)


def _copy(source: Buffer, target: Buffer) -> Formula:
    return lambda index: cast(element(source, index), target.dtype)


def _with_first_values(body: Body, first: dict[str, Formula], primal: Primal) -> Body:
    """A load that no store can precede has its buffer's first value."""
    precedence = Precedence(body, primal.facts)

    def changed(statement: Stmt) -> Body:
        sites = (site for site in precedence.loads(statement) if site.element.buffer in first)
        early = (site.element for site in sites if not any(precedence.before(site, writes=True)))
        values = {load: first[load.buffer](load.index) for load in early}
        statement = walk.with_operands(statement, functools.partial(replace_loads, places=values))
        match statement:
            case Store(value=Op("add", (nothing, term))) if values and nothing == zero(term.dtype):
                return (replace(statement, value=term),)
        return (statement,)

    return rewrite_downwards(body, changed)


def _without_dead_stores(body: Body, primal: Primal) -> Body:
    precedence = Precedence(body, primal.facts)

    def is_dead(statement: Stmt) -> bool:
        if not isinstance(statement, Store) or primal.buffers[statement.buffer].space is Space.OPERAND:
            return False
        return not any(precedence.after(precedence.store(statement), writes=False))

    return rewrite_downwards(body, lambda statement: () if is_dead(statement) else (statement,))


def _with_fills(body: Body, first: dict[str, Formula], primal: Primal) -> Body:
    """Each buffer that needs its first values gets them as late as it can."""
    whole = overwritten(body, (primal.buffers[name] for name in first), primal.facts)
    pending = {name: formula for name, formula in first.items() if name not in whole}
    result: list[Stmt] = []
    for statement in body:
        for name in sorted(pending.keys() & (walk.read((statement,)) | walk.written((statement,)))):
            result.append(primal.fill(primal.buffers[name], pending.pop(name)))
        result.append(statement)
    return *result, *(primal.fill(primal.buffers[name], formula) for name, formula in pending.items())
