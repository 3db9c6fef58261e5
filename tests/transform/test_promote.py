"""Elements that live in variables."""

from gufunc.transform.promote import promote_in_loops, promote_scalars
from gufunc.transform.simplify import simplify
from gufunc.transform.structure import structure
from tests.transform.support import PassTest, lowered, simplified


class Promote(PassTest):
    def promotes(self, kernel, layout, expected=None, dtypes=None):
        row = simplified(kernel, layout, dtypes)
        body = promote_in_loops(row.body, row.buffers, row.facts)
        self.assertNotEqual(body, row.body)
        self.check(row, body, expected)

    def refuses(self, kernel, layout, dtypes=None):
        row = simplified(kernel, layout, dtypes)
        self.assertEqual(promote_in_loops(row.body, row.buffers, row.facts), row.body)

    def test_a_scalar_is_loaded_once_and_stored_only_if_it_is_written(self):
        def kernel(a, scale, out):
            for i in range(len(a)):
                out[0] += a[i] * scale

        row = lowered(kernel, "n - -> -")
        expected = """
            scale.value = scale[]
            out.value = out[]
            for k in range(n.size):
                out.value = out.value + a[k] * scale.value
            out[] = out.value
        """
        self.check(row, simplify(promote_scalars(structure(row.body), row.kernel.buffers), row.facts), expected)

    def test_an_element_that_a_loop_keeps_to(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[1] += a[i]

        expected = """
            if 0 < n.size:
                out.k.held' = out[1]
                for k in range(n.size):
                    out.k.held' = out.k.held' + a[k]
                out[1] = out.k.held'
        """
        self.promotes(kernel, "n -> n", expected)

    def test_the_element_before_is_carried_and_still_rounds(self):
        def kernel(k, out):
            for i in range(1, len(k)):
                out[i] = out[i - 1] + 50 * k[i]

        expected = """
            if 1 < n.size:
                out.k_1.previous' = i8(0)
                if True:
                    out.k_1.previous' = out[1 -% 1]
                for k_1 in range(1, n.size):
                    out.k_1.previous' = i8(i64(out.k_1.previous') +% 50 *% k[k_1])
                    out[k_1] = out.k_1.previous'
        """
        self.promotes(kernel, "n -> n", expected, "i8 i1")

    def test_the_element_before_is_read_after_the_store(self):
        def kernel(a, out, old):
            for i in range(1, len(a)):
                out[i] = a[i]
                old[i] = out[i - 1]

        self.promotes(kernel, "n -> n n")

    def test_elements_that_may_be_the_same_stay(self):
        def kernel(a, k, out):
            for i in range(len(a)):
                out[0] += a[i]
                out[k] -= a[i]

        self.refuses(kernel, "n - -> n", "f4 i8 f4")

    def test_a_guarded_element_that_may_not_exist_stays(self):
        def kernel(a, out):
            for i in range(len(a)):
                if a[i] > 9:
                    out[100] += a[i]

        self.refuses(kernel, "n -> n")

    def test_the_element_before_stays_if_an_iteration_may_not_store(self):
        def kernel(a, out):
            for i in range(1, len(a)):
                if a[i] > 0:
                    out[i] = out[i - 1] + a[i]

        self.refuses(kernel, "n -> n")
