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

        expected = """
            for k in range(n.size):
                out[k] = a[n.size -% 1 -% k]
        """
        self.simplifies(kernel, "n -> n", expected)

    def test_an_index_that_may_be_negative_still_wraps(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = a[i - 1]

        expected = """
            for k in range(n.size):
                out[k] = a[wrap(k -% 1, n.size)]
        """
        self.simplifies(kernel, "n -> n", expected)

    def test_a_load_does_not_move_past_a_store(self):
        def kernel(a, out):
            first, other = out[0], a[0]
            out[0] = out[1]
            out[1] = first - other

        expected = """
            first = out[0]
            out[0] = out[1]
            out[1] = first - a[0]
        """
        self.simplifies(kernel, "n -> n", expected)

    def test_a_bound_that_the_body_changes_is_read_once(self):
        def kernel(k, out):
            n = k[0]
            for i in range(n):
                n -= 1
                out[i] = n

        expected = """
            n = k[0]
            n_1 = n
            for k_1 in range(n):
                n_1 = n_1 -% 1
                out[k_1] = n_1
        """
        self.simplifies(kernel, "n -> n", expected, "i8 i8")

    def test_arithmetic_that_may_wrap_decides_nothing(self):
        def kernel(k, out):
            out[0] = k + 9223372036854775800 > k

        expected = """
            k_1 = k[]
            out[] = k_1 +% 9223372036854775800 > k_1
        """
        self.simplifies(kernel, "- -> -", expected, "i8 b1")
