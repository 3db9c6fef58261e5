"""The power spectrum of `examples/spectra.py`, beside `np.fft.rfft` and the same arithmetic on whole arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from benchmarks import report
from examples.spectra import in_numpy, power_spectrum, recordings

SHAPES = {"full": [(4096, 1024), (4096, 1000), (4096, 1009)], "small": [(200, 1024)]}  # a power of two, and others


def measure(size: str, best_seconds: Callable[..., dict[str, float]]) -> bool:
    """Returns whether all of gufunc's results are right."""
    times: report.Times = {}
    for shape in SHAPES[size]:
        _, signals = recordings(*shape)
        calls = {"gufunc": functools.partial(power_spectrum, signals), "numpy": functools.partial(in_numpy, signals)}
        is_right = np.allclose(power_spectrum(signals), in_numpy(signals))
        times[str(shape)] = {**best_seconds(calls)} if is_right else dict.fromkeys(calls, report.WRONG)
    report.print_times("power spectrum (ms)", times, 1e3, {"gufunc / numpy": report.ratios(times, ["gufunc"], "numpy")})
    return all(row["gufunc"] != report.WRONG for row in times.values())
