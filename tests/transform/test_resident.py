"""Small matrices in shared memory, with a few lanes for each."""

import numpy as np

from gufunc.ir.nodes import Space
from gufunc.schedule.schedule import Kind, Schedule
from tests.schedule.planning import arranged
from tests.transform.support import PassTest, lowered


def solve(a, b, out):
    out[:] = np.linalg.solve(a, b)


def eliminate(a, b, out):
    """In place, with row swaps, and leaving every other element of `out` alone."""
    n = len(b)
    t = b * 2
    t[0] = 1
    for k in range(n):
        best = k + np.argmax(a[k:, k])
        for j in range(n):
            a[k, j], a[best, j] = a[best, j], a[k, j]
        for i in range(k + 1, n):
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    for i in range(0, n, 2):
        out[i] = a[i, i] + t[n - 1 - i]


def determinant(a, out):
    out[0] = np.linalg.det(a)


def product(a, b, out):
    out[:] = a @ b


class Resident(PassTest):
    def test_rows_that_end_within_a_warp(self):
        for lanes, rows in (4, 9), (16, 1):
            self.check_schedule(lowered(eliminate, "nn n -> n", rows=rows, n=5), Schedule(Kind.RESIDENT, lanes))

    def test_an_opening_copy_reads_the_operand_itself(self):
        row = lowered(determinant, "nn -> -", rows=2, n=5)
        operands = [np.random.default_rng(0).integers(-9, 9, (2, 5, 5)).astype("f4"), np.zeros(2, "f4")]
        program = self.check_schedule(row, Schedule(Kind.RESIDENT, 2), operands)
        self.assertEqual({b.dtype.name for b in program.buffers if b.space is Space.SHARED}, {"float64"})

    def test_lanes_follow_the_bytes_of_a_row(self):
        for n, dtype, lanes in (12, "f4", 4), (16, "c16", 16):
            found = arranged(solve, "nn n -> n", 100_000, f"{dtype} " * 3, n=n)
            self.assertEqual(found.schedule, Schedule(Kind.RESIDENT, lanes))

    def test_it_is_not_for_maps_or_the_smallest_matrices(self):
        self.assertNotEqual(arranged(product, "nn nn -> nn", 100_000, n=12).schedule.kind, Kind.RESIDENT)
        self.assertEqual(arranged(solve, "nn n -> n", 100_000, n=4).schedule.kind, Kind.STAGED)
