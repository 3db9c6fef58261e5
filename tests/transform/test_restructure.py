"""Rewrites in combination, which are kept only where the verdicts improve."""

from gufunc.ir import walk
from tests.schedule.planning import arranged
from tests.transform.support import PassTest, prepared, simplified


class Restructure(PassTest):
    def gives(self, verdicts, kernel, layout="n -> n", dtypes=None):
        row = prepared(kernel, layout, dtypes)
        self.check(row, row.body)
        self.assertEqual(" ".join(each.kind for each in row.verdicts.values() if not each.loop.rare), verdicts)
        return row

    def test_a_while_with_a_counter_and_a_count_that_appends(self):
        def kernel(a, out):
            i = count = 0
            while i < len(a) and count < 4:
                if a[i] > 0:
                    out[count] = i
                    count += 1
                i += 1

        self.gives("search scan", kernel)

    def test_an_index_stepped_through_a_nest(self):
        def kernel(a, out):
            k = 0
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    out[k] = a[i, j]
                    k += 1

        row = prepared(kernel, "mn -> p", m=6, n=7, p=42)
        self.check(row, row.body)
        self.assertEqual([each.kind for each in row.verdicts.values() if not each.loop.rare], ["map", "map"])

    def test_a_lag_that_is_an_argument(self):
        def kernel(a, w, out):
            for i in range(w, len(a)):
                out[i] = out[i - w] + a[i]

        self.gives("serial map", kernel, "n - -> n", "f4 i8 f4")

    def test_a_versioned_loop_inside_another(self):
        def kernel(a, w, out, first):
            for i in range(w - 4, a.shape[0]):
                first[i] = first[i - 1] + a[i, 0]
                for j in range(w - 6, a.shape[1]):
                    out[i, j] = out[i, j - 1] + a[i, j]

        row = prepared(kernel, "mn - -> mn m", "f4 i8 f4 f4")
        self.check(row, row.body)
        self.assertEqual(len(row.verdicts), len(list(walk.loops(row.body))))

    def test_an_inner_loop_does_not_assign_the_bound_of_the_outer_one_again(self):
        def kernel(a, out):
            s = 0.0
            for x in a[0]:
                s += x > 0
            rows = min(a.shape[0], int(s * 3))
            for i in range(rows):
                k = 0
                for x in a[i]:
                    out[rows - 1 - i, k] = x * s
                    k += 1
                s = s * s + out[rows - 1, 0]

        row = prepared(kernel, "mn -> mn")
        self.check(row, row.body)

    def test_a_loop_that_stays_serial_stays_as_it_is(self):
        def kernel(a, out):
            j, s = 0, 0.0
            for x in a:
                s = s * s + x
                out[j] = s
                j += 1

        row = self.gives("serial", kernel)
        self.assertEqual(row.body, simplified(kernel, "n -> n").body)

    def test_a_thread_for_each_row_runs_the_loop_as_it_was_written(self):
        def kernel(a, out):
            for i in range(len(a) - 1):
                out[i] = out[i + 1] + a[i]

        (launch,) = arranged(kernel, "n -> n", rows=10**6, n=11).program.launches
        self.assertFalse([name for name in walk.written(launch.body) if ".old" in name])
