"""Tests at run time what a proof lacks, such as `w >= 1` for a window. The serial loop is the other branch."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gufunc.analysis.accesses import Access, by_buffer
from gufunc.analysis.compaction import Cursor, cursors
from gufunc.analysis.dependence import conflicts
from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.nodes import Body, Expr, For, If, Load, Op
from gufunc.ir.ops import FALSE, all_of, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context, duplicate, wrapping
from gufunc.transform.simplify import reduced

_MODEST = 2**30


@compiler_pass(Dialect.PREPARED)
def version(loop: For, context: Context) -> Body | None:
    """Asks that no index counts from the end in an array where iterations may meet, and that strides are positive."""
    uses, appended = by_buffer(loop.body), cursors(walk.redirect(loop.body, _unwrapped))
    needs = {name: _needs(uses[name], appended.get(name), loop) for name in conflicts(loop, context.facts)}
    needs = {name: tests for name, tests in needs.items() if tests}
    if not needs or _excuses_counter(loop, needs):
        return None
    for name in sorted(uses.keys() - walk.written(loop.body)):  # a wrap costs each iteration, and a test only one
        tests = _needs(uses[name], None, loop) if all(use.certain for use in uses[name]) else []
        if tests and reduced(all_of(*tests), context.facts) != FALSE:
            needs[name] = tests
    test = reduced(all_of(*dict.fromkeys(test for tests in needs.values() for test in tests)), context.facts)
    if test == FALSE:
        return None
    fast = walk.redirect((loop,), lambda element: _unwrapped(element) if element.buffer in needs else element)
    return (If(test, duplicate(fast, "versioned"), (replace(loop, rare=True),), line=loop.line),)


def _needs(uses: list[Access], cursor: Cursor | None, loop: For) -> list[Expr]:
    """Tests at the loop's start that keep every index of `uses` from wrapping. There are none if that does not tell."""
    tests: list[Expr] = []
    for use in uses:
        for dimension, index in enumerate(use.element.index):
            if cursor and cursor.dimension == dimension:
                tests.append(op("ge", cursor.variable, -cursor.lead))
            elif isinstance(index, Op) and index.name == "wrap":
                if not (found := _never_negative(index.args[0], loop)):
                    return []
                tests += found
    return tests


def _unwrapped(element: Load) -> Load:
    index = (i.args[0] if isinstance(i, Op) and i.name == "wrap" else i for i in element.index)
    return replace(element, index=tuple(index))


def _never_negative(index: Expr, loop: For) -> list[Expr]:
    slope, rest = polynomial(index).split(loop.counter)
    atoms = *slope.atoms, *rest.atoms
    if walk.loads(*atoms) or walk.variables(*atoms) & walk.assigned((loop,)):
        return []
    lowest = polynomial(loop.stop) - 1 if (slope.constant or 0) < 0 else polynomial(loop.start)
    tests: list[Expr] = [op("ge", wrapping(rest + slope * lowest), 0)]
    if slope.constant is None:  # a proof can use only arithmetic that is known not to overflow
        tests += (op("and", op("ge", atom, -_MODEST), op("le", atom, _MODEST)) for atom in slope.atoms)
        tests.append(op("gt", wrapping(slope), 0))
    return tests


def _excuses_counter(loop: For, buffers: Collection[str]) -> bool:
    """Whether a test of the counter guards an index that wraps: it may be all that keeps it from being negative."""
    for branch in walk.statements(loop.body):
        if isinstance(branch, If) and not walk.loads(branch.test) and loop.counter in walk.variables(branch.test):
            guarded = [use.element for name, uses in by_buffer((branch,)).items() if name in buffers for use in uses]
            if any(element != _unwrapped(element) and loop.counter in walk.variables(element) for element in guarded):
                return True
    return False
