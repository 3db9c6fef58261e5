"""Scatters that become gathers."""

from gufunc.transform.scatter import invert_scatter
from tests.transform.rewrites import RewriteTest

LAYOUT = "n n -> n", "f4 i4 f4"


class Scatter(RewriteTest):
    def test_the_last_store_wins_and_other_elements_stay(self):
        def kernel(a, order, out):
            for i in range(2, len(a)):
                if a[i] > 0:
                    out[-order[i]] = a[i] * i

        self.gives("map group-by map", invert_scatter, kernel, *LAYOUT)

    def test_several_stores_keep_their_order(self):
        def kernel(a, order, out):
            for i in range(len(a)):
                out[order[i]] = a[i]
                if i % 3:
                    out[order[i] // 2] = i

        self.gives("map group-by map", invert_scatter, kernel, *LAYOUT)

    def test_two_arrays_and_a_row_of_a_matrix(self):
        def kernel(a, order, out, table):
            for i in range(len(a)):
                out[order[i]] = a[i]
                table[1, order[i] + 1] = i

        self.gives("map group-by map map group-by map", invert_scatter, kernel, "n n -> n nn", "f4 i4 f4 i8")

    def test_refusals(self):
        def reads(a, order, out):
            for i in range(len(a)):
                out[order[i]] = out[0] + a[i]

        def carries(a, order, out):
            total = 0.0
            for i in range(len(a)):
                total += a[i]
                out[order[i]] = total

        def outlives(a, order, out):
            value = 0.0
            for i in range(len(a)):
                value = a[i]
                out[order[i]] = value
            out[0] = value

        def sparse(a, order, out):
            for i in range(2):
                out[order[i]] = a[i]

        def in_order(a, order, out):
            for i in range(len(a)):
                out[i] = a[order[i]]
                out[i - 1] = 0

        for kernel in reads, carries, outlives, sparse, in_order:
            with self.subTest(kernel.__name__):
                self.refuses(invert_scatter, kernel, *LAYOUT)
