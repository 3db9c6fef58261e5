"""Which form of a scan a loop gets."""

from gufunc.transform.scan import Scan
from gufunc.transform.scan_shortcuts import UnguardedScan, UniformGainScan, cheapest_scan
from gufunc.transform.team import Team
from tests.support import define
from tests.transform.support import PassTest, in_lanes, marked, split_of

TEAM = Team(4)
RECURRENCE = """
def kernel(k, out):
    s = k[0]
    for i in range({start}, len(k)):
        s = {step}
        out[i] = s
    {after}
"""


class Shortcuts(PassTest):
    def form(self, step, start=0, after=""):
        """Also checks its results. Integers wrap, so any grouping gives the same bits."""
        row = marked(define(RECURRENCE.format(start=start, step=step, after=after)), "n -> n", "i8 i8", rows=2, n=71)
        self.check_team(row, in_lanes(row, TEAM), TEAM)
        folds = [fold for fold in row.loop.folds if fold.scan]
        return type(cheapest_scan(split_of(row, TEAM), folds, row.loop.body))

    def test_iterations_past_the_end_may_run_and_do_not_reach_the_final_state(self):
        self.assertIs(self.form("s + k[i]"), UnguardedScan)
        self.assertIs(self.form("s + k[i]", after="out[0] = s"), UnguardedScan)

    def test_they_may_not_gather(self):
        self.assertIs(self.form("s + k[k[i]]"), Scan)

    def test_one_gain_serves_all_iterations_also_from_a_later_start(self):
        self.assertIs(self.form("3 * s + k[i]"), UniformGainScan)
        self.assertIs(self.form("3 * s + k[i]", start=2, after="out[0] = s"), UniformGainScan)

    def test_a_gain_that_follows_the_data_or_the_counter_does_not(self):
        self.assertIs(self.form("(2 * k[i] + 1) * s + 1"), UnguardedScan)
        self.assertIs(self.form("(2 * i + 1) * s + k[i]"), UnguardedScan)
