"""Temporaries that share their room."""

import numpy as np

from gufunc.ir import walk
from gufunc.ir.nodes import Space
from gufunc.transform.overlay import overlay
from gufunc.transform.team import Team
from tests.transform.support import PassTest, in_lanes, marked


def stages(a, out):
    n = len(a)
    first, second, third = np.empty(n), np.empty(n), np.empty(2 * n)
    for i in range(n):
        first[i] = a[i] * 2
    for i in range(n):
        second[i] = first[n - 1 - i]
    if a[0] > 0:
        for i in range(2 * n):
            third[i] = second[i // 2]
        for i in range(n):
            out[i] = third[2 * n - 1 - 2 * i]


def carried(a, out):
    """`late` is first used after `early` is last used, but the next round reads `early` again."""
    n = len(a)
    early, late = a.copy(), np.empty(n, np.float32)
    early[0] = 1
    for _ in range(2):
        for i in range(n):
            out[i] += early[n - 1 - i]
        for i in range(n):
            late[i] = out[n - 1 - i]
        for i in range(n):
            out[i] = late[i // 2]


def two_sorts(a, out):
    out[0] = np.sort(a)[1]
    out[1] = np.sort(-a)[2]


class Overlay(PassTest):
    def temporaries(self, kernel, room=4096):
        row, team = marked(kernel, "n -> n", rows=3), Team(8)
        row.body = overlay(row.body, row.memory, room)
        used = [row.buffers[name] for name in walk.written(row.body)]
        if walk.orderings(row.body):
            self.check(row, row.body)
        else:
            self.check_team(row, in_lanes(row, team), team)
        return sum(buffer.space is Space.SCRATCH for buffer in used)

    def test_a_later_stage_takes_over_and_lengthens_an_earlier_ones_buffer(self):
        self.assertEqual(self.temporaries(stages), 2)

    def test_what_would_not_fit_keeps_its_own(self):
        self.assertEqual(self.temporaries(stages, room=128), 3)

    def test_all_that_a_loop_uses_is_live_throughout_it(self):
        self.assertEqual(self.temporaries(carried), 2)

    def test_the_keys_of_two_sorts(self):
        self.assertEqual(self.temporaries(two_sorts), 1)
