"""Tests that keep the best value so far, and whether pieces of a loop may apply them independently.

A test is judged by its truth table and not by its spelling, so that every treatment of NaN and ties is covered.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from gufunc.ir import walk
from gufunc.ir.evaluate import evaluate
from gufunc.ir.nodes import Assign, Body, Expr, If, Op, Stmt, Var
from gufunc.ir.ops import COMPARISONS, is_op, op, unwidened

Table = tuple[tuple[bool, ...], ...]  # [candidate][best], over three ordered values and NaN
_VALUES = np.array([0.0, 1.0, 2.0, math.nan])
_LOGIC = COMPARISONS | {"isnan", "not", "and", "or", "bitand", "bitor"}


@dataclass(frozen=True)
class Preference:
    """`test` says whether `candidate` replaces `best`."""

    test: Expr
    candidate: Var
    best: Var

    def prefers(self, candidate: Expr, best: Expr) -> Expr:
        return walk.substitute(self.test, {self.candidate: candidate, self.best: best})

    def table(self, with_nan: bool) -> Table:
        values = _VALUES if with_nan else _VALUES[:-1]
        grid = {self.candidate.name: values[:, None], self.best.name: values[None, :]}
        return tuple(map(tuple, np.broadcast_to(evaluate(self.test, grid), (len(values),) * 2).tolist()))


def preference(test: Expr, candidate: Expr, best: Var) -> Preference | None:
    """`test`, if it does nothing but compare `candidate` with `best` and ask whether they are NaN."""
    stand_in = Var(f"{best.name}.candidate", best.dtype)

    def abstract(value: Expr) -> Expr | None:
        if unwidened(value) == best:
            return best
        if value == candidate or unwidened(value) in (candidate, unwidened(candidate)):
            return stand_in
        if not isinstance(value, Op) or value.name not in _LOGIC or value.dtype.kind != "b":
            return None
        args = tuple(filter(None, map(abstract, value.args)))
        return replace(value, args=args) if len(args) == len(value.args) else None

    ordered = best.dtype.kind in "iu" or (best.dtype.kind == "f" and best.dtype.itemsize >= 4)
    abstracted = abstract(test) if ordered else None
    return Preference(abstracted, stand_in, best) if abstracted else None


@functools.cache
def regroups(table: Table) -> bool:
    """Whether three steps, dealt out to pieces in any way and merged in any order, end as they do in turn."""

    def merge(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
        first, second = sorted((one, other))
        return second if table[second[1]][first[1]] else first

    for seed, *values in itertools.product(range(len(table)), repeat=4):
        steps = list(enumerate(values))
        expected = _run(table, seed, steps)
        for deal in (0, 0, 0), (0, 0, 1), (0, 1, 0), (0, 1, 1), (0, 1, 2):
            a, b, c = (_run(table, seed, [step for step in steps if deal[step[0]] == piece]) for piece in range(3))
            if {merge(merge(a, b), c), merge(a, merge(b, c)), merge(merge(a, c), b)} != {expected}:
                return False
    return True


@functools.cache
def needs_no_positions(table: Table) -> bool:
    """Whether adjacent pieces can be merged by the test alone, the later one's best being the candidate."""

    def merge(first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
        return second if table[second[1]][first[1]] else first

    for seed, *values in itertools.product(range(len(table)), repeat=4):
        steps = list(enumerate(values))
        for one, two in itertools.combinations_with_replacement(range(4), 2):
            a, b, c = (_run(table, seed, piece) for piece in (steps[:one], steps[one:two], steps[two:]))
            if {merge(merge(a, b), c), merge(a, merge(b, c))} != {_run(table, seed, steps)}:
                return False
    return True


def _run(table: Table, best: int, steps: list[tuple[int, int]]) -> tuple[int, int]:
    """The position of the last step that is taken, and the best value."""
    at = -1
    for position, value in steps:
        if table[value][best]:
            at, best = position, value
    return at, best


def as_branches(body: Body, state: set[Var]) -> Body:
    """Spells every conditional update of `state` as `if test: v = x`, be it a call of `max`, a selection or a nest."""

    def spell(statement: Stmt) -> Body:
        match statement:
            case Assign(var, value) if value == var:
                return ()
            case Assign(var, Op("select", (test, then, orelse))) if var in state and var in walk.variables(
                then, orelse
            ):
                arms = (spell(replace(statement, value=value)) for value in (then, orelse))
                return spell(If(test, *arms, line=statement.line))
            case Assign(var, Op(name, (p, q))) if var in state and name in _TAKES_SECOND and var in (p, q) and p != q:
                candidate = Var(f"{var.name}.next", var.dtype)
                test = (
                    _TAKES_SECOND[name](var, candidate) if p == var else op("not", _TAKES_SECOND[name](candidate, var))
                )
                take = If(test, (replace(statement, value=candidate),), line=statement.line)
                return replace(statement, var=candidate, value=q if p == var else p), take
            case If(test, (), orelse) if orelse:
                return spell(replace(statement, test=op("not", test), then=orelse, orelse=()))
            case If(test, (If(inner, then, ()),), ()) if walk.variables(test) & state:
                return (replace(statement, test=op("and", test, inner), then=then),)
        return (statement,)

    return walk.rewrite_statements(body, spell)


def _nan(value: Expr) -> Expr:
    return op("ne", value, value)


_TAKES_SECOND = {
    "max": lambda p, q: op("gt", q, p),
    "min": lambda p, q: op("lt", q, p),
    "maximum": lambda p, q: op("not", op("or", op("ge", p, q), _nan(p))),
    "minimum": lambda p, q: op("not", op("or", op("le", p, q), _nan(p))),
    "fmax": lambda p, q: op("not", op("or", op("ge", p, q), _nan(q))),
    "fmin": lambda p, q: op("not", op("or", op("le", p, q), _nan(q))),
}


def conjuncts(test: Expr) -> list[Expr]:
    if isinstance(test, Op) and (is_op(test, "and") or (is_op(test, "bitand") and test.dtype.kind == "b")):
        return [part for arg in test.args for part in conjuncts(arg)]
    return [test]
