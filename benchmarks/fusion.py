"""Time three chains on the CPU, fused beside unfused and beside jax.jit, or count their traffic on the emulator.

    python -m benchmarks.fusion [--size small]
    tests/softgpu/run python -m benchmarks.fusion --traffic [--size small]

Unfused is the same function called on plain arrays. Every result is checked against NumPy in float64.
"""

from __future__ import annotations

import argparse
import functools
import math
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import gufunc
from benchmarks import report
from benchmarks.cpu import best_seconds

SHAPES = {"full": (4096, 1000), "small": (512, 1000)}
ROUNDS = 15
TOLERANCE = 1e-4
MOST_TRAFFIC = 1.25


@gufunc.guvectorize("(n)->(n)")
def normalise(a, out):
    squares = a.dtype.type(0)
    for x in a:
        squares += x * x
    scale = a.dtype.type(1 / math.sqrt(squares))
    for i in range(len(a)):
        out[i] = a[i] * scale


@gufunc.guvectorize("(n)->()")
def row_sum(a, out):
    for x in a:
        out[0] += x


def cosine_distance(xp, a, b):
    """Between pairs of embeddings, from users' kernels."""
    return 1 - row_sum(normalise(a) * normalise(b))


def plain_cosine_distance(xp, a, b):
    a, b = (each / xp.sqrt((each * each).sum(-1, keepdims=True)) for each in (a, b))
    return 1 - (a * b).sum(-1)


def attention_weights(xp, scores, bias):
    """A softmax of scaled and biased scores."""
    logits = scores * 0.125 + bias
    e = xp.exp(logits - logits.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def residual_norm(xp, x, residual):
    """A residual connection, a layer norm and a SiLU."""
    total = x + residual
    centred = total - total.mean(-1, keepdims=True)
    y = centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
    return y / (1 + xp.exp(-y))


# Each chain, and its form in array operations alone.
CHAINS = {cosine_distance: plain_cosine_distance, attention_weights: attention_weights, residual_norm: residual_norm}


def inputs(size: str) -> list[np.ndarray]:
    return list(np.random.default_rng(0).standard_normal((2, *SHAPES[size]), np.float32))


def check(name: str, chain: Callable[..., Any], arrays: list[np.ndarray], result: Any) -> None:
    expected = CHAINS[chain](np, *(array.astype(np.float64) for array in arrays))
    np.testing.assert_allclose(result, expected, TOLERANCE, TOLERANCE * expected.std(), err_msg=name)


def time_chains(size: str) -> None:
    arrays, times = inputs(size), report.Times()
    for chain in CHAINS:
        unfused = functools.partial(chain, np)
        calls = {
            "gufunc": functools.partial(gufunc.fuse(unfused, target="cpu"), *arrays),
            "unfused": functools.partial(unfused, *arrays),
        }
        if report.installed("jax"):
            calls["jax"] = jax_call(CHAINS[chain], arrays)
        for name, call in calls.items():
            check(name, chain, arrays, call())
        times[chain.__name__] = {**best_seconds(calls, ROUNDS)}
    speedups = report.ratios(times, ["unfused"])
    report.print_times("chain (ms)", times, 1e3, {"unfused / gufunc": speedups})
    report.print_speedup("unfused", speedups)
    report.print_speedup("jax.jit", report.ratios(times, ["jax"]))


def jax_call(chain: Callable[..., Any], arrays: list[np.ndarray]) -> Callable[[], Any]:
    import jax

    call = functools.partial(jax.jit(functools.partial(chain, jax.numpy)), *map(jax.device_put, arrays))
    return lambda: call().block_until_ready()


def count_traffic(size: str) -> bool:
    """Bytes requested, over those of the inputs and the result. Returns whether each chain is within the budget."""
    import cupy
    import softgpu

    from benchmarks.gauge import bytes_requested

    arrays, rows = inputs(size), []
    on_device = list(map(cupy.asarray, arrays))
    for chain in CHAINS:
        unfused, row = functools.partial(chain, np), []
        for name, function in ("gufunc", gufunc.fuse(unfused)), ("unfused", unfused):
            with softgpu.count() as counts:
                result = function(*on_device)
                cupy.cuda.Device().synchronize()
            check(name, chain, arrays, result.get())
            row += [counts.launches, bytes_requested(counts) / sum(each.nbytes for each in (*arrays, result))]
        rows.append([chain.__name__, *row])
    report.print_table(["chain", "launches", "traffic", "unfused launches", "unfused traffic"], rows)
    return all(row[2] <= MOST_TRAFFIC for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", default="full", choices=SHAPES)
    parser.add_argument("--traffic", action="store_true", help="count bytes on the emulator")
    options = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = "cpu"
    if options.traffic:
        return 0 if count_traffic(options.size) else 1
    time_chains(options.size)
    return 0


if __name__ == "__main__":
    sys.exit(main())
