"""Costly arithmetic leaves the serial core of a loop."""

import math

from gufunc.ir import walk
from gufunc.transform.fission import fission
from tests.transform.support import PassTest, plain, prepared


class Fission(PassTest):
    def vector_loops(self, kernel):
        """The text of each, or None if the loop stays whole."""
        row = prepared(kernel, "n -> n", rows=4, in_order=True, n=70)
        if code := fission(row.loop, (), row.memory):
            self.check(row, walk.rewrite_statements(row.body, lambda s: code if s == row.loop else (s,)))
            return [plain(loop) for loop in walk.loops(code) if loop.vector]
        return None

    def test_what_precedes_and_follows_the_state_goes_into_vectors(self):
        def kernel(a, out):
            state = older = 0.0
            for i in range(len(a)):
                x = abs(a[i])
                state = state * older / 9 + math.sqrt(x)
                if i >= 2 and state > 1:
                    out[i] = math.sqrt(state + older)
                older = state

        before, after = self.vector_loops(kernel)
        self.assertEqual((before.count("sqrt"), after.count("sqrt")), (1, 1))
        self.assertNotIn("/", before + after)

    def test_the_terms_of_a_total_go_into_vectors_and_are_added_in_order(self):
        def kernel(a, out):
            variance, total = 1.0, 0.0
            for i in range(len(a)):
                total += math.sqrt(variance) + a[i] / variance
                out[i] = total
                variance = 1 + min(variance * variance, abs(a[i]))

        (terms,) = self.vector_loops(kernel)
        self.assertIn("sqrt", terms)
        self.assertNotIn("total", terms)

    def test_what_the_state_needs_stays(self):
        def through_a_variable(a, out):
            state = 0.0
            for i in range(len(a)):
                state = math.sqrt(abs(state + a[i]))
                out[i] = state

        def through_an_array(a, out):
            state = 0.0
            for i in range(5, len(a)):
                state = state * state / 99 + math.sqrt(abs(out[i - 5]))
                out[i] = math.sqrt(abs(state))

        self.assertIsNone(self.vector_loops(through_a_variable))
        self.assertIsNone(self.vector_loops(through_an_array))
