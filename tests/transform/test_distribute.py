"""Loops whose iterations meet in an array."""

from gufunc.transform.distribute import distribute, load_ahead, strip_mine
from tests.transform.rewrites import RewriteTest


class Distribute(RewriteTest):
    def test_the_later_statement_goes_first(self):
        def kernel(c, a, b):
            for i in range(1, len(c) - 1):
                a[i] = b[i - 1] + c[i]
                b[i] = a[i + 1] * c[i]

        self.gives("map map", distribute, kernel, "n -> n n")

    def test_each_part_counts_for_itself(self):
        def kernel(c, a, b):
            count = 5
            for i in range(1, len(c)):
                count += c[i] > 0
                b[i] = count
                a[i] = b[i - 1] - count
            a[0] = count

        self.gives("scan fold scan", distribute, kernel, "n -> n n")

    def test_a_cycle(self):
        def kernel(c, a, b):
            for i in range(1, len(c)):
                a[i] = b[i - 1] + c[i]
                b[i] = a[i - 1] * c[i]

        self.refuses(distribute, kernel, "n -> n n")

    def test_a_cycle_through_one_iteration(self):
        def kernel(c, a, b):
            for i in range(1, len(c)):
                a[i] = b[i - 1] + c[i]
                b[i] = a[i] * c[i]

        self.refuses(distribute, kernel, "n -> n n")

    def test_a_store_must_not_pass_an_exit(self):
        def kernel(c, a, b):
            for i in range(1, len(c)):
                a[i] = b[i - 1]
                if a[i] > 2:
                    break
                b[i] = c[i]

        self.refuses(distribute, kernel, "n -> n n")


class LoadAhead(RewriteTest):
    def test_a_guarded_load_of_the_next_element(self):
        def kernel(b, a):
            for i in range(len(a)):
                a[i] += a[i + 1] * b[i] if i + 1 < len(a) else 1

        self.gives("map map", load_ahead, kernel)

    def test_a_load_of_what_an_earlier_iteration_stored(self):
        def kernel(b, a):
            for i in range(len(a)):
                a[i] = a[len(a) - 1 - i] + b[i]

        self.refuses(load_ahead, kernel)


class StripMine(RewriteTest):
    def test_a_fixed_lag(self):
        def kernel(a, b):
            for i in range(5, len(a)):
                b[i] = max(b[i - 5], a[i])

        self.gives("serial map", strip_mine, kernel)

    def test_two_lags_and_a_short_one(self):
        def two(a, b):
            for i in range(7, len(a)):
                b[i] = b[i - 5] + b[i - 7]

        def short(a, b):
            for i in range(1, len(a)):
                b[i] = b[i - 1] * b[i - 1]

        self.refuses(strip_mine, two)
        self.refuses(strip_mine, short)
