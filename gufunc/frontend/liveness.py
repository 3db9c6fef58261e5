"""Which variables of a function may still be read, so that only those are joined and carried round loops."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator

from gufunc.frontend.source import Definition

Names = frozenset[str]

_COMPREHENSIONS = ast.ListComp | ast.GeneratorExp


class LiveNames:
    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.at_top: dict[ast.stmt, Names] = {}  # of each loop
        inner = (node for statement in body for node in ast.walk(statement) if isinstance(node, Definition))
        self.shared = frozenset().union(*(_read(node) - _parameters(node) for node in inner))
        self._block(body, frozenset(), frozenset(), frozenset())

    def _block(self, body: list[ast.stmt], live: Names, on_break: Names, on_continue: Names) -> Names:
        for statement in reversed(body):
            self.after[statement] = live | self.shared
            live = self._before(statement, live, on_break, on_continue)
        return live

    def _before(self, statement: ast.stmt, live: Names, on_break: Names, on_continue: Names) -> Names:
        match statement:
            case ast.If(test, body, orelse):
                branches = (self._block(each, live, on_break, on_continue) for each in (body, orelse))
                return _read(test).union(*branches)
            case ast.For() | ast.While():
                return self._loop(statement, live, self._block(statement.orelse, live, on_break, on_continue))
            case ast.Break():
                return on_break
            case ast.Continue():
                return on_continue
            case ast.Return() | ast.Raise():
                return _read(statement)
            case ast.Assign(targets):
                return live - assigned(targets) | _read(statement)
            case ast.AugAssign(target):
                return live | _read(statement) | assigned([target])
        return live | _read(statement)

    def _loop(self, loop: ast.For | ast.While, after: Names, top: Names) -> Names:
        if isinstance(loop, ast.While):
            top |= _read(loop.test)
        while True:
            entering = self._block(loop.body, top, after, top)
            if isinstance(loop, ast.For):
                entering = entering - assigned([loop.target]) | _read(loop.target)
            if entering <= top:
                self.at_top[loop] = top | self.shared
                return top | _read(loop.iter) if isinstance(loop, ast.For) else top
            top |= entering


@functools.lru_cache(maxsize=512)
def liveness(definition: Definition) -> LiveNames:
    return LiveNames(definition.body if isinstance(definition, ast.FunctionDef) else [])


def assigned(nodes: Iterable[ast.AST]) -> Names:
    """The names that these nodes bind in their own function."""
    names = set()
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
    return frozenset(names)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and their descendants, but not those of inner scopes."""
    for node in nodes:
        yield node
        if not isinstance(node, Definition | _COMPREHENSIONS):
            yield from own_nodes(ast.iter_child_nodes(node))


def _read(tree: ast.AST) -> Names:
    return frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Load)


def _parameters(definition: Definition) -> Names:
    return frozenset(node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg))
