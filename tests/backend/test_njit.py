"""Ufuncs called from `numba.njit` code."""

import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal

from gufunc import vectorize
from tests.support import build, cpu_only


def scaled_sum(row, k, res):
    if k == 0:
        raise ZeroDivisionError("no scale")
    res[0] = row.sum() * k


@cpu_only
class Njit(unittest.TestCase):
    def setUp(self):
        import numba

        self.numba = numba

    def test_a_gufunc_broadcasts_allocates_fills_and_raises(self):
        f = build(scaled_sum, "void(float32[:], float32, float32[:])", "(n),()->()")

        @self.numba.njit
        def caller(x, k):
            given, named = np.zeros(len(x), np.float32), np.zeros(len(x), np.float32)
            f(x, k, given)
            f(x, np.float32(3), out=named)
            return f(x, 2) + given + named + f(x[0], x[0, 1])

        x = np.arange(12, dtype="f4").reshape(4, 3)
        assert_array_equal(caller(x, 0.5), 5.5 * x.sum(-1) + 3, strict=True)
        with self.assertRaisesRegex(ZeroDivisionError, "no scale"):
            caller(x, 0.0)

    def test_several_outputs_and_optional_dimensions(self):
        def products(m, v, each, total):
            for i in range(m.shape[0]):
                each[i] = (m[i] * v).sum()
            total[0] = each.sum()

        f, m = build(products, None, "(m?,n),(n)->(m?),()"), np.arange(6).reshape(2, 3)
        (each, total), single = self.numba.njit(lambda m: (f(m, m[1]), f(m[0], m[1])))(m)
        self.assertEqual((each.tolist(), total, single), ([14, 50], 64, (14, 14)))

    def test_a_function_of_numbers_is_compiled_into_its_caller(self):
        clip = vectorize(["int8(int8, int8)"], target="cpu")(lambda x, top: min(x, top) * 2)
        on_numbers, on_arrays = self.numba.njit(lambda x: clip(x[1], 100)), self.numba.njit(lambda x: clip(x, 100))
        x = np.array([3, 120], "i1")
        with mock.patch.object(type(clip), "__call__", side_effect=AssertionError("went through Python")):
            self.assertEqual(on_numbers(x), -56)
        assert_array_equal(on_arrays(x), np.array([6, -56], "i1"), strict=True)

    def test_types_that_no_overload_takes_are_a_typing_error(self):
        f = build(scaled_sum, "void(float32[:], float32, float32[:])", "(n),()->()")
        with self.assertRaisesRegex(self.numba.TypingError, "no overload takes"):
            self.numba.njit(lambda x: f(x, 1))(np.ones(3))
