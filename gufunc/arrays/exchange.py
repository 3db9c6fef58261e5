"""Runs work on arrays of any library: views them as plain arguments, orders their streams, and wraps the results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gufunc.arrays import foreign, streams
from gufunc.arrays.foreign import View
from gufunc.runtime import require_cuda


class Work(NamedTuple):
    """Both functions take the plain inputs, followed by a plain array or None for each output."""

    run: Callable[[tuple[Any, ...]], Sequence[Any]]  # returns each output
    written_inputs: Callable[[tuple[Any, ...]], Collection[int]]


def exchange(
    ufunc: Any,
    work: Work,
    inputs: Sequence[Any],
    outs: Sequence[Any],
    stream: Any = None,
    subok: bool = True,
    with_context: bool = True,
) -> list[Any]:
    """The outputs: each that was given, and for the others a new array of the inputs' library."""
    values = (*inputs, *outs)
    located = [foreign.is_on_device(value) for value in values]
    for index, (out, on_device) in enumerate(zip(outs, located[len(inputs) :])):
        if not (out is None or on_device or hasattr(out, "__dlpack__")) or isinstance(out, np.generic):
            raise TypeError(f"{ufunc.__name__}: output {index} must be an array, not {type(out).__name__}")
    template = values[located.index(True)] if any(located) else None
    if template is None and stream is None:
        results = work.run(tuple(_host_view(value, k >= len(inputs)) for k, value in enumerate(values)))
    else:
        require_cuda()
        with streams.running_on(None if template is None else foreign.device_number(template), stream) as (before, now):
            views = [
                foreign.device_view(value, before) if located[k] else View(_host_view(value, k >= len(inputs)))
                for k, value in enumerate(values)
            ]
            results = _run_in_order(ufunc.__name__, work, views, len(inputs), now)
            if template is not None:
                return [
                    foreign.wrap_device_result(template, result, stream) if out is None else out
                    for out, result in zip(outs, results)
                ]
    wrap = foreign.host_wrapper(inputs, subok)
    return [
        wrap(result, (ufunc, tuple(inputs), index) if with_context else None) if out is None else out
        for index, (out, result) in enumerate(zip(outs, results))
    ]


def _host_view(value: Any, is_output: bool) -> Any:
    return None if value is None and is_output else foreign.host_view(value)


def _run_in_order(name: str, work: Work, views: Sequence[View], nin: int, stream: Any) -> Sequence[Any]:
    plain = tuple(view.array for view in views)
    elsewhere = [k for k, view in enumerate(views) if view.producer is not None and view.producer is not stream]
    written: set[int] = set()
    if elsewhere or any(view.read_only for view in views):
        written = {*work.written_inputs(plain), *range(nin, len(views))}
    for position in written:
        if views[position].read_only:
            raise ValueError(f"{name}: the kernel writes to operand {position}, which is read-only")
    for position in elsewhere:
        streams.order(views[position].producer, stream)
    try:
        return work.run(plain)
    finally:
        for position in written.intersection(elsewhere):
            streams.order(stream, views[position].producer)
        borrowed = [view.array for view in views if view.producer is not stream and foreign.is_on_device(view.array)]
        if borrowed:
            streams.keep_until_done(borrowed, stream)
