"""Searches, filters and running statistics: right under every schedule, and spread on rows of any length."""

import os
import unittest

import numpy as np

from tests.differential import wild
from tests.differential.compare import Call, agree
from tests.differential.data import ROWS, awkward, finite
from tests.differential.helpers import checked
from tests.support import emulator_only


def backward_search(a, out):
    for i in range(len(a) - 1, -1, -1):
        if a[i] == 3:
            out[0] = i
            return


def search_by_break(a, out):
    total = 0.0
    for i in range(len(a)):
        total += a[i]
        if a[i] == -3:
            break
    out[0] = total + 8 * i


def counting_while(a, out):
    i = count = 0
    while i < len(a) and count < 3:
        if abs(a[i]) == 3:
            count += 1
        i += 1
    out[0] = i


def asserting_map(a, out):
    for i in range(len(a)):
        assert a[i] != 77, "no such reading"
        out[i] = a[i] / 2


def raising_helper(a, out):
    for i in range(len(a)):
        out[i] = checked(a[i], 77)


def argmax_as_an_index(a, out):
    k = 0
    for i in range(len(a)):
        if a[i] > a[k]:
            k = i
    out[0] = k


def state_in_an_array(a, out):
    z = np.zeros(2)
    for i in range(len(a)):
        y = a[i] + z[0]
        z[0] = y + z[1]
        z[1] = -y
        out[i] = y + 0.0


def sum_of_a_running_sum(a, out):
    s = u = 0.0
    for i in range(len(a)):
        s += a[i]
        u += s
        out[i] = u


def best_stretch(a, out):
    s = best = 0.0
    for x in a:
        s = max(0.0, s + x)
        best = max(best, s)
    out[0] = best


def stepped_by_hand(a, out):
    j = 0
    for i in range(len(a) // 2):
        out[j] = a[i]
        out[j + 1] = -a[i]
        j += 2


def from_the_next(b, a):
    for i in range(len(a) - 1):
        a[i] = a[i + 1] + b[i]


def two_statements(c, a, b):
    for i in range(1, len(c) - 1):
        a[i] = b[i - 1] + c[i]
        b[i] = a[i + 1] * c[i]


def four_back(a, b):
    for i in range(4, len(a)):
        b[i] = b[i - 4] + a[i]


def positive_places(a, out):
    count = 0
    for i in range(len(a)):
        if a[i] > 0:
            out[count] = i
            count += 1


def holt(a, out):
    level, trend = a[0], 0.0
    for i in range(len(a)):
        last = level
        level = 0.3 * a[i] + 0.7 * (level + trend)
        trend = 0.1 * (level - last) + 0.9 * trend
        out[i] = level + 100


NUMBER, ROW = "(n)->()", "(n)->(n)"
EXACT = {
    backward_search: (NUMBER, "search"),
    search_by_break: (NUMBER, "search fold"),
    counting_while: (NUMBER, "search fold"),
    asserting_map: (ROW, "search map"),
    raising_helper: (ROW, "search map"),
    argmax_as_an_index: (NUMBER, "fold"),
    state_in_an_array: (ROW, "map scan"),
    sum_of_a_running_sum: (ROW, "scan"),
    best_stretch: (NUMBER, "scan"),
    stepped_by_hand: (ROW, "map"),
    from_the_next: (ROW, "map"),
    two_statements: ("(n)->(n),(n)", "map scan"),
    four_back: (ROW, "scan"),
    positive_places: (ROW, "scan"),
}


def call_of(kernel, rows, **options):
    layout = EXACT[kernel][0] if kernel in EXACT else ROW
    same = {} if kernel in EXACT else {"same": wild.assert_same_kind}
    return Call(kernel, layout, [rows], "f8 " * (layout.count("(") - 1), **same, **options)


class Kinds(unittest.TestCase):
    def test_each_has_its_verdicts_and_is_right_on_awkward_rows(self):
        for kernel, (_, verdicts) in EXACT.items():
            with self.subTest(kernel.__name__):
                call = call_of(kernel, awkward(2 * ROWS, 3001))
                call.expect(verdicts)
                call.check()

    def test_what_is_exact_is_spread_under_strict_too(self):
        for kernel in backward_search, counting_while, positive_places, from_the_next:
            with self.subTest(kernel.__name__):
                call_of(kernel, finite(ROWS, 3001), strict=True).expect(EXACT[kernel][1])

    def test_the_error_is_that_of_the_first_iteration_of_the_lowest_row(self):
        def kernel(a, out):
            count = 0
            for i in range(len(a)):
                if a[i] == 3:
                    raise KeyError(i, count)
                count += a[i] > 0
                if a[i] == -3:
                    raise ValueError(i)
            out[0] = count

        rows = finite(ROWS, 5001)
        rows[:4] = 1
        agree(kernel, NUMBER, rows, out="i8", verdicts="fold fold")

    @emulator_only
    @unittest.skipIf(os.environ.get("SOFTGPU_REVERSE") == "1", "the counts are those of the forward pass")
    def test_no_thread_runs_long(self):
        import softgpu

        for kernel in *EXACT, holt:
            for shape in (301, 3001), (2, 500_003):
                with self.subTest(kernel.__name__, shape=shape):
                    call = call_of(kernel, finite(*shape))
                    with softgpu.count() as counts:
                        got = call.allocating()
                    for mine, expected in zip(got, call.by_njit(call.zeros)):
                        call.same(mine, expected, "the result")
                    self.assertLess(counts.longest_thread, 15_000)

    @emulator_only
    def test_an_early_hit_stays_cheap(self):
        import softgpu

        rows = finite(2, 500_003)
        rows[:, -40] = 3
        with softgpu.count() as counts:
            call_of(backward_search, rows).allocating()
        self.assertLess(32 * counts.sectors, rows.nbytes / 20)
