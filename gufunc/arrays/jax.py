"""JAX's tracers: a call becomes one FFI call in the traced program, with rules for `vmap` and `grad`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gufunc.arrays import deferred, xla
from gufunc.buffers.operand import NUMBERS, WEAK, Operand, describe
from gufunc.calls.call import packed
from gufunc.calls.forms import Algebra, output_shapes, pull_back, restate
from gufunc.ufunc import GeneralizedUFunc, dispatcher_of, gradient_rule_of, read_arguments

_ALGEBRA = Algebra(jnp.moveaxis, lambda array, axes: jnp.sum(array, axes, keepdims=True))


def call(ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], outs: tuple[Any, ...], given: dict[str, Any]) -> Any:
    arguments = read_arguments(ufunc, inputs, outs, given)
    if any(out is not None for out in outs) or arguments.stream is not None or arguments.progress:
        raise TypeError(f"{ufunc.__name__}: out=, stream= and progress= do not apply while JAX traces a function")
    numbers = {position: value for position, value in enumerate(inputs) if type(value) in NUMBERS}
    arrays = {position: jnp.asarray(value) for position, value in enumerate(inputs) if position not in numbers}
    operands = [_describe(arrays[k]) if k in arrays else describe(inputs[k]) for k in range(ufunc.nin)]
    form = restate(dispatcher_of(ufunc), operands, arguments.keywords, "JAX")
    # Unless JAX has 64-bit types enabled, such a result is rounded as it is stored.
    dtypes = [jax.dtypes.canonicalize_dtype(dtype) for dtype in form.dtypes[ufunc.nin :]]
    for dtype in (*dtypes, *(array.dtype for array in arrays.values())):
        if dtype not in xla.DTYPES.values():
            raise TypeError(f"{ufunc.__name__}: {dtype} cannot be used while JAX traces a function")
    number = deferred.enrol(deferred.Deferred(dispatcher_of(ufunc), form.keywords, tuple(numbers.items())))
    if form.is_random:
        _keep_draws_in_checkpoints()

    def run(*rows: Any) -> list[Any]:
        shapes = deferred.merged([array.shape for array in rows], dict.fromkeys(numbers, ()))
        types = list(map(jax.ShapeDtypeStruct, output_shapes(dispatcher_of(ufunc), form.keywords, shapes), dtypes))
        function = jax.ffi.ffi_call(xla.TARGET, types, vmap_method="expand_dims", has_side_effect=form.is_random)
        return list(function(*rows, call=np.int64(number)))

    def forward(*rows: Any) -> tuple[list[Any], Any]:
        results = differentiable(*rows)
        return results, (rows, results)

    def backward(saved: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        rows, results = saved
        cotangents = [given if _is_inexact(of) else jnp.zeros_like(of) for of, given in zip(results, cotangents)]
        every = deferred.merged(rows, numbers)
        found = pull_back(ufunc.__name__, gradient_rule_of(ufunc), _ALGEBRA, form.keywords, every, results, cotangents)
        return tuple(_cotangent(of, found[position]) for position, of in zip(arrays, rows))

    differentiable = jax.custom_vjp(run)
    differentiable.defvjp(forward, backward)
    rows = [array[form.expand[position]] for position, array in arrays.items()]
    inexact = any(jnp.issubdtype(dtype, jnp.inexact) for dtype in dtypes)
    results = differentiable(*rows) if inexact else run(*map(jax.lax.stop_gradient, rows))
    return packed([result[index] for result, index in zip(results, form.restore)])


def _keep_draws_in_checkpoints() -> None:
    """`jax.checkpoint` refuses a call with effects, unless it is told to save its results instead of recomputing them.

    JAX has no public way to say so. If these names move, such a gradient is refused, and nothing else changes.
    """
    with contextlib.suppress(ImportError, AttributeError):
        from jax._src import effects, ffi

        effects.remat_allowed_effects.add_type(ffi.FfiEffect)


def _describe(array: Any) -> Operand:
    """A Python scalar that was traced stays weak."""
    kind = {"i": int, "f": float, "c": complex}.get(array.dtype.kind)
    if kind and array.weak_type and not array.shape:
        return Operand(WEAK[kind], weak=True)
    return Operand(np.dtype(array.dtype), tuple(array.shape))


def _is_inexact(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def _cotangent(of: Any, found: Any) -> Any:
    if found is None or not _is_inexact(of):
        return None
    return jnp.asarray(found if jnp.iscomplexobj(of) else found.real, of.dtype)
