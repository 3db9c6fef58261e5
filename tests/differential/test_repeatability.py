"""Bits repeat, on data whose sums depend on the order."""

import hashlib
import json
import os
import unittest

import numpy as np

from tests.differential import test_folds, test_scans
from tests.differential.compare import BINNED, SPREAD, STREAMED, Call
from tests.differential.data import ROWS, labels
from tests.support import cpu_only, emulator_only, run_python


def calls():
    """Kernels and shapes of the other tests, so that the compiled code is shared."""

    def noise(*shape):
        rng = np.random.default_rng(0)
        return (rng.standard_normal(shape) * 10.0 ** rng.integers(-9, 9, shape)).astype(np.float32)

    yield Call(test_folds.float_folds, "(n)->(),(5),(3)", [noise(3 * ROWS, 300)], "f4 f8 i8")
    yield Call(test_folds.two_passes, "(n)->(n),()", [noise(2, 131_075)], "f4 i8")
    yield Call(test_scans.running, "(n)->(n),(n),(n)", [noise(2 * ROWS, 301)], "f8 f4 f4")
    yield Call(test_scans.by_group, "(n),(n)->(12),(12),(12)", [noise(2 * ROWS, 301), labels(301)], "f4 i8 f4")
    yield Call(test_scans.distances, "(m,n),(n,p)->(m,p)", [noise(2, 37, 21), noise(21, 45)], "f8")


def digests():
    return {
        f"{call.ufunc.__name__}: {schedule}": hashlib.sha256(
            b"".join(array.tobytes() for array in call.allocating(schedule=schedule))
        ).hexdigest()
        for call in calls()
        for schedule in call.schedules()
    }


def digests_of_another_process(**environment):
    return json.loads(run_python("-m", __name__, **environment))


class Repeatability(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.first = digests()

    def test_the_loops_are_spread(self):
        verdicts = "fold", "fold fold map", "scan", "group-by", "map map fold"
        schedules = SPREAD, SPREAD, STREAMED, BINNED, test_scans.TILED
        for call, *expected in zip(calls(), verdicts, schedules, strict=True):
            call.expect(*expected)

    def test_each_schedule_gives_the_same_bits_on_two_runs(self):
        self.assertEqual(digests(), self.first)

    @emulator_only
    def test_the_order_of_blocks_and_threads_changes_no_bit(self):
        other = "0" if os.environ.get("SOFTGPU_REVERSE") == "1" else "1"
        self.assertEqual(digests_of_another_process(SOFTGPU_REVERSE=other), self.first)

    @cpu_only
    def test_the_number_of_threads_changes_no_bit(self):
        self.assertEqual(digests_of_another_process(GUFUNC_NUM_THREADS="5"), self.first)


if __name__ == "__main__":
    print(json.dumps(digests()))
