"""The custom operator `gufunc::call`, which runs a deferred call on tensors, eagerly or in a compiled graph."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from gufunc.arrays import deferred
from gufunc.buffers.tensors import on_current_stream, view
from gufunc.calls.dispatcher import MOST_RUNNERS
from gufunc.calls.forms import output_shapes


def run(number: int, inputs: Sequence[Any]) -> tuple[torch.Tensor, ...]:
    """The outputs of the deferred call of this number, from a tensor or a scalar for each input."""
    tensors, scalars = apart(inputs)
    return tuple(_operator(number, tensors, list(scalars), list(scalars.values())))


def apart(values: Sequence[Any]) -> tuple[list[torch.Tensor], dict[int, Any]]:
    scalars = {position: value for position, value in enumerate(values) if not torch.is_tensor(value)}
    return [value for value in values if torch.is_tensor(value)], scalars


def mapped_first(tensor: torch.Tensor, axis: int | None) -> torch.Tensor:
    """What `vmap` maps over becomes the first loop dimension."""
    return tensor[None] if axis is None else tensor.movedim(axis, 0)


def torch_dtype(dtype: Any) -> torch.dtype:
    if not hasattr(torch, dtype.name):
        raise TypeError(f"PyTorch has no dtype {dtype}")
    return getattr(torch, dtype.name)


def remembering(function: Callable[..., Any]) -> Callable[..., Any]:
    """Caches a function of shapes, which have no hash while they are symbolic."""
    cached = functools.lru_cache(MOST_RUNNERS)(function)

    def look_up(*args: Any) -> Any:
        try:
            hash(args)
        except TypeError:
            return function(*args)
        return cached(*args)

    return look_up


_output_shapes = remembering(output_shapes)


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
    dispatcher, keywords, _, sums = deferred.look_up(number)
    shapes = deferred.merged([tuple(tensor.shape) for tensor in tensors], dict.fromkeys(places, ()))
    device = next((tensor.device for tensor in tensors if not tensor.is_cpu), tensors[0].device)
    dtypes = [torch_dtype(dtype) for dtype in (keywords.signature or ())[len(shapes) :]]
    outputs = zip(_output_shapes(dispatcher, keywords, tuple(shapes), sums), dtypes)
    return [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in outputs]


@_operator.register_vmap
def _batch(info: Any, mapped: Any, number: int, tensors: list[Any], places: list[int], scalars: list[Any]) -> Any:
    outputs = _operator(number, list(map(mapped_first, tensors, mapped[1])), places, scalars)
    return outputs, [0] * len(outputs)
