"""Which divisions go through a reciprocal, and where that is computed. The back end's tests check the bits."""

from gufunc.ir import ops, walk
from gufunc.transform.reciprocal import use_reciprocals
from tests.transform.support import PassTest, simplified


class Reciprocals(PassTest):
    def changed(self, kernel, cuda, dtypes=None, **sizes):
        """How many divisions are, and how many reciprocals are computed outside every loop."""
        row = simplified(kernel, "n -> n", dtypes, **sizes)
        body = use_reciprocals(row.body, cuda)
        self.check(row, body)
        outside = [each for each in body if getattr(each, "var", None) and each.var.name.startswith("reciprocal")]
        return sum(ops.is_op(value, *ops.BY_RECIPROCAL) for value in walk.expressions(body)), len(outside)

    def test_equal_divisors_share_a_reciprocal_before_the_outermost_loop(self):
        def kernel(a, out):
            total = a[0] + 3.0
            for i in range(len(a)):
                out[i] = a[i] / total
                for j in range(i):
                    out[j] = (out[j] + 1.0) / total

        for cuda in False, True:
            self.assertEqual(self.changed(kernel, cuda), (2, 1))

    def test_a_divisor_that_the_outer_loop_changes_is_inverted_inside_it(self):
        def kernel(a, out):
            for i in range(len(a)):
                for j in range(i):
                    out[j] = out[j] / (i + 0.5)

        for cuda in False, True:
            self.assertEqual(self.changed(kernel, cuda), (1, 0))

    def test_what_changes_is_loaded_or_is_cheap_stays(self):
        def kernel(a, out):
            total, single = 1.0, a[0]
            for i in range(len(a)):
                out[i] = a[i] / total
                out[i] = out[i] / (out[0] + 1.0)
                out[i] = out[i] / single
                out[i] = out[i] / 4
                total += a[i]

        for cuda in False, True:
            self.assertEqual(self.changed(kernel, cuda), (0, 0))

    def test_a_short_loop_does_not_repay_it(self):
        def kernel(a, out):
            total = a[0] + 3.0
            for i in range(8):
                out[i] = a[i] / total
            for i in range(3):
                out[i] = out[i] / total

        self.assertEqual([self.changed(kernel, cuda)[0] for cuda in (False, True)], [0, 1])

    def test_only_cuda_takes_a_float64_result_or_a_divisor_that_settles(self):
        def kernel(a, out):
            window = len(a) // 3
            for i in range(len(a)):
                out[i] = a[i] / min(i + 1, window)
                out[i] = out[i] / max(window, 9 - i)
                out[i] += a[i] / 3.0

        self.assertEqual([self.changed(kernel, cuda) for cuda in (False, True)], [(0, 0), (3, 2)])
