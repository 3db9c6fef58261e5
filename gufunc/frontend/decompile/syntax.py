"""Builds the pieces of syntax that the bytecode has lost, in the form that a person would most likely have written."""

from __future__ import annotations

import ast
import math
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.AST)

_OPPOSITES: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
}


def lines_of(node: ast.AST) -> list[int]:
    """The original lines of the node and of all that it holds."""
    nodes = (each for each in ast.walk(node) if isinstance(each, ast.expr | ast.stmt))
    return [line for each in nodes if (line := getattr(each, "lineno", None))]


def placed(node: Node, line: int | None) -> Node:
    vars(node)["lineno"] = line
    return node


def first_line(node: ast.AST) -> int | None:
    return min(lines_of(node), default=None)


def literal(value: Any) -> ast.expr:
    """A constant. A sign is an operator, so that `(-2) ** x` keeps its brackets in text."""
    if isinstance(value, tuple):
        return ast.Tuple([literal(each) for each in value])
    if isinstance(value, slice):
        return sliced([literal(each) for each in (value.start, value.stop, value.step)])
    signed = math.copysign(1, value.real) if isinstance(value, float | complex) else value
    if isinstance(signed, int | float) and signed < 0:
        return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    return ast.Constant(value)


def sliced(bounds: list[ast.expr]) -> ast.Slice:
    return ast.Slice(*(None if isinstance(each, ast.Constant) and each.value is None else each for each in bounds))


def combined(operator: type[ast.boolop], *operands: ast.expr) -> ast.BoolOp:
    values: list[ast.expr] = []
    for each in operands:
        values += each.values if isinstance(each, ast.BoolOp) and isinstance(each.op, operator) else [each]
    return ast.BoolOp(operator(), values)


def negated(test: ast.expr) -> ast.expr:
    """The opposite of an expression of which only the truth is used. NaN keeps `not a < b` from being `a >= b`."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
        case ast.Compare(left, [operator], right) if type(operator) in _OPPOSITES:
            return ast.Compare(left, [_OPPOSITES[type(operator)]()], right)
        case ast.BoolOp(operator, values) if not all(isinstance(each, ast.Compare) for each in values):
            return combined(ast.Or if isinstance(operator, ast.And) else ast.And, *map(negated, values))
    return ast.UnaryOp(ast.Not(), test)


def conditional(test: ast.expr, body: list[ast.stmt], otherwise: list[ast.stmt]) -> ast.stmt:
    """An `if`. Without an `else`, `a and b` compiles as two of them do, and only the lines tell which was written."""
    line = first_line(test)
    if not otherwise and isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        for at in range(1, len(test.values)):
            if (first_line(test.values[at]) or 0) > max(lines_of(test.values[at - 1]), default=0):
                inner = conditional(_all_of(test.values[at:]), body, [])
                return placed(ast.If(_all_of(test.values[:at]), [inner], []), line)
    match body, otherwise:
        case [ast.Assert(ast.Constant(False), message)], []:
            return placed(ast.Assert(negated(test), message), line)
    return placed(ast.If(test, body or [ast.Pass()], otherwise), line)


def _all_of(tests: list[ast.expr]) -> ast.expr:
    return combined(ast.And, *tests) if len(tests) > 1 else tests[0]
