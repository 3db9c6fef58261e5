"""Control-flow flattening, for nests that Python refuses: it takes 20 nested loops and 100 levels of indentation.

The outer levels of such a nest become one loop over numbered basic blocks, with a variable that says which is next.
Whatever fits stays as it is, so the innermost loops lose nothing.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from gufunc.ir import walk
from gufunc.ir.nodes import INDEX, Assign, Barrier, Body, Break, Expr, For, If, Stmt, Var, While
from gufunc.ir.ops import SHUFFLES, const, is_op, op

_NEXT = Var("flattened.next", INDEX)
_ELIF = 1 / 8  # of a level: an `elif` is not indented, but Python's parser recurses on it


class Depth(NamedTuple):
    levels: float
    loops: int


DEEPEST = Depth(levels=90, loops=19)  # leaves room for the function, and for the loop over the blocks


def flatten(body: Body, deepest: Depth = DEEPEST) -> Body:
    """No statement of `body` that is too deep may break out of a loop around `body`."""
    return tuple(new for statement in body for new in _Flattener(deepest).run(statement))


class _Flattener:
    def __init__(self, deepest: Depth) -> None:
        self.deepest = deepest
        self.depths: dict[int, Depth] = {}  # by the identity of the statement
        self.labels = itertools.count()
        self.blocks: dict[int, list[Stmt]] = {}  # in the order of the source, so only a loop's repeat goes round

    def run(self, statement: Stmt) -> Body:
        if self._fits(statement):
            return (statement,)
        if self._stays(statement):
            inside = Depth(self.deepest.levels - 1, self.deepest.loops - isinstance(statement, For | While))
            return (walk.with_bodies(statement, lambda body: flatten(body, inside)),)
        self._start(first := next(self.labels))
        self._body((statement,), None)
        self.block.append(Break())
        cases = tuple(If(op("eq", _NEXT, label), tuple(block)) for label, block in self.blocks.items())
        return _jump(first), While(cases)

    def _stays(self, statement: Stmt) -> bool:
        """Lanes that loop unequally would come to a barrier in different rounds, so it is kept out of the blocks."""
        inside = [each for body in walk.bodies(statement) for each in body]
        waits = any(_waits(each) for each in walk.statements((statement,)))
        has_room = self.deepest.levels > 4 and self.deepest.loops > 1
        return waits and has_room and not walk.breaks(tuple(each for each in inside if not self._fits(each, margin=1)))

    def _body(self, body: Body, loop_end: int | None) -> None:
        for statement in body:
            if self._fits(statement) and not walk.breaks((statement,)):
                self.block.append(statement)
            elif isinstance(statement, If):
                self._branch(statement, loop_end)
            elif isinstance(statement, For | While):
                self._loop(statement)
            else:
                assert loop_end is not None, "a break outside any loop"
                self._leave(loop_end, unreachable := next(self.labels))
                del self.blocks[unreachable]

    def _branch(self, branch: If, loop_end: int | None) -> None:
        orelse, end = next(self.labels), next(self.labels)
        self._test(branch.test, orelse)
        self._body(branch.then, loop_end)
        self._leave(end, orelse)
        self._body(branch.orelse, loop_end)
        self._leave(end, end)

    def _loop(self, loop: For | While) -> None:
        head, end = next(self.labels), next(self.labels)
        if isinstance(loop, For):
            self.block.append(Assign(loop.counter, loop.start))
        self._leave(head, head)
        if isinstance(loop, For):
            self._test(op("lt", loop.counter, loop.stop), end)
        self._body(loop.body, end)
        if isinstance(loop, For):
            self.block.append(Assign(loop.counter, op("iadd", loop.counter, loop.step)))
        self._leave(head, end)

    def _test(self, test: Expr, otherwise: int) -> None:
        """Ends the block in hand, and starts the one that runs if `test` holds."""
        then = next(self.labels)
        self.block.append(If(test, (_jump(then),), (_jump(otherwise),)))
        self._start(then)

    def _leave(self, target: int, following: int) -> None:
        self.block.append(_jump(target))
        self._start(following)

    def _start(self, label: int) -> None:
        self.block: list[Stmt] = self.blocks.setdefault(label, [])

    def _fits(self, statement: Stmt, margin: int = 0) -> bool:
        depth = self._depth(statement)
        return depth.levels + margin <= self.deepest.levels and depth.loops + margin <= self.deepest.loops

    def _depth(self, statement: Stmt) -> Depth:
        if id(statement) not in self.depths:
            levels, loops = 0.0, 0
            for k, body in enumerate(walk.bodies(statement)):
                is_elif = k == 1 and len(body) == 1 and isinstance(body[0], If)
                for inner in [self._depth(each) for each in body] or [Depth(0, 0)]:
                    levels = max(levels, inner.levels + (_ELIF if is_elif else 1))
                    loops = max(loops, inner.loops + isinstance(statement, For | While))
            self.depths[id(statement)] = Depth(levels, loops)
        return self.depths[id(statement)]


def _waits(statement: Stmt) -> bool:
    return isinstance(statement, Barrier) or (isinstance(statement, Assign) and is_op(statement.value, *SHUFFLES))


def _jump(label: int) -> Assign:
    return Assign(_NEXT, const(label))
