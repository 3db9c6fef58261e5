"""`vjp` of each textbook workload with a float result, beside the kernel and JAX's gradient of the array form."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

import gufunc
from benchmarks import peers, report
from benchmarks.workloads import Args, Workload, outputs

TOLERANCE = 1e-3  # of the sum of the terms' magnitudes


def cotangent_for(result: np.ndarray) -> np.ndarray:
    return np.random.default_rng(1).standard_normal(result.shape, dtype=result.dtype)


def is_gradient(workload: Workload, args: Args, cotangent: np.ndarray, pulled: Any) -> bool:
    """Whether each input's cotangent predicts how the float64 reference changes along a random direction."""
    rng, step = np.random.default_rng(2), 1e-6
    wide = [each.astype(np.float64) if each.dtype.kind == "f" else each for each in args]
    for k, found in enumerate(outputs(pulled)):
        if wide[k].dtype.kind == "f":
            direction = rng.standard_normal(wide[k].shape)
            high, low = (
                workload.expected((*wide[:k], wide[k] + by * direction, *wide[k + 1 :])) for by in (step, -step)
            )
            terms = cotangent * (high - low) / (2 * step)
            if not abs(np.nansum(terms) - (found * direction).sum()) <= TOLERANCE * np.sqrt(np.nansum(terms**2)):
                return False
    return True


def jax_call(workload: Workload, args: Args, cotangent: np.ndarray) -> Callable[[], Any]:
    """It has less to do: scalars are constants to it, and it sums a shared input's cotangent over the rows."""
    import jax

    function, arrays = peers.array_form(jax.numpy, workload, args)
    gradient = jax.jit(lambda seed, *values: jax.vjp(function, *values)[1](seed))
    call = functools.partial(gradient, *map(jax.device_put, (cotangent, *arrays)))
    return lambda: jax.block_until_ready(call())


def measure(workloads: list[Workload], size: str, best_seconds: Callable[..., dict[str, float]]) -> bool:
    """Returns whether all of gufunc's results are right."""
    times: report.Times = {}
    for workload in (each for each in workloads if np.dtype(each.output_dtype).kind == "f"):
        ufunc, args = workload.build(gufunc.guvectorize, target="cpu"), workload.inputs(size)
        result = ufunc(*args)
        cotangent = cotangent_for(result)
        calls: dict[str, Callable[[], Any]] = {"kernel": functools.partial(ufunc, *args)}
        calls["gufunc"] = functools.partial(ufunc.vjp, *args, result, cotangent)
        if report.installed("jax"):
            calls["jax"] = jax_call(workload, args, cotangent)
            calls["jax"]()
        is_right = is_gradient(workload, args, cotangent, calls["gufunc"]())
        times[workload.name] = {**best_seconds(calls)} if is_right else dict.fromkeys(calls, report.WRONG)
    costs, speedups = report.ratios(times, ["gufunc"], "kernel"), report.ratios(times, ["jax"])
    report.print_times("vjp (ms)", times, 1e3, {"gufunc / kernel": costs, "jax / gufunc": speedups})
    if costs:
        print(f"vjp takes {statistics.geometric_mean(costs.values()):.2f} times as long as the kernel (geometric mean)")
    report.print_speedup("jax", speedups)
    return all(row["gufunc"] != report.WRONG for row in times.values())
