"""The verdicts that `explain` reports. The differential tests check that each is safe; these, that each is found."""

import unittest

import numpy as np

from tests.schedule.planning import arranged
from tests.support import cpu_only


@cpu_only
class Verdicts(unittest.TestCase):
    def check(self, kernel, layout, *expected, **keywords):
        notes = [note.partition("`: ")[2] for note in arranged(kernel, layout, **keywords).notes if "`for " in note]
        self.assertEqual([note[: len(start)] for note, start in zip(notes, expected)], list(expected), notes)
        self.assertEqual(len(notes), len(expected), notes)

    def test_maps_with_reversed_paired_and_flattened_stores(self):
        def kernel(a, out):
            n = len(a)
            for i in range(n):
                out[n - 1 - i] = a[i]
            for i in range(n // 2):
                out[2 * i] = a[i]
                out[2 * i + 1] += a[i]
            for i in range(n // 10):
                for j in range(10):
                    out[i * 10 + j] -= a[j]

        self.check(kernel, "n -> n", "map", "map", "map", "map")

    def test_guarded_folds_share_a_loop(self):
        def kernel(a, out):
            total, count, low, where, any_large = 0.0, 0, np.inf, -1, False
            for i in range(len(a)):
                if a[i] == a[i]:
                    total += a[i]
                    count += 1
                if a[i] <= low:
                    where, low = i, a[i]
                any_large = any_large or a[i] > 9
            out[0] = total / count + where + any_large

        self.check(kernel, "n -> -", "fold: extreme in 'low', or in 'any_large', sum in 'count', sum in 'total'")

    def test_a_fold_kept_in_an_element_or_a_helper(self):
        def larger(p, q):
            if q > p:
                return q
            return p

        def kernel(a, out):
            for x in a:
                out[0] += x
                out[1] = larger(out[1], x)

        self.check(kernel, "n -> n", "fold: extreme in 'out', sum in 'out'")

    def test_scans_through_memory_and_with_resets(self):
        def kernel(a, out, longest):
            for i in range(len(a)):
                out[i] = a[i] if i == 0 else out[i - 1] + a[i]
            run = 0
            for x in a:
                run = run + 1 if x > 0 else 0
                longest[0] = max(longest[0], run)

        self.check(kernel, "n -> n -", "scan: linear recurrence in 'out'", "scan: extreme", dtypes="f4 f4 i8")

    def test_group_by(self):
        def kernel(a, label, out):
            for i in range(len(a)):
                out[label[i]] += a[i]

        self.check(kernel, "n n -> m", "group-by: sum in 'out'", dtypes="f4 i8 f4", m=12)

    def test_a_truncating_sum_is_serial_and_a_wrapping_one_is_not(self):
        def kernel(a, out):
            for x in a:
                out[0] += x

        self.check(kernel, "n -> -", "serial: 'out' depends on its earlier value", dtypes="f4 i4")
        self.check(kernel, "n -> -", "fold: sum in 'out'", dtypes="i8 i4")
        self.check(kernel, "n -> -", "serial: strict=True", options={"strict": True})

    def test_the_line_that_keeps_a_loop_serial_is_named(self):
        def kernel(a, out):
            for i in range(len(a) - 1):
                out[i] = a[i]
                out[i + 1] += 1

        (note,) = [note for note in arranged(kernel, "n -> n").notes if "serial" in note]
        self.assertRegex(note, r"iterations may meet in an element of 'out' \(line \d+ `out\[i")


@cpu_only
class Overwritten(unittest.TestCase):
    def test_an_output_filled_in_parts_needs_no_zeros(self):
        def kernel(a, out):
            if np.isnan(a[0]):
                out[:] = np.nan
                return
            out[0] = 0
            for i in range(1, len(a)):
                out[i] = a[i] - a[i - 1]

        self.assertIn("out", arranged(kernel, "n -> n").overwritten)

    def test_gaps_early_reads_and_loops_that_do_not_run_need_zeros(self):
        def kernel(a, gap, read, last):
            for i in range(1, len(a)):
                gap[i] = a[i]
            for i in range(len(a)):
                read[i] += a[i]
                last[:] = a[i]

        self.assertEqual(arranged(kernel, "n -> n n m").overwritten, {"last"})
        self.assertNotIn("last", arranged(kernel, "n -> n n m", n=0).overwritten)
