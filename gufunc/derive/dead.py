"""Drops the code that leads to no result and no error, stores to scratch included."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from gufunc.analysis.liveness import Liveness
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Break, Buffer, Effect, Expr, For, If, Load, Stmt, Var, While
from gufunc.ir.rooms import asked_room, room

_ERRORS = "."  # no variable or buffer has this name


def needed(body: Body, results: Collection[str], buffers: Mapping[str, Buffer]) -> Body:
    """What leads to these buffers or variables, or may raise."""
    live = [var for var in walk.assigned(body) if var.name in results]
    while True:
        sources: dict[str, set[str]] = defaultdict(set)
        for name, buffer in buffers.items():
            sources[name] |= _names(buffer.shape)  # a room is tested only if an array has it
        _link(body, set(), sources)
        wanted, pending = set(), [_ERRORS, *results]
        while pending:
            if (name := pending.pop()) not in wanted:
                wanted.add(name)
                pending += sources[name]
        kept = Liveness(_kept(body, wanted), live).body
        if sum(1 for _ in walk.statements(kept)) == sum(1 for _ in walk.statements(body)):
            return kept
        body = kept


def _link(body: Body, control: set[str], sources: dict[str, set[str]]) -> None:
    for statement in body:
        read = control | _names(walk.operands(statement))
        if isinstance(statement, For | While):
            read |= _deciding_breaks(statement.body)
        for inner in walk.bodies(statement):
            _link(inner, read, sources)
        for target in _targets(statement):
            sources[target] |= read | walk.read((statement,))


def _deciding_breaks(body: Body) -> set[str]:
    branches = [each for each in body if isinstance(each, If) and walk.breaks((each,))]
    return set().union(*(_names((each.test,)) | _deciding_breaks(each.then + each.orelse) for each in branches))


def _targets(statement: Stmt) -> Collection[str]:
    if isinstance(statement, Effect):
        return (_ERRORS if (number := asked_room(statement)) is None else room(number).name,)
    if isinstance(statement, Assign):
        return (statement.var.name,)
    return () if walk.bodies(statement) else walk.written((statement,))


def _kept(body: Body, wanted: set[str]) -> Body:
    kept: list[Stmt] = []
    for statement in body:
        if isinstance(statement, For | While):
            inner = _kept(statement.body, wanted)
            if not all(isinstance(each, If | Break) for each in walk.statements(inner)):
                kept.append(replace(statement, body=inner))
        elif isinstance(statement, If | Break) or not wanted.isdisjoint(_targets(statement)):
            statement = walk.with_bodies(statement, lambda arm: _kept(arm, wanted))
            kept += (statement,) if not isinstance(statement, If) or statement.then or statement.orelse else ()
    return tuple(kept)


def _names(values: Iterable[Expr]) -> set[str]:
    parts = (part for value in values for part in walk.subexpressions(value))
    return {part.name if isinstance(part, Var) else part.buffer for part in parts if isinstance(part, Var | Load)}
