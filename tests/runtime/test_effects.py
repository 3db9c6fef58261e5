"""What a kernel raises and prints reaches the caller."""

import contextlib
import io
import unittest

import numpy as np
from numpy.testing import assert_array_equal

from tests.runtime.children import Children
from tests.support import build, cpu_only, emulator_only


class OutOfRange(Exception):
    pass


def checked(row, res):
    total = 0.0
    for i in range(row.shape[0]):
        if row[i] < 0:
            raise OutOfRange(f"{row[i]:.2f} at {i}, after {np.float32(total)} ({row[i] < -1})", 7)
        total += row[i]
    assert total > 0, "empty row"
    res[0] = total


def extremes(a, b, c, res):
    if a < 0:
        raise ValueError(f"{a} {b} {c}")
    res[0] = a


class Errors(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.checked = build(checked, "void(float64[:], float64[:])", "(n)->()")

    def test_the_first_error_of_the_lowest_row_wins_under_every_schedule(self):
        x = np.ones((3000, 50))
        x[1700, [3, 9]], x[1701:, 0], x[2999] = [-0.5, -8], -2, 0
        for schedule in self.checked._schedules(x):
            with self.subTest(str(schedule)), self.assertRaises(OutOfRange) as caught:
                self.checked(x, schedule=schedule)
            self.assertEqual(caught.exception.args, ("-0.50 at 3, after 3.0 (False)", 7))

    def test_a_later_statement_of_a_lower_row_wins_and_leaves_no_trace(self):
        x = np.ones((3000, 50))
        x[0], x[1:, 0] = 0, -1
        with self.assertRaisesRegex(AssertionError, "^empty row$"):
            self.checked(x)
        assert_array_equal(self.checked(np.ones((3000, 50))), np.full(3000, 50.0))

    def test_numbers_keep_all_their_bits(self):
        f = build(extremes, "void(int64, uint64, complex128, int64[:])", "(),(),()->()")
        with self.assertRaises(ValueError) as caught:
            f(np.array([1, -(2**63), -1]), np.uint64(2**64 - 1), 0.1 - 1e300j)
        self.assertEqual(str(caught.exception), f"{-(2**63)} {2**64 - 1} {0.1 - 1e300j}")

    @emulator_only
    def test_only_a_kernel_that_can_raise_waits(self):
        import cupy
        import softgpu

        def first(row, res):
            res[0] = row[0]

        x, out = cupy.asarray(np.ones((3000, 50))), cupy.empty(3000)
        for f, waits in ((build(first, "void(float64[:], float64[:])", "(n)->()"), False), (self.checked, True)):
            f(x, out=out)
            with softgpu.count() as counts:
                f(x, out=out)
            self.assertEqual((counts.to_host_bytes > 0, counts.allocations > 0, counts.atomics), (waits, waits, 0))


PRINTING = """
    @guvectorize(["void(float32[:], int8, float32[:])"], "(n),()->()", target=TARGET)
    def report(row, k, res):
        res[0] = row.sum()
        print("100% of", k, "is", res[0], k > 0, f"[{res[0]:7.2f}] [{k:03d}]")

    report(np.full((2, 100), 0.125, "f4"), np.array([-3, 4], "i1"))
    """


class Printing(Children):
    def test_each_row_prints_its_line_once(self):
        want = ["100% of -3 is 12.5 False [  12.50] [-03]", "100% of 4 is 12.5 True [  12.50] [004]"]
        self.assertCountEqual(self.child(PRINTING).splitlines(), want)

    @cpu_only
    def test_lines_go_to_sys_stdout_in_the_order_of_the_rows(self):
        def first(row, res):
            print(row[0])
            res[0] = row.sum()

        x = np.repeat(np.arange(400.0), 5000).reshape(400, -1)
        f = build(first, "void(float64[:], float64[:])", "(n)->()")
        with contextlib.redirect_stdout(io.StringIO()) as text:
            f(x)
        self.assertEqual(text.getvalue(), "".join(f"{float(k)}\n" for k in range(400)))
        text.close()
        with contextlib.redirect_stdout(text), self.assertRaisesRegex(ValueError, "closed file"):
            f(x)
