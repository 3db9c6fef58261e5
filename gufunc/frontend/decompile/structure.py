"""Nests blocks into `if`, `for` and `while` statements. The compiler lays blocks out in the order of the source."""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gufunc.frontend.decompile.blocks import Block, expression_of
from gufunc.frontend.decompile.opcodes import COPIES_LOOP_TESTS, Unrecoverable
from gufunc.frontend.decompile.stack import Define, Stack, Target
from gufunc.frontend.decompile.syntax import conditional, first_line, negated, placed


class Loop(NamedTuple):
    header: Block  # where `continue` goes
    after: Block | None  # where `break` goes


class Structurer:
    """`follow` is the block to which the statements in hand fall through, and is None at the end of the function."""

    def __init__(self, blocks: list[Block], define: Define) -> None:
        self._entry, self._define = blocks[0], define
        self._sources: dict[Block, list[Block]] = collections.defaultdict(list)
        self._loops: list[Loop] = []
        self._written: set[Block] = set()
        self._latches: dict[Block, list[Block]] = {}  # the blocks that go back to the header of each `while`
        for block in blocks:
            for successor in block.successors:
                self._sources[successor].append(block)
                if successor.order <= block.order and not successor.is_for:
                    self._latches.setdefault(successor, []).append(block)

    def statements(self) -> list[ast.stmt]:
        return self._sequence(self._entry, None)

    def _sequence(self, block: Block | None, follow: Block | None, items: Sequence[Target] = ()) -> list[ast.stmt]:
        body: list[ast.stmt] = []
        while block and not _is_at(block, follow):
            if jump := self._jump(block):
                return [*body, jump]
            block, items = self._statement(block, follow, body, items), ()
        return body

    def _jump(self, block: Block) -> ast.stmt | None:
        if self._loops and block in self._loops[-1]:
            return ast.Continue() if block is self._loops[-1].header else ast.Break()
        return ast.Return() if block.is_end else None

    def _keyword(self, block: Block) -> ast.stmt | None:
        """The jump that ends the block, if the source spelt it out."""
        if (mark := block.keyword) is None:
            return None
        (after,) = block.successors
        jump = ast.Return() if mark.argument == "return" and after.is_end else self._jump(after)
        return placed(jump, mark.span.lineno) if jump and type(jump).__name__.lower() == mark.argument else None

    def _statement(
        self, block: Block, follow: Block | None, body: list[ast.stmt], items: Sequence[Target] = ()
    ) -> Block | None:
        """Adds the block to `body`, with the compound statement that it begins. Returns where the code goes on."""
        if self._latches.get(block):
            return self._while(block, follow, body)
        if block in self._written:
            raise Unrecoverable("a block lies in two statements")
        self._written.add(block)
        stack = Stack(self._define, items).run(block.steps)
        body += stack.statements
        if block.is_test:
            return self._if(block, stack.pop(), follow, body)
        if not block.edges:
            return None
        (after,) = block.successors
        if after.is_for and after.order > block.order:
            return self._for(after, stack.pop(), follow, body)
        if jump := self._keyword(block):
            body.append(jump)
            return None
        return after

    def _if(self, block: Block, test: ast.expr, follow: Block | None, body: list[ast.stmt]) -> Block | None:
        """The arms join where the first goes on to. If it ends in a jump, the second needs no `else`."""
        place = functools.partial(_place, seen_from=block)
        first, second = sorted(block.successors, key=place)
        inside, _ = self._region([first], block, place(second), follow)
        onward = {first} if first not in inside else set()
        onward.update(each for source in inside if not self._keyword(source) for each in source.successors)
        joins = [each for each in onward - inside if _is_at(each, follow) or not self._jump(each)]
        join = min(joins, key=place, default=second)
        test = test if first is block.successors[0] else negated(test)
        body.append(conditional(test, self._sequence(first, join), self._sequence(second, join)))
        return join

    def _for(self, header: Block, source: ast.expr, follow: Block | None, body: list[ast.stmt]) -> Block:
        first, done = header.successors
        after = self._after(header, self._region([first], header, header.first.limit, follow)[1]) or done
        target: list[Any] = [None]
        with self._inside(Loop(header, after)):
            inner = self._sequence(first, header, [Target(target, 0)])
        loop = ast.For(target[0], source, inner or [ast.Pass()], self._sequence(done, after))
        body.append(placed(loop, first_line(target[0])))
        return after

    def _while(self, header: Block, follow: Block | None, body: list[ast.stmt]) -> Block | None:
        latches = self._latches.pop(header)
        if header.is_test and header.repeats == COPIES_LOOP_TESTS and (test := expression_of(header, self._define)):
            first, done = sorted(header.successors, key=lambda arm: (arm.order < header.order, arm.order))
            limit = _place(done, header)
            if all(each.order < limit for each in latches):
                after = self._after(header, self._region([first], header, limit, follow)[1]) or done
                with self._inside(Loop(header, after)):
                    inner = self._sequence(first, header)
                test = test if first is header.successors[0] else negated(test)
                loop = ast.While(test, inner or [ast.Pass()], self._sequence(done, after))
                body.append(placed(loop, first_line(test)))
                return after
            if header.repeats:  # a `while True` begins with another `while`, whose header it shares
                self._latches[header] = [each for each in latches if each.order < limit]
        return self._endless(header, latches, follow, body)

    def _endless(self, header: Block, latches: list[Block], follow: Block | None, body: list[ast.stmt]) -> Block | None:
        cycle = list(latches)
        for block in cycle:
            cycle += {each for each in self._sources[block] if block is not header and each not in cycle}
        inside, exits = self._region(header.successors, header, max(each.order for each in cycle) + 1, follow)
        # If the function ends soon after the loop, the compiler may have moved that end to each `break`.
        ends = [each for each in inside if not each.edges]
        moved = {each for each in ends if len(self._sources[each]) > 1 or _breaks(self._sources[each][0])}
        after = self._after(header, exits) or self._after(header, moved)
        inner: list[ast.stmt] = []
        with self._inside(Loop(header, after)):
            inner += self._sequence(self._statement(header, header, inner), header)
        body.append(placed(ast.While(ast.Constant(True), inner or [ast.Pass()], []), header.first.span.lineno))
        return after

    @contextlib.contextmanager
    def _inside(self, loop: Loop) -> Iterator[None]:
        self._loops.append(loop)
        yield
        self._loops.pop()

    def _after(self, header: Block, exits: set[Block]) -> Block | None:
        """Where a loop's `break` goes: to the last of its exits, since any others are the end of its own body."""
        places = [each.successors[0] if _breaks(each) and len(self._sources[each]) == 1 else each for each in exits]
        places = [each for each in places if each is not header and not each.is_end]
        return max(places, key=lambda block: (block.order < header.order, block.order), default=None)

    def _region(
        self, starts: list[Block], opener: Block, limit: int, follow: Block | None
    ) -> tuple[set[Block], set[Block]]:
        """The blocks that `starts` lead to between `opener` and `limit`, and those to which control leaves them."""
        pending, inside, exits = list(starts), set(), set()
        while pending:
            block = pending.pop()
            if not opener.order < block.order < limit or block is follow or self._jump(block):
                exits.add(block)
            elif block not in inside:
                inside.add(block)
                pending += block.successors
        return inside, exits


def _is_at(block: Block, follow: Block | None) -> bool:
    return block is follow or (follow is None and block.is_end)


def _place(block: Block, seen_from: Block) -> int:
    """What lies behind is the top of an enclosing loop, which is reached at the end of its body."""
    return block.order if block.order > seen_from.order else sys.maxsize


def _breaks(block: Block) -> bool:
    return block.keyword is not None and block.keyword.argument == "break"
