"""Kernels in which two transformations meet, under every schedule."""

import unittest

import numpy as np

from gufunc.schedule.schedule import Kind, Schedule
from tests.differential.compare import Call, agree
from tests.differential.data import BINS, ROWS, awkward, finite, labels
from tests.support import TARGET


class Interplay(unittest.TestCase):
    def test_bins_between_loops_that_could_hold_them(self):
        def kernel(a, label, out):
            first = out[0]
            for b in range(len(out)):
                out[b] = b
            for i in range(len(a)):
                out[label[i]] += a[i]
            for b in range(len(out)):
                out[b] = 2 * out[b] + first

        agree(kernel, f"(n),(n)->({BINS})", finite(5, 300), labels(300), out="f4")

    def test_more_private_bins_than_a_warp_has_room_for(self):
        def kernel(a, b, out):
            for i in range(len(a)):
                out[a[i] + b[i], b[i] - 1] += 0.5

        call = Call(kernel, "(n),(n)->(25,20)", [labels(2, 40_001), labels(40_001, seed=1)], "f8")
        call.check()
        if TARGET == "cuda":
            self.assertEqual(call.schedules()[0], Schedule(Kind.CHUNKS, 8))

    def test_a_search_that_needs_the_true_running_sum(self):
        def kernel(a, out, last):
            total, kept = 1000.0, np.float32(7)
            for i in range(len(a)):
                if a[i] <= 0:
                    kept = a[i] - 1
                    total += kept
                steps = 0
                while a[steps // 1000] + 2 * steps + total < 1000:  # a partial sum would lead far out of the row
                    steps += 50
                out[i] = steps
            last[0] = kept

        agree(kernel, "(n)->(n),()", finite(5, 301), out="i8 f4")

    def test_recurrences_that_start_late_or_reset(self):
        def kernel(a, flipped, sums, longest):
            s = 1.5
            for i in range(3, len(a)):
                s = a[i] - s
                flipped[i] = s
            for i in range(len(a)):
                sums[i] = a[i] if i == 0 else sums[i - 1] + a[i]
            run = 0
            for x in a:
                run = run + 1 if x > -2 else 0
                longest[0] = max(longest[0], run)

        agree(kernel, "(n)->(n),(n),()", awkward(ROWS, 700) + np.float32(0.125), out="f8 f8 i8")

    def test_a_temporary_between_two_loops(self):
        def kernel(a, out, total):
            running, squares = np.empty(len(a)), np.empty(len(a))
            s = 0.0
            for i in range(len(a)):
                s += a[i]
                running[i] = s
            for i in range(len(a)):
                out[i] = running[i] - s
            for i in range(len(a)):
                squares[i] = a[i] * a[i]
            t = 0.0
            for i in range(len(a)):
                t += squares[i]
            total[0] = t

        agree(kernel, "(n)->(n),()", finite(5, 300), out="f8 f8")

    def test_a_padded_convolution(self):
        def kernel(a, w, out):
            for i in range(len(a)):
                total = 0.0
                for k in range(len(w)):
                    at = i - k + len(w) // 2
                    if 0 <= at < len(a):
                        total += a[at] * w[k]
                out[i] = total

        agree(kernel, "(n),(m)->(n)", finite(3, 1100), finite(41), out="f4")

    def test_columns_that_lie_apart_in_a_nest(self):
        def kernel(a, b, out):
            for i in range(a.shape[0]):
                for j in range(1, b.shape[0]):
                    out[i, j] = i
                    for k in range(a.shape[1]):
                        out[i, j] += a[i, k] * b[j, k]

        Call(kernel, "(n,d),(m,d)->(n,m)", [finite(2, 70, 7), finite(2, 45, 7, seed=1)], "f8").check()
