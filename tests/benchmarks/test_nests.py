"""The counts of the default schedules for nests, however they are spelled."""

import unittest

import numpy as np

from tests.differential.data import finite
from tests.support import build, emulator_only
from tests.transform.nests import kernel_of, products

LONGEST_THREAD = 15_000
SIZES = (301, 50, 50, 50), (2, 500, 500, 500)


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

    def test_every_order_of_a_matrix_product(self):
        kernels = [(name, kernel) for name, kernel in products() if "inside" not in name]
        self.assertEqual(len(kernels), 6)
        for rows, m, n, p in SIZES:
            a, b = finite(rows, m, n), finite(rows, n, p, seed=1)
            for name, kernel in kernels:
                with self.subTest(name, rows=rows):
                    self.assertLess(self.traffic(kernel, "(m,n),(n,p)->(m,p)", (a, b), a @ b), 20)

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
