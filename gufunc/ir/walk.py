"""Visits and rewrites of expressions and statements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from gufunc.ir.nodes import (
    Assign,
    Barrier,
    Block,
    Body,
    Break,
    Call,
    Copy,
    Effect,
    Expr,
    For,
    If,
    Load,
    Op,
    Ordering,
    Select,
    Sort,
    Stmt,
    Store,
    Transpose,
    Var,
    While,
)


def subexpressions(value: Expr) -> Iterator[Expr]:
    """`value` and everything in it."""
    pending = [value]
    while pending:
        yield (value := pending.pop())
        if isinstance(value, Op):
            pending += reversed(value.args)
        elif isinstance(value, Load):
            pending += reversed(value.index)


def operands(statement: Stmt) -> tuple[Expr, ...]:
    """The expressions of a statement itself, without those of its bodies."""
    match statement:
        case Assign():
            return (statement.value,)
        case Store():
            return (*statement.index, statement.value)
        case If():
            return (statement.test,)
        case For():
            return statement.start, statement.stop, statement.step
        case Effect():
            return statement.args
        case Transpose():
            return (*statement.to, *statement.at, statement.to_pitch, statement.at_pitch)
        case Copy():
            return (*statement.to, *statement.at)
        case Barrier() if statement.mask is not None:
            return (statement.mask,)
        case Sort():
            return (statement.count,)
        case Select():
            return statement.count, statement.rank
    return ()


def bodies(statement: Stmt) -> tuple[Body, ...]:
    if isinstance(statement, If):
        return statement.then, statement.orelse
    return (statement.body,) if isinstance(statement, For | While | Block) else ()


def statements(body: Body) -> Iterator[Stmt]:
    """Every statement at any depth, in the order of the source."""
    pending = list(reversed(body))
    while pending:
        yield (statement := pending.pop())
        for inner in reversed(bodies(statement)):
            pending += reversed(inner)


def expressions(body: Body) -> Iterator[Expr]:
    """Every expression and subexpression at any depth."""
    for statement in statements(body):
        for value in operands(statement):
            yield from subexpressions(value)


def loops(body: Body) -> Iterator[For]:
    return (statement for statement in statements(body) if isinstance(statement, For))


def orderings(body: Body) -> list[Ordering]:
    return [statement for statement in statements(body) if isinstance(statement, Ordering)]


def ordered(statement: Ordering) -> tuple[str, ...]:
    """The buffers that it may store to. It loads only from the first, its keys."""
    result = statement.order if isinstance(statement, Sort) else statement.picked
    return (statement.keys, result) if result else (statement.keys,)


def variables(*values: Expr) -> set[Var]:
    return {part for value in values for part in subexpressions(value) if isinstance(part, Var)}


def loads(*values: Expr) -> list[Load]:
    return [part for value in values for part in subexpressions(value) if isinstance(part, Load)]


def assigned(body: Body) -> set[Var]:
    """The variables that `body` changes, with its loops' counters."""
    return {s.var if isinstance(s, Assign) else s.counter for s in statements(body) if isinstance(s, Assign | For)}


def binned(body: Body) -> set[str]:
    """The buffers that parallel loops read and write as the storage of bins, which no statement shows."""
    folds = (fold for loop in loops(body) for fold in loop.folds or ())
    return {place.buffer for fold in folds if fold.bins for place in fold.bins.storage if isinstance(place, Load)}


def written(body: Body) -> set[str]:
    """The buffers that `body` may store to."""
    names = binned(body)
    for statement in statements(body):
        if isinstance(statement, Store):
            names.add(statement.buffer)
        elif isinstance(statement, Copy):
            names.add(statement.target)
        elif isinstance(statement, Ordering):
            names.update(ordered(statement))
        elif isinstance(statement, Effect) and isinstance(statement.action, Call):
            names.update(statement.action.written)
    return names


def read(body: Body) -> set[str]:
    """The buffers that `body` may load from."""
    names = {value.buffer for value in expressions(body) if isinstance(value, Load)} | binned(body)
    for statement in statements(body):
        if isinstance(statement, Copy):
            names.add(statement.source)
        elif isinstance(statement, Ordering):
            names.add(statement.keys)
        elif isinstance(statement, Effect) and isinstance(statement.action, Call):
            names.update(statement.action.operands)
    return names


def breaks(body: Body) -> bool:
    """Whether `body` may leave the loop that it stands in."""
    return any(isinstance(s, Break) or (isinstance(s, If) and breaks(s.then + s.orelse)) for s in body)


