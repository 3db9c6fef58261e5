"""Puts the recovered statements into a definition, and writes that as text."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from gufunc.frontend.decompile import flow, tidy
from gufunc.frontend.decompile.blocks import blocks_of
from gufunc.frontend.decompile.opcodes import Unrecoverable
from gufunc.frontend.decompile.stack import Stack
from gufunc.frontend.decompile.structure import Structurer
from gufunc.frontend.decompile.syntax import placed

Definition = ast.FunctionDef | ast.Lambda


class Guess(NamedTuple):
    tree: Definition
    lines: tuple[str, ...]
    numbers: tuple[int, ...]  # the line of the lost source that each stands for


def guesses(code: CodeType) -> Iterator[Guess]:
    """What the source may have been, the likeliest first."""
    for apart in tidy.ways_to_merge(code):
        # Bytecode of an unforeseen shape makes a malformed tree, which may fail anywhere. The function may still run.
        with contextlib.suppress(Exception):
            yield _written(_definition(code, apart), code.co_firstlineno)


def _definition(code: CodeType, apart: frozenset[str]) -> Definition:
    define = functools.partial(_definition, apart=apart)
    entry = flow.read(code)
    tidy.straighten(entry)
    tidy.merge_copies(entry, apart)
    blocks = blocks_of(entry, define)
    if code.co_name == "<genexpr>":
        return ast.Lambda(_parameters(code), Stack(define).run(blocks[0].steps).pop())
    body = Structurer(blocks, define).statements()
    if not code.co_name.isidentifier():
        return ast.Lambda(_parameters(code), _returned(body))
    return placed(ast.FunctionDef(code.co_name, _parameters(code), body or [ast.Pass()], []), code.co_firstlineno)


def _parameters(code: CodeType) -> ast.arguments:
    names = [ast.arg(name) for name in flow.parameters(code)]
    keywords = names.pop() if code.co_flags & inspect.CO_VARKEYWORDS else None
    rest = names.pop() if code.co_flags & inspect.CO_VARARGS else None
    only, positional = code.co_posonlyargcount, code.co_argcount
    named = names[positional:]
    return ast.arguments(names[:only], names[only:positional], rest, named, [None] * len(named), keywords, [])


def _returned(body: list[ast.stmt]) -> ast.expr:
    """The body of a lambda, whose branches may each return."""
    match body:
        case [] | [ast.Return(None) | ast.Pass(), *_]:
            return ast.Constant(None)
        case [ast.Return(ast.expr() as value), *_]:
            return value
        case [ast.If(test, then, otherwise), *rest]:
            return ast.IfExp(test, _returned(then), _returned(otherwise + rest))
    raise Unrecoverable("a lambda holds a statement")


def _written(definition: Definition, first: int) -> Guess:
    text = ast.unparse(definition)
    tree = next(node for node in ast.walk(ast.parse(text)) if isinstance(node, Definition))
    lines = tuple(line + "\n" for line in text.split("\n"))
    known = {}
    for made, parsed in zip(_statements(definition), _statements(tree)):
        known[parsed.lineno] = getattr(made, "lineno", None)
    numbers = [first]
    for number in range(2, len(lines) + 1):
        numbers.append(known.get(number) or numbers[-1])
    return Guess(tree, lines, tuple(numbers))


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
