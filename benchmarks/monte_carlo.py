"""Times the Monte Carlo example beside Numba, which has no `default_rng` in a kernel and so seeds its own generator."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np

import gufunc
from benchmarks import report
from examples.monte_carlo import LAYOUT, MONTHS, RATE, SIGNATURE, book, simulate

SIZES = {"full": (1024, 1000), "small": (32, 100)}  # options, and paths for each
CHECKED_ROWS = 4

Timer = Callable[[Mapping[str, Callable[[], Any]]], dict[str, float]]


def simulate_in_numba(spot: float, strike: float, volatility: float, paths: int, seed: int, out: np.ndarray) -> None:
    np.random.seed(np.uint32(seed))
    drift, shock = (RATE - volatility**2 / 2) / MONTHS, volatility / math.sqrt(MONTHS)
    payoff = 0.0
    for _ in range(paths):
        price, total = spot, 0.0
        for _ in range(MONTHS):
            price *= math.exp(drift + shock * np.random.standard_normal())
            total += price
        payoff += max(total / MONTHS - strike, 0.0)
    out[0] = math.exp(-RATE) * payoff / paths


def measure(size: str, best_seconds: Timer) -> bool:
    """Returns whether gufunc's prices are those of the same function in plain Python."""
    options, paths = SIZES[size]
    *terms, seeds = book(options)
    ufuncs = {"gufunc": gufunc.guvectorize([SIGNATURE], LAYOUT, target="cpu")(simulate)}
    for target in ("cpu", "parallel"):
        ufuncs[f"numba {target}"] = numba.guvectorize([SIGNATURE], LAYOUT, target=target)(simulate_in_numba)
    calls = {name: functools.partial(ufunc, *terms, paths, seeds) for name, ufunc in ufuncs.items()}
    expected = [simulate(*(each[row] for each in terms), paths, seeds[row]) for row in range(CHECKED_ROWS)]
    right = np.allclose(calls["gufunc"]()[:CHECKED_ROWS], expected, rtol=1e-12, atol=0)
    row: dict[str, float | str] = {**best_seconds(calls), **({} if right else {"gufunc": report.WRONG})}
    times = {f"{options:,} options of {paths:,} paths": row}
    speedups = report.ratios(times, ["numba parallel"])
    report.print_times("Monte Carlo (ms)", times, 1e3, {"numba parallel / gufunc": speedups})
    return right
