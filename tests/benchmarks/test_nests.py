"""The counts of the default schedules for nests, however they are spelled."""

import unittest

import numpy as np

from tests.differential.data import finite
from tests.support import build, emulator_only
from tests.transform.nests import kernel_of, products

LONGEST_THREAD = 15_000


@emulator_only
class Nests(unittest.TestCase):
    def traffic(self, kernel, layout, inputs, expected):
        """Checks the result and the longest thread. Returns the bytes requested, over those that must move."""
        import cupy
        import softgpu

        from benchmarks.gauge import bytes_requested

        on_device = [cupy.asarray(array) if array.ndim else array for array in inputs]
        out = cupy.empty(expected.shape, expected.dtype)
        with softgpu.count() as counts:
            build(kernel, None, layout)(*on_device, out=out)
        np.testing.assert_array_equal(out.get(), expected)
        self.assertLessEqual(counts.longest_thread, LONGEST_THREAD)
        return bytes_requested(counts) / sum(array.nbytes for array in (*inputs, expected))

    def product(self, order, rows, size):
        a, b = finite(rows, size, size), finite(rows, size, size, seed=1)
        return self.traffic(dict(products())[order], "(m,n),(n,p)->(m,p)", (a, b), a @ b)

    def test_every_order_of_a_matrix_product(self):
        for order in "ijk", "ikj", "jik", "jki", "kij", "kji":
            with self.subTest(order):
                self.assertLess(self.product(order, 301, 50), 3)

    def test_a_large_matrix_product(self):
        self.assertLess(self.product("kji", 2, 500), 8)

    def test_the_maxima_of_a_few_long_columns(self):
        kernel = kernel_of("a, out", "out[:] = a[0]; for row in a:; > out[:] = np.maximum(out, row)")
        a = finite(1, 50_003, 24)
        self.assertLess(self.traffic(kernel, "(m,n)->(n)", (a,), a.max(1)), 1.2)

    def test_a_moving_sum_with_a_scalar_window(self):
        source = "for i in range(len(x)):; > out[i] = 0; > for j in range(max(0, i - w + 1), i + 1):; >> out[i] += x[j]"
        x = finite(2, 20_003)
        expected = np.array([np.convolve(row, np.ones(30, np.float32))[: len(row)] for row in x])
        self.assertLess(self.traffic(kernel_of("x, w, out", source), "(n),()->(n)", (x, np.int64(30)), expected), 2)

    def test_the_distances_of_all_pairs(self):
        source = "s = 0.0; for i in range(len(x)):; > for y in x[:i]:; >> s += abs(x[i] - y); out[0] = s"
        x = finite(3, 301)
        expected = abs(x[:, None] - x[..., None]).sum((1, 2), np.float64) / 2
        self.assertLess(self.traffic(kernel_of("x, out", source), "(n)->()", (x,), expected), 6)
