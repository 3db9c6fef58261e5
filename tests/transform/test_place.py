"""Scratch in shared memory."""

import numpy as np

from gufunc.ir.nodes import Space
from gufunc.schedule.schedule import SERIAL, Kind, Schedule
from tests.schedule.planning import arranged
from tests.transform.support import PassTest, lowered


def smoothed(a, out):
    n = len(a)
    t, half = a.copy(), np.empty(n // 2 + 1)
    for _ in range(2):
        for i in range(n // 2 + 1):
            half[i] = t[i] + t[n - 1 - i]
        for i in range(n):
            t[i] = half[i // 2]
    for i in range(n):
        out[i] = t[n - 1 - i]


def sizes_in(program, space):
    return sorted(b.shape[0].value if space is Space.SHARED else b.name for b in program.buffers if b.space is space)


class Teams(PassTest):
    def test_scratch_that_fits_is_shared(self):
        for lanes in 8, 64:
            program = self.check_schedule(lowered(smoothed, "n -> n", rows=2), Schedule(Kind.LANES, lanes))
            self.assertEqual(len(sizes_in(program, Space.SHARED)), 2)
            self.assertEqual(sizes_in(program, Space.WORKSPACE), [])

    def test_room_follows_the_formula_of_a_size(self):
        program = arranged(smoothed, "n -> n", n=4000).program
        self.assertEqual(sizes_in(program, Space.SHARED), [2050, 4096])
        self.assertGreaterEqual(program.launches[0].threads, 128)

    def test_what_does_not_fit_stays_in_device_memory(self):
        for length, shared in (8000, 1), (20_000, 0):
            program = arranged(smoothed, "n -> n", n=length).program
            self.assertEqual(len(sizes_in(program, Space.SHARED)), shared)
            self.assertEqual(len(sizes_in(program, Space.WORKSPACE)), 2 - shared)


class Threads(PassTest):
    def test_scratch_with_varying_indices_is_shared(self):
        for schedule, rows in (SERIAL, 33), (Schedule(Kind.STAGED), 2):
            program = self.check_schedule(lowered(smoothed, "n -> n", rows=rows, n=9), schedule)
            self.assertIn(16 * 128, sizes_in(program, Space.SHARED))

    def test_larger_scratch_is_in_device_memory(self):
        program = self.check_schedule(lowered(smoothed, "n -> n", rows=1, n=130), SERIAL)
        self.assertEqual((len(sizes_in(program, Space.SHARED)), len(sizes_in(program, Space.WORKSPACE))), (0, 2))
