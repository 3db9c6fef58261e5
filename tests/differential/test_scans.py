"""Scans, group-by and matrix nests."""

import unittest

import numpy as np

from tests.differential.compare import BINNED, SCANNED, STREAMED, Call, agree
from tests.differential.data import ROWS, awkward, finite, labels

IN_CHUNKS = {"cpu": "serial", "cuda": "chunks"}
TILED = {"cpu": "vectors pieces", "cuda": "tiles lanes chunks"}
BANDED = {"cpu": "vectors pieces", "cuda": "bands lanes chunks"}


def running(a, sums, highs, filled):
    total, high, last = -0.0, np.float32(-9), np.float32(np.nan)
    for i in range(len(a)):
        if not np.isnan(a[i]):
            total += a[i]
            last = a[i]
        highs[i] = high
        high = max(high, a[i])
        sums[i] = total
        filled[i] = last


def by_group(a, label, sums, counts, highs):
    for i in range(len(a)):
        if not np.isnan(a[i]):
            sums[label[i]] += a[i]
            counts[label[i]] += 1
        highs[label[i]] = max(highs[label[i]], a[i])


def distances(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 1.0
            for k in range(a.shape[1]):
                total += abs(a[i, k] - b[k, j])
            out[i, j] += total


class Scans(unittest.TestCase):
    def test_sum_extreme_and_carry_forward(self):
        agree(running, "(n)->(n),(n),(n)", awkward(2 * ROWS, 301), out="f8 f4 f4", verdicts="scan", schedules=STREAMED)

    def test_carries_cross_the_blocks_of_a_long_row(self):
        call = Call(running, "(n)->(n),(n),(n)", [awkward(2, 131_075, seed=1)], "f8 f4 f4", "unaligned")
        call.check()
        call.expect("scan", default=IN_CHUNKS | {"cpu": "scans"})

    def test_moving_window_of_a_width_for_each_row(self):
        def kernel(a, width, out):
            total = 0.0
            for i in range(len(a)):
                total += a[i]
                if i >= width:
                    total -= a[i - width]
                out[i] = total / min(i + 1, width)

        agree(
            kernel,
            "(n),()->(n)",
            awkward(2 * ROWS, 300),
            30 * labels(2 * ROWS) + 1,
            out="f4",
            verdicts="scan",
            schedules=SCANNED,
        )

    def test_linear_recurrence_with_varying_factors(self):
        def kernel(a, b, out):
            s = 1.5
            for i in range(len(a)):
                s = a[i] * s + b[i]
                out[i] = s + 0.0

        factors = np.where(labels(2 * ROWS, 300) < 6, -1, 1).astype(np.float32)
        factors[::2, 150], factors[1::3, 200] = 0, 2
        agree(
            kernel,
            "(n),(n)->(n)",
            factors,
            awkward(2 * ROWS, 300),
            out="f8",
            order="F",
            verdicts="scan",
            schedules=STREAMED,
        )


class Groups(unittest.TestCase):
    def test_sums_counts_and_extremes(self):
        agree(
            by_group,
            "(n),(n)->(12),(12),(12)",
            awkward(2 * ROWS, 301),
            labels(301),
            out="f4 i8 f4",
            verdicts="group-by",
            schedules=BINNED,
        )

    def test_bins_of_a_long_row_merge_with_negative_labels(self):
        inputs = awkward(2, 131_075, seed=1), labels(2, 131_075) - 6
        call = Call(by_group, "(n),(n)->(12),(12),(12)", inputs, "f4 i8 f4")
        call.check()
        call.expect("group-by", default=IN_CHUNKS)


class Nests(unittest.TestCase):
    def test_sizes_that_no_tile_divides(self):
        agree(
            distances,
            "(m,n),(n,p)->(m,p)",
            awkward(2, 37, 21),
            finite(21, 45),
            out="f8",
            verdicts="map map fold",
            schedules=TILED,
        )

    def test_every_tile_size(self):
        call = Call(distances, "(m,n),(n,p)->(m,p)", [finite(1, 70, 33), finite(1, 33, 35, seed=1)], "f8", "F")
        for tile in (4, 8, 16, 32):
            call.check(tile=tile)
        call.expect("map map fold", TILED, default={"cpu": "vectors", "cuda": "tiles"})

    def test_an_outer_map_around_folds_scans_and_maps(self):
        def kernel(a, out, where):
            for r in range(1, a.shape[0]):
                high, at, running = a[r, 0], 0, 0.0
                for c in range(a.shape[1]):
                    if a[r, c] > high:
                        high, at = a[r, c], c
                where[r] = at
                if at % 3:
                    for c in range(a.shape[1]):
                        running += a[r, c]
                        out[r, c] = running - high
                    out[r, 0] = out[r, -1]

        agree(kernel, "(m,n)->(m,n),(m)", awkward(2, 37, 203), out="f8 i8", verdicts="map fold scan", schedules=BANDED)