def in_order(unordered: Iterable[Var]) -> list[Var]:
    """Sorted, since the printed source is a cache key and must not follow a set's order."""
    return sorted(unordered, key=lambda var: var.name)


def rewrite(value: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Applies `change` to every subexpression, innermost first."""
    if isinstance(value, Op):
        value = Op(value.name, tuple(rewrite(arg, change) for arg in value.args), value.dtype)
    elif isinstance(value, Load):
        value = Load(value.buffer, tuple(rewrite(arg, change) for arg in value.index), value.dtype)
    return change(value)


def substitute(value: Expr, values: Mapping[Var, Expr]) -> Expr:
    return rewrite(value, lambda part: values.get(part, part) if isinstance(part, Var) else part)


def with_operands(statement: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    """`statement` with `change` applied to each of its `operands`."""
    match statement:
        case Assign():
            return replace(statement, value=change(statement.value))
        case Store():
            return replace(statement, index=tuple(map(change, statement.index)), value=change(statement.value))
        case If():
            return replace(statement, test=change(statement.test))
        case For():
            start, stop, step = map(change, operands(statement))
            return replace(statement, start=start, stop=stop, step=step)
        case Effect():
            return replace(statement, args=tuple(map(change, statement.args)))
        case Transpose():
            to, at = tuple(map(change, statement.to)), tuple(map(change, statement.at))
            to_pitch, at_pitch = change(statement.to_pitch), change(statement.at_pitch)
            return replace(statement, to=to, at=at, to_pitch=to_pitch, at_pitch=at_pitch)
        case Copy():
            return replace(statement, to=tuple(map(change, statement.to)), at=tuple(map(change, statement.at)))
        case Barrier() if statement.mask is not None:
            return replace(statement, mask=change(statement.mask))
        case Sort():
            return replace(statement, count=change(statement.count))
        case Select():
            return replace(statement, count=change(statement.count), rank=change(statement.rank))
    return statement


def with_bodies(statement: Stmt, change: Callable[[Body], Body]) -> Stmt:
    if isinstance(statement, If):
        return replace(statement, then=change(statement.then), orelse=change(statement.orelse))
    if isinstance(statement, For | While | Block):
        return replace(statement, body=change(statement.body))
    return statement


def rewrite_statements(body: Body, change: Callable[[Stmt], Body]) -> Body:
    """Replaces every statement by `change` of it, innermost first."""
    inside = (with_bodies(statement, lambda inner: rewrite_statements(inner, change)) for statement in body)
    return tuple(new for statement in inside for new in change(statement))


def rewrite_breaks(body: Body, change: Callable[[Break], Body]) -> Body:
    """Replaces each `Break` from the loop that `body` stands in."""

    def changed(statement: Stmt) -> Body:
        if isinstance(statement, If):
            return (with_bodies(statement, lambda arm: rewrite_breaks(arm, change)),)
        return change(statement) if isinstance(statement, Break) else (statement,)

    return tuple(new for statement in body for new in changed(statement))


def rewrite_expressions(body: Body, change: Callable[[Expr], Expr]) -> Body:
    return rewrite_statements(body, lambda statement: (with_operands(statement, lambda e: rewrite(e, change)),))


def substitute_all(body: Body, values: Mapping[Var, Expr]) -> Body:
    return rewrite_expressions(body, lambda part: values.get(part, part) if isinstance(part, Var) else part)


def rename(body: Body, names: Mapping[Var, Var]) -> Body:
    """`body` on other variables and counters."""

    def renamed(statement: Stmt) -> Body:
        if isinstance(statement, Assign):
            return (replace(statement, var=names.get(statement.var, statement.var)),)
        if isinstance(statement, For):
            return (replace(statement, counter=names.get(statement.counter, statement.counter)),)
        return (statement,)

    return rewrite_statements(substitute_all(body, names), renamed)


def redirect(body: Body, change: Callable[[Load], Expr]) -> Body:
    """Moves loads and stores to the element or variable that `change` gives for their element."""

    def store(statement: Stmt) -> Body:
        if not isinstance(statement, Store):
            return (statement,)
        place = change(target(statement))
        if isinstance(place, Var):
            return (Assign(place, statement.value, line=statement.line),)
        assert isinstance(place, Load)
        return (replace(statement, buffer=place.buffer, index=place.index),)

    return rewrite_statements(rewrite_expressions(body, lambda e: change(e) if isinstance(e, Load) else e), store)


def target(store: Store) -> Load:
    """The element that `store` writes."""
    return Load(store.buffer, store.index, store.value.dtype)
