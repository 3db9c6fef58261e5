"""Which checks the front end proves needless, and that arithmetic which wraps proves nothing."""

import unittest

import numpy as np

from gufunc.ir import walk
from gufunc.ir.nodes import Effect
from tests.frontend import comparison
from tests.support import cpu_only

PROVED = """
a[2:] - 2 * a[1:-1] + a[:-2]; np.diff(np.diff(a)) + a[2:]; m[1:, 1:].ravel() + m[:-1, :-1].ravel(); a[i:] * b[i:];
np.zeros(t.size).reshape(t.shape); np.zeros(len(a) * len(c) + 1); np.zeros(len(a) // 2 + 1); np.zeros(i % len(a) + 1);
np.zeros(max(j[0], 0)); np.diff(np.arange(i + 1)); np.zeros_like(np.append(np.arange(i), 1)); np.diff(a + b);
np.zeros(len(np.unique(a)) + 1); np.pad(a, 2)[2:-2] + a; [np.zeros(k * k + 2).sum() for k in range(min(i, 9))];
[(a[k:] * b[: len(a) - k]).sum() for k in range(len(a))]
"""


@cpu_only
class Proofs(unittest.TestCase):
    def test_lengths_that_are_provably_right_need_no_check(self):
        for case in comparison.cases(PROVED):
            with self.subTest(case.text):
                row = case.rows(np.dtype("float64"), 0)["ties"]
                body = comparison.lowered(case.text, row).body
                self.assertEqual([each for each in walk.statements(body) if isinstance(each, Effect)], [])
                (got,) = comparison.interpreted(case.text, [row])
                self.assertIsNone(comparison.difference(case, row, got, comparison.in_numpy(case.text, row)))

    def run_with(self, text, x, length=5, boundscheck=False):
        row = {"a": np.broadcast_to(1.0, length), "x": np.array(x)}
        kernel = comparison.lowered(text, row, boundscheck)
        return comparison.outcome(kernel, list(row.values()))

    def test_a_number_that_has_wrapped_is_negative(self):
        self.assertEqual(self.run_with("len(a[: max(x, 0) + 1])", 2**63 - 1).results, [0])
        self.assertEqual(self.run_with("a[max(x, 0) * 2]", 2**63 - 1).results, [1])
        self.assertEqual(self.run_with("a[len(a) * (2**62 - 1)]", 0, length=4).results, [1])

    def test_boundscheck_holds_for_any_sizes(self):
        cube = "len(a) * len(a) * len(a)"
        for text in f"a[{cube}]", f"a[x % 7 + {cube}]", f"a[(x % 7 + {cube}) // 2]", f"a[min({cube}, len(a) - 1)]":
            with self.subTest(text):
                self.assertIsInstance(self.run_with(text, 0, length=2**21, boundscheck=True).error, IndexError)
