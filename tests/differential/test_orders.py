"""Each CUDA expansion of a sort and a selection, against NumPy. One program serves a row of each length."""

import unittest
import warnings

import numpy as np

from gufunc.schedule.schedule import SERIAL, Kind, Schedule
from tests.differential.compare import assert_same_bits
from tests.differential.data import Placed, to_host
from tests.support import build, cuda_only

SPECIAL = np.array([np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 1, 2, -1])


def statistics(a, count, q, values, order, picked):
    b = a[:count]
    values[:count] = np.sort(b)
    order[:count] = np.argsort(b, kind="stable")
    picked[0] = np.nanquantile(b, q, method="midpoint")


def rows(room, dtype):
    """For each length around a power of two: random values, special ones, and some that differ in their last bits."""
    rng = np.random.default_rng(room)
    counts = sorted({n for power in range(15) for n in range(2**power - 1, 2**power + 2) if n < room} | {room})
    shape = len(counts), room
    close = 1 + rng.integers(0, 3000, shape) * np.finfo(dtype).eps
    a = np.concatenate([rng.standard_normal(shape), rng.choice(SPECIAL, shape), close]).astype(dtype)
    return a, np.tile(counts, 3), rng.choice([0, 0.3, 0.5, 0.999, 1], len(a))


@cuda_only
class Expansions(unittest.TestCase):
    def check(self, schedule, room, dtype):
        signature = f"void({dtype}[:], i8, f8, {dtype}[:], i8[:], f8[:])"
        a, counts, q = inputs = rows(room, dtype)
        results = build(statistics, signature, "(n),(),()->(n),(n),()")(
            *(Placed(array, "C").array for array in inputs), schedule=schedule
        )
        for line, count, fraction, values, order, picked in zip(a, counts, q, *map(to_host, results)):
            with self.subTest(count=count, q=fraction), warnings.catch_warnings(action="ignore"):
                line = line[:count]
                np.testing.assert_array_equal(values[:count], np.sort(line))
                self.assertEqual(np.signbit(values[:count]).sum(), np.signbit(line).sum())
                assert_same_bits(order[:count], np.argsort(line, kind="stable"), "the order")
                np.testing.assert_array_equal(picked, np.nanquantile(line.astype("f8"), fraction, method="midpoint"))

    def test_networks_in_a_thread(self):
        self.check(SERIAL, 32, "f4")

    def test_one_tile_in_a_warp(self):
        self.check(Schedule(Kind.LANES, 32), 1024, "f4")

    def test_merges_and_digits_in_a_block(self):
        self.check(Schedule(Kind.LANES, 64), 2050, "f8")

    def test_launches_across_the_device(self):
        self.check(Schedule(Kind.CHUNKS, 256), 4100, "f4")
