"""Rewrites the loops that cannot be spread as they stand, into the maps, folds and scans that every schedule handles.

Each rewrite keeps the meaning by itself. Their result is kept only where its verdicts are better than the loop's.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from gufunc.analysis.linear import uniform_gains
from gufunc.analysis.liveness import Liveness
from gufunc.analysis.loops import Verdict, judge_loop
from gufunc.ir import walk
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Assign, Body, Buffer, For, If, Stmt, Var, While
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.carried import carry_gathered, close_inductions, recompute_previous, sink_last_values
from gufunc.transform.context import Context
from gufunc.transform.counted import clip_stop, count_while
from gufunc.transform.distribute import distribute, load_ahead, strip_mine
from gufunc.transform.few_bins import spell_out_bins
from gufunc.transform.forward import forward_stores
from gufunc.transform.gates import count_past_limit, flag_first
from gufunc.transform.hoist import hoist_loads
from gufunc.transform.promote import promote_in_loops
from gufunc.transform.scatter import invert_scatter
from gufunc.transform.search import split_plain_search, split_search
from gufunc.transform.simplify import simplify
from gufunc.transform.unroll import unroll_state
from gufunc.transform.version import version

Rewrite = Callable[[For, Context], Body | None]

REWRITES: tuple[Rewrite, ...] = (
    unroll_state,
    close_inductions,
    clip_stop,
    forward_stores,
    recompute_previous,
    carry_gathered,
    split_search,
    sink_last_values,
    count_past_limit,
    flag_first,
    version,
    distribute,
    load_ahead,
    strip_mine,
    hoist_loads,
    invert_scatter,
)
# A CPU has few lanes, so it forgoes the rewrites that add passes over a row or turn a branch into a scan.
CPU_REWRITES: tuple[Rewrite, ...] = (
    unroll_state,
    spell_out_bins,
    close_inductions,
    clip_stop,
    forward_stores,
    recompute_previous,
    carry_gathered,
    split_plain_search,
    sink_last_values,
    version,
)
# Prices, where a variable of a plain fold costs 1.
_SCANNED = 100  # a variable of a scan or of bins, which lanes exchange through memory
_SERIAL = 100_000  # a serial loop


class _Option(NamedTuple):
    code: Body
    price: int


@compiler_pass(Dialect.PREPARED)
def restructure(
    body: Body,
    buffers: dict[str, Buffer],
    facts: Facts,
    verdicts: Mapping[Var, Verdict],
    strict: bool,
    rewrites: tuple[Rewrite, ...] = REWRITES,
) -> Body:
    """`verdicts` are those of `body`. New scratch is added to `buffers`."""
    return _Restructuring(Liveness(body), buffers, verdicts, strict, rewrites).body(body, (), facts)


class _Restructuring:
    def __init__(
        self,
        liveness: Liveness,
        buffers: dict[str, Buffer],
        verdicts: Mapping[Var, Verdict],
        strict: bool,
        rewrites: tuple[Rewrite, ...],
    ) -> None:
        self.liveness, self.buffers, self.verdicts, self.strict = liveness, buffers, verdicts, strict
        self.rewrites = rewrites
        self.counters = (Var(f"while.{number}", INDEX) for number in itertools.count())

    def body(self, body: Body, known: Body, facts: Facts) -> Body:
        """`known` holds assignments that are still true where `body` starts."""
        result: list[Stmt] = []
        for statement in body:
            result += self._statement(statement, known, facts)
            known = _still_true(known, statement)
            if isinstance(statement, Assign) and statement.var.dtype.kind in "bi" and not walk.loads(statement.value):
                known += () if statement.var in walk.variables(statement.value) else (statement,)
        return tuple(result)

    def _statement(self, statement: Stmt, known: Body, facts: Facts) -> Body:
        if isinstance(statement, If):
            then = self.body(statement.then, known, facts.assuming(statement.test, True, statement.then))
            orelse = self.body(statement.orelse, known, facts.assuming(statement.test, False, statement.orelse))
            return (replace(statement, then=then, orelse=orelse),)
        if not isinstance(statement, For | While):
            return (statement,)
        context = Context(self.buffers, facts, self.liveness.after(statement))
        options = [self._improved(statement, known, context)]
        if options[0].price >= _SCANNED or options[0].code == (statement,):  # the inner loops may be the way
            inner = facts.inside(statement) if isinstance(statement, For) else facts
            body = self.body(statement.body, _still_true(known, statement), inner)
            if body != statement.body:
                options.insert(0, self._improved(replace(statement, body=body), known, context))
        return min(options, key=lambda option: option.price).code

    def _improved(self, loop: For | While, known: Body, context: Context) -> _Option:
        if walk.orderings(loop.body):  # no rewrite gives each iteration keys of its own
            return _Option((loop,), _SERIAL)
        if isinstance(loop, While):
            best, code = _Option((loop,), _SERIAL), count_while(loop, next(self.counters), context)
            if code is None:
                return best
            code = self._tidied(code, known, context)
        else:
            verdict, code = self.verdicts[loop.counter], (loop,)
            best = _Option(code, _price(verdict) if verdict.loop is loop else self._price(code, context))
            if best.price < _SCANNED:
                return best
        for rewrite in self.rewrites:
            if (new := _rewritten(code, rewrite, context)) != code:
                code = self._tidied(new, known, context)
                best = min(best, _Option(code, self._price(code, context)), key=lambda option: option.price)
        return best

    def _tidied(self, code: Body, known: Body, context: Context) -> Body:
        """The `known` assignments inform the simplifier, and must not stay: an outer loop's bounds may read them."""
        repeated = (*known, *simplify(known, context.facts, frozenset(walk.assigned(known))))
        code = simplify((*known, *code), context.facts, context.live)
        code = tuple(itertools.dropwhile(repeated.__contains__, code))
        return simplify(promote_in_loops(code, self.buffers, context.facts), context.facts, context.live)

    def _price(self, code: Body, context: Context) -> int:
        loops = _outermost(code, context)
        return sum(_price(judge_loop(loop, at.live, self.buffers, at.facts, self.strict)) for loop, at in loops)


