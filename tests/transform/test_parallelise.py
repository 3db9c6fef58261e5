"""Marks on loops, and nests that become one loop."""

from gufunc.transform.parallelise import nest, parallelise
from gufunc.transform.simplify import tidy
from tests.transform.support import PassTest, prepared


class Parallelise(PassTest):
    def test_a_marked_loop_carries_its_folds(self):
        def kernel(a, out):
            for x in a:
                out[0] += x

        row = prepared(kernel, "n -> -")
        expected = """
            out.value = out[]
            parallel for k in range(n.size):
                fold out.value from f32(-0.0) with out.value.other (inexact):
                    out.value = out.value + out.value.other
                out.value = out.value + a[k]
            out[] = out.value
        """
        self.check(row, parallelise(row.body, {row.loop.counter: 1}, row.verdicts), expected)

    def test_a_loop_that_is_not_chosen_stays(self):
        def kernel(a, out):
            out[:] = a

        row = prepared(kernel, "n -> n")
        self.assertEqual(parallelise(row.body, {}, row.verdicts), row.body)

    def test_a_box_of_loops_collapses(self):
        def kernel(a, out):
            for i in range(1, a.shape[0]):
                for j in range(a.shape[1]):
                    out[i, j] = j

        row = prepared(kernel, "mn -> mn", m=3, n=4)
        self.assertEqual(len(nest(row.loop, row.verdicts)), 2)
        expected = """
            parallel for k_1.joined in range(8):
                out[k_1.joined / 4 + 1, k_1.joined - k_1.joined / 4 * 4] = f32(k_1.joined - k_1.joined / 4 * 4)
        """
        self.check(row, tidy(parallelise(row.body, {row.loop.counter: 2}, row.verdicts), row.facts), expected)

    def test_a_triangle_is_no_box_and_a_serial_loop_no_nest(self):
        def triangle(a, out):
            for i in range(len(a)):
                for j in range(i):
                    out[i, j] = a[j]

        def serial(a, out):
            for x in a:
                out[0] = out[0] * out[0] + x

        row = prepared(triangle, "n -> nn")
        self.assertEqual(nest(row.loop, row.verdicts), [row.loop])
        row = prepared(serial, "n -> -")
        self.assertEqual(nest(row.loop, row.verdicts), [])
