"""Reads a code object as a flow graph, and compares two such graphs."""

from __future__ import annotations

import collections
import dis
import inspect
import marshal
import sys
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from gufunc.frontend.decompile.opcodes import Operation, Unrecoverable, translate

_LEAVES = ("LOAD_FAST", "LOAD_CONST")
_POSITIVE = {"is not": "is", "not in": "in"}
_KEYWORDS = {len(keyword): keyword for keyword in ("pass", "break", "return", "continue")}
_KINDS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE


@dataclass(eq=False)
class Step:
    """A `BRANCH` goes to its first successor if the value that it pops is true, and `FOR_ITER` if there is an item.

    `END` returns None. A `MARK` does nothing, and tells where the source had `pass`, `break`, `continue` or `return`.
    """

    name: str
    argument: Any = None
    order: int = sys.maxsize  # its place in the bytecode
    span: dis.Positions = field(default_factory=dis.Positions)
    successors: list[Step] = field(default_factory=list)
    limit: int = 0  # of `FOR_ITER`, the place where its body ends
    jumps: bool = False  # whether a jump lay between it and its successor
    copied: bool = False  # whether it stands for several that the compiler made of one

    @property
    def operation(self) -> tuple[str, Hashable]:
        return self.name, _identity(self.argument) if self.name == "LOAD_CONST" else self.argument

    @property
    def keeps_test(self) -> bool:
        """Whether it copies a value for a branch, as `and` and `or` do whose result is used."""
        return (self.name, self.argument) == ("COPY", 1) and self.successors[0].name == "BRANCH"


def read(code: CodeType, marks: bool = True) -> Step:
    """The first step. No `JUMP` or `NOP` is left, and exception handlers cannot be reached."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG" or each.is_jump_target]
    operations = [translate(code, instructions, at) for at in range(len(instructions))]
    keywords = _keywords(instructions, operations) if marks else {}
    steps: list[Step] = []
    starts, targets = {}, {}
    for instruction, its in zip(instructions, operations):
        starts[instruction.offset] = len(steps)
        span = instruction.positions or dis.Positions()
        for name, argument in keywords.get(instruction.offset, []) + its:
            steps.append(Step(name, argument, len(steps), span))
            if name in ("JUMP", "BRANCH", "FOR_ITER"):
                targets[steps[-1]] = instruction.argval
    _link(steps, {step: steps[starts[offset]] for step, offset in targets.items()})
    entry = _thread_jumps(steps)
    for step in reversed(steps):
        if step.keeps_test:
            _thread_test(step)
    _make_tests_positive(reachable(entry))
    return entry


def reachable(entry: Step) -> list[Step]:
    """Breadth first, so that graphs of one shape give their steps in one order."""
    found, seen = [entry], {entry}
    for step in found:
        for successor in step.successors:
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found


def same_flow(first: CodeType, second: CodeType) -> bool:
    """Whether two code objects do the same operations, and join their paths at the same places.

    The joins matter, since a variable's type widens there. Jumps and the order of the blocks do not.
    """
    try:
        return _flow(first) == _flow(second)
    except (Unrecoverable, ValueError):  # the latter is marshal's, for a constant that no source could hold
        return False


def _flow(code: CodeType) -> Hashable:
    steps = reachable(read(code, marks=False))
    # A return of one variable or constant means the same whether the paths that end so share it or not.
    labels: dict[Step, Hashable] = {step: step.name for step in steps if step.name == "RETURN_VALUE"}
    labels |= {step: step.operation for step in steps[1:] if step.name in _LEAVES and step.successors[0] in labels}
    inner = [step for step in steps if step not in labels]
    labels |= {step: number for number, step in enumerate(inner)}
    graph = tuple((step.operation, *(labels[each] for each in step.successors)) for step in inner)
    counts = code.co_posonlyargcount, code.co_argcount, code.co_kwonlyargcount, code.co_flags & _KINDS
    return counts, parameters(code), frozenset(code.co_cellvars), graph


def parameters(code: CodeType) -> tuple[str, ...]:
    """The positional ones, those that are only keywords, and then `*` and `**`."""
    collecting = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + collecting]


def _identity(constant: Any) -> Hashable:
    """Tells 1 from 1.0, and 0.0 from -0.0. Marshal's second format does not depend on which objects are shared."""
    match constant:
        case CodeType():
            return constant.co_name, _flow(constant)
        case tuple():
            return "tuple", *map(_identity, constant)
        case slice():
            return "slice", *map(_identity, (constant.start, constant.stop, constant.step))
    return marshal.dumps(constant, 2)


