"""Runs work on arrays of any library: views them as plain arguments, orders their streams, and wraps the results."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gufunc.buffers import foreign, graphs, jax_arrays, streams, tensors
from gufunc.buffers.foreign import PlainView
from gufunc.buffers.operand import is_device_array
from gufunc.runtime import require_cuda

Plain = tuple[Any, ...]  # the plain inputs, followed by a plain array or None for each output


class Work(NamedTuple):
    run: Callable[[Plain], Sequence[Any]]  # returns each output
    written_inputs: Callable[[Plain], Collection[int]]


def exchange(
    name: str,
    work: Work,
    inputs: Sequence[Any],
    outs: Sequence[Any],
    stream: Any = None,
    subok: bool = True,
    ufunc: Any = None,
) -> list[Any]:
    """The outputs: each that was given, or a new array of the inputs' library. `ufunc` is shown to subclasses."""
    values = (*inputs, *outs)
    tensors.refuse_gradients(name, values)
    with viewed(name, inputs, outs, stream) as (views, current):
        plain = tuple(view.array for view in views)
        watched = any(view.read_only or view.producer is not None for view in views)
        written: Collection[int] = ()
        if watched or any(map(tensors.is_tensor, values)):
            written = {*work.written_inputs(plain), *range(len(inputs), len(values))}
        for position in written:
            if views[position].read_only:
                raise ValueError(f"{name}: the kernel writes to operand {position}, which is read-only")
        try:
            results = work.run(plain)
        finally:
            tensors.note_writes(values[position] for position in written)
            # A caller who named no stream cannot know where the kernel reads, and may next overwrite an input.
            for position in range(len(views)) if stream is None else written:
                if views[position].producer is not None:
                    streams.order(current, views[position].producer)
        wrap = foreign.wrapper(inputs, outs, stream, subok)
        return [
            wrap(result, ufunc and (ufunc, tuple(inputs), index)) if out is None else out
            for index, (out, result) in enumerate(zip(outs, results))
        ]


@contextlib.contextmanager
def viewed(name: str, inputs: Sequence[Any], outs: Sequence[Any], stream: Any) -> Iterator[tuple[list[PlainView], Any]]:
    """A view of each operand, and the stream that is current while they are in use, if a device is involved."""
    for index, out in enumerate(outs):
        if not (out is None or hasattr(out, "__dlpack__") or foreign.is_on_device(out)) or isinstance(out, np.generic):
            raise TypeError(f"{name}: output {index} must be an array, not {type(out).__name__}")

    def views(before: Any) -> list[PlainView]:
        given = [PlainView(None) if out is None else foreign.view(out, before) for out in outs]
        return [foreign.view(value, before) for value in inputs] + given

    first = next(filter(foreign.is_on_device, (*inputs, *outs)), None)
    if first is None and stream is None:
        yield views(None), None
        return
    require_cuda()
    if stream is None and tensors.is_tensor(first):
        running = tensors.on_current_stream(first)
    else:
        running = streams.running_on(None if first is None else foreign.device_number(first), stream)
    with running as (before, current):
        found = views(before)
        for producer in (view.producer for view in found if view.producer is not None):
            if graphs.is_capturing(producer) and not graphs.is_capturing(current):
                raise RuntimeError(
                    f"{name}: an array's stream is being captured in a graph, but the call would run at once on "
                    "another stream; pass the captured one as stream="
                )
            streams.order(producer, current)
        try:
            yield found, current
        finally:
            if any(jax_arrays.is_jax_array(value) and foreign.is_on_device(value) for value in inputs):
                current.synchronize()  # JAX cannot donate an array while its export is kept
            else:
                others = (view for view in found if not (view.producer and streams.same(view.producer, current)))
                streams.keep_until_done([view.array for view in others if is_device_array(view.array)], current)
