import numpy as np

from gufunc.ir.nodes import Space
from gufunc.schedule.schedule import Kind, Schedule
from tests.differential.data import awkward
from tests.transform.support import PassTest, lowered


def by_lines(lanes):
    return Schedule(Kind.LINES, 4, line_lanes=lanes)


def workspaces(program):
    return [buffer for buffer in program.buffers if buffer.space == Space.WORKSPACE]


class Lines(PassTest):
    def test_each_line_has_its_keys_on_the_chip(self):
        def kernel(a, out):
            for j in range(a.shape[1]):
                out[:, j] = np.sort(a[:, j], kind="stable")

        for lanes in 1, 2:
            program = self.check_schedule(lowered(kernel, "mn -> mn", rows=2, m=5, n=3), by_lines(lanes))
            self.assertEqual(workspaces(program), [])

    def test_what_the_lines_leave_reaches_the_next_launch(self):
        def kernel(a, out):
            out[0] = np.median(np.median(a - a[0, 0], axis=1))

        self.check_schedule(lowered(kernel, "mn -> -", rows=2, m=3, n=5), by_lines(1))

    def test_a_window_that_the_ends_cut_short_needs_no_room_for_the_row(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = np.median(a[max(i - 2, 0) : i + 3])

        self.assertEqual(workspaces(self.check_schedule(lowered(kernel, "n -> n", rows=1, n=70), by_lines(1))), [])

    def test_short_windows_take_a_thread_and_long_ones_a_team(self):
        def kernel(a, widths, out):
            width = widths[0]
            for i in range(3):
                out[i] = np.argsort(a[: width + i])[-1]

        row = lowered(kernel, "n k -> k", "f8 i8 i8", rows=1, n=18, k=3)
        operands = [awkward(1, 18).astype("f8"), np.full((1, 3), 15), np.zeros((1, 3), "i8")]
        self.assertGreaterEqual(len(self.check_schedule(row, by_lines(4), operands).launches), 2)
