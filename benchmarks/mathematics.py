"""The parts of `benchmarks.cpu` that time elementary functions and jitted calls, on data that fits in the caches."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np

import gufunc
from benchmarks import report
from benchmarks.suites import named

Timer = Callable[[Mapping[str, Callable[[], Any]], int], dict[str, float]]

FUNCTIONS = {"full": "exp log log1p expm1 sin cos tanh erf".split(), "small": ["log"]}
DTYPES = {"full": ["float32", "float64"], "small": ["float32"]}
ROUNDS = {"full": 20, "small": 2}
JITTED_ROWS = {"full": 20_000, "small": 100}
SHAPE = (16, 1024)  # so little work that gufunc keeps it on one thread


def row_sum_of(function: Callable[[float], float]) -> Callable[..., None]:
    def kernel(a, out):
        total = 0.0
        for i in range(len(a)):
            total += function(a[i])
        out[0] = total

    return kernel


def chain_of(function: Callable[[float], float]) -> Callable[..., None]:
    """Each call waits for the one before it, so this shows the function's latency."""

    def kernel(a, out):
        level, gain = a[0], np.float32(0.125)
        for i in range(len(a)):
            level = function(a[i] - gain * level)
        out[0] = level

    return kernel


def nanoseconds(kernel: Callable[..., None], x: np.ndarray, best: Timer, size: str, **options: Any) -> dict[str, float]:
    """For each element, after checking that the two libraries agree."""
    signatures = [f"void({x.dtype}[:], {x.dtype}[:])"]
    calls = {
        "gufunc": functools.partial(gufunc.guvectorize(signatures, "(n)->()", target="cpu", **options)(kernel), x),
        "numba": functools.partial(numba.guvectorize(signatures, "(n)->()")(kernel), x),
    }
    np.testing.assert_allclose(calls["gufunc"](), calls["numba"](), rtol=1e-4, atol=1e-4)
    return {name: 1e9 * seconds / x.size for name, seconds in best(calls, ROUNDS[size]).items()}


def time_functions(best: Timer, size: str) -> None:
    """A row sum, which runs in vectors; the same under `strict`, on one row, which stays scalar; and a serial chain."""
    rows, uniform = [], np.random.default_rng(0).uniform(0.25, 1.5, SHAPE)
    for name in FUNCTIONS[size]:
        function = getattr(math, name)
        for dtype in DTYPES[size]:
            x = (uniform + 1 if name == "log" else uniform).astype(dtype)
            vector = nanoseconds(row_sum_of(function), x, best, size)
            scalar = nanoseconds(row_sum_of(function), x.ravel(), best, size, strict=True)
            chain = nanoseconds(chain_of(function), x.ravel(), best, size)
            ratios = [times["numba"] / times["gufunc"] for times in (vector, scalar, chain)]
            rows.append([f"{name}, {dtype}", vector["gufunc"], vector["numba"], *ratios])
    header = ["row sum (ns an element)", "gufunc", "numba", "numba / gufunc", "if strict", "in a serial chain"]
    report.print_table(header, rows)


def time_jitted_calls(best: Timer, size: str) -> None:
    """A `numba.njit` loop that calls a ufunc on each row of 8."""
    x = np.random.default_rng(0).normal(size=(JITTED_ROWS[size], 8))
    times: report.Times = {}
    for library in gufunc, numba:
        row_sum = library.guvectorize(["void(f8[:], f8[:])"], "(n)->()", target="cpu")(named("row_sum").kernel)
        add = library.vectorize(["f8(f8, f8)"], identity=0, target="cpu")(lambda p, q: p + q)
        for name, loop in jitted_loops(row_sum, add).items():
            call = functools.partial(loop, x, out := np.zeros(len(x)))
            call()
            np.testing.assert_allclose(out, x.sum(-1), atol=1e-12)
            times.setdefault(name, {}).update(best({library.__name__: call}, ROUNDS[size]))
    report.print_times("jitted loop (ms)", times, 1e3, {"gufunc / numba": report.ratios(times, ["gufunc"], "numba")})


def jitted_loops(row_sum: Any, add: Any) -> dict[str, Callable[..., None]]:
    @numba.njit
    def calls(x, out):
        for i in range(len(x)):
            row_sum(x[i], out[i : i + 1])

    @numba.njit
    def reductions(x, out):
        for i in range(len(x)):
            out[i] = add.reduce(x[i])

    return {"a gufunc on each row": calls, "reduce on each row": reductions}
