"""Each lane has its own state of a fold, and the states are combined."""

from gufunc.transform.memory import Inapplicable
from gufunc.transform.partial import partial
from gufunc.transform.simplify import tidy
from gufunc.transform.team import Team
from tests.transform import kernels
from tests.transform.support import PassTest, in_lanes, marked, split_of


class Partial(PassTest):
    def test_only_the_first_lane_starts_from_the_incoming_state(self):
        row = marked(kernels.total, "n -> -", n=4)
        body = in_lanes(row, Team(4))
        expected = """
            out.value = out[]
            if lane.of.4 != 0:
                out.value = f32(-0.0)
            left' = lane.of.4 * -4 + 4
            for round' in range(0, 4, 16):
                first' = lane.of.4 * 4 + round'
                if 0 < left':
                    a'[0] = a[first'], 4 wide
                if 0 < left':
                    unrolled for part' in range(4):
                        out.value = out.value + a'[part']
                left' = left' - 16
            unrolled for level' in range(2):
                out.value.other = shuffle_xor(out.value, 1 << level', team.mask)
                out.value = out.value + out.value.other
            barrier(team.mask)
            if lane.of.4 == 0:
                out[] = out.value
        """
        self.assert_text(tidy(body, row.memory.facts), expected)
        self.check_team(row, body, Team(4))

    def test_an_extreme_keeps_its_first_place_among_ties_and_nan(self):
        for team in Team(4), Team(64):
            row = marked(kernels.argmax, "n -> -", "f4 i8", rows=5 if team.lanes > 32 else 11, n=67)
            self.check_team(row, in_lanes(row, team), team)

    def test_each_lane_has_its_own_float_bins(self):
        row = marked(kernels.histogram, "n -> m", "i8 f8", rows=3, n=37, m=12)
        self.check_team(row, in_lanes(row, Team(4)), Team(4))

    def test_float_bins_must_be_bounded_and_stay_within_a_warp(self):
        def weighted(labels, out):
            for label in labels:
                out[label] += 0.5

        for lanes, bins in (64, 12), (4, 10**6):
            row = marked(weighted, "n -> m", "i8 f8", m=bins)
            with self.assertRaisesRegex(Inapplicable, "private bins"):
                partial(split_of(row, Team(lanes)))
