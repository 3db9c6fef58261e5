"""Carried values that follow from the counter, and gathered values that can be carried."""

from gufunc.transform.carried import carry_gathered, close_inductions, recompute_previous, sink_last_values
from tests.transform.rewrites import RewriteTest


class Inductions(RewriteTest):
    def test_an_index_that_is_stepped_by_hand(self):
        def kernel(a, out):
            j = 0
            for i in range(len(a) // 2):
                out[j] = a[i]
                j += 1
                out[j] = -a[i]
                j += 1

        self.gives("map", close_inductions, kernel)

    def test_a_step_that_is_not_always_taken(self):
        def kernel(a, out):
            j = 0
            for i in range(len(a)):
                out[i] = j
                if a[i] > 0:
                    j += 1

        self.refuses(close_inductions, kernel)


class Previous(RewriteTest):
    def test_a_value_handed_on_twice(self):
        def kernel(a, out):
            old, older = a[-1], a[-2]
            for i in range(len(a)):
                out[i] = old - older
                older = old
                old = abs(a[i])

        self.gives("map", recompute_previous, kernel)

    def test_a_value_from_an_array_that_the_loop_changes(self):
        def kernel(a, out):
            old = a[0]
            for i in range(len(a)):
                new = out[i]
                out[i] = old
                old = new

        self.refuses(recompute_previous, kernel)

    def test_a_value_that_some_iterations_keep(self):
        def kernel(a, out):
            old = a[0]
            for i in range(len(a)):
                out[i] = old
                if a[i] > 0:
                    old = a[i]

        self.refuses(recompute_previous, kernel)


class LastValues(RewriteTest):
    def test_also_where_the_loop_does_not_run(self):
        def kernel(a, w, out):
            last = a[0]
            for i in range(max(w, 0), 6):
                last = -a[i]
                out[i + 1] = last
            out[-1] = last

        self.gives("map", sink_last_values, kernel, "n - -> n", "f4 i8 f4")

    def test_a_loop_that_may_end_early(self):
        def kernel(a, out):
            last = a[0]
            for x in a:
                last = x
                if x > 2:
                    break
            out[0] = last

        self.refuses(sink_last_values, kernel)


class Gathered(RewriteTest):
    def test_an_argmax_kept_as_an_index(self):
        def kernel(a, out):
            k = -1
            for i in range(len(a)):
                if abs(a[i]) > abs(a[k]):
                    k = i
            out[0] = k

        self.gives("fold", carry_gathered, kernel)

    def test_an_array_that_the_loop_changes(self):
        def kernel(a, out):
            k = 0
            for i in range(len(a)):
                out[0] += a[i]
                if a[i] > out[k]:
                    k = i
            out[1] = k

        self.refuses(carry_gathered, kernel)
