"""The JAX primitive of a restated call. It is an FFI call, and its derivatives are further uses of the primitive."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gufunc.arrays import deferred, xla
from gufunc.arrays.derivatives import Call, jvp_call, vjp_call
from gufunc.buffers.operand import NUMBERS, Operand, describe
from gufunc.calls.forms import Algebra, output_shapes, pull_back, with_loop_shape
from gufunc.ufunc import dispatcher_of

_ALGEBRA = Algebra(jnp.moveaxis, lambda array, axes: jnp.sum(array, axes, keepdims=True))

_primitive = Primitive("gufunc")
_primitive.multiple_results = True


@dataclass(frozen=True)
class _Numbers:
    """The inputs that are part of the program, by position. JAX's caches must not take 1 for 1.0, or 0.0 for -0.0."""

    values: dict[int, Any] = field(compare=False)
    text: str

    def __repr__(self) -> str:
        return self.text

    def among(self, arrays: Sequence[Any]) -> list[Any]:
        return deferred.merged(arrays, self.values)

    def positions_of(self, arrays: Sequence[Any]) -> list[int]:
        return [k for k in range(len(arrays) + len(self.values)) if k not in self.values]


def apply(call: Call, inputs: Sequence[Any]) -> list[Any]:
    """The outputs, from an array or a number for each input."""
    values = {position: value for position, value in enumerate(inputs) if type(value) in NUMBERS}
    arrays = _varying_alike([value for position, value in enumerate(inputs) if position not in values])
    numbers = _Numbers(values, repr(values))
    if call.rule is not None and call.varying_outputs():
        return _with_rule(call, numbers)(*arrays)
    return _primitive.bind(*arrays, call=call, numbers=numbers)


def _varying_alike(arrays: Sequence[Any]) -> list[Any]:
    """In `shard_map`, the transpose of this cast sums the cotangent of an array that the devices share."""
    every = frozenset().union(*(_varying(jax.typeof(array)) for array in arrays))
    return [_made_varying(array, every) for array in arrays]


def _varying(kind: Any) -> frozenset[Any]:
    """The axes of the mesh along which the values of a type differ. Older versions of JAX call them `vma`."""
    return kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma


def _made_varying(array: Any, axes: frozenset[Any]) -> Any:
    missing = axes - _varying(jax.typeof(array))
    return jax.lax.pcast(array, tuple(missing), to="varying") if missing else array


def _ffi_call(*arrays: Any, call: Call, numbers: _Numbers) -> list[Any]:
    dispatcher = dispatcher_of(call.ufunc)
    number = deferred.enrol(deferred.Deferred(dispatcher, call.keywords, tuple(numbers.values.items()), call.summed))
    shapes = output_shapes(dispatcher, call.keywords, list(map(np.shape, numbers.among(arrays))), call.summed)
    dtypes = map(jax.dtypes.canonicalize_dtype, call.dtypes[call.ufunc.nin :])
    types = list(map(jax.ShapeDtypeStruct, shapes, dtypes))
    results = jax.ffi.ffi_call(xla.TARGET, types, has_side_effect=call.is_random)(*arrays, call=np.int64(number))
    return [_made_varying(result, _varying(jax.typeof(arrays[0]))) for result in results]


def _run(*arrays: Any, call: Call, numbers: _Numbers) -> list[Any]:
    """A derivative that is really needed is derived here, since inside XLA its refusal would lose its class."""
    if call.origin:
        inputs = deferred.merged(
            [Operand(np.dtype(array.dtype), tuple(array.shape)) for array in arrays],
            {position: describe(value) for position, value in numbers.values.items()},
        )
        dispatcher_of(call.ufunc).routine_for([*inputs, *[None] * call.ufunc.nout], call.keywords)
    return _ffi_call(*arrays, call=call, numbers=numbers)


def _types_and_effects(*types: Any, **parameters: Any) -> tuple[Any, Any]:
    program = jax.make_jaxpr(functools.partial(_ffi_call, **parameters))(*types)
    return program.out_avals, program.effects


def _batch(arrays: Sequence[Any], mapped: Sequence[int | None], **parameters: Any) -> tuple[Any, Any]:
    leading = [array[None] if axis is None else jnp.moveaxis(array, axis, 0) for array, axis in zip(arrays, mapped)]
    results = _primitive.bind(*_varying_alike(leading), **parameters)
    return results, [0] * len(results)


