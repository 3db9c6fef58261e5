"""Running values across the lanes of a team."""

import numpy as np

from gufunc.transform.memory import Inapplicable
from gufunc.transform.scan import Scan, scan
from gufunc.transform.team import Team
from tests.transform import kernels
from tests.transform.support import PassTest, in_lanes, marked, split_of


class Scans(PassTest):
    def test_the_carry_crosses_rounds_and_is_the_final_state(self):
        def kernel(a, out, total):
            for i in range(1, len(a)):
                out[i] = total[0]
                total[0] += a[i]

        row = marked(kernel, "n -> n -", rows=5, n=71)  # a round of two lanes has 32 iterations
        self.check_team(row, in_lanes(row, Team(2)), Team(2))

    def test_states_that_do_not_commute_are_combined_in_order(self):
        def kernel(a, out):
            last = np.float32(9)
            for i in range(len(a)):
                if a[i] > 1:
                    last = a[i]
                out[i] = last

        row = marked(kernel, "n -> n", rows=5, n=37)
        self.check_team(row, in_lanes(row, Team(8)), Team(8))

    def test_a_gain_that_underflows_within_an_iteration_does_not_lose_the_state(self):
        def kernel(a, b, out):
            s = np.float32(2.0**50)
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    s = s * a[i, j] + b[i]
                out[i] = s

        row = marked(kernel, "mn m -> m", rows=1, m=21, n=6)
        a, b = np.ones((1, 21, 6), np.float32), np.zeros((1, 21), np.float32)
        a[0, :2, 0] = 2, 0.5
        a[0, 18] = 3 * [2.0**-55] + 3 * [2.0**55]
        self.check_team(row, in_lanes(row, Team(2)), Team(2), [a, b, b.copy()])

    def test_a_scan_reads_the_running_value_of_another(self):
        def kernel(k, out):
            s = t = 0
            for i in range(len(k)):
                s += k[i]
                t += s * s
                out[i] = t

        row = marked(kernel, "n -> n", "i8 i8", rows=2, n=71)
        self.assertEqual(sorted(fold.level for fold in row.loop.folds), [0, 1])
        self.check_team(row, in_lanes(row, Team(4)), Team(4))

    def test_a_scan_stays_within_a_warp(self):
        row = marked(kernels.running_sum, "n -> n")
        split = split_of(row, Team(64))
        with self.assertRaisesRegex(Inapplicable, "within one warp"):
            scan(split, [Scan(split, row.loop.folds, row.loop.body)], row.loop.body)
