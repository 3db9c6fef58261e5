"""Propagates constants, copies and index arithmetic, drops what is provably idle, and inlines temporaries."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from gufunc.analysis.liveness import Liveness
from gufunc.ir import walk
from gufunc.ir.affine import plus
from gufunc.ir.evaluate import EXACT, evaluate
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Assign, Body, Break, Const, Expr, For, If, Load, Op, Stmt, Var, While
from gufunc.ir.ops import COMPARISONS, FALSE, LAZY, SHUFFLES, TRUE, const, is_op, op, select, unwidened
from gufunc.ir.passes import Dialect, compiler_pass

_INDEX_ARITHMETIC = frozenset("add sub mul neg min max wrap floordiv mod cast".split())
_LARGEST_PROPAGATED = 16  # nodes of an index expression that is copied to each of its uses
_LARGEST_INLINED = 24  # nodes of a temporary that is moved to its only use
_FURTHEST_INLINED = 8  # statements that it may be moved over

Known = dict[Var, Expr]


@compiler_pass(Dialect.PREPARED)
def simplify(body: Body, facts: Facts, live: Collection[Var] = ()) -> Body:
    """For code in which no loop is marked parallel. `live` holds the variables that matter after it."""
    for _ in range(2):
        body = tidy(body, facts, live)
        body = _inline(body, _single_use(body) - set(live))
    return body


def tidy(body: Body, facts: Facts, live: Collection[Var] = ()) -> Body:
    """The part of `simplify` that moves no load, and so is safe among threads."""
    return Liveness(_propagate(body, {}, facts), live).body


def reduced(value: Expr, facts: Facts) -> Expr:
    if isinstance(value, Load):
        return replace(value, index=tuple(reduced(index, facts) for index in value.index))
    if not isinstance(value, Op):
        return value
    if value.name in LAZY:
        return _reduced_lazily(value, facts)
    value = replace(value, args=tuple(reduced(arg, facts) for arg in value.args))
    plain = all(part.dtype.kind in "biuf" for part in (value, *value.args))
    if value.name in EXACT and plain and all(isinstance(arg, Const) for arg in value.args):
        return Const(evaluate(value).item(), value.dtype)
    return _reduced_operation(value, facts)


def _reduced_lazily(value: Op, facts: Facts) -> Expr:
    test = reduced(value.args[0], facts)
    then, orelse = {"and": (value.args[1], FALSE), "or": (TRUE, value.args[1]), "select": value.args[1:]}[value.name]
    return select(test, reduced(then, facts.assuming(test, True)), reduced(orelse, facts.assuming(test, False)))


def _reduced_operation(value: Op, facts: Facts) -> Expr:
    name, args = value.name, value.args
    if name in COMPARISONS:
        left, right = map(unwidened, args)
        if left.dtype == right.dtype != args[0].dtype:
            return op(name, left, right)
        return facts.decide(value) or value
    if name == "not" and isinstance(args[0], Op) and args[0].name == "not":
        return args[0].args[0]
    if name == "cast" and unwidened(args[0]).dtype == value.dtype:
        return unwidened(args[0])
    if value.dtype != INDEX:
        return value
    if name == "wrap":
        if facts.nonnegative(args[0]):
            return args[0]
        return reduced(op("add", *args), facts) if facts.at_most(args[0], -1) else value
    if name in ("min", "max") and (ascending := facts.decide(op("le", *args))):
        return args[0] if ascending.value == (name == "min") else args[1]
    if name in ("add", "sub") and args[1] == const(0) or name in ("mul", "floordiv", "idiv") and args[1] == const(1):
        return args[0]
    if name == "add" and args[0] == const(0) or name == "mul" and args[0] == const(1):
        return args[1]
    if name == "imod" and args[1] == const(1):
        return const(0)
    return plus(value) if name in ("iadd", "isub", "imul") else value


def _propagate(body: Body, known: Known, facts: Facts) -> Body:
    """Also leaves in `known` what holds after `body`."""
    result: list[Stmt] = []
    for statement in body:
        statement = walk.with_operands(statement, lambda value: reduced(walk.substitute(value, known), facts))
        match statement:
            case Assign():
                _forget(known, {statement.var})
                if _worth_copying(statement.value) and statement.var not in walk.variables(statement.value):
                    known[statement.var] = statement.value
                result.append(statement)
            case If():
                result += _propagate_branch(statement, known, facts)
            case For():
                result += _propagate_loop(statement, known, facts)
            case While():
                _forget(known, walk.assigned(statement.body))
                result.append(replace(statement, body=_propagate(statement.body, dict(known), facts)))
            case _:
                result.append(statement)
        if result and isinstance(result[-1], Break):
            break
    return tuple(result)


def _propagate_branch(branch: If, known: Known, facts: Facts) -> Body:
    if isinstance(branch.test, Const):
        return _propagate(branch.then if branch.test.value else branch.orelse, known, facts)
    other = dict(known)
    then = _propagate(branch.then, known, facts.assuming(branch.test, True, branch.then))
    orelse = _propagate(branch.orelse, other, facts.assuming(branch.test, False, branch.orelse))
    for var in [var for var, value in known.items() if other.get(var) != value]:
        del known[var]
    if not then:
        return (replace(branch, test=reduced(op("not", branch.test), facts), then=orelse, orelse=()),)
    return (replace(branch, then=then, orelse=orelse),)


def _propagate_loop(loop: For, known: Known, facts: Facts) -> Body:
    if facts.decide(op("lt", loop.start, loop.stop)) == FALSE:
        return ()
    once = isinstance(loop.start, Const) and loop.stop == const(loop.start.value + 1)
    if once and not walk.breaks(loop.body):
        return _propagate((Assign(loop.counter, loop.start), *loop.body), known, facts)
    changed = walk.assigned((loop,))
    _forget(known, changed)
    # A bound that was copied may now name a variable that the body changes.
    copies = {
        bound: Var(f"{loop.counter.name}.{end}", INDEX) for end, bound in (("from", loop.start), ("to", loop.stop))
    }
    copies = {bound: copy for bound, copy in copies.items() if walk.variables(bound) & changed or walk.loads(bound)}
    loop = replace(loop, start=copies.get(loop.start, loop.start), stop=copies.get(loop.stop, loop.stop))
    body = _propagate(loop.body, dict(known), facts.inside(loop))
    return *(Assign(copy, bound, line=loop.line) for bound, copy in copies.items()), replace(loop, body=body)


def _forget(known: Known, changed: set[Var]) -> None:
    for var in [var for var, value in known.items() if var in changed or walk.variables(value) & changed]:
        del known[var]


def _worth_copying(value: Expr) -> bool:
    if isinstance(value, Const | Var):
        return True
    parts = list(walk.subexpressions(value))
    arithmetic = (isinstance(part, Const | Var) or is_op(part, *_INDEX_ARITHMETIC) for part in parts)
    integers = value.dtype == INDEX and all(part.dtype.kind in "iu" for part in parts)
    return integers and len(parts) <= _LARGEST_PROPAGATED and all(arithmetic)


def _single_use(body: Body) -> set[Var]:
    reads = Counter(value for value in walk.expressions(body) if isinstance(value, Var))
    return {var for var, count in reads.items() if count == 1}


def _inline(body: Body, single_use: set[Var]) -> Body:
    result: list[Stmt] = []
    for statement in body:
        statement = _as_selection(walk.with_bodies(statement, lambda inner: _inline(inner, single_use)))
        if not isinstance(statement, For):
            for position in reversed(range(max(0, len(result) - _FURTHEST_INLINED), len(result))):
                earlier, between = result[position], tuple(result[position + 1 :])
                if isinstance(earlier, Assign) and earlier.var in single_use and _movable(earlier, between, statement):
                    moved = {earlier.var: earlier.value}
                    statement = walk.with_operands(statement, lambda value: walk.substitute(value, moved))
                    del result[position]
        result.append(statement)
    return tuple(result)


def _movable(definition: Assign, between: Body, user: Stmt) -> bool:
    parts = list(walk.subexpressions(definition.value))
    return (
        definition.var in walk.variables(*walk.operands(user))
        and len(parts) <= _LARGEST_INLINED
        and not is_op(definition.value, *SHUFFLES)
        and not {definition.var, *parts} & walk.assigned(between)
        and not {part.buffer for part in parts if isinstance(part, Load)} & walk.written(between)
    )


def _as_selection(statement: Stmt) -> Stmt:
    """`v = x if p else y`, for a branch that only chooses one variable's value."""
    match statement:
        case If(test, (Assign(var, then),), (Assign(other, orelse),)) if var == other:
            if sum(1 for _ in walk.expressions((statement,))) <= _LARGEST_INLINED:
                return Assign(var, op("select", test, then, orelse), line=statement.line)
    return statement
