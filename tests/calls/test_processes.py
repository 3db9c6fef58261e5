"""Pickles, threads, `fork`, and the moment at which globals are read."""

import copy
import os
import pickle
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

from gufunc import ufunc, vectorize
from gufunc.calls import dispatcher
from tests.calls.kernels import VV, Case, data, row_sum, sum_row
from tests.support import TARGET, build, cpu_only, needs


class Pickles(Case):
    def test_round_trip_keeps_results_attributes_and_schedule(self):
        x = data(4, 3)
        for twin in (pickle.loads(pickle.dumps(row_sum)), copy.deepcopy(row_sum)):
            self.same(twin(x), x.sum(-1))
            self.assertEqual((repr(twin), twin.__doc__), (repr(row_sum), row_sum.__doc__))
            self.assertEqual(twin.explain(x), row_sum.explain(x))

    def test_elementwise_round_trip(self):
        add = pickle.loads(pickle.dumps(vectorize(identity=0, target=TARGET)(lambda a, b: a + b)))
        self.same(add.reduce(data(4, 3), None), data(4, 3).sum())

    @cpu_only
    def test_another_format_is_refused(self):
        with mock.patch.object(ufunc, "PICKLE_FORMAT", 99):
            pickled = pickle.dumps(row_sum)
        with self.assertRaisesRegex(ValueError, "pickled in format 99"):
            pickle.loads(pickled)

    @needs("cloudpickle")
    def test_source_helpers_and_constants_travel_from_a_script_that_is_gone(self):
        self.scripts(
            """
            import pickle, cloudpickle
            GAIN = 3.0
            def weigh(value):
                return GAIN * value
            @guvectorize("(n)->()", target=TARGET)
            def total(row, out):
                for i in range(row.shape[0]):
                    out[0] += weigh(row[i])
            with open("ufuncs", "wb") as file:
                pickle.dump([pickle.dumps(total), cloudpickle.dumps(total), total.explain(np.ones((4, 500)))], file)
            """,
            """
            import pickle
            with open("ufuncs", "rb") as file:
                *pickles, explained = pickle.load(file)
            for total in map(pickle.loads, pickles):
                assert total(np.ones((4, 500))).tolist() == [1500] * 4
                assert total.explain(np.ones((4, 500))) == explained
            """,
        )


@cpu_only
class Globals(Case):
    def test_read_when_built_with_signatures_and_else_when_first_called_or_pickled(self):
        gain = 1.0

        def first(row, out):
            out[0] = gain * row[0]

        typed, called, pickled = (build(first, signature, "(n)->()") for signature in (VV, None, None))
        gain = 2.0
        self.assertEqual(called([1.0]), 2)
        gain = 3.0
        pickle.dumps(pickled)
        gain = 4.0
        self.assertEqual((typed([1.0]), called(np.ones(1, "f4")), pickled([1.0])), (1, 2, 3))


class Concurrency(Case):
    def test_first_calls_from_many_threads(self):
        f, arrays = build(sum_row, None, "(n)->()"), [data(40 + k % 5, 100, seed=k) for k in range(100)]
        with ThreadPoolExecutor(4) as pool:
            for got, x in zip(pool.map(f, arrays), arrays):
                self.same(got, x.sum(-1))

    @cpu_only
    def test_remembered_calls_are_bounded(self):
        f = build(sum_row, VV, "(n)->()", target="python")
        with mock.patch.object(dispatcher, "MOST_RUNNERS", 4):
            for length in range(20):
                self.assertEqual(f(np.ones(length)), length)
                self.assertLessEqual(len(f._runners), 4)

    @unittest.skipUnless(hasattr(os, "fork"), "needs fork")
    def test_after_fork_the_cpu_works_and_cuda_says_why_it_cannot(self):
        self.scripts(
            """
            import os, signal
            from tests.calls.kernels import row_sum
            x = np.ones((600, 1000))
            row_sum(x)
            if os.fork() == 0:
                signal.alarm(120)
                try:
                    passed = (row_sum(x) == 1000).all() and TARGET != "cuda"
                except RuntimeError as error:
                    passed = "fork" in str(error) and TARGET == "cuda"
                os._exit(0 if passed else 1)
            assert os.wait()[1] == 0
            """
        )
