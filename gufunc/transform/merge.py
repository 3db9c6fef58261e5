"""Merges a loop that fills a temporary with the one loop that reads it, so that the temporary becomes a variable."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from gufunc.analysis.accesses import by_buffer
from gufunc.analysis.liveness import exposed
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Buffer, Effect, For, If, Load, Space, Var
from gufunc.ir.passes import Dialect, compiler_pass


@compiler_pass(Dialect.PREPARED)
def merge_loops(body: Body, buffers: Mapping[str, Buffer], is_parallel: Callable[[Body, Var], bool]) -> Body:
    """`is_parallel` judges a loop of a row's body, by its counter. A merge never makes parallel work serial."""
    while True:
        for merged, first, second in _merges(body, body, buffers):
            if is_parallel(merged, first) or not (is_parallel(body, first) or is_parallel(body, second)):
                body = merged
                break
        else:
            return body


def _merges(body: Body, whole: Body, buffers: Mapping[str, Buffer]) -> Iterator[tuple[Body, Var, Var]]:
    """`body` after each merge that is possible, with the counters of the two loops."""
    for place, first in enumerate(body):
        if isinstance(first, If):
            for merged, one, other in _merges(first.then, whole, buffers):
                yield (*body[:place], replace(first, then=merged), *body[place + 1 :]), one, other
            for merged, one, other in _merges(first.orelse, whole, buffers):
                yield (*body[:place], replace(first, orelse=merged), *body[place + 1 :]), one, other
        end = next((k for k in range(place + 1, len(body)) if not isinstance(body[k], Assign)), place)
        between, second = body[place + 1 : end], body[end]
        if isinstance(first, For) and isinstance(second, For) and end > place and _commute((first,), between):
            if loop := _merged(first, second, whole, buffers):
                yield (*body[:place], *between, loop, *body[end + 1 :]), first.counter, second.counter


def _commute(one: Body, other: Body) -> bool:
    return _share_no_variable(one, other) and not walk.written(one) & walk.read(other)


def _share_no_variable(one: Body, other: Body) -> bool:
    return not (walk.assigned(one) & (exposed(other) | walk.assigned(other)) or walk.assigned(other) & exposed(one))


def _merged(first: For, second: For, whole: Body, buffers: Mapping[str, Buffer]) -> For | None:
    if (first.start, first.stop) != (second.start, second.stop) or not _share_no_variable((first,), (second,)):
        return None
    body = first.body + walk.substitute_all(second.body, {second.counter: first.counter})
    if walk.breaks(body) or any(isinstance(statement, Effect) for statement in walk.statements(body)):
        return None
    uses, everywhere = by_buffer(body), by_buffer(whole)
    common = by_buffer(first.body).keys() & by_buffer(second.body).keys() & walk.written(body)
    if any(use.element.index != (first.counter,) for name in common for use in uses[name]):
        return None
    values = {
        Load(name, (first.counter,), buffers[name].dtype): Var(f"{name}.element", buffers[name].dtype)
        for name in sorted(common)
        if buffers[name].space == Space.SCRATCH and len(uses[name]) == len(everywhere[name])
    }
    body = walk.redirect(body, lambda element: values.get(element, element))
    return replace(first, body=body) if values and not exposed(body) & set(values.values()) else None
