"""What shares a kernel, what does not, and what a run then launches and allocates."""

import tracemalloc
import unittest

import numpy as np

import gufunc
from tests.fusion.support import add, assert_same, centre, lazy, numbers, put, row_sum, softmax
from tests.support import cpu_only, emulator_only


def kernels(*results):
    """The operations in each kernel."""
    lines = gufunc.prepare(*results).explain().splitlines()
    return [line.partition(": ")[2].split(", ") for line in lines if line.startswith("kernel ")]


class Splits(unittest.TestCase):
    def test_producers_fuse_through_views(self):
        def function(x, w):
            return (np.exp(add(x, x)).T[::-1, 1:] * (w + 1)[:, None]).sum(0)

        x, w = numbers(6, 9), numbers(9)
        prepared = gufunc.prepare(function(lazy(x), lazy(w)))
        self.assertEqual(prepared.launches, 1)
        assert_same(prepared.run(), (np.exp(x + x).T[::-1, 1:] * (w + 1)[:, None]).sum(0), 1e-5)

    def test_a_product_takes_its_epilogue_but_not_another_product(self):
        a, b = numbers(40, 24), numbers(24, 24)
        result = np.maximum(lazy(a) @ put(b) + 1, 0) @ put(b)
        self.assertEqual(kernels(result), [["matmul", "add", "maximum"], ["matmul"]])
        self.assertIn("fusing would repeat costly work", result.explain())
        assert_same(result.compute(), np.maximum(a @ b + 1, 0) @ b)

    @cpu_only
    def test_costly_work_is_not_repeated_along_a_broadcast(self):
        x, w = lazy(numbers(6, 9)), lazy(numbers(9))
        self.assertEqual(kernels(row_sum(x * np.exp(w))), [["exp"], ["multiply", "row_sum"]])

    @cpu_only
    def test_a_value_used_twice_is_computed_once(self):
        x = lazy(numbers(6, 8))
        text = (np.sin(x) * np.sin(x) + np.sin(x).sum(-1, keepdims=True)).explain()
        self.assertEqual(text.count("sin("), 1)
        self.assertIn("sin is computed once and kept", text)

    @cpu_only
    def test_results_on_the_same_rows_share_a_kernel(self):
        x = lazy(numbers(6, 9))
        self.assertEqual(kernels(x.sum(-1), x + 1, centre(x)), [["sum", "add", "centre"]])

    def test_ten_thousand_operations_make_many_small_kernels(self):
        x = lazy(np.zeros(5))
        for _ in range(10_000):
            x = x + 1
        prepared = gufunc.prepare(x)
        self.assertTrue(100 < prepared.launches < 200)
        assert_same(prepared.run(), np.full(5, 10_000.0))

    @cpu_only
    def test_temporaries_are_freed_after_their_last_reader(self):
        source = np.zeros(100_000)
        x = lazy(source)
        for _ in range(1280):
            x = x + 1
        prepared = gufunc.prepare(x)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        prepared.run()
        self.assertLess(tracemalloc.get_traced_memory()[1], 3 * source.nbytes)


@emulator_only
class Counts(unittest.TestCase):
    def check_one_launch(self, call, expected):
        import softgpu

        call()
        with softgpu.count() as counts:
            result = call()
        assert_same(result, expected, 1e-5)
        self.assertEqual((counts.launches, counts.allocations, counts.syncs), (1, 1, 0))
        self.assertEqual(counts.allocated_bytes, result.nbytes)

    def test_a_chain_of_ufuncs_is_one_launch_that_allocates_only_its_result(self):
        chain = gufunc.fuse(lambda a, b: row_sum(add(a, b) * a) + 1)
        x, y = numbers(2, 512, 1000)
        arrays = put(x), put(y)
        self.check_one_launch(lambda: chain(*arrays), ((x + y) * x).sum(-1) + 1)

    def test_so_is_a_softmax(self):
        x = numbers(512, 1000)
        self.check_one_launch(softmax(lazy(x)).compute, softmax(x))
