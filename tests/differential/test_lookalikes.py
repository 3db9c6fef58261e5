"""Loops that look like maps or plain folds, and are neither."""

import unittest

import numpy as np

from tests.differential.compare import BINNED, SCANNED, SPREAD, agree
from tests.differential.data import ROWS, awkward, finite, labels

X = awkward(3 * ROWS, 100)
# Rounding shows any change of order. These kernels have no multiply-add that could be fused.
INEXACT = np.random.default_rng(0).standard_normal((5, 100), np.float32)


class Recurrences(unittest.TestCase):
    def test_kahan_sum_keeps_its_correction_beside_a_plain_sum(self):
        def kernel(a, quarters, out, plain):
            total = lost = other = np.float32(0)
            for i in range(len(a)):
                step = a[i] - lost
                new = total + step
                lost = (new - total) - step
                total = new
                other += quarters[i]
            out[0] = total
            plain[0] = other

        agree(kernel, "(n),(n)->(),()", INEXACT, finite(5, 100), out="f4 f4", verdicts="serial")

    def test_a_mean_whose_step_is_rounded(self):
        def kernel(a, out, spread):
            mean = squares = 0.0
            for i in range(len(a)):
                delta = a[i] - mean
                mean += np.rint(64 * delta / (i + 1)) / 64
                squares += np.floor(16 * delta * (a[i] - mean))
            out[0] = mean
            spread[0] = squares

        agree(kernel, "(n)->(),()", INEXACT, out="f8 f8", order="F", verdicts="serial")

    def test_horner_with_a_growing_power_stays_zero_on_zeros(self):
        def kernel(coefficients, x, out):
            value = 0.0
            for c in coefficients:
                value = value * x + c
            out[0] = value

        coefficients = finite(4, 100)
        coefficients[:, :-2] = 0
        agree(
            kernel,
            "(n),()->()",
            coefficients,
            np.array([2.0**200, -(2.0**30), 2, 0.5]),
            out="f8",
            verdicts="scan",
            schedules=SCANNED,
        )

    def test_decay_keeps_an_infinity_that_its_powers_would_lose(self):
        def kernel(a, decay, out):
            level = 0.0
            for i in range(len(a)):
                level = decay * level + a[i]
                out[i] = level

        a = np.zeros((4, 100), np.float32)
        a[:, 3] = [np.inf, -np.inf, np.nan, np.inf]
        agree(
            kernel,
            "(n),()->(n)",
            a,
            np.array([2.0**-200, 2.0**-200, 0.5, 0]),
            out="f8",
            verdicts="scan",
            schedules=SCANNED,
        )

    def test_output_that_reads_its_predecessor_rounds_at_each_step(self):
        def kernel(a, out):
            for i in range(1, len(a)):
                out[i] = out[i - 1] + a[i]

        agree(kernel, "(n)->(n)", finite(5, 100), out="i4", order="unaligned", verdicts="serial")

    def test_stores_to_an_element_and_its_successor(self):
        def kernel(a, out):
            for i in range(len(a) - 1):
                out[i] = a[i]
                out[i + 1] = -1

        agree(kernel, "(n)->(n)", X, out="f4", verdicts="serial")

    def test_histogram_loses_no_count(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[a[i]] += 1

        agree(kernel, "(n)->(12)", labels(5, 100), out="i8", verdicts="group-by", schedules=BINNED)

    def test_guard_that_reads_the_running_sum(self):
        def kernel(a, out):
            total = 0.0
            for x in a:
                if total < 3:
                    total += x
            out[0] = total

        agree(kernel, "(n)->()", X, out="f8", verdicts="serial")


class CastsInsideAFold(unittest.TestCase):
    def test_integer_output_truncates_at_each_step(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[0] += a[i]

        agree(
            kernel, "(n)->()", np.vstack([np.full(100, 0.75, np.float32), finite(4, 100)]), out="i8", verdicts="serial"
        )

    def test_maximum_kept_in_a_narrower_type_wraps(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[0] = max(out[0], a[i])

        agree(kernel, "(n)->()", labels(9, 100) * 37, out="i1", verdicts="serial")

    def test_sum_into_a_bool_saturates(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[0] += a[i]

        agree(kernel, "(n)->()", labels(40, 100) % 3 - 1, out="b1", verdicts="serial")


class GuardsThatAreNoExtremes(unittest.TestCase):
    def test_record_by_a_margin(self):
        def kernel(a, out):
            best = -9.0
            for x in a:
                if x > best + 0.75:
                    best = x
            out[0] = best

        agree(kernel, "(n)->()", X, out="f4", verdicts="serial")

    def test_magnitude_compared_and_value_kept(self):
        def kernel(a, out):
            best = 0.0
            for x in a:
                if abs(x) > best:
                    best = x
            out[0] = best

        agree(kernel, "(n)->()", X, out="f4", verdicts="serial")

    def test_elif_between_minimum_and_maximum(self):
        def kernel(a, out):
            low, high = np.inf, -np.inf
            for x in a:
                if x < low:
                    low = x
                elif x > high:
                    high = x
            out[0], out[1] = low, high

        agree(kernel, "(n)->(2)", np.vstack([X, -X]), out="f4", verdicts="scan", schedules=SCANNED)

    def test_negated_comparison_takes_nan(self):
        def kernel(a, out):
            best = -np.inf
            for x in a:
                if not x <= best:
                    best = x
            out[0] = best

        agree(kernel, "(n)->()", X, out="f4", verdicts="fold", schedules=SPREAD)

    def test_count_of_new_records(self):
        def kernel(a, out):
            best, records = -np.inf, 0
            for x in a:
                if x > best:
                    best = x
                    records += 1
            out[0] = records

        agree(kernel, "(n)->()", X, out="i8", verdicts="scan", schedules=SCANNED)
