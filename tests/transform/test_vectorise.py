"""Parallel loops in strips, for the CPU."""

from dataclasses import replace

from gufunc.transform.simplify import tidy
from gufunc.transform.tile import find_nest
from gufunc.transform.vectorise import has_panels, vectorise
from tests.transform import kernels
from tests.transform.support import PassTest, marked, plain


def vectorised(row, panels=()):
    return vectorise(row.body, row.chosen, dict(panels), row.memory)


class Vectorise(PassTest):
    def test_a_sum_has_whole_strips_and_a_rest(self):
        row = marked(kernels.total, "n -> -", n=7)
        expected = """
            out.value = out[]
            out.value.incoming' = out.value
            for lane' in range(4):
                out.value'[lane'] = f32(-0.0)
            end' = n.size / 4 * 4
            for first' in range(0, end', 4):
                for lane' in range(4):
                    k = first' + lane'
                    out.value = out.value'[lane']
                    out.value = out.value + a[k]
                    out.value'[lane'] = out.value
            for lane' in range(2):
                out.value = out.value'[lane']
                out.value.other = out.value'[lane' + 2]
                out.value = out.value + out.value.other
                out.value'[lane'] = out.value
            out.value = out.value'[0]
            out.value.other = out.value'[1]
            out.value = out.value + out.value.other
            out.value'[0] = out.value
            out.value.other = out.value'[0]
            out.value = out.value.incoming' + out.value.other
            for k in range(end', n.size):
                out.value = out.value + a[k]
            out[] = out.value
        """
        self.check(row, tidy(vectorised(row), row.facts), expected)

    def test_the_last_strip_of_an_extreme_overlaps(self):
        for length in 5, 21:  # the first has no whole strip
            row = marked(kernels.argmax, "n -> -", "f4 i8", n=length)
            body = vectorised(row)
            self.assertIn("first' = min(strip', n.size - ", plain(body))
            self.check(row, body)

    def test_strips_that_read_what_they_store_do_not_overlap(self):
        def kernel(a, out):
            for j in range(a.shape[1]):
                for i in range(a.shape[0]):
                    out[j] += a[i, j]

        row = marked(kernel, "mn -> n", m=3)
        body = vectorised(row)
        self.assertIn("for first' in range(0, end', 8)", plain(body))
        self.check(row, body)

    def test_a_plain_map_is_left_to_llvm(self):
        row = marked(kernels.negated, "n -> n")
        self.assertEqual(vectorised(row), (replace(row.loop, folds=None),))

    def test_columns_that_lie_apart_are_staged_in_a_panel(self):
        def kernel(a, b, out):
            for i in range(len(a)):
                for j in range(len(b)):
                    s = 0.0
                    for k in range(a.shape[1]):
                        s += a[i, k] * b[j, k]
                    out[i, j] = s

        row = marked(kernel, "mk nk -> mn", rows=3, m=2, k=3)
        found = find_nest(row.verdicts[row.chosen[0]].loop, row.verdicts, row.memory)
        self.assertTrue(has_panels(found, row.memory))
        self.check(row, vectorised(row, {found.rows.counter: found}))

    def test_columns_that_lie_side_by_side_need_no_panel(self):
        row = marked(kernels.product, "mk kn -> mn", m=2, k=3, n=16)
        found = find_nest(row.verdicts[row.chosen[0]].loop, row.verdicts, row.memory)
        self.assertFalse(has_panels(found, row.memory))
