"""Compares many expressions with NumPy at the price of one compilation."""

import ast
import warnings

import numpy as np
from numpy.testing import assert_allclose

from gufunc.frontend import Interface, Parameter, capture
from gufunc.frontend.lower import lower
from tests.support import build

ROOM = 4096


def data(*shape, dtype="float64", seed=0, nan=0.0):
    """Small whole numbers, and so ties; a fraction `nan` of them is missing."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0 if np.dtype(dtype).kind in "ub" else -6, 7, shape).astype(dtype)
    if nan:
        values[rng.random(shape) < nan] = np.nan
    return values


def lowered(kernel, inputs, outputs, **options):
    """An operand is a dtype and a string of core dimensions; an input without any is a scalar."""
    given = [Parameter(np.dtype(dtype), tuple(core), scalar=not core) for dtype, core in inputs]
    results = [Parameter(dtype and np.dtype(dtype), tuple(core)) for dtype, core in outputs]
    return lower(capture(kernel), Interface(tuple(given), tuple(results), **options))


def pack(results, out):
    """Writes each result's type, shape and values, in a kernel or as plain Python."""
    at = 0
    for result in [np.asarray(each) for each in results]:
        out[at] = ord(result.dtype.kind) * 100 + result.dtype.itemsize
        out[at + 1] = result.size
        out[at + 2] = result.ndim + (10 * len(result) if result.ndim else 0)
        at += 3
        for x in result.flat:
            out[at] = x
            at += 1


def kernel_of(function, count):
    def one(a, out):
        pack(function(a), out)

    def two(a, b, out):
        pack(function(a, b), out)

    def three(a, b, c, out):
        pack(function(a, b, c), out)

    return (one, two, three)[count - 1]


def agree(function, layout, *calls, rtol=1e-12, oracle=None, dtype=np.float64, **options):
    """`function` returns a tuple of results from one row of each input. Each call's inputs have one loop dimension."""
    ufunc = build(kernel_of(function, len(calls[0])), None, layout + "->(room)", **options)
    for inputs in calls:
        got = ufunc(*(each.copy() for each in inputs), out=np.zeros((len(inputs[0]), ROOM), dtype))
        for row, *arguments in zip(got, *inputs):
            with warnings.catch_warnings(action="ignore"):
                results = (oracle or function)(*(each.copy() for each in arguments))
            _compare(row, results, _labels(function, len(results)), arguments, rtol)


def _compare(row, results, labels, arguments, rtol):
    for result, label in zip(results, labels):
        want = np.zeros(3 + np.size(result), row.dtype)
        pack([result], want)
        got, row = row[: len(want)], row[len(want) :]
        assert_allclose(got[:3], want[:3], 0, err_msg=f"type, size or shape of {label} for {arguments}")
        assert_allclose(got[3:], want[3:], rtol, rtol, err_msg=f"{label} for {arguments}")


def _labels(function, count):
    tree = capture(function).root.source.tree
    returned = tree.body if isinstance(tree, ast.Lambda) else tree.body[-1].value
    labels = [ast.unparse(each) for each in getattr(returned, "elts", [])]
    return labels if len(labels) == count else [f"result {number}" for number in range(count)]
