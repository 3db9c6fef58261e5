"""Puts a generated kernel or a workload to both checks, in the interpreter or compiled under each schedule."""

import collections
import itertools
import re
from typing import NamedTuple

import numpy as np

from gufunc.ir.interpret import UNINITIALISED
from tests.derive.compare import assert_slopes, assert_transposed, smooth_slopes
from tests.derive.support import Traced, directions
from tests.derive.tangles import tangle
from tests.differential import generator, helpers
from tests.differential.compare import Call, as_tuple, core_dimensions
from tests.differential.data import Placed, to_host
from tests.support import define

_RAISED = AssertionError, KeyError, ValueError  # by kernels, on purpose
_ROUNDING = {4: 2e-4, 8: 1e-9}  # by the bytes of the narrowest float
_INTERPRETED_LENGTH, _INTERPRETED_ROWS = 13, 3


class Trial(NamedTuple):
    """`wide` is `kernel` in float64 throughout, which differences need."""

    kernel: object
    wide: object
    layout: str
    inputs: list
    out: str
    order: str = "C"
    is_narrow: bool = False


def generated(seed, diets=("exact", "wild", "exact", "tangle")):
    """Endless cases with a float output, from each diet in turn. No two have the same text."""
    seen = set()
    for number in itertools.count(seed):
        if (diet := diets[number % len(diets)]) == "tangle":
            batch = [tangle(number * generator.BATCH + k) for k in range(generator.BATCH)]
        else:
            generator.search(check=(batch := []).append, number=number, shrink=False, diet=diet)
        for case in batch:
            if "f" in case.out and case.source not in seen:
                seen.add(case.source)
                yield case


def of_case(case):
    kernel, wide = (define(text, vars(helpers)) for text in (case.source, case.source.replace("float32", "float64")))
    inputs = [eval(text, dict(generator.SCOPE)) for text in case.inputs]
    is_narrow = "float32" in case.source or "f4" in case.out or any(each.dtype == "f4" for each in inputs)
    return Trial(kernel, wide, case.layout, inputs, case.out, case.order, is_narrow)


def of_workload(workload):
    inputs = list(map(np.asarray, workload.inputs("small")))
    kinds = re.findall(r"[a-z]+\d+", workload.signature)[len(inputs) :]
    out = " ".join(np.dtype(kind).str[1:] for kind in kinds)
    return Trial(workload.kernel, workload.kernel, workload.layout, inputs, out, is_narrow=True)


def _widened(arrays):
    return [np.asarray(each, "f8" if each.dtype.kind == "f" else None) for each in arrays]


def _points(inputs, rng):
    """Inputs that have left their kinks, and two directions, in proportion to them.

    A third of the elements stay and do not vary, so that tests for equality still pass. Nor do extreme ones vary.
    """
    moved, tangents, others = [], [], []
    for x, shift, first, second in zip(inputs, *(directions(inputs, rng) for _ in range(3))):
        if x.dtype.kind == "f":
            varies = (rng.random(x.shape) < 2 / 3) & (abs(x) < 1e3) & (abs(x) > 1e-3)
            scale = np.where(varies, x, 0)
            x, first, second = x + scale * shift.clip(-2, 2) / 64, first * scale, second * scale
        for found, each in zip((moved, tangents, others), (x, first, second)):
            found.append(np.asarray(each))
    return moved, tangents, others


def _raises(run, *arguments, **keywords):
    try:
        run(*arguments, **keywords)
    except _RAISED as error:
        return type(error)
    return None


def _compare(pushed, pulled, tangents, cotangents, slopes, rounding, rows=()):
    slopes = assert_slopes(pushed, slopes, rounding) if slopes else 0
    rows = assert_transposed(pushed, cotangents, pulled, tangents, rounding, rows)
    return collections.Counter(tangents=slopes, identities=rows)


