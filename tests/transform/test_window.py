"""Sliding windows that the ends of a row cut short."""

import numpy as np

from gufunc.ir import walk
from gufunc.ir.text import text
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform.window import edge_tests, even_window
from tests.schedule.planning import arranged
from tests.transform.nests import kernel_of
from tests.transform.support import PassTest, lowered, prepared

STRIPS = Schedule(Kind.TILES, 32, tile=(1, 8, 2))
EACH = "n = len(x); for i in range(n):; > s = 0.0; > {}; > out[i] = s"
FILTERS = [
    EACH.format("for k in range(min(len(h), i + 1)):; >> s += h[k] * x[i - k]"),
    EACH.format("for k in range(len(h)):; >> if i - k >= 0:; >>> s += h[k] * x[i - k]"),
    EACH.format("for k in range(min(len(h), n - i)):; >> s += h[k] * x[i + k]"),
    EACH.format("for k in range(len(h)):; >> j = i + k - 2; >> if j < 0 or j >= n:; >>> continue; >> s += h[k] * x[j]"),
    EACH.format("for j in range(max(0, i - len(h) + 1), i + 1):; >> s += x[j] * h[i - j]"),
    "for i in range(len(x) - len(h) + 1):; > for k in range(len(h)):; >> out[i + k] += x[i] * h[k]",
]
MOVING = [
    EACH.format("for j in range(max(0, i - w + 1), i + 1):; >> s += x[j]"),
    EACH.format("for k in range(1, min(w, i + 1)):; >> s = max(s, x[i - k])"),
    EACH.format("for j in range(max(i - w, 0), min(n, i + w + 1)):; >> s = min(s, x[j])"),
    "for i in range(len(x)):; > out[i] = x[max(0, i - w + 1) : i + 1].sum()",
    "for i in range(len(x)):; > out[i] = x[i : i + w].sum()",
]
WHOLE_WINDOWS = [
    "for i in range(len(x) - w + 1):; > out[i] = x[i : i + w].mean()",
    "for i in range(len(x) - w + 1):; > for k in range(w):; >> out[i] += x[i + k]",
]


def loops_of(source):
    row = prepared(kernel_of("x, h, out", source), "n k -> n", k=16)
    columns, inner = walk.loops(row.body)
    return row, columns, inner


class Windows(PassTest):
    def test_a_bound_that_moves_becomes_a_guard(self):
        row, columns, inner = loops_of(FILTERS[4])
        self.assert_text(
            (even_window(inner, columns, row.facts).loop,),
            """
            for k_2 in range(-15, 1):
                if k + k_2 >= 0:
                    s_1 = s_1 + f64(x[k + k_2] * h[k_2 * -1])
            """,
        )

    def test_guards_on_indices_hold_away_from_the_ends(self):
        row, columns, inner = loops_of(FILTERS[3])
        edges = edge_tests(inner, columns, columns, row.facts)
        self.assertEqual([text(outcome) for outcome in edges.values()], ["False", "False"])

    def test_filters_in_tiles(self):
        for source in FILTERS:
            with self.subTest(source):
                kernel = kernel_of("x, h, out", source)
                self.check_schedule(lowered(kernel, "n k -> n", rows=1, n=19, k=5), STRIPS)
                self.assertEqual(arranged(kernel, "n k -> n", k=16).schedule.kind, Kind.TILES)

    def test_taps_that_are_longer_than_the_row(self):
        self.check_schedule(lowered(kernel_of("x, h, out", FILTERS[0]), "n k -> n", rows=2, n=9, k=70), STRIPS)

    def test_a_scalar_window_of_any_size(self):
        for source in MOVING:
            with self.subTest(source):
                row = lowered(kernel_of("x, w, out", source), "n - -> n", "f4 i8 f4", rows=7, n=11)
                x, _, out = row.operands()
                self.check_schedule(row, STRIPS, [x, np.array([3, 0, -2, 40, 2**40, 2**63 - 1, 5 - 2**63]), out])

    def test_a_map_that_ends_at_a_scalar(self):
        for source in WHOLE_WINDOWS:
            with self.subTest(source):
                row = lowered(kernel_of("x, w, out", source), "n - -> n", "f4 i8 f4", rows=3, n=19)
                x, _, out = row.operands()
                self.check_schedule(row, STRIPS, [x, np.array([4, 1, 30]), out])
                found = arranged(kernel_of("x, w, out", source), "n - -> n", dtypes="f4 i8 f4")
                self.assertEqual(found.schedule.kind, Kind.TILES)

    def test_a_map_that_starts_at_a_scalar(self):
        source = "for i in range(max(w, 0), len(x)):; > for k in range(len(h)):; >> if i >= k:; >>> out[i] += x[i - k]"
        row = lowered(kernel_of("x, h, w, out", source), "n k - -> n", "f4 f4 i8 f4", rows=3, n=19, k=5)
        x, h, _, out = row.operands()
        self.check_schedule(row, STRIPS, [x, h, np.array([9, -3, 30]), out])

    def test_loops_that_are_no_windows(self):
        for reason, loop in {
            "it grows with the row": "for j in range(i + 1):; >> s += x[j]",
            "it slides twice as fast": "for j in range(2 * i, min(n, 2 * i + 5)):; >> s += x[j]",
            "its length jumps about": "for k in range(i % 5):; >> s += x[i - k]",
        }.items():
            with self.subTest(reason):
                row, columns, inner = loops_of(EACH.format(loop))
                self.assertIsNone(even_window(inner, columns, row.facts))
