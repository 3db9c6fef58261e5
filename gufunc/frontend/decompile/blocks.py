"""Cuts a flow graph into basic blocks, and folds those that belong to one expression or one test into a single step."""

from __future__ import annotations

import ast
import collections
import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gufunc.frontend.decompile.flow import Step, reachable
from gufunc.frontend.decompile.opcodes import Unrecoverable
from gufunc.frontend.decompile.stack import Define, Stack, Target
from gufunc.frontend.decompile.syntax import negated
from gufunc.frontend.decompile.tidy import STATEMENT_ENDS


class Edge(NamedTuple):
    block: Block
    keeps: bool = False  # whether the value that was tested stays on the stack, as the result of `and` or `or`


@dataclass(eq=False)
class Block:
    """One with two edges is a `for` loop's header, or ends in a test, which takes the first edge if it holds."""

    first: Step
    steps: list[Step] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    repeats: bool = False  # whether its test was compiled twice, as that of a `while` is

    @property
    def order(self) -> int:
        return self.first.order

    @property
    def is_end(self) -> bool:
        return self.first.name == "END"

    @property
    def successors(self) -> list[Block]:
        return [edge.block for edge in self.edges]

    @property
    def is_for(self) -> bool:
        return self.first.name == "FOR_ITER"

    @property
    def is_test(self) -> bool:
        return len(self.edges) == 2 and not self.is_for

    @property
    def keyword(self) -> Step | None:
        """The mark of the `break`, `continue` or `return` that ends it. Leaving a `for` loop pops its iterator."""
        last = next((step for step in reversed(self.steps) if step.name != "POP_TOP"), self.first)
        return last if last.name == "MARK" and last.argument != "pass" and len(self.edges) == 1 else None


def blocks_of(entry: Step, define: Define) -> list[Block]:
    """The blocks that hold whole statements, with the entry first."""
    return _Folder(_cut(entry), define).fold()


def expression_of(block: Block, define: Define) -> ast.expr | None:
    """The value of a block that computes one from nothing, and does no more."""
    try:
        stack = Stack(define).run(block.steps)
    except Unrecoverable:
        return None
    return stack.values[0] if len(stack.values) == 1 and not stack.statements and not block.is_for else None


def _cut(entry: Step) -> Block:
    steps = reachable(entry)
    sources = collections.defaultdict(list)
    for step in steps:
        for successor in step.successors:
            sources[successor].append(step)

    def starts_a_block(step: Step) -> bool:
        if step is entry or step.name in ("FOR_ITER", "END") or len(sources[step]) > 1:
            return True
        (source,) = sources[step]
        return len(source.successors) > 1 or (source.name in STATEMENT_ENDS and source.jumps)

    def edge(step: Step, keeps: bool) -> Edge:
        if keeps and step.name == "POP_TOP":
            step, keeps = step.successors[0], False
        if step not in blocks:
            found.append(blocks.setdefault(step, Block(step)))
        return Edge(blocks[step], keeps)

    blocks = {entry: Block(entry)}
    found = [blocks[entry]]
    for block in found:
        run = [block.first]
        while len(run[-1].successors) == 1 and not starts_a_block(run[-1].successors[0]):
            run.append(run[-1].successors[0])
        keeps = len(run) > 1 and run[-2].keeps_test
        block.steps = run[:-2] if keeps else [step for step in run if step.name not in ("BRANCH", "FOR_ITER", "END")]
        block.edges = [edge(successor, keeps) for successor in run[-1].successors]
        block.repeats = run[-1].copied
    return found[0]


