"""Everyday workloads: the loops that fill real guvectorize packages, and that are neither plain maps nor plain sums.

Their kinds come from numbagg, dspeed, sgkit, scoringrules and xclim; the code is this project's own. Like those of
workloads.py they are deliberately untuned. `numba.guvectorize` on the CPU gives the expected results.

A kernel's first workload has many rows of moderate length. One whose name ends in `_long` has a single long row.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.workloads import Args, Shape, Workload, outputs

# Guards and searches


def subtract_baseline(w, samples, out):
    out[:] = np.nan
    if np.isnan(w).any():
        return
    if samples > len(w):
        raise ValueError("the baseline is longer than the waveform")
    out[:] = w - w[:samples].mean()


def first_crossing(w, level, out):
    out[0] = -1
    for i in range(len(w) - 1):
        if w[i] < level <= w[i + 1]:
            out[0] = i
            return


def checked_log_sum(p, out):
    total = 0.0
    for x in p:
        if x <= 0:
            raise ValueError("probabilities must be positive")
        total += math.log(x)
    out[0] = total


# Values carried from the last iteration


def steps(x, out):
    previous = x[0]
    for i in range(len(x)):
        out[i] = x[i] - previous
        previous = x[i]


def fill_forward(x, limit, out):
    last = np.nan
    age = 0
    for i in range(len(x)):
        if np.isnan(x[i]):
            age += 1
            out[i] = last if age <= limit else np.nan
        else:
            last = x[i]
            age = 0
            out[i] = last


def longest_spell(x, level, out):
    run = 0
    longest = 0
    for value in x:
        run = run + 1 if value < level else 0
        longest = max(longest, run)
    out[0] = longest


def drawdown(x, out):
    total = 0.0
    peak = 0.0
    worst = 0.0
    for value in x:
        total += value
        peak = max(peak, total)
        worst = max(worst, peak - total)
    out[0] = worst


def peaks(x, where, count):
    found = 0
    for i in range(1, len(x) - 1):
        if x[i] > 2 and x[i] > x[i - 1] and x[i] > x[i + 1]:
            where[found] = i
            found += 1
    where[found:] = -1
    count[0] = found


# Filters and running statistics


def trapezoid(w, rise, flat, out):
    out[0] = w[0]
    for i in range(1, rise):
        out[i] = out[i - 1] + w[i]
    for i in range(rise, rise + flat):
        out[i] = out[i - 1] + w[i] - w[i - rise]
    for i in range(rise + flat, 2 * rise + flat):
        out[i] = out[i - 1] + w[i] - w[i - rise] - w[i - rise - flat]
    for i in range(2 * rise + flat, len(w)):
        out[i] = out[i - 1] + w[i] - w[i - rise] - w[i - rise - flat] + w[i - 2 * rise - flat]


def biquad(x, out):
    y1 = 0.0
    y2 = 0.0
    for i in range(len(x)):
        y = 0.2 * x[i] + 1.1 * y1 - 0.3 * y2
        y2 = y1
        y1 = y
        out[i] = y


def moving_std(x, window, out):
    total = 0.0
    squares = 0.0
    count = 0
    for i in range(len(x)):
        if i >= window and not np.isnan(x[i - window]):
            total -= x[i - window]
            squares -= x[i - window] ** 2
            count -= 1
        if not np.isnan(x[i]):
            total += x[i]
            squares += x[i] ** 2
            count += 1
        out[i] = math.sqrt(max(squares - total * total / count, 0.0) / (count - 1)) if count > 2 else np.nan


def welford(x, out):
    mean = 0.0
    spread = 0.0
    for i in range(len(x)):
        delta = x[i] - mean
        mean += delta / (i + 1)
        spread += delta * (x[i] - mean)
    out[0] = spread / len(x)


def fir(x, taps, out):
    for i in range(len(x)):
        acc = 0.0
        for k in range(min(len(taps), i + 1)):
            acc += taps[k] * x[i - k]
        out[i] = acc


# Order statistics


def median(x, out):
    out[0] = np.median(x)


def nan_quantile(x, q, out):
    out[0] = np.nanquantile(x, q)


def ensemble_score(members, seen, out):
    ordered = np.sort(members)
    n = len(ordered)
    error = 0.0
    spread = 0.0
    for i in range(n):
        error += abs(ordered[i] - seen)
        spread += (2 * i - n + 1) * ordered[i]
    out[0] = error / n - spread / n**2


def ranks(x, out):
    order = np.argsort(x, kind="mergesort")
    for place in range(len(x)):
        out[order[place]] = place


ORDER_STATISTICS = median, nan_quantile, ensemble_score, ranks


# Nests


def kendall_trend(x, out):
    score = 0
    for i in range(len(x) - 1):
        for j in range(i + 1, len(x)):
            if x[j] > x[i]:
                score += 1
            elif x[j] < x[i]:
                score -= 1
    out[0] = score


def column_means(a, out):
    out[:] = 0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[j] += a[i, j]
    out /= a.shape[0]


def transpose(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[j, i] = a[i, j]


def solve(a, b, out):
    out[:] = np.linalg.solve(a, b)


def histogram(x, out):
    out[:] = 0
    for value in x:
        place = int((value + 4) * 128)
        if 0 <= place < 1024:
            out[place] += 1


def allele_counts(calls, out):
    out[:] = 0
    for sample in range(calls.shape[0]):
        for copy in range(calls.shape[1]):
            allele = calls[sample, copy]
            if allele >= 0:
                out[allele] += 1


# Inputs


def _normal(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32)


def _gaps(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return np.where(rng.random(shape) < 0.1, np.float32("nan"), _normal(rng, shape))


def _late_pulse(rng: np.random.Generator, shape: Shape) -> Args:
    x = _normal(rng, shape)
    x[..., shape[-1] * 9 // 10 :] += 100
    return x, np.float32(50)


def _systems(rng: np.random.Generator, shape: Shape) -> Args:
    return _normal(rng, shape) + 8 * np.eye(shape[-1], dtype=np.float32), _normal(rng, shape[:-1])


def _plain(*extra: Any, values: Callable[..., np.ndarray] = _normal) -> Callable[..., Args]:
    return lambda rng, shape: (values(rng, shape), *extra)


# The table


@dataclass(frozen=True, eq=False)
class Everyday(Workload):
    bins: int = 0  # the length of an output-only dimension, for which Numba needs a dummy input

    def build(self, guvectorize: Callable[..., Any], **options: Any) -> Any:
        if not self.bins or not guvectorize.__module__.startswith("numba"):
            return super().build(guvectorize, **options)
        import numba

        inner, (first, last) = numba.njit(self.kernel), self.signature.rsplit(", ", 1)
        layout = self.layout.replace(f"->({self.bins})", ",(bins)->(bins)")

        @guvectorize([f"{first}, i1[:], {last}"], layout, **options)
        def padded(x, _, out):
            inner(x, out)

        dummy = np.zeros(self.bins, np.int8)
        return lambda x: padded(x, dummy)

    def expected(self, args: Args) -> Any:
        import numba

        return self.build(numba.guvectorize, target="cpu")(*args)

    def output_bytes(self, expected: Any) -> int:
        return sum(output.nbytes for output in outputs(expected))


def _sized(
    kernel: Callable[..., None],
    layout: str,
    signature: str,
    make_inputs: Callable[[np.random.Generator, Shape], Args],
    shapes: tuple[Shape, ...] = ((4096, 1000), (1, 4_000_000)),
    **fields: Any,
) -> list[Workload]:
    """A workload for the wide shape, and one for the long shape if there is one."""
    fields.setdefault("tolerance", 1e-4)
    return [
        Everyday(kernel.__name__ + suffix, kernel, layout, signature, make_inputs, _sizes(shape), **fields)
        for suffix, shape in zip(("", "_long"), shapes)
    ]


def _sizes(full: Shape) -> dict[str, Shape]:
    """The small size has a 32nd of the rows, or of the single row."""
    small = list(full)
    small[full[0] == 1] //= 32
    return {"full": full, "small": tuple(small)}


def _probabilities(rng: np.random.Generator, shape: Shape) -> Args:
    return (1 - rng.random(shape, dtype=np.float32),)


def _calls(rng: np.random.Generator, shape: Shape) -> Args:
    return (rng.integers(-1, 4, shape, dtype=np.int8),)


i8, f4, f8 = np.int64, np.float32, np.float64
MATRICES = (256, 100, 160), (1, 2000, 2000)

WORKLOADS = [
    *_sized(subtract_baseline, "(n),()->(n)", "void(f4[:], i8, f4[:])", _plain(i8(100))),
    *_sized(first_crossing, "(n),()->()", "void(f4[:], f4, i8[:])", _late_pulse, tolerance=0),
    *_sized(checked_log_sum, "(n)->()", "void(f4[:], f4[:])", _probabilities),
    *_sized(steps, "(n)->(n)", "void(f4[:], f4[:])", _plain()),
    *_sized(fill_forward, "(n),()->(n)", "void(f4[:], i8, f4[:])", _plain(i8(2), values=_gaps)),
    *_sized(longest_spell, "(n),()->()", "void(f4[:], f4, i8[:])", _plain(f4(0.5)), tolerance=0),
    *_sized(drawdown, "(n)->()", "void(f4[:], f4[:])", _plain()),
    *_sized(peaks, "(n)->(n),()", "void(f4[:], i4[:], i8[:])", _plain(), tolerance=0),
    *_sized(
        trapezoid,
        "(n),(),()->(n)",
        "void(f4[:], i8, i8, f4[:])",
        _plain(i8(40), i8(10)),
        ((4096, 1000),),
        tolerance=1e-3,
    ),
    *_sized(biquad, "(n)->(n)", "void(f4[:], f4[:])", _plain()),
    *_sized(moving_std, "(n),()->(n)", "void(f4[:], i8, f4[:])", _plain(i8(20), values=_gaps)),
    *_sized(welford, "(n)->()", "void(f4[:], f4[:])", _plain()),
    *_sized(fir, "(n),(k)->(n)", "void(f4[:], f4[:], f4[:])", _plain(np.hanning(16).astype(f4))),
    *_sized(median, "(n)->()", "void(f4[:], f4[:])", _plain(), ((2048, 1000), (1, 1_000_000))),
    *_sized(nan_quantile, "(n),()->()", "void(f4[:], f8, f4[:])", _plain(f8(0.9), values=_gaps), ((4096, 365),)),
    *_sized(ensemble_score, "(n),()->()", "void(f4[:], f4, f4[:])", _plain(f4(0.3)), ((32768, 51),)),
    *_sized(ranks, "(n)->(n)", "void(f4[:], i4[:])", _plain(), ((2048, 1000),), tolerance=0),
    *_sized(kendall_trend, "(n)->()", "void(f4[:], i8[:])", _plain(), ((4096, 100), (1, 6000)), tolerance=0),
    *_sized(column_means, "(m,n)->(n)", "void(f4[:, :], f4[:])", _plain(), MATRICES),
    *_sized(transpose, "(m,n)->(n,m)", "void(f4[:, :], f4[:, :])", _plain(), MATRICES),
    *_sized(solve, "(n,n),(n)->(n)", "void(f4[:, :], f4[:], f4[:])", _systems, ((16384, 12, 12),)),
    *_sized(
        histogram, "(n)->(1024)", "void(f4[:], i4[:])", _plain(), ((512, 8000), (1, 4_000_000)), tolerance=0, bins=1024
    ),
    *_sized(allele_counts, "(s,p)->(4)", "void(i1[:, :], i4[:])", _calls, ((4096, 1000, 2),), tolerance=0, bins=4),
]
