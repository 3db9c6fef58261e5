"""Small integers become floats by way of int32."""

from gufunc.transform.conversions import narrow_conversions
from tests.transform.support import PassTest, plain, prepared


class Conversions(PassTest):
    def narrowed(self, kernel):
        row = prepared(kernel, "n -> n", in_order=True)
        body = narrow_conversions(row.body, row.body, row.memory.facts)
        self.check(row, body)
        return plain(body).count("i32(")

    def test_a_counter_and_a_count_fit(self):
        def kernel(a, out):
            count = 0
            for i in range(len(a)):
                if a[i] > 0:
                    count += 2
                out[i] = (count - 1) / (i + 1)

        self.assertEqual(self.narrowed(kernel), 2)

    def test_large_steps_products_and_unbounded_loops_may_not(self):
        def kernel(a, out):
            stepped = doubled = rounds = 1
            for i in range(len(a)):
                stepped += 2**28
                doubled *= 7
                while rounds % 3 != i % 3:
                    rounds += 1
                out[i] = float(stepped) + float(doubled) + float(rounds) + float(i * 2**29)

        self.assertEqual(self.narrowed(kernel), 0)
