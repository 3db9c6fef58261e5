"""One row for a team: who does what, and where the barriers go."""

from gufunc.ir import walk
from gufunc.ir.nodes import Barrier
from gufunc.transform.team import Team
from tests.transform import kernels
from tests.transform.support import PassTest, in_lanes, marked

TEAM = Team(4)


def barriers(body):
    return sum(isinstance(statement, Barrier) for statement in walk.statements(body))


def mirrored(a, out, back):
    for i in range(len(a)):
        out[i] = -a[i]
    for i in range(len(a)):
        back[i] = out[len(a) - 1 - i]


class Share(PassTest):
    def shared(self, kernel, layout, team=TEAM):
        row = marked(kernel, layout, rows=3)
        body = in_lanes(row, team)
        self.check_team(row, body, team)
        return row, body

    def test_one_lane_stores_after_all_have_loaded(self):
        def kernel(a, out):
            out[0] += a[0]

        expected = """
            out.value = out[]
            out.value = out.value + a[0]
            barrier(team.mask)
            if lane.of.4 == 0:
                out[] = out.value
        """
        self.assert_text(self.shared(kernel, "n -> -")[1], expected)

    def test_one_lane_runs_a_serial_loop_that_stores_and_tells_the_others(self):
        def kernel(a, out, rest):
            s = a[0]
            for i in range(len(a)):
                out[i] = s = min(abs(s - a[i]), s)
            for i in range(len(a)):
                rest[i] = s

        for team in TEAM, Team(64):
            self.shared(kernel, "n -> n n", team)

    def test_a_lane_needs_no_barrier_for_its_own_elements(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = -a[i]
            for i in range(len(a)):
                out[i] += a[i]

        self.assertEqual(barriers(self.shared(kernel, "n -> n")[1]), 0)
        self.assertEqual(barriers(self.shared(kernels.centred, "n -> n")[1]), 0)

    def test_the_elements_of_other_lanes_need_one(self):
        row, body = self.shared(mirrored, "n -> n n")
        self.assertEqual(barriers(body), 1)
        with self.assertRaisesRegex(AssertionError, "differ"):
            self.check_team(row, tuple(each for each in body if not isinstance(each, Barrier)), TEAM)

    def test_a_sweep_waits_for_the_sweep_before(self):
        def kernel(a, out):
            for _ in range(3):
                for i in range(len(a)):
                    out[i] += a[i]
                for i in range(len(a)):
                    a[i] = out[len(a) - 1 - i]

        self.assertEqual(barriers(self.shared(kernel, "n -> n")[1]), 2)
