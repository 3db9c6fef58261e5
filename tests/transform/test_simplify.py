"""What is propagated, decided and inlined, and what must stay."""

from gufunc.transform.simplify import simplify
from gufunc.transform.structure import structure
from tests.transform.support import PassTest, lowered


class Simplify(PassTest):
    def simplifies(self, kernel, layout, expected, dtypes=None):
        row = lowered(kernel, layout, dtypes)
        self.check(row, simplify(structure(row.body), row.facts), expected)

    def test_indices_are_propagated_and_what_the_bounds_decide_is_dropped(self):
        def kernel(a, out):
            last = len(a) - 1
            for i in range(len(a)):
                j = last - i
                unused = a[i] * 2  # noqa: F841
                if j >= 0:
                    out[i] = a[j]

        self.simplifies(kernel, "n -> n", """@@""")

    def test_an_index_that_may_be_negative_still_wraps(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = a[i - 1]

        self.simplifies(kernel, "n -> n", """@@""")

    def test_a_load_does_not_move_past_a_store(self):
        def kernel(a, out):
            first, other = out[0], a[0]
            out[0] = out[1]
            out[1] = first - other

        self.simplifies(kernel, "n -> n", """@@""")

    def test_a_bound_that_the_body_changes_is_read_once(self):
        def kernel(k, out):
            n = k[0]
            for i in range(n):
                n -= 1
                out[i] = n

        self.simplifies(kernel, "n -> n", """@@""", "i8 i8")

    def test_arithmetic_that_may_wrap_decides_nothing(self):
        def kernel(k, out):
            out[0] = k + 9223372036854775800 > k

        self.simplifies(kernel, "- -> -", """@@""", "i8 b1")
