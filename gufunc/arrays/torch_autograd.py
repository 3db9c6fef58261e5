"""The derivatives of the custom operator, for autograd in both modes and for `torch.func`.

A formula registered on the operator would serve neither forward mode nor `torch.func.grad`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gufunc.arrays import deferred, torch_operator
from gufunc.arrays.derivatives import Call, jvp_call, vjp_call
from gufunc.calls.forms import Algebra, pull_back
from gufunc.ufunc import dispatcher_of

_ALGEBRA = Algebra(torch.movedim, lambda tensor, axes: tensor.sum(axes, keepdim=True))


def apply(call: Call, number: int, inputs: Sequence[Any]) -> tuple[torch.Tensor, ...]:
    """The outputs of a call that is deferred under this number."""
    function = _WithOutputs if call.rule is not None or call.is_random else _Derived
    return function.apply(call, number, *inputs)


def _apply_derivative(call: Call, inputs: Sequence[Any]) -> tuple[torch.Tensor, ...]:
    number = deferred.enrol(deferred.Deferred(dispatcher_of(call.ufunc), call.keywords, sums=call.summed))
    return apply(call, number, inputs)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(call: Call, number: int, *inputs: Any) -> tuple[torch.Tensor, ...]:
        return torch_operator.run(number, inputs)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        inputs, outputs = _saved(ctx)
        needed = [position for position, need in enumerate(ctx.needs_input_grad[2:]) if need]
        # PyTorch's complex gradients are the conjugates of JAX's, whose convention a vjp and a rule follow.
        given = {k: each.conj() for k, each in enumerate(cotangents) if each is not None}
        if ctx.call.rule is not None:
            outputs = outputs or apply(ctx.call, ctx.number, inputs)  # the rule was given after the call
            found = _by_rule(ctx.call, inputs, outputs, given)
        else:
            found = _by_vjp(ctx.call, inputs, needed, given)
        return None, None, *(_gradient(of, found.get(k)) if k in needed else None for k, of in enumerate(inputs))

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        """Forward mode is off in here, so an outer `torch.func.jvp` would miss any operation but an `apply`."""
        call: Call = ctx.call
        wanted = {k: ctx.shapes[k] for k in call.varying_outputs()}
        if not wanted:
            return (None,) * call.ufunc.nout
        if call.rule is not None:
            name = call.ufunc.__name__
            raise TypeError(
                f"{name} has a rule from defvjp, which serves only reverse mode, and a derived tangent could disagree "
                f"with it; use reverse mode, or call {name}.jvp"
            )
        given = {k: each for k, each in enumerate(tangents[2:]) if each is not None}
        seeds = {k: given[k] for k in call.varying_inputs(given)}
        if not seeds:
            return tuple(torch.zeros(ctx.shapes[k], **ctx.kinds[k]) if k in wanted else None for k in ctx.shapes)
        found = _apply_derivative(*jvp_call(call, _saved(ctx)[0], seeds, wanted))
        return tuple(each if k in wanted else None for k, each in enumerate(found))


class _Derived(_Differentiable):
    """Keeps only the inputs. What `vmap` maps over is a loop dimension, so a shared input's cotangent is summed too."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        _save(ctx, inputs, output, ())

    @staticmethod
    def vmap(info: Any, mapped: Sequence[Any], call: Call, number: int, *inputs: Any) -> tuple[Any, ...]:
        leading = [
            torch_operator.mapped_first(value, axis) if torch.is_tensor(value) else value
            for value, axis in zip(inputs, mapped[2:])
        ]
        return _Derived.apply(call, number, *leading), (0,) * call.ufunc.nout


class _WithOutputs(_Differentiable):
    """For a rule, which reads the outputs and is itself mapped by `vmap`, and for draws, which cannot be made again."""

    generate_vmap_rule = True

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        _save(ctx, inputs, output, output)


def _save(ctx: Any, arguments: Sequence[Any], outputs: Sequence[torch.Tensor], kept: Sequence[torch.Tensor]) -> None:
    ctx.call, ctx.number, *inputs = arguments
    tensors, ctx.scalars = torch_operator.apart(inputs)
    ctx.shapes = {k: tuple(output.shape) for k, output in enumerate(outputs)}
    ctx.kinds = [{"dtype": output.dtype, "device": output.device} for output in outputs]
    ctx.set_materialize_grads(False)  # so that a derivative which nothing asks for is not computed
    ctx.save_for_backward(*tensors, *kept)
    ctx.save_for_forward(*tensors, *kept)


def _saved(ctx: Any) -> tuple[list[Any], Sequence[torch.Tensor]]:
    """The inputs, and the outputs if they were kept."""
    tensors, count = ctx.saved_tensors, ctx.call.ufunc.nin - len(ctx.scalars)
    return deferred.merged(tensors[:count], ctx.scalars), tensors[count:]


def _by_rule(call: Call, inputs: Sequence[Any], outputs: Sequence[Any], given: dict[int, Any]) -> dict[int, Any]:
    assert call.rule is not None
    cotangents = [given[k] if k in given else torch.zeros_like(output) for k, output in enumerate(outputs)]
    found = pull_back(call.ufunc.__name__, call.rule, _ALGEBRA, call.keywords, inputs, outputs, cotangents)
    return dict(enumerate(found))


def _by_vjp(call: Call, inputs: Sequence[Any], needed: Sequence[int], given: dict[int, Any]) -> dict[int, Any]:
    seeds = {k: given[k] for k in call.varying_outputs() if k in given}
    wanted = {k: tuple(inputs[k].shape) for k in call.varying_inputs(needed)}
    if not seeds or not wanted:
        return {}
    device = next(iter(seeds.values())).device

    def zeros(shape: tuple[int, ...], dtype: np.dtype) -> torch.Tensor:
        return torch.zeros((), dtype=torch_operator.torch_dtype(dtype), device=device).expand(shape)

    return dict(zip(wanted, _apply_derivative(*vjp_call(call, inputs, seeds, wanted, zeros))))


def _gradient(of: torch.Tensor, found: torch.Tensor | None) -> torch.Tensor | None:
    return None if found is None else (found.conj() if of.is_complex() else found.real).to(of.device, of.dtype)
