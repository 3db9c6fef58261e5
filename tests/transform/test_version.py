"""Facts that are tested at run time. The scalars run from 0 to 11, so both branches are taken."""

from gufunc.transform.version import version
from tests.transform.rewrites import RewriteTest

WITH_A_SCALAR = "n - -> n", "f4 i8 f4"


class Version(RewriteTest):
    def test_a_running_sum_from_an_unknown_start(self):
        def kernel(a, w, out):
            for i in range(w - 4, len(a)):
                out[i] = out[i - 1] + a[i]

        self.gives("scan", version, kernel, *WITH_A_SCALAR)

    def test_a_stride_that_may_be_zero_or_negative(self):
        def kernel(a, w, out):
            for i in range(len(a) // 6):
                out[i * (w - 3)] += a[i]

        self.gives("map", version, kernel, *WITH_A_SCALAR)

    def test_a_count_that_may_start_below_zero(self):
        def kernel(a, w, out):
            count = min(w - 8, 0)
            for x in a:
                if x > -2:
                    out[count] = x
                    count += 1

        self.gives("scan", version, kernel, *WITH_A_SCALAR)

    def test_an_index_that_always_wraps(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = out[i - 1] + a[i]

        self.refuses(version, kernel)

    def test_an_index_that_a_guard_keeps_from_wrapping(self):
        def kernel(a, w, out):
            for i in range(len(a)):
                if i * i >= w * w:
                    out[i] = out[i - w] + a[i]

        self.refuses(version, kernel, *WITH_A_SCALAR)

    def test_stores_at_a_count_that_may_stand_still_or_fall(self):
        def standing(a, out):
            count = 0
            for x in a:
                out[count] = x
                if x > 0:
                    count += 1

        def falling(a, out):
            count = 0
            for x in a:
                out[count] = x
                count += 1
                if x > 0:
                    count -= 1

        def skipped(a, out):
            count = 0
            for i in range(a.shape[0]):
                for x in a[i]:
                    out[count] = x
                    if x > 0:
                        break
                    count += 1

        self.refuses(version, skipped, "mn -> p")
        self.refuses(version, standing)
        self.refuses(version, falling)
