"""Finds or recovers the syntax tree of a function, and proves that it compiles to the function's code."""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import dis
import functools
import inspect
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import CodeType, FunctionType
from typing import Any

from gufunc.interrupts import load_module
from gufunc.ir.nodes import Line

Definition = ast.FunctionDef | ast.Lambda

# The compiler picks these by what else the file holds, so a function compiled alone may differ in them.
_INCIDENTAL = frozenset({"PUSH_NULL", "NOP", "EXTENDED_ARG", "NOT_TAKEN"})
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR"}


@dataclass(frozen=True, eq=False)
class Source:
    tree: Definition
    file: str
    lines: tuple[str, ...]  # those that the definition touches, without its decorators
    numbers: tuple[int, ...] = ()  # for text that was recovered from bytecode, the lost line that each stands for
    is_bound: bool = False  # whether the tree lacks the first parameter of the text, as a bound method does

    def line(self, node: ast.stmt | ast.expr) -> Line:
        at = node.lineno - self.tree.lineno
        return Line(self.file, self.numbers[at] if self.numbers else node.lineno, self.lines[at].strip())

    def bound(self) -> Source:
        return replace(self, tree=_without_self(self.tree), is_bound=True)

    def code(self, free: tuple[str, ...]) -> CodeType:
        """What this Python compiles the definition to, given its free variables."""
        return list(_recompiled(self.tree, self.file, free, __future__.annotations.compiler_flag))[-1]

    def __getstate__(self) -> dict[str, Any]:
        """Text, since syntax trees differ between versions of Python."""
        tree = self.tree
        columns = (tree.col_offset, tree.end_col_offset) if isinstance(tree, ast.Lambda) else None
        plain = {name: value for name, value in vars(self).items() if name != "tree"}
        return plain | {"first": tree.lineno, "columns": columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        lines = [line.encode() for line in state["lines"]]  # columns count bytes
        if state["columns"]:
            start, end = state["columns"]
            lines[-1] = lines[-1][:end] + b")"
            lines[0] = b"(" + lines[0][start:]
        indented = lines[0][:1].isspace()
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse("if True:\n" * indented + b"".join(lines).decode())
        tree = next(node for node in ast.walk(module) if isinstance(node, Definition))
        ast.increment_lineno(tree, state["first"] - 1 - indented)
        numbers, is_bound = state.get("numbers", ()), state.get("is_bound", False)  # which a pickle of 0.1.0 lacks
        tree = _without_self(tree) if is_bound else tree
        vars(self).update(tree=tree, file=state["file"], lines=state["lines"], numbers=numbers, is_bound=is_bound)


def _without_self(tree: Definition) -> Definition:
    """A copy that shares the body."""
    tree = copy.copy(tree)
    declared = tree.args = copy.deepcopy(tree.args)
    del (declared.posonlyargs or declared.args)[0]
    if len(declared.defaults) > len(declared.posonlyargs + declared.args):
        del declared.defaults[0]
    return tree


def fingerprint(code: CodeType) -> tuple[Any, ...]:
    """What `code` does, whatever file and line it came from."""
    everything = list(dis.get_instructions(code))
    kept = [each for each in everything if each.opname not in _INCIDENTAL]
    offsets = [each.offset for each in kept]

    def argument(instruction: dis.Instruction) -> Any:
        if instruction.opcode in dis.hasjrel:
            return sum(offset < instruction.argval for offset in offsets)
        if isinstance(instruction.argval, CodeType):
            return fingerprint(instruction.argval)
        if isinstance(instruction.argval, frozenset):
            return sorted(map(repr, instruction.argval))
        return repr(instruction.argval)

    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return parameters, *((_SYNONYMS.get(each.opname, each.opname), argument(each)) for each in kept)


def find_source(function: FunctionType) -> Source | None:
    """The function's source. If Python has none, or the file has since changed, it is recovered where it can be."""
    code = function.__code__
    # The lines that Python has cached may be older or newer than the function.
    if found := _search(code, linecache.getlines(code.co_filename, function.__globals__)):
        return found
    with contextlib.suppress(OSError):
        found = _search(code, inspect.findsource(function)[0])
    return found or _recover(code)


def _recover(code: CodeType) -> Source | None:
    decompile = load_module("gufunc.frontend.decompile")
    for tree, lines, numbers in decompile.guesses(code):
        for compiled in _recompiled(tree, code.co_filename, code.co_freevars, 0):
            if decompile.same_flow(compiled, code):
                return Source(tree, code.co_filename, lines, numbers)
    return None


def _search(code: CodeType, lines: list[str]) -> Source | None:
    wanted = fingerprint(code)
    candidates = _definitions("".join(lines)).get(code.co_name, [])
    for tree in sorted(candidates, key=lambda tree: abs(_first_line(tree) - code.co_firstlineno)):
        flags = code.co_flags & __future__.annotations.compiler_flag
        compiled = _recompiled(tree, code.co_filename, code.co_freevars, flags)
        if any(fingerprint(each) == wanted for each in compiled) or _rewritten(tree, code):
            return Source(tree, code.co_filename, tuple(lines[tree.lineno - 1 : tree.end_lineno]))
    return None


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[str, list[Definition]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    found: dict[str, list[Definition]] = {}
    for node in ast.walk(module):
        if isinstance(node, Definition):
            found.setdefault(getattr(node, "name", "<lambda>"), []).append(node)
    return found


def _first_line(tree: Definition) -> int:
    return min(node.lineno for node in [tree, *getattr(tree, "decorator_list", [])])


def _recompiled(tree: Definition, file: str, free: tuple[str, ...], flags: int) -> Iterator[CodeType]:
    """`tree`, compiled in a scope that gives it these free variables. Lambdas among its defaults come first."""
    module = ast.parse(f"def scope({', '.join(free)}): pass")
    scope = module.body[0]
    assert isinstance(scope, ast.FunctionDef)
    scope.body = [tree if isinstance(tree, ast.FunctionDef) else ast.copy_location(ast.Expr(tree), tree)]
    if isinstance(tree, ast.FunctionDef) and tree.name not in free:
        scope.body.insert(0, ast.parse(f"global {tree.name}").body[0])
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(module, file, "exec", flags=flags, dont_inherit=True)
    except SyntaxError:
        return
    for outer in inner_code(compiled):
        yield from inner_code(outer)


def _rewritten(tree: Definition, code: CodeType) -> bool:
    """Whether pytest rewrote the function's assertions on import, which leaves only its place to compare."""
    return "@pytest_ar" in code.co_names and _first_line(tree) == code.co_firstlineno


def inner_code(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]
