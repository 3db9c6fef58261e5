"""Splits a loop that may break, return or raise: a search for the first iteration that does, and the loop up to there.

The search runs iterations that the source may not reach, so it stores nothing, and every load in it is guarded. The
iteration that it finds then runs as written, with its exit or its error.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from gufunc.analysis.accesses import accesses, read_back
from gufunc.analysis.dependence import conflicts
from gufunc.analysis.liveness import Liveness, computing
from gufunc.analysis.loops import Verdict, judge_loop
from gufunc.ir import walk
from gufunc.ir.affine import plus, polynomial
from gufunc.ir.nodes import INDEX, Assign, Body, Break, Effect, Expr, For, If, Raise, Stmt, Var, While
from gufunc.ir.ops import op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.context import Context, copied, duplicate, named_for, restored, wrapping
from gufunc.transform.memory import volume
from gufunc.transform.vectors import has_vector_form


@compiler_pass(Dialect.PREPARED)
def split_search(loop: For, context: Context) -> Body | None:
    if not walk.breaks(loop.body):
        return None
    hit = Var(f"{loop.counter.name}.hit", INDEX)
    found = Assign(hit, op("min", hit, loop.counter), line=loop.line)
    ahead = named_for(loop, "ahead", walk.assigned(loop.body))
    probing = replace(loop, body=_without_exits(loop.body, lambda _: (found,)))
    search = computing((probing,), [hit])
    if not _is_exact(loop, hit, context) or not _can_run_ahead(search, loop, context):
        return None
    reach = _reach(search, loop, context)
    plain = replace(loop, stop=op("min", hit, reach), body=_without_exits(loop.body, lambda _: ()))
    rest = replace(loop, start=hit, rare=True)
    up_to_hit, from_hit = duplicate((plain,), "plain"), duplicate((rest,), "rest")
    missed = op("ge", hit, loop.stop)
    after: Body = *up_to_hit, If(missed, (), from_hit)
    raises = _raises(tuple(walk.statements(loop.body)))
    if raises and not walk.written(loop.body) and _can_run_ahead((probing,), loop, context):
        # An error is not expected, so the search does the loop's work too, in the same pass over the data.
        search, after = (probing,), (If(missed, restored(_live(ahead, context)), (*up_to_hit, *from_hit)),)
    search = tuple(replace(each, stop=reach) if isinstance(each, For) else each for each in search)
    search = walk.rewrite_expressions(walk.rename(search, ahead), context.guarded)
    counters = {inner.counter for inner in walk.loops(loop.body)}
    first = {var: copy for var, copy in ahead.items() if var not in counters}
    return Assign(hit, reach), *copied(first), *search, *after


def split_plain_search(loop: For, context: Context) -> Body | None:
    """The same, only where a CPU's vectors can run the search: it has no inner loop and no running value."""
    values = (value for statement in walk.statements(loop.body) for value in walk.operands(statement))
    if _has_loops(loop.body) or not all(map(has_vector_form, values)) or not (code := split_search(loop, context)):
        return None
    search = next(each for each in code if isinstance(each, For))
    live = Liveness(code, context.live).after(search)
    return code if judge_loop(search, live, context.buffers, context.facts, False).kind in ("search", "fold") else None


@compiler_pass(Dialect.MARKED)
def break_at_hits(body: Body, verdicts: Mapping[Var, Verdict]) -> Body:
    """As `stop_searches`, but where it can a loop breaks in the branch of the hit, so other iterations do nothing."""
    hits = {
        counter: fold.state[0]
        for counter, verdict in verdicts.items()
        for fold in verdict.folds
        if fold.stops and _assigns_only_at_hits(verdict.loop, fold.state[0])
    }

    def stopping(loop: Stmt) -> Body:
        if not isinstance(loop, For) or loop.folds is not None or loop.counter not in hits:
            return (loop,)

        def leaving(step: Stmt) -> Body:
            return (step, Break()) if isinstance(step, Assign) and step.var == hits[loop.counter] else (step,)

        return (replace(loop, body=walk.rewrite_statements(loop.body, leaving)),)

    others = {counter: verdict for counter, verdict in verdicts.items() if counter not in hits}
    return stop_searches(walk.rewrite_statements(body, stopping), others)


def _assigns_only_at_hits(search: For, hit: Var) -> bool:
    """And outside inner loops. `hit = i if found else hit` is an assignment that every iteration makes."""
    final = search.counter, op("min", hit, search.counter), op("min", search.counter, hit)
    values = (step.value for step in walk.statements(search.body) if isinstance(step, Assign) and step.var == hit)
    return not _has_loops(search.body) and all(value in final for value in values)


