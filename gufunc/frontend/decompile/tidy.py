"""Takes out of a flow graph the paths and the copies that the compiler added to what the source said."""

from __future__ import annotations

import collections
import dis
from collections.abc import Hashable
from types import CodeType

from gufunc.frontend.decompile.flow import Step, reachable
from gufunc.frontend.decompile.opcodes import COPIES_LOOP_TESTS

_EXITS = frozenset({"RETURN_VALUE", "RAISE_VARARGS"})
STATEMENT_ENDS = _EXITS | {"STORE_FAST", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "POP_TOP", "MARK"}


def straighten(entry: Step) -> None:
    """Removes the paths that no statement stands for. Compiling the recovered text makes them again."""
    for step in reachable(entry):
        run = [step]
        while len(run) < 5 and len(run[-1].successors) == 1:
            run.append(run[-1].successors[0])
        match [(each.name, each.argument) for each in run]:
            # One link of `a < b < c`, with the way out that a false one takes.
            case [("SWAP", 2), ("COPY", 2), ("COMPARE", symbol), ("COPY", 1), ("BRANCH", _)]:
                step.name, step.argument, step.successors = "LINK", symbol, run[-1].successors[0].successors[:]
            case [("SWAP", 2), ("COPY", 2), ("COMPARE", symbol), ("BRANCH", _)]:
                step.name, step.argument, step.successors = "LINK", symbol, run[-1].successors[:1]
            # `any`, `all` or `tuple` of a generator, written out for the case that the name is the built-in one.
            case [_, ("COPY", 1), ("LOAD_BUILTIN", _), ("COMPARE", "is"), ("BRANCH", _)]:
                step.successors = run[-1].successors[1:]
            # The `True` of a `while True` is marked as a `pass`. The end of the body goes back to just after it.
            case [("MARK", "continue"), ("MARK", "pass"), *_] if COPIES_LOOP_TESTS and run[1].order < step.order:
                step.successors = run[1].successors[:]


def ways_to_merge(code: CodeType) -> list[frozenset[str]]:
    """For each attempt in turn, the steps that `merge_copies` must keep apart.

    Where the compiler copies the store of `out[0] = i if c else x`, only spans tell it from an `if` with two stores,
    which would not round the integer. A tree that a program built shares spans among nodes, so its stores stay apart.
    """
    everything = STATEMENT_ENDS | {"BRANCH"}
    if _has_true_spans(code):
        return [frozenset(), STATEMENT_ENDS, everything]
    return [STATEMENT_ENDS, STATEMENT_ENDS - _EXITS, everything]


def merge_copies(entry: Step, apart: frozenset[str]) -> None:
    """The compiler repeats a loop's test after its body, and a function's last few steps in place of a jump to them."""
    backward = [(step, each) for step in reachable(entry) for each in step.successors if each.order <= step.order]
    tests: dict[Step, int] = {}  # the steps of loops' tests, each with the place of its second copy
    while groups := _copies(steps := reachable(entry), apart):
        originals: dict[Step, Step] = {}
        for copies in groups:
            is_test = copies[0].name == "BRANCH" or any(each in tests for each in copies[0].successors)
            original = (min if is_test else max)(copies, key=lambda step: step.order)
            original.copied = True
            if is_test:
                tests[original] = max(step.order for step in copies)
            originals |= dict.fromkeys(copies, original)
        for step in steps:
            step.successors = [originals.get(each, each) for each in step.successors]
    # The end of a body runs into the test's second copy, so what went back to the first was a `continue`.
    for step, header in backward:
        if step.order < tests.get(header, 0) and step.name != "MARK" and header in step.successors:
            step.successors[step.successors.index(header)] = Step("MARK", "continue", step.order, step.span, [header])


def _copies(steps: list[Step], apart: frozenset[str]) -> list[list[Step]]:
    """Groups of steps that do the same at the same place in the source, and then go the same way."""
    groups = collections.defaultdict(list)
    for step in steps:
        leads_to_copies = all(each.copied or each.name == "END" for each in step.successors)
        if step.name not in apart and (leads_to_copies or step.name == "BRANCH"):
            groups[step.operation, _place(step), *step.successors].append(step)
    several = [group for group in groups.values() if len(group) > 1]
    return [group for group in several if group[0].name != "BRANCH" or _is_loop_test(group)]


def _is_loop_test(branches: list[Step]) -> bool:
    """One copy goes forward into the body, and the other goes back."""
    first, last = min(step.order for step in branches), max(step.order for step in branches)
    return any(first < successor.order <= last for successor in branches[0].successors)


def _place(step: Step) -> Hashable:
    """A branch may have the span of its test or of its statement, and two accesses that were fused share a span."""
    if step.name == "BRANCH":
        return None
    return step.span.lineno if step.name in ("LOAD_FAST", "STORE_FAST") else step.span


def _has_true_spans(code: CodeType) -> bool:
    """Whether the code seems compiled from one text: each variable that it reads fills its span, inside the body."""
    lines = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname.startswith("LOAD_FAST") and instruction.opname != "LOAD_FAST_AND_CLEAR":
            name = instruction.argval[0] if isinstance(instruction.argval, tuple) else instruction.argval
            line, last_line, start, end = instruction.positions or dis.Positions()
            if name not in (*code.co_cellvars, *code.co_freevars):
                if line is None or line != last_line or (end or 0) - (start or 0) != len(name.encode()):
                    return False
                lines.add(line)
    return lines == {code.co_firstlineno} or all(line > code.co_firstlineno for line in lines)
