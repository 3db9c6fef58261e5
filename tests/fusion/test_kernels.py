"""Users' ufuncs as operations on lazy arrays."""

import unittest

import numpy as np

import gufunc
from tests.fusion.support import assert_same, lazy, numbers, peak, put, rises, row_sum, running_sum, ufunc
from tests.support import TARGET, cpu_only


@ufunc("(n)->(n)")
def checked(a, out):
    for i in range(len(a)):
        if a[i] > 50:
            raise ValueError(f"too large: {int(a[i])}")
        out[i] = a[i]


@ufunc("(n)->(n)")
def doubles_in_place(a, out):
    for i in range(len(a)):
        a[i] *= 2
        out[i] = a[i] + 1


@ufunc("(n)->")
def clears_first(a):
    a[0] = 0


@ufunc("(n),()->(m)", "void(float64[:], int64, float64[:])")
def head(a, step, out):
    for i in range(len(out)):
        out[i] = a[i * step]


@ufunc("(n),()->()")
def sum_of_first(a, count, out):
    kept = np.zeros(count)
    for i in range(count):
        kept[i] = a[i]
    out[0] = kept.sum()


@gufunc.vectorize(target=TARGET)
def steps(n):
    count = 0
    while n > 1:
        n, count = n // 2, count + 1
    return count


@ufunc("(n)->(n)")
def sorted_deviations(a, out):
    out[:] = np.sort(np.abs(a - np.median(a)))


class Kernels(unittest.TestCase):
    @cpu_only
    def test_each_copy_of_a_kernel_sorts_keys_of_its_own(self):
        x = numbers(6, 40)
        expected = x
        for _ in range(2):
            expected = np.sort(np.abs(expected - np.median(expected, axis=1, keepdims=True)))
        result = sorted_deviations(sorted_deviations(lazy(x)))
        self.assertEqual(gufunc.prepare(result).launches, 1)
        assert_same(result.compute(), expected)

    def test_kernels_on_the_same_rows_share_a_launch(self):
        x = numbers(6, 40)
        best, where = peak(running_sum(rises(lazy(x) * 2)) - 1)
        prepared = gufunc.prepare(best, steps(where))
        expected = peak(running_sum(rises(put(x) * 2)) - 1)
        self.assertEqual(prepared.launches, 1)
        for result, unfused in zip(prepared.run(), (expected[0], steps(expected[1]))):
            self.assertEqual((result.tolist(), result.dtype), (unfused.tolist(), unfused.dtype))

    def test_keywords_signatures_and_numbers(self):
        x = numbers(9, 4)
        result = head(lazy(x) + 1, 2, sizes={"m": 3}, axes=[0, (), 0]), row_sum(lazy(x), axis=0, keepdims=True)
        first, second = gufunc.prepare(result).run()
        assert_same(first, x[:6:2].astype("f8") + 1)
        assert_same(second, x.sum(0, keepdims=True))

    def test_a_kernel_that_writes_in_place_works_on_a_copy(self):
        x = numbers(3, 5)
        source = put(x.copy())
        y = gufunc.lazy(source)
        assert_same((doubles_in_place(y) + y + clears_first(y)).compute(), 3 * x + 1 + x * np.float32([0, 1, 1, 1, 1]))
        assert_same(source, x)

    def test_errors_arrive_in_program_order_and_from_rows_that_nobody_reads(self):
        x = put(np.zeros((4, 5), np.float32))
        y = gufunc.lazy(x)
        prepared = gufunc.prepare(checked(checked(y + 1) * 2)[0] * 3)
        assert_same(prepared.run(), np.full(5, 6, np.float32))
        x[1, 1] = 30
        with self.assertRaisesRegex(ValueError, "too large: 62"):
            prepared.run()
        x[3, 2] = 60
        with self.assertRaisesRegex(ValueError, "too large: 61"):
            prepared.run()

    def test_a_kernel_that_cannot_be_composed_runs_alone(self):
        x = numbers(3, 5, dtype="f8")
        result = sum_of_first(lazy(x)[:, ::-1] + 1, 2) * 2
        assert_same(result.compute(), (x[:, -2:] + 1).sum(-1) * 2)
        self.assertIn("split here: sum_of_first has arrays whose sizes follow", result.explain())

    @cpu_only
    def test_a_python_kernel_runs_alone_and_on_a_copy(self):
        x = numbers(3, 5)
        python = ufunc("(n)->", target="python")(clears_first._definition.kernel)
        assert_same((python(gufunc.lazy(x)) + x).compute(), x + x * np.float32([0, 1, 1, 1, 1]))

    @cpu_only
    def test_a_strict_kernel_keeps_its_order_of_summing(self):
        strict = ufunc("(n)->()", strict=True)(row_sum._definition.kernel)
        x = np.random.default_rng(0).random((2, 1000), np.float32)
        assert_same(strict(gufunc.lazy(x) * x).compute(), np.cumsum(x * x, -1)[:, -1])