class _Folder:
    def __init__(self, entry: Block, define: Define) -> None:
        self.entry, self.define = entry, define
        self.entries = self._count_entries()

    def fold(self) -> list[Block]:
        """From the last block to the first, so that the inner parts of an expression are mostly folded first."""
        rules, changed = (self._combine, self._choose, self._comprehend), True
        while changed:
            changed = False
            for block in sorted(self.entries, key=lambda block: -block.order):
                while block in self.entries and any(rule(block) for rule in rules):
                    changed = True
        return list(self.entries)

    def _count_entries(self) -> dict[Block, int]:
        """The number of edges into each block that can be reached."""
        entries, found = {self.entry: 1}, [self.entry]
        for block in found:
            for successor in block.successors:
                if successor not in entries:
                    found.append(successor)
                entries[successor] = entries.get(successor, 0) + 1
        return entries

    def _operand(self, edge: Edge) -> ast.expr | None:
        """The value of a block that only this edge leads to."""
        return None if edge.keeps or self.entries[edge.block] > 1 else expression_of(edge.block, self.define)

    def _combine(self, block: Block) -> bool:
        """`a and b` is a test that leads to another, whose false edge is the same. For `or` the true edge is."""
        if not block.is_test:
            return False
        for left, (operator, onward) in itertools.product(_outcomes(block), [(ast.And, 0), (ast.Or, 1)]):
            second, shared = left.edges[onward], left.edges[1 - onward]
            if second.block.is_test and second.block.repeats != block.repeats:
                continue  # one is the test of a `while`, and the other a statement beside it
            for right in _outcomes(second.block):
                if right.edges[1 - onward] == shared and (operand := self._operand(second)):
                    if left.inverted:
                        block.steps.append(Step("NEGATE"))
                    self._append(block, Step("COMBINE", (operator, right.of(operand))), right.edges)
                    return True
        return False

    def _choose(self, block: Block) -> bool:
        """`a if c else b` is a test that leads to two values, which go the same way."""
        if not block.is_test:
            return False
        first, second = sorted(block.edges, key=lambda edge: edge.block.order)
        for one, other in itertools.product(_outcomes(first.block), _outcomes(second.block)):
            if one.edges == other.edges and (then := self._operand(first)) and (otherwise := self._operand(second)):
                if first != block.edges[0]:
                    block.steps.append(Step("NEGATE"))
                self._append(block, Step("CHOOSE", (one.of(then), other.of(otherwise))), one.edges)
                return True
        return False

    def _comprehend(self, block: Block) -> bool:
        """A comprehension is a loop whose body appends or yields one value, perhaps after a test."""
        if len(block.edges) != 1 or not (header := block.successors[0]).is_for or block.order > header.order:
            return False
        body = last = header.successors[0]
        if body.is_test and header in body.successors:
            last = body.successors[body.successors[0] is header]
        names = [step.name for step in last.steps[-2:]]
        if last.successors != [header] or not (names[-1:] == ["LIST_APPEND"] or names == ["YIELD_VALUE", "POP_TOP"]):
            return False
        kind, ending = (ast.ListComp, 1) if names[-1] == "LIST_APPEND" else (ast.GeneratorExp, 2)
        target: list[Any] = [None]
        stack, tests = Stack(self.define, [Target(target, 0)]), []
        if last is not body:
            test = stack.run(body.steps).pop()
            tests.append(test if last is body.successors[0] else negated(test))
        item = stack.run(last.steps[:-ending]).pop()
        self._append(block, Step("COMPREHEND", (kind, item, target[0], tests)), [Edge(header.successors[1], True)] * 2)
        return True

    def _append(self, block: Block, step: Step, edges: list[Edge]) -> None:
        """Ends the block with `step`. If both outcomes then keep their value and go one way, the block runs on."""
        block.steps.append(step)
        is_value = edges[0] == edges[1] and edges[0].keeps
        block.edges = [Edge(edges[0].block)] if is_value else edges
        self.entries = self._count_entries()
        if is_value and self.entries[after := edges[0].block] == 1 and not after.is_for and not after.is_end:
            block.steps += after.steps
            block.edges, block.repeats = after.edges, after.repeats
            del self.entries[after]


class _Outcome(NamedTuple):
    edges: list[Edge]  # for a true value, and for a false one
    inverted: bool  # whether that holds for the opposite of the value

    def of(self, value: ast.expr) -> ast.expr:
        return negated(value) if self.inverted else value


def _outcomes(block: Block) -> list[_Outcome]:
    """The ways to say where the value of a block goes."""
    if len(block.edges) == 1:
        after = block.successors[0]
        tested = _outcomes(after) if after.is_test and not after.steps else []
        return [_Outcome([Edge(after, True)] * 2, False), *tested]
    if not block.is_test:
        return []
    opposite = [] if any(edge.keeps for edge in block.edges) else [_Outcome(block.edges[::-1], True)]
    return [_Outcome(block.edges, False), *opposite]
