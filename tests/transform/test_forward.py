"""Loads of what the same iteration stored."""

from gufunc.transform.forward import forward_stores
from tests.transform.rewrites import RewriteTest


class Forward(RewriteTest):
    def test_from_both_arms_of_a_branch_into_a_scan(self):
        def kernel(a, out, sums):
            total = 0.0
            for i in range(len(a)):
                if a[i] > 0:
                    out[i] = a[i] / 3
                else:
                    out[i] = 1
                total += out[i]
                sums[i] = total

        self.gives("scan", forward_stores, kernel, "n -> n n")

    def test_a_store_that_may_not_happen(self):
        def kernel(a, out, copy):
            for i in range(len(a)):
                if a[i] > 0:
                    out[i] = a[i]
                copy[i] = out[i]

        self.refuses(forward_stores, kernel, "n -> n n")

    def test_a_store_between_that_may_hit_the_element(self):
        def kernel(a, out, copy):
            for i in range(len(a)):
                out[i] = a[i]
                out[3] = 0
                copy[i] = out[i]

        self.refuses(forward_stores, kernel, "n -> n n")
