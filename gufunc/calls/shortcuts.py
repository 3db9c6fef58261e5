"""Shorter ways to the result of `ResolvedCall.run`, for small host calls, where Python's own time is all the cost."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gufunc.calls.call import ResolvedCall
from gufunc.calls.carriers import ByValue, Carrier, Fresh

# Takes the plain operands, without the outputs at the end that are to be allocated, and returns what the ufunc does.
Runner = Callable[[tuple[Any, ...]], Any]


def runner_for(call: ResolvedCall) -> Runner:
    request, (*inputs, output) = call.request, call.carriers
    simple = len(inputs) == call.nin and all(type(carrier) in (Carrier, ByValue) for carrier in inputs)
    if simple and request.broadcast.rows and not (request.location.cuda or request.keywords.blank):
        if type(output) is Carrier:
            return _filling(call)
        if isinstance(output, Fresh) and output.restore is None and not call.pairs:
            return _allocating(call, output)
    return call.run


def _allocating(call: ResolvedCall, output: Fresh) -> Runner:
    allocate, shape, dtype = np.empty if call.plan().overwritten[-1] else np.zeros, output.shape, output.dtype
    launch = _launcher(call)

    def run(values: tuple[Any, ...]) -> Any:
        result = allocate(shape, dtype)
        launch(*values, result)
        return result if shape else result[()]

    return run


def _filling(call: ResolvedCall) -> Runner:
    launch, pairs, may_overlap = _launcher(call), call.pairs, np.may_share_memory

    def run(values: tuple[Any, ...]) -> Any:
        for first, second in pairs:
            if may_overlap(values[first], values[second]):
                return call.run(values)
        launch(*values)
        return values[-1]

    return run


def _launcher(call: ResolvedCall) -> Callable[..., object]:
    launch = call.plan().run
    numbers = [(k, carrier.convert) for k, carrier in enumerate(call.carriers) if isinstance(carrier, ByValue)]

    def converting(*values: Any) -> None:
        arrays = [*values]
        for position, convert in numbers:
            arrays[position] = convert(arrays[position])
        launch(*arrays)

    return converting if numbers else launch
