"""PyTorch's tensors: a call is restated for the custom operator, eagerly or while `torch.compile` reads it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gufunc.arrays import deferred, torch_autograd
from gufunc.arrays.derivatives import Call
from gufunc.arrays.torch_operator import remembering
from gufunc.buffers import foreign
from gufunc.buffers.exchange import viewed
from gufunc.buffers.operand import Operand, describe, is_device_array
from gufunc.buffers.tensors import current_stream, from_array, numpy_dtype
from gufunc.calls.call import packed
from gufunc.calls.dispatcher import Dispatcher
from gufunc.calls.forms import Form, restate
from gufunc.calls.keywords import Arguments, Keywords
from gufunc.ufunc import GeneralizedUFunc, call_with, dispatcher_of, from_handle, handle_of, read_arguments

_WEAK = {
    kind: describe(example)
    for kind, example in {int: 0, float: 0.0, complex: 0j, torch.SymInt: 0, torch.SymFloat: 0.0}.items()
}


def call(ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], outs: tuple[Any, ...], given: dict[str, Any]) -> Any:
    arguments = read_arguments(ufunc, inputs, outs, given)
    if any(out is not None for out in outs) or arguments.stream is not None or arguments.progress:
        return call_with(ufunc, arguments)
    others = {k: value for k, value in enumerate(inputs) if not torch.is_tensor(value) and foreign.is_on_device(value)}
    if not others:
        return _call_operator(ufunc, inputs, arguments)
    # PyTorch would neither wait for the stream of another library's array, nor keep it until the kernel is done.
    stream = current_stream(next(filter(foreign.is_on_device, inputs)))
    with viewed(ufunc.__name__, list(others.values()), (), stream) as (views, _):
        plain = {position: each.array for position, each in zip(others, views)}
        return _call_operator(ufunc, [plain.get(k, value) for k, value in enumerate(inputs)], arguments)


def _call_operator(ufunc: GeneralizedUFunc, inputs: Sequence[Any], arguments: Arguments) -> Any:
    values = [value if type(value) in _WEAK or torch.is_tensor(value) else _converted(value) for value in inputs]
    operands = tuple(_WEAK.get(type(value)) or Operand(numpy_dtype(value), tuple(value.shape)) for value in values)
    enrolled = _enrol(dispatcher_of(ufunc), operands, arguments.keywords)
    if enrolled is None:
        if torch.compiler.is_compiling():
            raise TypeError(f"{ufunc.__name__} writes to an input; under torch.compile, write to an output instead")
        return call_with(ufunc, arguments)
    form, number = enrolled
    if form.is_random and torch.compiler.is_compiling():  # the compiler would merge equal calls of the operator
        number = deferred.enrol(deferred.look_up(number), unique=True)
    rows = [_indexed(value, index) if torch.is_tensor(value) else value for value, index in zip(values, form.expand)]
    results = torch_autograd.apply(Call(ufunc, form.keywords, form.is_random), number, rows)
    return packed(list(map(_indexed, results, form.restore)))


def call_while_compiling(ufunc: GeneralizedUFunc, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The one function here that Dynamo reads."""
    pure = len(args) == ufunc.nin and ufunc.nout > 0 and keywords.get("out") is None
    if pure and "stream" not in keywords and "progress" not in keywords and any(map(torch.is_tensor, args)):
        return _call_in_graph(handle_of(ufunc), *args, **keywords)
    return _call_outside_graph(ufunc, *args, **keywords)


@torch.compiler.allow_in_graph
def _call_in_graph(handle: str, *args: Any, **keywords: Any) -> Any:
    """Dynamo records this call without reading on. The next stage traces through it, and finds the operator."""
    return from_handle(handle)(*args, **keywords)


@torch.compiler.disable(reason="only a gufunc call that takes tensors and writes to none can be part of a graph")
def _call_outside_graph(ufunc: GeneralizedUFunc, *args: Any, **keywords: Any) -> Any:
    return ufunc(*args, **keywords)


@remembering
def _enrol(dispatcher: Dispatcher, inputs: tuple[Operand, ...], keywords: Keywords) -> tuple[Form, int] | None:
    """The call's form and its number for the operator, or None if the kernel writes to an input."""
    if dispatcher.inputs_written_for((*inputs, *[None] * len(dispatcher.layout.outputs)), keywords):
        return None
    form = restate(dispatcher, inputs, keywords, "PyTorch")
    return form, deferred.enrol(deferred.Deferred(dispatcher, form.keywords))


def _indexed(tensor: torch.Tensor, index: tuple[Any, ...]) -> torch.Tensor:
    """An index that changes nothing would still make a view, which autograd treats differently."""
    return tensor if all(part is ... or part == slice(None) for part in index) else tensor[index]


def _converted(value: Any) -> torch.Tensor:
    return from_array(value if is_device_array(value) else np.asarray(foreign.host_view(value)))
