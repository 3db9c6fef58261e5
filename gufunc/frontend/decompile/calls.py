"""Builds calls, and the inner functions and comprehensions that the bytecode makes as if to call them."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

_ITERATOR = ".0"  # the parameter of a comprehension's function
_DEFAULTS, _KEYWORD_DEFAULTS, _ANNOTATIONS, _ANNOTATOR = 1, 2, 4, 16  # the flags of `SET_FUNCTION_ATTRIBUTE`


def call(operands: Sequence[Any], names: Sequence[str]) -> ast.expr:
    callee, *arguments = operands
    if _is_comprehension(callee):
        callee.body.generators[0].iter = arguments[0]
        return callee.body  # type: ignore[no-any-return]
    count = len(arguments) - len(names)
    return ast.Call(callee, arguments[:count], list(map(ast.keyword, names, arguments[count:])))


def starred_call(callee: ast.expr, arguments: ast.expr, keywords: Any = None) -> ast.Call:
    given: list[ast.expr] = arguments.elts if isinstance(arguments, ast.Tuple) else [ast.Starred(arguments)]
    named = zip(keywords.keys, keywords.values) if keywords else ()
    return ast.Call(callee, given, [ast.keyword(key and key.value, value) for key, value in named])


def spread(value: ast.expr, is_first: bool) -> list[ast.expr]:
    """The elements that extend a list. One that is written out in constants is compiled as `[*(1, 2, 3)]`."""
    return value.elts if is_first and isinstance(value, ast.Tuple) else [ast.Starred(value)]


def with_attribute(flag: int, value: Any, function: Any) -> ast.AST:
    """Gives an inner function its defaults or annotations. Its closure follows from its names."""
    declared = function.args
    if flag == _DEFAULTS:
        declared.defaults = value.elts
    elif flag == _KEYWORD_DEFAULTS:
        given = {key.value: default for key, default in zip(value.keys, value.values)}
        declared.kw_defaults = [given.get(each.arg) for each in declared.kwonlyargs]
    elif flag in (_ANNOTATIONS, _ANNOTATOR):
        table = ast.Dict(value.elts[::2], value.elts[1::2]) if flag == _ANNOTATIONS else value.body[-1].value
        given = dict(zip(map(ast.literal_eval, table.keys), table.values))  # type: ignore[arg-type]
        function.returns = given.get("return")
        for each in [node for node in ast.iter_child_nodes(declared) if isinstance(node, ast.arg)]:
            each.annotation = given.get(each.arg)
    return function  # type: ignore[no-any-return]


def _is_comprehension(node: ast.AST) -> bool:
    return isinstance(node, ast.Lambda) and [each.arg for each in node.args.args] == [_ITERATOR]
