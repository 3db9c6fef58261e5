"""The kernels that the tests of fusion share, and the way to and from the target's arrays."""

import numpy as np

import gufunc
from tests.support import TARGET, build


def put(array):
    if TARGET == "cpu":
        return array
    import cupy

    return cupy.asarray(array)


def get(array):
    return array.get() if hasattr(array, "get") else array


def lazy(array):
    return gufunc.lazy(put(array))


def numbers(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, so that sums are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def assert_same(result, expected, rtol=0):
    np.testing.assert_allclose(get(result), expected, rtol=rtol, atol=rtol, strict=True)


def ufunc(layout, signatures=None, **options):
    return lambda kernel: build(kernel, signatures, layout, **options)


@ufunc("(n)->()")
def row_sum(a, out):
    for x in a:
        out[0] += x


@ufunc("(n),(n)->(n)")
def add(a, b, out):
    for i in range(len(a)):
        out[i] = a[i] + b[i]


@ufunc("(n)->(n)")
def centre(a, out):
    low = a[0]
    for x in a:
        low = min(low, x)
    for i in range(len(a)):
        out[i] = a[i] - low


@ufunc("(n)->(n)")
def running_sum(a, out):
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i]
        out[i] = total


@ufunc("(n)->(),()")
def peak(a, best, where):
    best[0] = a[0]
    for i in range(len(a)):
        if a[i] > best[0]:
            best[0] = a[i]
            where[0] = i


@ufunc("(n)->(n)")
def rises(a, out):
    """Leaves some elements alone, and has a load that only its guard keeps within bounds."""
    for i in range(len(a)):
        if i + 1 < len(a) and a[i + 1] > a[i]:
            out[i] = a[i + 1]


@ufunc("(n)->")
def negate(a):
    for i in range(len(a)):
        a[i] = -a[i]


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)
