"""The textbook workloads as users of an array library write them. `xp` is NumPy, CuPy, PyTorch or jax.numpy."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.workloads import WORKLOADS, Args, Workload


def row_sum(xp, a):
    return a.sum(-1)


def saxpy(xp, a, x, y):
    return a[..., None] * x + y


def softmax(xp, x):
    if xp.__name__ == "torch":
        return xp.softmax(x, -1)
    e = xp.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def layernorm(xp, x, weight, bias):
    if xp.__name__ == "torch":
        return xp.layer_norm(x, weight.shape, weight, bias)
    centred = x - x.mean(-1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * weight + bias


def nanmean(xp, a):
    return xp.nanmean(a, -1)


def argmax(xp, a):
    return a.argmax(-1)


def cross(xp, a, b):
    return xp.linalg.cross(a, b)


def matmul(xp, a, b):
    return a @ b


def ewma(xp, x, alpha):
    """A scan by doubling, since a loop over the columns would be a thousand calls."""
    level = xp.concatenate([x[..., :1], alpha * x[..., 1:]], -1)
    for shift in (2**step for step in range((x.shape[-1] - 1).bit_length())):
        later = level[..., shift:] + (1 - alpha) ** shift * level[..., :-shift]
        level = xp.concatenate([level[..., :shift], later], -1)
    return level


def moving_mean(xp, x, window):
    totals = x.cumsum(-1)
    head = totals[..., :window] / xp.ones_like(x[0, :window]).cumsum(-1)
    return xp.concatenate([head, (totals[..., window:] - totals[..., :-window]) / window], -1)


def pairwise_distances(xp, x, y):
    """Through a matrix product: the fastest form, though it loses accuracy on close points."""
    return xp.sqrt((x * x).sum(-1)[:, None] + (y * y).sum(-1) - 2 * (x @ y.T))


def tridiagonal_solve(xp, lower, diag, upper, rhs):
    ratio, out = [upper[..., 0] / diag[..., 0]], [rhs[..., 0] / diag[..., 0]]
    for i in range(1, rhs.shape[-1]):
        pivot = diag[..., i] - lower[..., i] * ratio[-1]
        ratio.append(upper[..., i] / pivot)
        out.append((rhs[..., i] - lower[..., i] * out[-1]) / pivot)
    for i in reversed(range(rhs.shape[-1] - 1)):
        out[i] = out[i] - ratio[i] * out[i + 1]
    return xp.stack(out, -1)


def has_array_form(workload: Workload) -> bool:
    """Everyday loops have none: most are written as loops for that reason."""
    return workload in WORKLOADS


def array_form(xp: Any, workload: Workload, args: Args) -> tuple[Callable[..., Any], list[Any]]:
    """A function of the workload's arrays, and those arrays. Scalars are bound, so that compilers see constants."""
    form = globals()[workload.kernel.__name__]
    scalars = [argument.item() for argument in args if not argument.ndim]  # they follow the arrays in every kernel
    return lambda *arrays: form(xp, *arrays, *scalars), [argument for argument in args if argument.ndim]


def to_host(result: Any) -> Any:
    """Any library's result, or tuple of results, in NumPy arrays."""
    import cupy

    if isinstance(result, tuple):
        return tuple(map(to_host, result))
    return cupy.asarray(result).get() if hasattr(result, "__cuda_array_interface__") else np.asarray(result)


def repair_numba_cuda() -> None:
    """numba-cuda reads `np.row_stack`, which NumPy 2.5 lacks, as it first compiles. So it is lent for that import."""
    if not hasattr(np, "row_stack"):
        with mock.patch.object(np, "row_stack", lambda arrays: np.vstack(arrays), create=True):
            importlib.import_module("numba.cuda.np.arrayobj")


def jax_call(workload: Workload, args: Args) -> Callable[[], Any]:
    """A compiled call on JAX's default device, which returns once the result is there."""
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")  # the default on a GPU is TensorFloat-32
    function, arrays = array_form(jax.numpy, workload, args)
    call = functools.partial(jax.jit(function), *map(jax.device_put, arrays))
    return lambda: call().block_until_ready()


def numbagg_call(workload: Workload, args: Args) -> Callable[[], Any] | None:
    """None where numbagg has no function with the same result."""
    import numbagg

    forms = {
        "row_sum": lambda a: numbagg.nansum(a, axis=-1),
        "nanmean": lambda a: numbagg.nanmean(a, axis=-1),
        "argmax": lambda a: numbagg.nanargmax(a, axis=-1),
        "moving_mean": lambda x, window: numbagg.move_mean(x, window=int(window), min_count=1),
    }
    form = forms.get(workload.kernel.__name__)
    return form and functools.partial(form, *args)
