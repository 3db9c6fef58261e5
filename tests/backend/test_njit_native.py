"""Small calls from `numba.njit` code run without Python, and all calls do what they do from Python."""

import contextlib
import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal

from gufunc import vectorize
from tests.support import build, cpu_only


def steps(row, limit, out, count):
    """Needs scratch, writes a part of its outputs, and raises with a number."""
    ordered = np.empty(len(row))
    ordered[::-1] = row
    for i in range(len(out)):
        if ordered[i + 1] - ordered[i] > limit:
            raise ValueError("too steep at", i)
        if ordered[i] > 0:
            out[i] = ordered[i + 1] - ordered[i]
            count[0] += 1


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error), error.args


@cpu_only
class Native(unittest.TestCase):
    def setUp(self):
        import numba

        self.njit, self.typing_error = numba.njit, numba.TypingError

    @contextlib.contextmanager
    def without_python(self, ufunc, method="__call__"):
        with mock.patch.object(type(ufunc), method, side_effect=AssertionError("went through Python")):
            yield

    def assert_same(self, got, wanted):
        for mine, theirs in zip(got, wanted, strict=True):
            assert_array_equal(mine, theirs)

    def test_it_broadcasts_casts_allocates_and_raises(self):
        f = build(steps, "void(f8[:], i1, f8[:], i4[:])", "(n),()->(n-1),()")
        caller, x = self.njit(lambda x, limit: f(x, limit)), np.arange(-20, 100, dtype="f4").reshape(2, 6, 10) % 17 - 3
        for rows, limit in (x[:, ::2, ::-3], 20), (x[:, :0, ::2], 20), (x[:, ::2, ::3], 4):
            wanted = outcome(f, rows, limit)
            with self.without_python(f):
                self.assertEqual(repr(outcome(caller, rows, limit)), repr(wanted))
        for rows, limit in (x[:, ::2, :0], 1), (x[:, ::2], 300):
            self.assertEqual(outcome(caller, rows, limit), outcome(f, rows, limit))
        large = np.tile(x, (1, 300, 1))[:, ::2]
        with self.without_python(f), self.assertRaisesRegex(AssertionError, "went through Python"):
            caller(large, 20)
        self.assert_same(caller(large, 20), f(large, 20))

    def test_overlaps_and_wrong_shapes_are_treated_as_from_python(self):
        def reversed_sum(a, b, out):
            for i in range(len(a)):
                out[i] = a[len(a) - 1 - i] + b[i]

        f = build(reversed_sum, "void(f8[:], f8[:], f8[:])", "(n),(n)->(n)")
        caller = self.njit("f8[:, :](f8[:, :], f8[:, :], f8[:, :])")(lambda a, b, out: f(a, b, out=out))
        windows = np.lib.stride_tricks.as_strided
        cases = {
            "apart": lambda m: (m[:2, ::2], m[2:3, :3], m[4:, ::-2]),
            "an output with more rows": lambda m: (m[:1], m[1:2], m[2:]),
            "in place": lambda m: (m, m[:1], m),
            "one shared element": lambda m: (m[:1, :3], m[5:, :3], m[:1, 2:5]),
            "reversed over the input": lambda m: (m[:1, :3], m[5:, :3], m[:1, 4:1:-1]),
            "an output that overlaps itself": lambda m: (m[:2], m[:2], windows(m[3], (2, 6), (16, 8))),
            "an output with one row": lambda m: (m[:2], m[:2], m[3:4]),
            "rows that do not broadcast": lambda m: (m[:2], m[:3], m[3:]),
            "core sizes that differ": lambda m: (m[:1], m[1:2, :1], m[2:3]),
        }
        for name, views in cases.items():
            with self.subTest(name):
                mine, theirs = np.arange(36.0).reshape(6, 6) ** 2, np.arange(36.0).reshape(6, 6) ** 2
                self.assertEqual(repr(outcome(caller, *views(mine))), repr(outcome(f, *views(theirs))))
                assert_array_equal(mine, theirs)
        with self.without_python(f):
            caller(*cases["apart"](mine))

    def test_a_failed_call_can_be_caught_and_the_other_rows_still_run(self):
        def root(a, out):
            if a[0] < 0:
                raise ValueError("negative", a[0])
            out[0] = a[0] ** 0.5

        f = build(root, "void(f8[:], f8[:])", "(n)->()")

        @self.njit
        def failures(x, out):
            count = 0
            for i in range(0, len(x), 3):
                try:
                    f(x[i : i + 3].copy(), out[i : i + 3])
                except Exception:
                    count += 1
            return count

        x, out = np.array([[4.0], [-1], [9], [16], [25], [36]]), np.zeros(6)
        with self.without_python(f):
            self.assertEqual((failures(x, out), out.tolist()), (1, [2, 0, 3, 4, 5, 6]))

    def test_reduce(self):
        digits = vectorize(["i8(i8, i8)"], target="cpu")(lambda p, q: 10 * p + q)
        add = vectorize(identity=0, target="cpu")(lambda p, q: p + q)
        x = np.arange(24).reshape(2, 3, 4) % 10

        def along(x, axis):
            return digits.reduce(x, axis), add.reduce(x[0, 0], dtype=np.float64, initial=7)

        caller = self.njit(along)
        for axis in 0, -2, 2:
            wanted = along(x, axis)
            with self.without_python(add, "reduce"):
                self.assert_same(caller(x, axis), wanted)
        for array, axis in (x, 3), (np.zeros((2, 3, 0), int), 2):
            self.assertEqual(outcome(caller, array, axis)[0], outcome(along, array, axis)[0])
        assert_array_equal(self.njit(lambda x: add.reduce(x, (0, 2)))(x), x.sum((0, 2)), strict=True)
        with self.assertRaisesRegex(self.typing_error, "axis must be an integer"):
            self.njit(lambda x: add.reduce(x, 0.5))(x)
