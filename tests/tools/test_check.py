"""`f.check` passes on right results, finds wrong ones, and changes nothing."""

import fractions
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal

from gufunc import vectorize
from gufunc.analysis import extremes
from gufunc.calls.call import ResolvedCall
from tests.calls.kernels import VV, Case, data, ends, fetched, flip, matmul, placed, row_sum, scale, take
from tests.support import TARGET, build, cpu_only


def spoiling(change):
    """Stands for a wrong schedule: `change` alters the result of each real call."""
    run = ResolvedCall.run

    def spoiled(self, values):
        result = run(self, values)
        change(result)
        return result

    return mock.patch.object(ResolvedCall, "run", spoiled)


class Agreement(Case):
    def test_a_summary_counts_the_rows(self):
        x = np.random.default_rng(0).normal(size=(30, 50, 7))
        x[0, 0, 0], x[-1, -1, :2] = np.nan, (np.inf, 1)
        self.assertIn("1,000 of 1,500 rows agree", row_sum.check(placed(x)))
        self.assertIn("1,500 of 1,500 rows agree", row_sum.check(x, rows=10**9))
        self.assertIn("1 of 1 rows agree", row_sum.check([1, 2, 3]))
        self.assertIn("no rows", row_sum.check(np.ones((0, 3))))
        with self.assertRaisesRegex(ValueError, "rows= is how many"):
            row_sum.check(x, rows=0)

    def test_keywords_broadcasting_and_casts_are_those_of_the_call(self):
        x = data(4, 5, 3)
        self.assertIn("12 of 12", row_sum.check(x.astype("i2"), axis=1, keepdims=True))
        self.assertIn("20 of 20", row_sum.check(x / 7, out=np.ones((4, 5), "f4")))
        self.assertIn("40 of 40", scale.check(x, data(2, 1, 5)))
        self.assertIn("20 of 20", scale.check(placed(x), 0.1))
        self.assertIn("4 of 4", matmul.check(x, data(3)))
        self.assertIn("20 of 20", ends.check(x, out=(None, np.zeros((4, 5)))))
        self.assertIn("5 of 5", vectorize(target=TARGET)(lambda a, b: a // b).check(np.arange(5), 2))

    def test_no_array_changes(self):
        x, out = placed(data(6, 4)), placed(data(6, 8, seed=1))
        take.check(x, out=out[:, 3])
        flip.check(x, out=x)
        assert_array_equal(fetched(x), data(6, 4))
        assert_array_equal(fetched(out), data(6, 8, seed=1))

    def test_regrouped_sums_that_cancel_are_no_difference(self):
        def kernel(row, out):
            for value in row:
                out[0] += value

        x = np.random.default_rng(0).normal(size=(20, 3000)).astype("f4")
        x -= x.mean(-1, keepdims=True)
        f = build(kernel, None, "(n)->()")
        self.assertGreater(abs(f(x) / x.cumsum(-1)[:, -1] - 1).max(), 0.1)
        self.assertIn("20 of 20", f.check(x))
        with spoiling(lambda result: result.__iadd__(0.05)), self.assertRaisesRegex(AssertionError, r"row \(0,\)"):
            f.check(x)

    def test_kernels_outside_the_language(self):
        def kernel(row, out):
            out[0] = row[0]["x"] - row[1]["x"]

        records = data(6, 2).view([("x", "f8")])
        self.assertIn("6 of 6", build(kernel, None, "(n)->()").check(records, out=np.zeros(6)))

    @cpu_only
    def test_python_that_sorts_its_input(self):
        def kernel(row, out):
            row.sort()
            out[0] = fractions.Fraction(row[0])

        x = data(6, 4)
        self.assertIn("6 of 6", build(kernel, VV, "(n)->()", forceobj=True).check(x))
        assert_array_equal(x, data(6, 4))


class Differences(Case):
    def test_the_first_is_named_with_both_values(self):
        def change(result):
            result[2, 1, 3] = result[3, 0, 0] = -1

        message = r"output 0 differs in row \(2, 1\), element \(3,\): the call gives -1.0, and a serial run 1.0"
        with spoiling(change), self.assertRaisesRegex(AssertionError, message):
            flip.check(np.ones((4, 2, 5)))

    def test_a_nan_or_a_small_error_in_the_last_row_is_seen(self):
        x = np.random.default_rng(0).random((3000, 5))
        for factor in (np.nan, np.inf, 1 + 1e-6):
            with spoiling(lambda result, factor=factor: result[-1:].__imul__(factor)):
                self.assertRaisesRegex(AssertionError, r"row \(2999,\)", row_sum.check, x, rows=2)

    def test_a_schedule_that_regroups_what_it_must_not_is_caught(self):
        def kernel(row, out):
            best = -np.inf
            for value in row:
                best = max(value, best)  # a NaN makes it forget all before
            out[0] = best

        f, x = build(kernel, VV, "(n)->()"), np.tile(np.arange(300.0, 0, -1), (3, 1))
        x[:, 101] = np.nan
        with mock.patch.object(extremes, "regroups", return_value=True):
            with self.assertRaisesRegex(AssertionError, "differs"):
                for schedule in f._schedules(x):
                    f.check(x, schedule=schedule)

    def test_a_bad_index_names_its_line_and_row(self):
        def kernel(row, at, out):
            out[0] = row[at]

        f = build(kernel, None, "(n),()->()")
        with self.assertRaisesRegex(IndexError, r"out\[0\] = row\[at\]") as caught:
            f.check(placed(data(4, 3)), placed(np.array([0, -3, 3, 9])))
        self.assertEqual(caught.exception.__notes__[-1], "in row (2,) of the serial run")
