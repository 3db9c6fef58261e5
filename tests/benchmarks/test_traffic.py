"""What the default schedules ask of the device's memory, as the emulator counts it."""

import math
import unittest

import numpy as np

from benchmarks.workloads import WORKLOADS
from tests.support import build, emulator_only

ODD_SHAPES = [(4099, 1001), (100_003, 37), (3, 1_000_003)]
LONGEST_THREAD = 20_000


def running_sum(x, out):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        out[i] = total


def log_sum_exp(x, out):
    biggest = x[0]
    for i in range(1, len(x)):
        biggest = max(biggest, x[i])
    total = 0.0
    for i in range(len(x)):
        total += math.exp(x[i] - biggest)
    out[0] = biggest + math.log(total)


def array_softmax(x, out):
    e = np.exp(x - x.max())
    out[:] = e / e.sum()


def neighbour_difference(x, out):
    out[0] = 0
    for i in range(1, len(x)):
        out[i] = x[i] - x[i - 1]


def group_sum(x, label, out):
    for i in range(len(x)):
        out[label[i]] += x[i]


def matrix_times_vector(a, x, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i] += a[i, j] * x[j]


def doubled(a, out):
    out[:] = 2 * a


@emulator_only
class Traffic(unittest.TestCase):
    def test_workloads_are_within_their_budgets(self):
        from benchmarks import gauge
        from gufunc import guvectorize

        self.assertEqual(len(WORKLOADS), 17)
        for workload in WORKLOADS:
            with self.subTest(workload.name):
                # Tiles pay off only once there are enough of them to fill the device.
                size = "full" if workload.name == "pairwise_distances" else "small"
                traffic = gauge.measure(guvectorize, workload, size).traffic
                self.assertLessEqual(traffic, gauge.BUDGETS.get(workload.name, gauge.STREAMING).traffic)

    def test_integer_bins_are_within_their_budgets(self):
        from benchmarks import gauge, suites
        from gufunc import guvectorize

        self.assertLessEqual({workload.name for workload in suites.SUITES["everyday"]}, gauge.BUDGETS.keys())
        for name, shape in ("histogram_long", (1, 2_000_000)), ("allele_counts", (2200, 1000, 2)):
            cost = gauge.measure(guvectorize, suites.named(name), shape)
            for field, value, limit in zip(cost._fields, cost, gauge.BUDGETS[name]):
                self.assertLessEqual(value, limit, f"{field} of {name}")

    def test_reverse_derivatives_are_within_their_budget(self):
        from benchmarks import gauge, suites
        from gufunc import guvectorize

        # With fewer rows, each of ewma's scans is cut into chunks, and reads its data twice.
        for name, size in ("row_sum", "small"), ("softmax", "small"), ("ewma", (4300, 1000)):
            cost = gauge.measure_vjp(guvectorize, suites.named(name), size)
            for field, value, limit in zip(cost._fields, cost, gauge.VJP_BUDGET):
                self.assertLessEqual(value, limit, f"{field} of {name}")

    def check_odd_shapes(self, kernel, layout, reference, limit, extra=lambda length: (), shapes=ODD_SHAPES):
        import cupy
        import softgpu

        from benchmarks.gauge import bytes_requested

        ufunc = build(kernel, None, layout)
        for shape in shapes:
            with self.subTest(shape=shape):
                inputs = np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32), *extra(shape[-1])
                on_device = [cupy.asarray(array) for array in inputs]
                with softgpu.count() as counts:
                    result = ufunc(*on_device)
                np.testing.assert_allclose(result.get(), reference(*inputs), rtol=1e-5)
                self.assertLess(bytes_requested(counts) / sum(array.nbytes for array in (*inputs, result)), limit)
                self.assertLessEqual(counts.longest_thread, LONGEST_THREAD)

    def test_running_sum_on_odd_shapes(self):
        self.check_odd_shapes(running_sum, "(n)->(n)", lambda x: x.cumsum(-1), limit=3)

    def test_log_sum_exp_on_odd_shapes(self):
        self.check_odd_shapes(log_sum_exp, "(n)->()", lambda x: np.log(np.exp(x).sum(-1)), limit=3)

    def test_a_long_softmax_computes_its_exponentials_again(self):
        def reference(x):
            return np.exp(x) / np.exp(x).sum(-1, np.float64, keepdims=True)

        # Three reads and a write. A row that starts inside a sector makes five requests for every four.
        self.check_odd_shapes(array_softmax, "(n)->(n)", reference, limit=2.05, shapes=[(3, 200_008)])
        self.check_odd_shapes(array_softmax, "(n)->(n)", reference, limit=2.4, shapes=[(3, 1_000_003)])

    def test_neighbour_difference_on_odd_shapes(self):
        self.check_odd_shapes(neighbour_difference, "(n)->(n)", lambda x: np.diff(x, prepend=x[:, :1]), limit=3)

    def test_group_sum_on_odd_shapes(self):
        self.check_odd_shapes(
            group_sum,
            "(n),(n)->(12)",
            lambda x, label: x @ np.eye(12)[label],
            limit=4,
            extra=lambda length: [np.random.default_rng(1).integers(12, size=length)],
        )

    def test_matrices_too_large_to_stage_many_or_few(self):
        shapes = [(2000, 12, 12), (2000, 13, 21), (1000, 32, 32), (1, 1001, 1003), (2, 9000, 20)]
        self.check_odd_shapes(doubled, "(m,n)->(m,n)", lambda a: 2 * a, limit=3, shapes=shapes[:2])

        def vector(length):
            return [np.arange(length, dtype=np.float32)]

        self.check_odd_shapes(matrix_times_vector, "(m,n),(n)->(m)", np.matmul, limit=3, extra=vector, shapes=shapes)
