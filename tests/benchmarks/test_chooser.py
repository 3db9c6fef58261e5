"""No schedule that could be forced is far better than the chosen one, as the emulator counts."""

import unittest

import numpy as np

from tests.support import build, emulator_only


def guarded_filter(w, out):
    """A fill and a guard that lanes could share, in front of a loop that they cannot."""
    out[:] = np.nan
    if np.isnan(w).any():
        return
    level = np.float32(0)
    for i in range(len(w)):
        level = w[i] - level * level / np.float32(64)
        out[i] = level


def smoothed_in_place(w, out):
    out[:] = w - w.mean()
    for i in range(1, len(w)):
        out[i] += np.tanh(out[i - 1])


def appended_without_a_branch(w, out):
    count = 0
    for x in w:
        out[count] = x
        count += x > 0


EVERYDAY = {
    "first_crossing": (64, 4096),
    "peaks": (301, 1000),
    "drawdown": (2, 60_003),
    "welford": (9000, 24),
    "column_means": (40, 50, 70),
}
OTHERS = {guarded_filter: (128, 4096), smoothed_in_place: (9, 3001), appended_without_a_branch: (301, 1000)}


@emulator_only
class Chooser(unittest.TestCase):
    def check(self, ufunc, inputs):
        import cupy
        import softgpu

        from benchmarks.gauge import bytes_requested

        def counted(schedule):
            with softgpu.count() as counts:
                ufunc(*arrays, schedule=schedule)
                cupy.cuda.Device().synchronize()
            return bytes_requested(counts), counts.warp_instructions, counts.longest_thread

        arrays = [cupy.asarray(array) if array.ndim else array for array in inputs]
        chosen, *others = ufunc._schedules(*arrays)
        self.assertTrue(others)
        traffic, instructions, chain = counted(chosen)
        for schedule in others:
            less_traffic, fewer, longest = counted(schedule)
            halves_both = 2 * less_traffic <= traffic and 2 * fewer <= instructions
            self.assertFalse(halves_both and longest < 2 * chain, f"'{schedule}' beats '{chosen}'")

    def test_everyday_workloads(self):
        from benchmarks import suites
        from gufunc import guvectorize

        for name, shape in EVERYDAY.items():
            with self.subTest(name):
                workload = suites.named(name)
                self.check(workload.build(guvectorize, target="cuda"), workload.inputs(shape))

    def test_parallel_loops_beside_serial_ones(self):
        for kernel, shape in OTHERS.items():
            with self.subTest(kernel.__name__):
                rows = np.random.default_rng(0).standard_normal(shape, np.float32)
                self.check(build(kernel, "void(f4[:], f4[:])", "(n)->(n)"), [rows])
