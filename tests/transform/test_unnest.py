"""Deep expressions become statements."""

from gufunc.ir import walk
from gufunc.ir.nodes import Load, Op
from gufunc.transform.unnest import unnest
from tests.transform.support import PassTest, simplified


def height(value):
    parts = value.args if isinstance(value, Op) else value.index if isinstance(value, Load) else ()
    return max((1 + height(part) for part in parts), default=0)


class Unnest(PassTest):
    def unnested(self, kernel):
        row = simplified(kernel, "n -> n")
        self.assertEqual(unnest(row.body), row.body)
        for most in 1, 2, 3:
            body = unnest(row.body, most)
            self.check(row, body)
            self.assertEqual(max(map(height, walk.expressions(body))), most)

    def test_in_values_indices_tests_and_bounds(self):
        def kernel(a, out):
            for i in range((len(a) * 3 + 1) // 4 % 7):
                if (a[i] + 1) * 2 - a[0] > 0:
                    out[(i * 5 + 1) % 3 + 1] = a[i] + a[1] * (a[2] - (a[3] + a[(i * i + 1) % 4]))

        self.unnested(kernel)

    def test_what_python_would_skip_is_not_computed(self):
        def kernel(a, out):
            for i in range(len(a)):
                k = i * i
                out[i] = a[k] * 2 + 1 if k < len(a) else a[k - 20] + 1 if k >= 20 and k < 33 and a[k - 20] > 0 else -1.0
                out[i] += k >= len(a) or a[k] * 2 + 1 > 0

        self.unnested(kernel)