def _jvp(arrays: Sequence[Any], tangents: Sequence[Any], *, call: Call, numbers: _Numbers) -> tuple[Any, Any]:
    if call.rule is not None and call.varying_outputs():  # it was given after the call was traced
        return jax.jvp(_with_rule(call, numbers), tuple(arrays), tuple(map(ad.instantiate_zeros, tangents)))
    results = _primitive.bind(*arrays, call=call, numbers=numbers)
    found = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    given = _nonzero(dict(zip(numbers.positions_of(arrays), tangents)))
    seeds = {k: given[k] for k in call.varying_inputs(given)}
    wanted = {k: results[k].shape for k in call.varying_outputs()}
    if seeds and wanted:
        pushed = apply(*jvp_call(call, numbers.among(arrays), seeds, wanted))
        found = [pushed[k] if k in wanted else zero for k, zero in enumerate(found)]
    return results, found


def _transpose(cotangents: Sequence[Any], *arrays: Any, call: Call, numbers: _Numbers) -> list[Any]:
    """A jvp and a vjp are linear in their last inputs, the seeds, and each is the transpose of the other."""
    values = [value.aval if ad.is_undefined_primal(value) else value for value in numbers.among(arrays)]
    linear = [k for k, array in zip(numbers.positions_of(arrays), arrays) if ad.is_undefined_primal(array)]
    if call.origin is None or min(linear) < call.origin[0].ufunc.nin:
        raise TypeError(f"{call.ufunc.__name__} is not known to be linear, so it has no transpose; use jax.vjp")
    base, derivation = call.origin
    sources, targets = (derivation.of, derivation.wrt) if derivation.reverse else (derivation.wrt, derivation.of)
    places = {source: k for k, source in enumerate(sources, len(values) - len(sources)) if k in linear}
    given = _nonzero(dict(zip(targets if derivation.reverse else range(len(cotangents)), cotangents)))
    seeds = {k: given[k] for k in targets if k in given}
    if not seeds or not places:
        return [None] * len(arrays)

    inputs, wanted = values[: base.ufunc.nin], {source: values[k].shape for source, k in places.items()}
    derive = jvp_call if derivation.reverse else functools.partial(vjp_call, zeros=_zeros)
    transposed, operands = derive(base, inputs, seeds, wanted)
    loop_shape, narrower = call.broadcast(values).loop_shape, transposed.broadcast(operands)
    if narrower.loop_shape != loop_shape:  # some rows came from the seeds alone, and each of them counts
        last = next(reversed(seeds))
        seeds[last] = jnp.broadcast_to(seeds[last], with_loop_shape(narrower.operands[len(operands) - 1], loop_shape))
        transposed, operands = derive(base, inputs, seeds, wanted)
    results = dict(zip(range(base.ufunc.nout) if derivation.reverse else wanted, apply(transposed, operands)))
    found = {k: _cotangent(values[k], results[source]) for source, k in places.items()}
    return list(map(found.get, numbers.positions_of(arrays)))


def _with_rule(call: Call, numbers: _Numbers) -> Any:
    """JAX refuses forward mode of such a function, which could disagree with the rule."""

    def run(*arrays: Any) -> list[Any]:
        return _primitive.bind(*arrays, call=call, numbers=numbers)

    def forward(*arrays: Any) -> tuple[list[Any], Any]:
        results = differentiable(*arrays)
        return results, (arrays, results)

    def backward(saved: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        arrays, results = saved
        assert call.rule is not None
        given = [each if _is_inexact(of) else jnp.zeros_like(of) for of, each in zip(results, cotangents)]
        inputs = numbers.among(arrays)
        found = pull_back(call.ufunc.__name__, call.rule, _ALGEBRA, call.keywords, inputs, results, given)
        return tuple(_cotangent(jax.typeof(inputs[k]), found[k]) for k in numbers.positions_of(arrays))

    differentiable = jax.custom_vjp(run)
    differentiable.defvjp(forward, backward)
    return differentiable


def _nonzero(values: Mapping[int, Any]) -> dict[int, Any]:
    return {k: value for k, value in values.items() if type(value) is not ad.Zero and _is_inexact(value)}


def _zeros(shape: tuple[int, ...], dtype: np.dtype) -> Any:
    return jnp.zeros(shape, jax.dtypes.canonicalize_dtype(dtype))


def _is_inexact(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def _cotangent(of: Any, found: Any) -> Any:
    """`found`, in the type `of`."""
    if found is None or not _is_inexact(of):
        return None
    found = jnp.asarray(found if of.dtype.kind == "c" else found.real, of.dtype)
    found = _made_varying(found, _varying(of))
    return jax.sharding.reshard(found, of.sharding) if of.sharding.mesh.explicit_axes else found


_primitive.def_impl(_run)
_primitive.def_effectful_abstract_eval(_types_and_effects)
mlir.register_lowering(_primitive, mlir.lower_fun(_run, multiple_results=True))
batching.primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