def _keywords(instructions: list[dis.Instruction], operations: list[list[Operation]]) -> dict[int, list[Operation]]:
    """Marks, by offset. A keyword computes nothing, but leaves a span of its own, which is as long as the word."""
    idle = [("NOP", None), ("JUMP", None), ("POP_TOP", None), ("LOAD_CONST", None), ("RETURN_VALUE", None)]
    taken = {each.positions for each, its in zip(instructions, operations) if not all(one in idle for one in its)}
    found: dict[int, list[Operation]] = {}
    for instruction, its in zip(instructions, operations):
        line, last_line, start, end = span = instruction.positions or dis.Positions()
        if its and span not in taken and line == last_line and start is not None and end is not None:
            taken.add(span)
            keyword = _KEYWORDS.get(end - start)
            if keyword and its[0][0] != "RETURN_VALUE" and (its[0][0] != "LOAD_CONST" or keyword == "return"):
                found[instruction.offset] = [("MARK", keyword)]
    return found


def _link(steps: list[Step], targets: dict[Step, Step]) -> None:
    for step, following in zip(steps, [*steps[1:], steps[-1]]):
        if step.name == "JUMP":
            step.successors = [targets[step]]
        elif step.name == "FOR_ITER":
            step.successors, step.limit = [following, targets[step]], targets[step].order
        elif step.name == "BRANCH":
            jumps_if, step.argument = step.argument, None
            step.successors = [targets[step], following] if jumps_if else [following, targets[step]]
        elif step.name not in ("RETURN_VALUE", "RAISE_VARARGS", "RERAISE"):
            step.successors = [following]


def _thread_jumps(steps: list[Step]) -> Step:
    end = Step("END")

    def past_jumps(step: Step) -> Step:
        for _ in steps:
            if step.name not in ("JUMP", "NOP"):
                return step
            step = step.successors[0]
        raise Unrecoverable("an empty loop that never ends")

    def destination(step: Step) -> Step:
        step = past_jumps(step)
        is_none = step.name == "LOAD_CONST" and step.argument is None
        return end if is_none and past_jumps(step.successors[0]).name == "RETURN_VALUE" else step

    for step in steps:
        step.jumps = any(each.name == "JUMP" for each in step.successors)
        step.successors = [destination(each) for each in step.successors]
    return destination(steps[0])


def _thread_test(copy: Step) -> None:
    """In `a and b or c` a false `a` need not be tested again. The compiler sees that only in some cases."""
    branch, outcomes = copy.successors[0], []
    for outcome, step in enumerate(branch.successors):
        if step.keeps_test:
            step = step.successors[0].successors[outcome]
        if step.name == "BRANCH":
            step = Step("POP_TOP", None, step.order, step.span, [step.successors[outcome]])
        outcomes.append(step)
    if all(step.name == "POP_TOP" for step in outcomes):
        copy.name, copy.argument, copy.successors = "BRANCH", None, [step.successors[0] for step in outcomes]
    else:
        copy.successors = [Step("BRANCH", None, branch.order, branch.span, outcomes)]


def _make_tests_positive(steps: list[Step]) -> None:
    """The compiler moves a `not` between `is` or `in` and the branch that tests it."""
    entries = collections.Counter(each for step in steps for each in step.successors)
    for step in steps:
        if step.name == "COMPARE" and step.argument in _POSITIVE:
            (branch,) = step.successors
            if branch.name == "BRANCH" and entries[branch] == 1:
                step.argument = _POSITIVE[step.argument]
                branch.successors.reverse()
