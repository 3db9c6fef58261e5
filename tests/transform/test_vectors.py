"""What vectors can compute."""

import numpy as np

from gufunc.ir.nodes import INDEX, Var
from gufunc.ir.ops import cast, op
from gufunc.transform.vectors import cycles, has_vector_form
from tests.transform.support import PassTest

X, K = Var("x", np.dtype(np.float32)), Var("k", INDEX)


class Vectors(PassTest):
    def test_library_calls_integer_division_and_truncation_are_scalar(self):
        values = op("exp", op("div", X, X)), op("atan", X), op("add", K, op("idiv", K, K)), cast(X, INDEX)
        self.assertEqual(list(map(has_vector_form, values)), [True, False, False, False])

    def test_only_costly_operations_count(self):
        self.assertEqual(cycles(op("mul", X, X)), 0)
        self.assertLess(cycles(op("div", X, X)), cycles(op("log", op("div", X, X))))
