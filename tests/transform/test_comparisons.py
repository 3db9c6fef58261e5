"""Comparisons that need no float64."""

import unittest

from gufunc.ir.nodes import BOOL, Assign, Var
from gufunc.ir.ops import cast, const, op
from gufunc.transform.comparisons import DOUBLE, SINGLE, narrow_comparisons
from tests.support import cpu_only

X, Y, WIDE, COUNT = Var("x", SINGLE), Var("y", SINGLE), Var("wide", DOUBLE), Var("count", const(0).dtype)


def narrowed(test):
    (statement,) = narrow_comparisons((Assign(Var("holds", BOOL), test),))
    return statement.value


@cpu_only
class Narrow(unittest.TestCase):
    def test_widened_values_and_zeros_are_compared_as_they_are(self):
        self.assertEqual(narrowed(op("le", cast(X, DOUBLE), const(0.0, DOUBLE))), op("le", X, const(0.0, SINGLE)))
        self.assertEqual(narrowed(op("ne", const(-0.0, DOUBLE), cast(X, DOUBLE))), op("ne", const(0.0, SINGLE), X))
        self.assertEqual(narrowed(op("gt", cast(X, DOUBLE), cast(Y, DOUBLE))), op("gt", X, Y))

    def test_what_float32_would_round_stays(self):
        for other in const(0.1, DOUBLE), const(1e-300, DOUBLE), WIDE, cast(COUNT, DOUBLE):
            test = op("lt", cast(X, DOUBLE), other)
            self.assertEqual(narrowed(test), test)
