"""Loops that may break or raise. The interpreter fails on any load out of bounds."""

from gufunc.ir import walk
from gufunc.transform.search import break_at_hits, split_search, stop_searches
from tests.transform.rewrites import RewriteTest
from tests.transform.support import marked, prepared


class Search(RewriteTest):
    def test_stores_and_sums_end_in_the_middle_of_an_iteration(self):
        def kernel(a, out, total):
            for i in range(len(a)):
                total[0] += a[i]
                if a[i] > 2:
                    break
                out[i] = a[i]

        self.gives("search fold", split_search, kernel, "n -> n -")

    def test_an_exit_on_a_running_count(self):
        def kernel(a, out):
            count = 0
            for i in range(len(a)):
                if count == 3:
                    out[0] = i
                    return
                else:
                    count += a[i] > 0

        self.gives("search fold", split_search, kernel)

    def test_nothing_is_loaded_past_the_array(self):
        def kernel(a, out):
            for i in range(1000):
                if i == len(a) - 1:
                    break
                if a[i + 1] > 2:
                    out[0] = i
                    break

        self.gives("search", split_search, kernel)

    def test_a_bound_far_past_the_exit_is_not_searched(self):
        def kernel(a, w, out):
            for i in range(w, 10**15):
                if i == 5 * w or a[i % len(a)] > 3:
                    out[0] = i
                    break

        self.gives("search", split_search, kernel, "n - -> -", "f4 i8 i8")

    def test_a_checked_sum_takes_one_pass_and_raises_the_first_error(self):
        def kernel(a, out):
            for i in range(len(a)):
                if a[i] == 3:
                    raise KeyError(i)
                assert a[i] != -3, f"at {i}"
                out[0] += a[i]

        self.gives("fold fold", split_search, kernel, "n -> -")

    def test_an_exit_or_a_message_that_reads_a_running_float_sum(self):
        def exit(a, out):
            for x in a:
                out[0] += x
                if out[0] > 3:
                    break

        def message(a, out):
            for x in a:
                out[0] += x
                if x > 2:
                    raise ValueError(out[0], x)

        self.refuses(split_search, exit, "n -> -")
        self.refuses(split_search, message, "n -> -")

    def test_an_exit_that_reads_what_an_earlier_iteration_stored(self):
        def kernel(a, out):
            for i in range(1, len(a)):
                if out[i // 2] > 2:
                    break
                out[i] = a[i]

        self.refuses(split_search, kernel)

    def test_an_inner_loop_that_might_never_end_past_the_exit(self):
        def kernel(a, out):
            for i in range(len(a)):
                x = a[i]
                if not x < 100:
                    break
                while x > 1:
                    x /= 2
                if x == 0.75:
                    break
                out[i] = x

        self.refuses(split_search, kernel)

    def test_a_loop_that_walks_no_array(self):
        def kernel(w, out):
            for i in range(10**15):
                if i * i >= w:
                    out[0] = i
                    break

        self.refuses(split_search, kernel, "- -> -", "i8 i8")

    def test_a_search_inside_a_spread_loop_still_ends_at_its_hit(self):
        def next_greater(a, out):
            for i in range(len(a)):
                for j in range(i, len(a)):
                    if a[j] > a[i]:
                        out[i] = j
                        break

        row = marked(next_greater, "n -> n")
        body = stop_searches(row.body, row.verdicts)
        self.check(row, body)
        self.assertTrue(all(walk.breaks(loop.body) for loop in walk.loops(body) if loop.folds is None))

    def test_a_search_ends_at_its_hit_and_not_where_it_keeps_its_result(self):
        def in_a_branch(a, out):
            first = len(a)
            for i in range(len(a)):
                if a[i] > 2:
                    first = min(i, first)
            out[0] = first

        def by_selection(a, out):
            first = len(a)
            for i in range(len(a)):
                first = min(first, i) if a[i] > 2 else first
            out[0] = first

        for kernel in in_a_branch, by_selection:
            with self.subTest(kernel.__name__):
                row = prepared(kernel, "n -> -")
                body = break_at_hits(row.body, row.verdicts)
                self.check(row, body)
                self.assertTrue(walk.breaks(next(walk.loops(body)).body))