def _price(verdict: Verdict) -> int:
    if verdict.parallel is None:
        return _SERIAL
    state = sum(len(fold.state) * (_SCANNED if fold.scan or fold.bins else 1) for fold in verdict.folds)
    return state - _SCANNED * len(uniform_gains(verdict.parallel))


def _still_true(known: Body, statement: Stmt) -> Body:
    changed = walk.assigned((statement,))
    return tuple(
        each for each in known if not changed & (walk.assigned((each,)) | walk.variables(*walk.operands(each)))
    )


def _outermost(code: Body, context: Context) -> Iterator[tuple[For, Context]]:
    """The loops that stand for the one that was rewritten. Those with no line only hold others."""
    liveness = Liveness(code, context.live)

    def within(body: Body, facts: Facts) -> Iterator[tuple[For, Context]]:
        for statement in body:
            if isinstance(statement, If):
                for arm, holds in (statement.then, True), (statement.orelse, False):
                    yield from within(arm, facts.assuming(statement.test, holds, arm))
            elif isinstance(statement, For) and statement.line is None:
                yield from within(statement.body, facts.inside(statement))
            elif isinstance(statement, For) and not statement.rare:
                yield statement, replace(context, facts=facts, live=liveness.after(statement))

    return within(code, context.facts)


def _rewritten(code: Body, rewrite: Rewrite, context: Context) -> Body:
    results = {loop.counter: rewrite(loop, surroundings) for loop, surroundings in _outermost(code, context)}
    return walk.rewrite_statements(code, lambda s: (isinstance(s, For) and results.get(s.counter)) or (s,))
