"""PyTorch's tensors: a call is the custom operator `gufunc::call`, with rules for autograd, `vmap` and `compile`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from gufunc.arrays import deferred
from gufunc.buffers import foreign
from gufunc.buffers.exchange import viewed
from gufunc.buffers.operand import Operand, describe, is_device_array
from gufunc.buffers.tensors import current_stream, from_array, numpy_dtype, on_current_stream, view
from gufunc.calls.call import packed
from gufunc.calls.dispatcher import MOST_RUNNERS, Dispatcher
from gufunc.calls.forms import Algebra, Form, output_shapes, pull_back, restate
from gufunc.calls.keywords import Arguments, Keywords
from gufunc.ufunc import (
    GeneralizedUFunc,
    call_with,
    dispatcher_of,
    from_handle,
    gradient_rule_of,
    handle_of,
    read_arguments,
)

_WEAK = {
    kind: describe(example)
    for kind, example in {int: 0, float: 0.0, complex: 0j, torch.SymInt: 0, torch.SymFloat: 0.0}.items()
}
_ALGEBRA = Algebra(torch.movedim, lambda tensor, axes: tensor.sum(axes, keepdim=True))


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
    return packed(list(map(_indexed, _Call.apply(ufunc, number, *rows), form.restore)))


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


def _remembering(function: Callable[..., Any]) -> Callable[..., Any]:
    """Caches a function of shapes, which have no hash while they are symbolic."""
    cached = functools.lru_cache(MOST_RUNNERS)(function)

    def look_up(*args: Any) -> Any:
        try:
            hash(args)
        except TypeError:
            return function(*args)
        return cached(*args)

    return look_up


_output_shapes = _remembering(output_shapes)


@_remembering
def _enrol(dispatcher: Dispatcher, inputs: tuple[Operand, ...], keywords: Keywords) -> tuple[Form, int] | None:
    """The call's form and its number for the operator, or None if the kernel writes to an input."""
    if dispatcher.inputs_written_for((*inputs, *[None] * len(dispatcher.layout.outputs)), keywords):
        return None
    form = restate(dispatcher, inputs, keywords, "PyTorch")
    return form, deferred.enrol(deferred.Deferred(dispatcher, form.keywords))


@torch.library.custom_op("gufunc::call", mutates_args=())
def _operator(
    number: int, tensors: list[torch.Tensor], places: list[int], scalars: list[torch.types.Number]
) -> list[torch.Tensor]:
    outputs = _allocate(number, tensors, places, scalars)
    with on_current_stream(outputs[0]) if outputs[0].is_cuda else contextlib.nullcontext():
        inputs = deferred.merged(list(map(view, tensors)), dict(zip(places, scalars)))
        deferred.look_up(number).run(inputs, list(map(view, outputs)))
    return outputs


@_operator.register_fake
def _allocate(number: int, tensors: list[torch.Tensor], places: list[int], scalars: list[Any]) -> list[torch.Tensor]:
    dispatcher, keywords, _ = deferred.look_up(number)
    shapes = deferred.merged([tuple(tensor.shape) for tensor in tensors], dict.fromkeys(places, ()))
    device = next((tensor.device for tensor in tensors if not tensor.is_cpu), tensors[0].device)
    dtypes = [_torch_dtype(dtype) for dtype in (keywords.signature or ())[len(shapes) :]]
    outputs = zip(_output_shapes(dispatcher, keywords, tuple(shapes)), dtypes)
    return [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in outputs]


@_operator.register_vmap
def _batch(info: Any, mapped: Any, number: int, tensors: list[Any], places: list[int], scalars: list[Any]) -> Any:
    leading = [tensor[None] if axis is None else tensor.movedim(axis, 0) for tensor, axis in zip(tensors, mapped[1])]
    outputs = _operator(number, leading, places, scalars)
    return outputs, [0] * len(outputs)


class _Call(torch.autograd.Function):
    """A formula registered on the operator would not serve `torch.func.grad`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(ufunc: GeneralizedUFunc, number: int, *rows: Any) -> tuple[torch.Tensor, ...]:
        tensors, scalars = _apart(rows)
        return tuple(_operator(number, tensors, list(scalars), list(scalars.values())))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        ctx.ufunc, ctx.number, *rows = inputs
        tensors, ctx.scalars = _apart(rows)
        ctx.save_for_backward(*tensors, *output)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> tuple[Any, ...]:
        ufunc, keywords, saved = ctx.ufunc, deferred.look_up(ctx.number).keywords, ctx.saved_tensors
        inputs, outputs = deferred.merged(saved[: -ufunc.nout], ctx.scalars), saved[-ufunc.nout :]
        # PyTorch's complex gradients are the conjugates of JAX's, whose convention the rule follows.
        given = [torch.zeros_like(of) if each is None else each.conj() for of, each in zip(outputs, cotangents)]
        found = pull_back(ufunc.__name__, gradient_rule_of(ufunc), _ALGEBRA, keywords, inputs, outputs, given)
        needed = ctx.needs_input_grad[2:]
        return None, None, *(_gradient(of, each) if need else None for of, each, need in zip(inputs, found, needed))


def _gradient(of: torch.Tensor, found: torch.Tensor | None) -> torch.Tensor | None:
    return None if found is None else (found.conj() if of.is_complex() else found.real).to(of.device, of.dtype)


def _apart(values: Sequence[Any]) -> tuple[list[torch.Tensor], dict[int, Any]]:
    scalars = {position: value for position, value in enumerate(values) if not torch.is_tensor(value)}
    return [value for value in values if torch.is_tensor(value)], scalars


def _indexed(tensor: torch.Tensor, index: tuple[Any, ...]) -> torch.Tensor:
    """An index that changes nothing would still make a view, which autograd treats differently."""
    return tensor if all(part is ... or part == slice(None) for part in index) else tensor[index]


def _converted(value: Any) -> torch.Tensor:
    return from_array(value if is_device_array(value) else np.asarray(foreign.host_view(value)))


def _torch_dtype(dtype: Any) -> torch.dtype:
    if not hasattr(torch, dtype.name):
        raise TypeError(f"PyTorch has no dtype {dtype}")
    return getattr(torch, dtype.name)
