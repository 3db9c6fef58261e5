"""Rows go together through their serial loops only."""

import numpy as np

from gufunc.schedule.schedule import Kind, Schedule
from tests.transform.support import PassTest, lowered


def guarded_filter(a, out):
    out[:] = np.nan
    if np.isnan(a).any():
        return
    if a[0] == 77:
        raise ValueError("no such reading")
    level = a.max()
    for i in range(len(a)):
        level = a[i] - level
        out[i] = level


class Interleave(PassTest):
    def test_rows_that_agree_on_a_guard_go_together_and_others_alone(self):
        row = lowered(guarded_filter, "n -> n", rows=24, n=19)
        operands = row.operands()
        operands[0][:] = np.arange(24 * 19).reshape(24, 19) % 7
        operands[0][1, 5], operands[0][2, 0] = np.nan, 77  # in the second and the third group of rows
        code = self.check_on_cpu(row, Schedule(Kind.LOCKSTEP, 8), operands)
        self.assertEqual((code.count("if votes"), code.count("transposed")), (2, 2))

    def test_a_transpose_turns_squares(self):
        def kernel(a, out):
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    out[j, i] = a[i, j]

        self.assertIn(
            "transposed", self.check_on_cpu(lowered(kernel, "mn -> nm", rows=1, m=19, n=21), Schedule(Kind.VECTORS))
        )

    def test_the_rows_of_a_matrix_scan_in_lanes(self):
        def kernel(a, out):
            for i in range(a.shape[0]):
                peak = a[i, 0]
                for j in range(a.shape[1]):
                    peak = max(peak, a[i, j])
                    out[i, j] = peak

        code = self.check_on_cpu(lowered(kernel, "mn -> mn", rows=2, m=19, n=21), Schedule(Kind.VECTORS))
        self.assertEqual(code.count("transposed"), 2)
