"""Rows whose cost the sizes of a call do not tell."""

import os
import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal

from gufunc.runtime import workers
from tests.runtime.test_opaque import unrecovered, without_source
from tests.support import build, cpu_only

LONG = 3_000_000  # dependent multiplications, which outlast a time slice on any processor


def with_while(steps, out):
    x, left = 1.0, steps
    while left > 0:
        x, left = x * 0.5 + 0.75, left - 1
    out[0] = x


def with_for(steps, out):
    x = 1.0
    for _ in range(steps):
        x = x * 0.5 + 0.75
    out[0] = x


WHOLE = "def kernel(steps, out):\n    x = 1.0\n    for _ in range(steps): x = x * 0.5 + 0.75\n    out[0] = x"


def halving(a, out):
    """A serial loop that rows go through together, around one that they do not."""
    s = 0.0
    for i in range(len(a)):
        s = s * s % 7 + a[i]
        while s > 1:
            s /= 2
    out[0] = s


@cpu_only
class Dynamic(unittest.TestCase):
    def setUp(self):
        self.enterContext(mock.patch.dict(os.environ, GUFUNC_NUM_THREADS="3"))
        self.batches, share = [], workers.share

        def recording(run, *arguments):
            def noted(first, *rest):
                self.batches.append(range(first, done := run(first, *rest)))
                return done

            share(noted, *arguments)

        self.enterContext(mock.patch.object(workers, "share", recording))

    @unrecovered
    def test_a_thread_comes_back_after_each_long_row(self):
        """That is where it sees Ctrl-C, and where it leaves the other rows to the other threads."""
        for kernel, cheap in (with_while, 50_000), (with_for, 50_000), (without_source(WHOLE), 0):
            with self.subTest(kernel.__name__):
                f = build(kernel, "void(int64, float64[:])", "()->()")
                steps = np.repeat([0, LONG, 0], [cheap, 8, cheap])
                self.assertIn(f"{len(steps):,} tasks on 3 threads", f.explain(steps))
                for earlier_calls in 0, 20:
                    for _ in range(earlier_calls):
                        f(steps * 0)
                    self.batches.clear()
                    assert_array_equal(f(steps), np.where(steps, 1.5, 1))
                    counts = [np.count_nonzero(steps[batch]) for batch in self.batches]
                    self.assertEqual(max(counts), 1)
                    self.assertGreaterEqual(sum(counts), 7 if earlier_calls else 8)

    def test_quick_calls_come_to_stay_in_the_calling_thread(self):
        f = build(with_while, "void(int64, float64[:])", "()->()")
        for _ in range(1000):
            self.batches.clear()
            f(np.arange(10))
            if not self.batches:
                return
        self.fail("every call went to the pool")

    def test_each_row_runs_once_in_every_layout(self):
        f, rng = build(halving, "void(float64[:], float64[:])", "(n)->()"), np.random.default_rng(0)
        x = rng.uniform(0, 100, (3, 1203, 20))
        x[1, 600:610] = 1e300  # enough iterations to end a span early
        want = np.zeros((3, 1203, 1))
        for index in np.ndindex(3, 1203):
            halving(x[index].tolist(), want[index])
        self.assertIn("4 rows at once", f.explain(x[:, :-1]))
        assert_array_equal(f(x[:, :-1]), want[:, :-1, 0])
        assert_array_equal(f(np.asfortranarray(x[1])), want[1, :, 0])
        self.assertIn("10 tasks on 3 threads", f.explain(x[:2, :5]))
        assert_array_equal(f(x[:2, :5]), want[:2, :5, 0])

    @unrecovered
    def test_a_whole_kernel_gives_the_error_of_its_lowest_row(self):
        kernel = without_source(WHOLE + "\n    if steps > 1: raise KeyError()\n    if steps < 0: raise ValueError()")
        f = build(kernel, "void(int64, float64[:])", "()->()")
        self.assertIn("on 3 threads", f.explain([0, LONG, -1, -1, -1]))
        self.assertRaises(KeyError, f, [0, LONG, -1, -1, -1])

    @unrecovered
    def test_a_whole_kernel_with_shared_state_keeps_to_one_thread(self):
        for line in "out[0] = np.random.random()", "print(steps)":
            f = build(without_source(f"def kernel(steps, out): {line}"), "void(int64, float64[:])", "()->()")
            self.assertIn("on 1 thread\n", f.explain(np.arange(100)))
