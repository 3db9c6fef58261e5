"""Which CUDA schedule a sort or a selection gets."""

import unittest

import numpy as np

from gufunc.ir.evaluate import evaluate
from gufunc.ir.nodes import Space
from gufunc.schedule.schedule import Kind
from tests.schedule.planning import H100, arranged
from tests.support import cpu_only


def median(a, out):
    out[0] = np.median(a)


def sort(a, out):
    out[:] = np.sort(a)


def rolling(a, width, out):
    for i in range(len(a) - width + 1):
        out[i] = np.median(a[i : i + width])


@cpu_only
class Choices(unittest.TestCase):
    def test_a_short_row_takes_a_thread(self):
        self.assertEqual(arranged(median, "n -> -", 10**5, n=51).schedule.kind, Kind.STAGED)

    def test_a_team_keeps_its_keys_on_the_chip_however_the_rows_lie(self):
        for kernel, layout in (median, "n -> -"), (sort, "n -> n"):
            for rows, n, transposed in (301, 777, False), (10**5, 365, True), (2000, 4000, False):
                found = arranged(kernel, layout, rows, transposed=transposed, n=n)
                self.assertEqual(found.schedule.kind, Kind.LANES)
                self.assertNotIn(Space.WORKSPACE, [buffer.space for buffer in found.program.buffers])

    def test_every_launch_of_a_long_sort_fills_the_device(self):
        found = arranged(sort, "n -> n", 1, n=10**6)
        for launch in found.program.launches:
            self.assertGreater(evaluate(launch.blocks, found.values), H100.processors)

    def test_windows_are_spread_unless_many_rows_lie_side_by_side(self):
        self.assertEqual(arranged(rolling, "n - -> n", 1, "f4 i8 f4", n=10**6).schedule.kind, Kind.LINES)
        self.assertEqual(arranged(rolling, "n - -> n", 10**5, "f4 i8 f4", transposed=True).schedule.lanes, 1)

    def test_the_lines_of_few_matrices_get_a_team_each(self):
        def along(a, out):
            out[:] = np.median(a, axis=1)

        found = [arranged(along, "mn -> m", rows, m=500, n=n).schedule for rows, n in ((1, 9), (1, 777), (10**4, 777))]
        self.assertEqual([each.kind for each in found], [Kind.LINES, Kind.LINES, Kind.LANES])
        self.assertEqual([each.line_lanes for each in found[:2]], [1, 32])
