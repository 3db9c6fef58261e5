"""Outputs that are summed over loop dimensions, piece by piece. The CUDA pass runs these on device arrays."""

import importlib

import numpy as np
from numpy.testing import assert_allclose

from gufunc.arrays import deferred
from gufunc.calls.keywords import Keywords
from gufunc.ufunc import dispatcher_of
from tests.arrays.gradients import peak_bytes, small_pieces
from tests.calls.kernels import Case, data
from tests.support import TARGET, build, cpu_only


def scale_twice(row, factor, first, second):
    for i in range(row.shape[0]):
        first[i] = row[i] * factor
        second[i] = row[i] + factor


both = dispatcher_of(build(scale_twice, None, "(n),()->(n),(n)"))


def run(row, factor, sums, axis=-1):
    """Both outputs as host arrays. They start out full of NaN, as a library's buffers may."""
    xp = importlib.import_module("cupy") if TARGET == "cuda" else np
    keywords = Keywords(axes=((axis,), (), (axis,), (axis,)), signature=(row.dtype,) * 4)
    *loop, length = np.broadcast_shapes(np.moveaxis(row, axis, -1).shape, (*np.shape(factor), 1))
    outputs = []
    for over in sums:
        shape = [1 if k in over else each for k, each in enumerate(loop, -len(loop))]
        outputs.append(xp.moveaxis(xp.full((*shape, length), np.nan, row.dtype), -1, axis))
    inputs = [xp.asarray(value) if isinstance(value, np.ndarray) else value for value in (row, factor)]
    deferred.Deferred(both, keywords, sums=sums).run(inputs, outputs)
    return [output if xp is np else output.get() for output in outputs]


class Sums(Case):
    def test_each_output_has_its_own_dimensions_whatever_the_pieces(self):
        row, factor = data(3, 1, 6), data(5)[None]
        for size in (1, 200, 1000, 10**6):
            with self.subTest(size), small_pieces(size):
                first, second = run(row, factor, ((-1,), (-2,)))
                self.same(first, (row * factor[..., None]).sum(1, keepdims=True))
                self.same(second, (row + factor[..., None]).sum(0, keepdims=True))

    def test_an_output_that_is_not_summed_a_number_and_a_leading_core_axis(self):
        row = data(6, 7)
        with small_pieces(200):
            first, second = run(row, 2.0, ((-1,), ()), axis=-2)
        self.same(first, (2 * row).sum(1, keepdims=True))
        self.same(second, row + 2)

    def test_no_rows_sum_to_zero(self):
        first, second = run(np.zeros((0, 6)), 2.0, ((-1,), ()))
        self.same(first, np.zeros((1, 6)))
        self.same(second, np.zeros((0, 6)))

    @cpu_only
    def test_many_rows_of_single_precision_lose_nothing_and_take_little_memory(self):
        row = np.full((100_000, 6), 0.1, "f4")
        with small_pieces():
            assert_allclose(run(row, 1.0, ((-1,), (-1,)))[0], 10_000, 1e-7)
            self.assertLess(peak_bytes(lambda: run(row, 1.0, ((-1,), (-1,)))), row.nbytes / 8)