def interpret(trial, seed=0):
    """On the start of a few rows, in float64. The identity must also hold at the kinks. Returns what was counted."""
    rng, counts = np.random.default_rng(seed), collections.Counter(kernels=1)
    cores, output_cores = core_dimensions(trial.layout)
    kernel = None
    for number in range(_INTERPRETED_ROWS):
        given = [x[number % len(x)] if x.ndim > len(core) else x for x, core in zip(trial.inputs, cores)]
        given = _widened(x[(..., *[slice(_INTERPRETED_LENGTH)] * x.ndim)] for x in given)
        sizes = {name: length for core, x in zip(cores, given) for name, length in zip(core, x.shape)}
        shapes = [tuple(int(sizes.get(name, name)) for name in core) for core in output_cores]
        kernel = kernel or Traced.of(trial.wide, given, shapes, trial.out.replace("f4", "f8"))
        jvp, vjp = kernel.derived(given, False), kernel.derived(given, True)
        for inputs, tangents, others in _points(given, rng), (given, directions(given, rng), None):
            if error := _raises(kernel, *inputs):
                zeros = list(map(np.zeros, shapes))
                assert _raises(jvp, *inputs, *tangents) == _raises(vjp, *inputs, *zeros, *zeros) == error
                continue
            outputs = kernel(*inputs)
            cotangents = directions(outputs, rng)
            pushed = jvp(*inputs, *tangents, first=UNINITIALISED)
            pulled = vjp(*inputs, *outputs, *cotangents, first=UNINITIALISED)
            slopes = others and smooth_slopes(kernel, inputs, tangents, others)
            counts += _compare(pushed, pulled, tangents, cotangents, slopes, _ROUNDING[8])
    return counts


def compile_and_run(trial, seed=0, most=None):
    """Each mode under each schedule that applies to it, or the first `most`, and as a plain call."""
    rng, counts = np.random.default_rng(seed), collections.Counter(kernels=1)
    inputs, tangents, others = _points(trial.inputs, rng)
    call = Call(trial.kernel, trial.layout, inputs, trial.out)
    wide = Call(trial.wide, trial.layout, _widened(inputs), trial.out.replace("f4", "f8"))

    def by_numba(*moved):
        wide.inputs = moved
        return wide.by_njit(wide.zeros)

    def results(ufunc, arrays, error):
        placed = [Placed(each, trial.order).array if each.ndim else each for each in arrays]
        for schedule in (*ufunc._schedules(*placed)[:most], None):
            counts["runs"] += 1
            if error:
                assert _raises(ufunc, *placed, schedule=schedule) == error, f"{ufunc.__name__} under {schedule}"
            else:
                yield schedule, list(map(to_host, as_tuple(ufunc(*placed, schedule=schedule))))

    error, cotangents = _raises(by_numba, *_widened(inputs)), directions(call.zeros, rng)
    forward = list(results(call.ufunc.jvp, [*inputs, *tangents], error))
    reverse = list(results(call.ufunc.vjp, [*inputs, *call.zeros, *cotangents], error))
    if error:
        return counts
    slopes = smooth_slopes(by_numba, *map(_widened, (inputs, tangents, others)))
    rounding = _ROUNDING[4 if trial.is_narrow else 8]
    if trial.is_narrow:
        slopes = _where_alike(slopes, call.by_njit(call.zeros), by_numba(*_widened(inputs)))
    for (first, pushed), (second, pulled) in itertools.zip_longest(forward, reverse, fillvalue=(None, None)):
        try:
            pushed, pulled = pushed or forward[-1][1], pulled or reverse[-1][1]
            counts += _compare(pushed, pulled, tangents, cotangents, slopes, rounding, call.loop_shape)
        except AssertionError as failure:
            failure.add_note(f"with jvp under {first or 'the default'} and vjp under {second or 'the default'}")
            raise
    return counts


def _where_alike(slopes, narrow, wide):
    """Differences in float64 say nothing of a result that float32 rounds to another branch, or out of its range."""
    with np.errstate(all="ignore"):
        alike = (np.isclose(mine, theirs, rtol=1e-3, atol=1e-5) for mine, theirs in zip(narrow, wide))
        return [(np.where(is_alike, slope, np.nan), error) for is_alike, (slope, error) in zip(alike, slopes)]
