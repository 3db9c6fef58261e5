"""Ways in which a schedule could be silently wrong."""

import unittest

import numpy as np

from tests.differential.compare import BINNED, SPREAD, Call, agree
from tests.differential.data import ROWS, awkward, finite, labels

X = awkward(3 * ROWS, 100)


class Rounding(unittest.TestCase):
    def test_a_store_rounds_though_the_value_is_read_back(self):
        def kernel(a, narrow, whole, out):
            for i in range(len(a)):
                narrow[i] = a[i] / 3.0
                whole[i] = a[i] * 1.5
            for i in range(len(a)):
                out[i] = np.float64(narrow[i]) + whole[i]

        agree(kernel, "(n)->(n),(n),(n)", finite(5, 100), out="f4 i2 f8", verdicts="map map", schedules=SPREAD)

    def test_two_copies_of_a_multiply_add_round_alike(self):
        def kernel(a, b, c, found):
            best = np.float32(-np.inf)
            for i in range(len(a)):
                best = max(best, a[i] * b[i] + c[i])
            hits = 0
            for i in range(len(a)):
                if a[i] * b[i] + c[i] == best:
                    hits += 1
            found[0] = hits

        agree(
            kernel,
            "(n),(n),(n)->()",
            *np.random.default_rng(0).random((3, 60, 101), np.float32),
            out="i8",
            verdicts="fold fold",
            schedules=SPREAD,
        )

    def test_strict_keeps_the_order_of_sums_and_fuses_nothing(self):
        def kernel(a, b, out):
            total = np.float32(0)
            for i in range(len(a)):
                total += a[i] * b[i]
            out[0] = total

        agree(
            kernel,
            "(n),(n)->()",
            *np.random.default_rng(0).random((2, 5, 100), np.float32),
            out="f4",
            strict=True,
            verdicts="serial",
        )


class Lanes(unittest.TestCase):
    def test_scalar_code_has_one_owner(self):
        def kernel(a, calls, out):
            calls[0] += 1
            for i in range(len(a)):
                out[i] = a[i] + calls[0]
            calls[0] *= 3

        agree(kernel, "(n)->(),(n)", X, out="i8 f4", verdicts="map", schedules=SPREAD)

    def test_a_later_loop_sees_what_other_lanes_stored(self):
        def kernel(a, out, mirrored):
            n = len(a)
            for i in range(n):
                out[i] = 2 * a[i]
            first = out[0]
            for i in range(n):
                mirrored[i] = out[n - 1 - i] - first
            for i in range(n):
                out[i] = mirrored[i - 1]

        agree(kernel, "(n)->(n),(n)", X, out="f4 f4", verdicts="map map map", schedules=SPREAD)

    def test_rows_of_one_warp_return_early_and_differ_in_length(self):
        def kernel(a, length, out, total):
            if length % 4 == 0:
                return
            s = 0.0
            for i in range(9 * length):
                s += a[i]
            total[0] = s
            if s > 0:
                return
            for i in range(len(a)):
                out[i] = a[i] - s

        agree(kernel, "(n),()->(n),()", X, labels(len(X)), out="f4 f8", verdicts="fold map", schedules=SPREAD)

    def test_the_lowest_failing_row_raises(self):
        def kernel(a, out):
            s = 0.0
            for x in a:
                s += x
            if s == 700:
                raise ValueError("seven")
            if s == 900:
                raise IndexError("nine")
            for i in range(len(a)):
                out[i] = a[i] - s

        a = np.zeros((35, 100), np.float32)
        a[6], a[7], a[30] = 7, 9, 9
        call = Call(kernel, "(n)->(n)", [a], "f4")
        for schedule in call.schedules():
            with self.subTest(str(schedule)), self.assertRaisesRegex(ValueError, "seven"):
                call.allocating(schedule=schedule)
        call.expect("fold map", SPREAD)


class Speculation(unittest.TestCase):
    def test_guards_keep_loads_in_bounds(self):
        def kernel(a, where, out, rises):
            n, count = len(a), 0
            for i in range(n):
                out[i] = a[where[i]] if where[i] < n else 0
                if i + 1 < n and a[i + 1] > a[i] or where[i] < n and a[where[i]] > 0:
                    count += 1
            rises[0] = count

        where = labels(len(X), 100)
        where[where > 8] = 2**40
        agree(kernel, "(n),(n)->(n),()", X, where, out="f4 i8", verdicts="fold", schedules=SPREAD)

    def test_a_search_neither_stores_nor_raises_past_its_first_hit(self):
        def kernel(a, out):
            for i in range(len(a)):
                if a[i] == 7:
                    break
                if a[i] == 9:
                    raise ValueError("past the hit")
                out[i] = a[i]

        a = finite(ROWS, 100)
        a[range(ROWS), range(0, 9 * ROWS, 9)] = 7
        a[:, 95:] = 9
        agree(kernel, "(n)->(n)", a, out="f4", verdicts="search map")


class Indices(unittest.TestCase):
    def test_a_negative_index_meets_the_last_element(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i - 1] = a[i]
                if i == len(a) - 1:
                    out[i] += 100

        agree(kernel, "(n)->(n)", X, out="f4", verdicts="serial")

    def test_flat_indices_collide_when_the_inner_loop_is_too_long(self):
        def kernel(a, width, out):
            for i in range(len(a) // 10):
                for j in range(10):
                    out[i * width + j] = a[10 * i + j]

        agree(kernel, "(n),()->(n)", X, labels(len(X)) % 11, out="f4", verdicts="group-by group-by", schedules=BINNED)


class EmptyLoops(unittest.TestCase):
    @staticmethod
    def kernel(a, length, last, out, total):
        seen = np.zeros(len(a))
        for i in range(length):
            last[0] = a[i]
            seen[i] += a[0]
        if length == 3:
            return
        for i in range(len(a)):
            out[i] = seen[i]
            total[0] += a[-1]

    def test_empty_rows_load_and_store_nothing(self):
        agree(self.kernel, "(n),()->(),(n),()", finite(5, 0), np.zeros(5, np.int64), out="f4 f4 f4", verdicts="fold")

    def test_skipped_loops_leave_outputs_alone_and_scratch_is_zeroed_for_each_row(self):
        agree(
            self.kernel,
            "(n),()->(),(n),()",
            finite(600, 40),
            labels(600),
            out="f4 f4 f4",
            verdicts="map fold fold",
            schedules=SPREAD,
        )
