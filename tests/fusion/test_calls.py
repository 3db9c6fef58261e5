"""`fuse` and `prepare`: what is done once, and what at every call."""

import pickle
import unittest
from unittest import mock

import numpy as np

import gufunc
from tests.fusion.support import assert_same, get, lazy, numbers, put, row_sum
from tests.support import cpu_only, cuda_only


@gufunc.fuse
def scaled(x, factor):
    """Documented."""
    return x * (factor + 1)


class Fuse(unittest.TestCase):
    def test_it_is_traced_once_for_each_set_of_ranks_and_dtypes(self):
        traced = []

        @gufunc.fuse
        def function(x):
            traced.append((x.ndim, x.dtype))
            return row_sum(x[..., 1:] * 2)

        for x in numbers(3, 6), numbers(5, 7), numbers(3, 6), numbers(7), numbers(7, dtype="f8"):
            assert_same(function(put(x)), (x[..., 1:] * 2).sum(-1))
        self.assertEqual(traced, [(2, "f4"), (1, "f4"), (1, "f8")])

    def test_a_function_that_looks_at_a_shape_is_traced_for_each(self):
        function = gufunc.fuse(lambda x: x * len(x))
        for length in 5, 6, 5:
            assert_same(function(put(numbers(length))), numbers(length) * length)

    def test_numbers_are_weak_and_may_change(self):
        x = numbers(5)
        for factor in 2.0, 3.0, 2:
            assert_same(scaled(put(x), factor), x * (factor + 1))
        with self.assertRaises(OverflowError):
            scaled(put(numbers(5, dtype="i1")), 127)

    def test_keywords_containers_and_closures(self):
        x, offset = numbers(5, 5), put(numbers(5))

        @gufunc.fuse
        def function(pair, *, axis):
            return {"sum": (scaled(pair[0], 1) + offset).sum(axis), "both": [pair[1], axis]}

        for axis in 0, 1, 1:
            offset += 1
            result = function((put(x), put(x[0])), axis=axis)
            assert_same(result["sum"], (2 * x + get(offset)).sum(axis))
            assert_same(result["both"][0], x[0])
            self.assertEqual(result["both"][1], axis)

    @cpu_only
    def test_it_stands_in_for_the_function(self):
        self.assertEqual((scaled.__name__, scaled.__doc__), ("scaled", "Documented."))
        self.assertIs(pickle.loads(pickle.dumps(scaled)), scaled)
        self.assertIn("kernel 1: multiply", scaled.explain(numbers(5), 2.0))
        assert_same(gufunc.fuse(target="python")(lambda x: x + 1)([1, 2]), np.array([2, 3]))

    @cpu_only
    def test_a_value_cannot_be_had_while_tracing(self):
        mistakes = [
            (lambda x, k: x if x.sum() > 0 else -x, "np.where"),
            (lambda x, k: x.sum(k), "by keyword"),
            (lambda x, k: x + x.sum().compute(), "argument of a fused function"),
            (lambda x, k: None, "must return an array"),
        ]
        for function, text in mistakes:
            with self.subTest(text), self.assertRaisesRegex(TypeError, text):
                gufunc.fuse(function)(numbers(5), 0)

    @cuda_only
    def test_a_host_target_refuses_device_arrays(self):
        with self.assertRaisesRegex(TypeError, "device array, but target='cpu'"):
            gufunc.fuse(lambda x: x + 1, target="cpu")(put(numbers(5)))


class Prepare(unittest.TestCase):
    def test_each_run_reads_the_source_as_it_is_and_gives_a_new_result(self):
        x = put(np.ones((2, 3), np.float32))
        prepared = gufunc.prepare((gufunc.lazy(x) + 2) * 0.5)
        first = prepared.run()
        x[0, 1:] = put(np.float32([0, -8]))
        with mock.patch("gufunc.fusion.trace.Trace.build"), mock.patch("gufunc.runtime.Routine.plan") as plan:
            second = prepared.run()
        plan.assert_not_called()
        self.assertEqual(prepared.launches, 1)
        assert_same(first, np.full((2, 3), 1.5, np.float32))
        assert_same(second, (get(x) + 2) / 2)

    @cpu_only
    def test_a_source_that_changed_its_layout_is_refused(self):
        x = np.ones((2, 3), np.float32)
        prepared = gufunc.prepare((gufunc.lazy(x) + 2) * 0.5)
        x.resize((3, 2), refcheck=False)
        with self.assertRaisesRegex(ValueError, "prepare it again"):
            prepared.run()

    @cuda_only
    def test_a_run_with_temporaries_can_be_captured_in_a_graph(self):
        import cupy

        x = put(numbers(6, 9))
        prepared = gufunc.prepare(row_sum(gufunc.lazy(x) * np.exp2(lazy(np.ones(9, np.float32)))))
        self.assertEqual(prepared.launches, 2)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            result = prepared.run()
            graph = stream.end_capture()
            for value in 1, 3:
                x.fill(value)
                graph.launch()
                assert_same(result, np.full(6, 18 * value, np.float32), 1e-6)
