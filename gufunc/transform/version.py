"""Tests at run time what a proof lacks, such as `w >= 1` for a window. The serial loop is the other branch."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gufunc.analysis.accesses import Access, by_buffer
from gufunc.analysis.compaction import Cursor, cursors
from gufunc.analysis.dependence import conflicts
from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, polynomial
from gufunc.ir.nodes import Body, Expr, For, If, Load, Op
from gufunc.ir.ops import FALSE, all_of, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context, duplicate, wrapping
from gufunc.transform.simplify import reduced


@compiler_pass(Dialect.PREPARED)
def version(loop: For, context: Context) -> Body | None:
    """Asks that no index counts from the end in an array where iterations may meet, and that strides are positive."""
    uses, appended = by_buffer(loop.body), cursors(walk.redirect(loop.body, _unwrapped))
    needs = {name: _needs(uses[name], appended.get(name), loop) for name in conflicts(loop, context.facts)}
    needs = {name: margins for name, margins in needs.items() if margins}
    if not needs or _excuses_counter(loop, needs):
        return None
    for name in sorted(uses.keys() - walk.written(loop.body)):  # a wrap costs each iteration, and a test only one
        margins = _needs(uses[name], None, loop) if all(use.certain for use in uses[name]) else []
        if margins and _holding(margins, context) != FALSE:
            needs[name] = margins
    test = _holding([margin for margins in needs.values() for margin in margins], context)
    if test == FALSE:
        return None
    fast = walk.redirect((loop,), lambda element: _unwrapped(element) if element.buffer in needs else element)
    return (If(test, duplicate(fast, "versioned"), (replace(loop, rare=True),), line=loop.line),)


def _holding(margins: list[Polynomial], context: Context) -> Expr:
    return reduced(all_of(*(op("ge", wrapping(margin), 0) for margin in dict.fromkeys(margins))), context.facts)


def _needs(uses: list[Access], cursor: Cursor | None, loop: For) -> list[Polynomial]:
    """What must not be negative at the loop's start if no index of `uses` is to wrap. Empty if that does not tell."""
    margins = []
    for use in uses:
        for dimension, index in enumerate(use.element.index):
            if cursor and cursor.dimension == dimension:
                margins.append(polynomial(cursor.variable) + cursor.lead)
            elif isinstance(index, Op) and index.name == "wrap":
                if not (found := _margins(index.args[0], loop)):
                    return []
                margins += found
    return margins


def _unwrapped(element: Load) -> Load:
    index = (i.args[0] if isinstance(i, Op) and i.name == "wrap" else i for i in element.index)
    return replace(element, index=tuple(index))


def _margins(index: Expr, loop: For) -> list[Polynomial]:
    slope, rest = polynomial(index).split(loop.counter)
    atoms = *slope.atoms, *rest.atoms
    if walk.loads(*atoms) or walk.variables(*atoms) & walk.assigned((loop,)):
        return []
    if slope.constant is None:
        return [slope - 1, rest + slope * loop.start]
    return [rest + slope * (loop.start if slope.constant >= 0 else polynomial(loop.stop) - 1)]


def _excuses_counter(loop: For, buffers: Collection[str]) -> bool:
    """Whether a test of the counter guards an index that wraps: it may be all that keeps it from being negative."""
    for branch in walk.statements(loop.body):
        if isinstance(branch, If) and not walk.loads(branch.test) and loop.counter in walk.variables(branch.test):
            guarded = [use.element for name, uses in by_buffer((branch,)).items() if name in buffers for use in uses]
            if any(element != _unwrapped(element) and loop.counter in walk.variables(element) for element in guarded):
                return True
    return False