@compiler_pass(Dialect.MARKED)
def stop_searches(body: Body, verdicts: Mapping[Var, Verdict]) -> Body:
    """A search that the schedule leaves to one thread, as inside another parallel loop, breaks at its hit again."""
    hits = {counter: fold.state[0] for counter, verdict in verdicts.items() for fold in verdict.folds if fold.stops}

    def stopping(statement: Stmt) -> Body:
        if not isinstance(statement, For) or statement.folds is not None or statement.counter not in hits:
            return (statement,)
        leave = If(op("le", hits[statement.counter], statement.counter), (Break(),))
        return (replace(statement, body=(*statement.body, leave)),)

    return walk.rewrite_statements(body, stopping)


def _has_loops(body: Body) -> bool:
    return any(isinstance(statement, For | While) for statement in walk.statements(body))


def _live(copies: dict[Var, Var], context: Context) -> dict[Var, Var]:
    return {var: copy for var, copy in copies.items() if var in context.live}


def _raises(body: Body) -> bool:
    return any(isinstance(statement, Effect) and isinstance(statement.action, Raise) for statement in body)


def _without_exits(body: Body, instead: Callable[[Body], Body], nested: bool = False) -> Body:
    """Replaces each arm that leaves the loop. The other arm follows in any case, since nothing after an exit counts."""

    def leaves(arm: Body) -> bool:
        return _raises(arm) or (not nested and any(isinstance(statement, Break) for statement in arm))

    if leaves(body):
        return instead(body)
    result: list[Stmt] = []
    for statement in body:
        inner = nested or isinstance(statement, For | While)
        if isinstance(statement, If) and not leaves(statement.then) and leaves(statement.orelse):
            statement = If(op("not", statement.test), statement.orelse, statement.then, line=statement.line)
        if isinstance(statement, If) and leaves(statement.then):
            result.append(replace(statement, then=instead(statement.then), orelse=()))
            result += _without_exits(statement.orelse, instead, nested)
        else:
            result.append(walk.with_bodies(statement, lambda part: _without_exits(part, instead, inner)))
    return tuple(result)


def _is_exact(loop: For, hit: Var, context: Context) -> bool:
    """Whether the search can be spread with no float regrouped, which might move the exit or change its message."""
    witnesses = [hit]

    def witnessed(arm: Body) -> Body:
        args = (arg for statement in arm if isinstance(statement, Effect) for arg in statement.args)
        shown = [Assign(Var(f"{hit.name}.{k}", arg.dtype), arg) for k, arg in enumerate(args, len(witnesses))]
        witnesses.extend(assignment.var for assignment in shown)
        kept = (statement for statement in arm if shown and not walk.breaks((statement,)))
        return *kept, *shown, Assign(hit, op("min", hit, loop.counter))

    body = _without_exits(loop.body, witnessed)
    search = computing((replace(loop, body=body),), witnesses)
    loops = [statement for statement in search if isinstance(statement, For)]
    return all(judge_loop(each, witnesses, context.buffers, context.facts, strict=True).parallel for each in loops)


def _can_run_ahead(search: Body, loop: For, context: Context) -> bool:
    """Whether `search` finds the same data before the loop as in it, and ends soon whatever it finds past the exit."""
    if walk.read(search) & (conflicts(loop, context.facts).keys() | read_back(loop.body)):
        return False
    counters = {each.counter for each in walk.loops(search)}
    computed = walk.assigned(search) - counters
    for statement in walk.statements(search):
        bounds = walk.operands(statement) if isinstance(statement, For) else ()
        if isinstance(statement, While | Effect) or walk.loads(*bounds) or walk.variables(*bounds) & computed:
            return False
    return bool(_walked(search))


def _walked(search: Body) -> set[str]:
    return {access.buffer for access in accesses(search) if walk.variables(access.element) & walk.assigned(search)}


def _reach(search: Body, loop: For, context: Context) -> Expr:
    """Where the search gives up, and the loop goes on as written: its bound may lie any distance past its exit.

    That is after twice as many iterations as the arrays have elements, since a negative index is valid too.
    """
    most = plus(*(volume(context.buffers[name].shape) * 2 for name in _walked(search)))
    if context.facts.at_most(polynomial(loop.stop) - loop.start, most):
        return loop.stop
    end = wrapping(plus(loop.start, most))
    return op("min", loop.stop, op("max", loop.start, end))
