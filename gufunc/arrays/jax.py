"""JAX's tracers: a call becomes one primitive in the traced program."""

from __future__ import annotations

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gufunc.arrays import jax_primitive, xla
from gufunc.arrays.derivatives import Call
from gufunc.buffers.operand import NUMBERS, WEAK, Operand, describe
from gufunc.calls.call import packed
from gufunc.calls.forms import restate
from gufunc.ufunc import GeneralizedUFunc, dispatcher_of, read_arguments


def call(ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], outs: tuple[Any, ...], given: dict[str, Any]) -> Any:
    arguments = read_arguments(ufunc, inputs, outs, given)
    if any(out is not None for out in outs) or arguments.stream is not None or arguments.progress:
        raise TypeError(f"{ufunc.__name__}: out=, stream= and progress= do not apply while JAX traces a function")
    arrays = {position: jnp.asarray(value) for position, value in enumerate(inputs) if type(value) not in NUMBERS}
    operands = [_describe(arrays[k]) if k in arrays else describe(inputs[k]) for k in range(ufunc.nin)]
    form = restate(dispatcher_of(ufunc), operands, arguments.keywords, "JAX")
    # Unless JAX has 64-bit types enabled, such a result is rounded as it is stored.
    dtypes = [jax.dtypes.canonicalize_dtype(dtype) for dtype in form.dtypes[ufunc.nin :]]
    for dtype in (*dtypes, *(array.dtype for array in arrays.values())):
        if dtype not in xla.DTYPES.values():
            raise TypeError(f"{ufunc.__name__}: {dtype} cannot be used while JAX traces a function")
    if form.is_random:
        _keep_draws_in_checkpoints()
    rows = [arrays[k][form.expand[k]] if k in arrays else value for k, value in enumerate(inputs)]
    results = jax_primitive.apply(Call(ufunc, form.keywords, form.is_random), rows)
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
