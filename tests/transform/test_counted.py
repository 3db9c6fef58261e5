"""`while` loops that count."""

from gufunc.ir import walk
from gufunc.ir.nodes import INDEX, Var
from gufunc.transform.counted import clip_stop, count_while
from tests.transform.rewrites import RewriteTest
from tests.transform.support import plain


def counted(loop, context):
    return count_while(loop, Var("step", INDEX), context)


class Counted(RewriteTest):
    def trips(self, kernel):
        row, body = self.rewritten(counted, kernel)
        self.check(row, body)
        return plain(next(walk.loops(body)).stop)

    def test_up_to_a_bound_and_down_to_zero(self):
        def up(a, out):
            i = 1
            while i < len(a) and a[i] < 3:
                out[i] = a[i]
                i += 1

        def down(a, out):
            i = len(a)
            while True:
                i -= 2
                if i < 0:
                    break
                out[i] = a[i]

        self.assertEqual(self.trips(up), "n.size -% 1")
        self.assertIn("// 2", self.trips(down))

    def test_two_indices_that_approach_each_other(self):
        def kernel(a, out):
            low, high = 0, len(a) - 1
            while low < high:
                out[low] = a[high]
                low, high = low + 1, high - 1

        self.assertIn("// 2", self.trips(kernel))

    def test_a_sentinel_is_sought_to_the_end_of_its_array(self):
        def kernel(a, out):
            i = 0
            out[-1] = 5
            while out[i] != 5:
                i += 1
            out[0] = i

        self.assertEqual(self.trips(kernel), "n.size")

    def test_the_loop_goes_on_where_the_bound_was_a_wrong_guess(self):
        def kernel(a, out):
            i, j = 0, 0
            while i != 3 or j < 9:
                if i + 1 == 0:
                    break
                out[j] = a[j]
                i, j = (i + 1) % 6, j + 1

        self.trips(kernel)

    def test_a_step_that_varies(self):
        def kernel(a, out):
            i = 0
            while i < len(a):
                out[i] = 1
                i += 1 + (a[i] > 0)

        self.refuses(counted, kernel)

    def test_a_bound_that_moves(self):
        def kernel(a, out):
            i, end = 0, 2
            while i < end:
                end = min(end + i % 2 * 3, len(a))
                i += 1
            out[0] = i

        self.refuses(counted, kernel)


class Clipped(RewriteTest):
    def test_a_break_on_the_counter(self):
        def kernel(a, out):
            for i in range(len(a)):
                for k in range(5):
                    if i - k < 0:
                        break
                    out[i] = max(out[i], a[i - k])

        row, body = self.rewritten(clip_stop, kernel, which=1)
        self.check(row, body)
        self.assertEqual([plain(loop.stop) for loop in walk.loops(body)], ["n.size", "min(5, k +% 1)"])

    def test_a_test_that_may_overflow_or_that_turns_false_again(self):
        def overflows(a, w, out):
            for i in range(len(a)):
                if i + w > 9:
                    break
                out[i] = a[i]

        def falls(a, w, out):
            for i in range(len(a)):
                if i < w:
                    break
                out[i] = a[i]

        for kernel in overflows, falls:
            self.refuses(clip_stop, kernel, "n - -> n", "f4 i8 f4")
