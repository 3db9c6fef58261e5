"""Ufuncs with and without gradient rules, which the tests of JAX and PyTorch share."""

import math
import tracemalloc
from unittest import mock

import numpy as np

from gufunc import vectorize
from gufunc.arrays import summed
from tests.calls.kernels import add_noise, multiply_matrices
from tests.support import build


def weigh_row(x, weights, gain, out):
    total = 0.0
    for i in range(x.shape[0]):
        total += math.sin(x[i]) * weights[i]
    out[0] = gain * total


def weigh_row_back(x, weights, gain, out, cotangent, to_x, to_weights, to_gain):
    for i in range(x.shape[0]):
        to_x[i] = cotangent * gain * math.cos(x[i]) * weights[i]
        to_weights[i] = cotangent * gain * math.sin(x[i])
    to_gain[0] = cotangent * out / gain


def find_peak(row, value, place):
    place[0] = 0
    for i in range(1, row.shape[0]):
        if row[i] > row[place[0]]:
            place[0] = i
    value[0] = row[place[0]]


def find_peak_back(row, value, place, cotangent, unused, to_row):
    to_row[place] = cotangent


def checked_row(row, out):
    if row[0] < 0:
        raise ValueError("negative lead")
    out[0] = row[0]


def sum_waves(x, weights, out):
    for i in range(x.shape[0]):
        out[0] += math.sin(x[i] * weights[i])


def two_powers(x, y, square, cube):
    square[0] = x * x
    cube[0] = y * y * y


def auto(kernel, signatures, layout):
    return build(kernel, signatures, layout, target="auto")


weigh = auto(weigh_row, None, "(n),(n),()->()")
weigh.defvjp(auto(weigh_row_back, None, "(n),(n),(),(),()->(n),(n),()"))
peak = auto(find_peak, ["(f4[:], f4[:], i8[:])", "(f8[:], f8[:], i8[:])"], "(n)->(),()")
peak.defvjp(auto(find_peak_back, None, "(n),(),(),(),()->(n)"))
product = auto(multiply_matrices, None, "(m?,k),(k,n?)->(m?,n?)")
product.defvjp(lambda a, b, out, cotangent: (cotangent @ b.mT, a.mT @ cotangent))
checked = auto(checked_row, None, "(n)->()")

# These have no rule.
waves = auto(sum_waves, None, "(n),(n)->()")
powers = auto(two_powers, None, "(),()->(),()")
noisy = vectorize(["f4(f4)"])(add_noise)
NO_DERIVATIVE = "`add_noise` has no derivative(.|\n)*defvjp"


def waves_on_arrays(library):
    return lambda x, weights: library.sin(x * weights).sum(-1)


def energy(function):
    return lambda *arrays: (function(*arrays) ** 2).sum()


def small_pieces(size=1 << 16):
    return mock.patch.object(summed, "PIECE_BYTES", size)


def peak_bytes(function):
    """The most that NumPy and Python hold at once while it runs, once it is compiled."""
    function()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def slopes(function, arrays, step=1e-6):
    """The gradient of a scalar function by central differences."""
    found = [np.zeros_like(array) for array in arrays]
    for position, slope in enumerate(found):
        for index in np.ndindex(slope.shape):
            ends = []
            for change in (step, -step):
                moved = [array.copy() for array in arrays]
                moved[position][index] += change
                ends.append(float(function(*moved)))
            slope[index] = (ends[0] - ends[1]) / (2 * step)
    return found


def _random(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.5, 2, shape)


# Scalar functions that work on the arrays of any library, each with its arguments.
LOSSES = {
    "broadcast": (lambda x, w, g: (weigh(x, w, g) ** 2).sum(), [_random(2, 4, 3), _random(3), _random(2, 1)]),
    "axis": (lambda x, w: (weigh(x, w, 1.5, axis=0) ** 2).sum(), [_random(3, 4), _random(3)]),
    "integer output": (lambda x: (peak(x, keepdims=True)[0] * x).sum(), [_random(4, 3)]),
    "optional dimension": (lambda a, b: (product(a, b) ** 2).sum(), [_random(3), _random(2, 3, 4)]),
}
