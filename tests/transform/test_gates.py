"""Branches that shut themselves off: a count with a limit, and a variable that is set once."""

from gufunc.transform.gates import count_past_limit, flag_first
from tests.transform.rewrites import RewriteTest
from tests.transform.support import prepared


class Limits(RewriteTest):
    def test_a_list_that_fills_up(self):
        def kernel(a, out):
            count = 0
            for i in range(len(a)):
                if a[i] > 0 and count < 3:
                    out[count] = i
                    count += 1
            out[-1] = count

        row = prepared(kernel, "n -> n")
        self.check(row, row.body)
        self.assertEqual([each.kind for each in row.verdicts.values() if not each.loop.rare], ["scan"])

    def test_a_count_that_may_start_past_its_limit_and_guards_a_load(self):
        def kernel(a, w, out):
            count = w
            for i in range(len(a)):
                if 3 > count:
                    if a[i] > 0:
                        count += 1
                        out[i] = count + a[count]
            out[0] = count

        self.gives("scan", count_past_limit, kernel, "n - -> n", "f4 i8 f4")

    def test_a_count_that_is_read_outside_the_branch(self):
        def kernel(a, out):
            count = 0
            for i in range(len(a)):
                if a[i] > 0 and count < 3:
                    count += 1
                out[i] = count

        self.refuses(count_past_limit, kernel)

    def test_a_limit_that_moves(self):
        def kernel(a, out):
            count = 0
            for i in range(len(a)):
                if a[i] > 0 and count < i // 4:
                    count += 1
            out[0] = count

        self.refuses(count_past_limit, kernel)

    def test_a_step_that_may_pass_the_limit(self):
        def kernel(a, out):
            count = 0
            for x in a:
                if x > 0 and count < 3:
                    count += 2
            out[0] = count

        self.refuses(count_past_limit, kernel)


class First(RewriteTest):
    def test_a_first_index_beside_a_last_one(self):
        def kernel(a, out):
            first = last = -1
            for i in range(len(a)):
                if a[i] > 0 and first == -1:
                    first = i
                if a[i] < 0:
                    last = i
            out[0], out[1] = first, last

        self.gives("scan", flag_first, kernel)

    def test_a_value_that_leaves_the_branch_open(self):
        def kernel(a, out):
            found = -1.0
            for i in range(len(a)):
                if found < 1:
                    found = a[i]
                    out[i] = i
            out[0] = found

        self.gives("scan", flag_first, kernel)

    def test_a_variable_that_is_reset(self):
        def kernel(a, out):
            first = -1
            for i in range(len(a)):
                if first < 0 and a[i] > 0:
                    first = i
                if a[i] < -1:
                    first = -1
            out[0] = first

        self.refuses(flag_first, kernel)

    def test_a_test_of_a_running_sum(self):
        def kernel(a, out):
            first, total = -1, 0.0
            for i in range(len(a)):
                total += a[i]
                if total > 2:
                    out[i] = total
                    if first < 0:
                        first = i
            out[0] = first

        self.refuses(flag_first, kernel)
