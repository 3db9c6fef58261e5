"""How lanes exchange values."""

import numpy as np

from gufunc.ir.nodes import Assign, Var
from gufunc.transform.memory import put
from gufunc.transform.team import Team
from tests.transform import kernels
from tests.transform.support import PassTest, marked, prepared


class Teams(PassTest):
    def test_every_lane_gets_the_merged_state(self):
        def kernel(a, out):
            s = np.float32(-0.0)
            for x in a:
                s += x
            out[:] = s

        for team in map(Team, (2, 8, 32, 64)):
            with self.subTest(team):
                row = marked(kernel, "n -> n", rows=3, n=team.lanes)
                (fold,) = row.loop.folds
                (s,), a, out = fold.state, row.memory.element("a", team.lane), row.memory.element("out", team.lane)
                self.check_team(row, (Assign(s, a), *team.merge([fold], row.memory), put(out, s)), team)

    def test_every_lane_gets_the_first_lanes_value(self):
        def kernel(a, out):
            out[:] = a[0]

        for team in map(Team, (4, 32, 64)):
            with self.subTest(team):
                row, x = prepared(kernel, "n -> n", rows=3, n=team.lanes), Var("x", np.dtype("f4"))
                a, out = (row.memory.element(name, team.lane) for name in ("a", "out"))
                self.check_team(row, (Assign(x, a), *team.broadcast([x], row.memory), put(out, x)), team)

    def test_a_merge_is_a_butterfly(self):
        row = marked(kernels.total, "n -> -")
        expected = """
            unrolled for level' in range(3):
                out.value.other = shuffle_xor(out.value, 1 << level', team.mask)
                out.value = out.value + out.value.other
        """
        self.assert_text(Team(8).merge(row.loop.folds, row.memory), expected)

    def test_a_team_waits_only_for_itself(self):
        expected = """
            barrier(team.mask)
            barrier(4294967295)
            barrier()
        """
        self.assert_text(sum((Team(lanes).barrier() for lanes in (1, 8, 32, 64)), ()), expected)
