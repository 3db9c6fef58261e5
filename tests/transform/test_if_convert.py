"""Cheap conditional expressions lose their branches."""

from gufunc.ir import ops, walk
from gufunc.ir.nodes import INDEX, Assign, Var
from gufunc.ir.ops import op
from gufunc.transform.if_convert import if_convert
from tests.transform.support import PassTest, simplified


def conditionals(body):
    names = ops.LAZY | {"blend", "bitand", "bitor"}
    return [value.name for value in walk.expressions(body) if ops.is_op(value, *names)]


class IfConversion(PassTest):
    def converted(self, kernel):
        row = simplified(kernel, "n -> n")
        body = if_convert(row.body)
        self.check(row, body)
        return conditionals(body)

    def test_cheap_sides_are_both_computed(self):
        def kernel(a, out):
            x, y = a[0], a[1]
            out[0] = x + y if x > 0 and y > 0 else -y
            out[1] = x < 0 or y < 0

        self.assertEqual(self.converted(kernel), ["blend", "bitand", "bitor"])

    def test_a_load_stays_behind_its_guard(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = a[i + 1] if i * i < len(a) and a[i * i] > 0 else 0.0

        self.assertEqual(self.converted(kernel), ["select", "and"])

    def test_a_costly_side_keeps_the_branches_around_it(self):
        def kernel(a, out):
            x, y = a[0], a[1]
            out[0] = x if x > 1 else x / y if y > 0 else x * y if x > 0 else y

        self.assertEqual(self.converted(kernel), ["select", "select", "blend"])

    def test_only_a_constant_divisor_cannot_fault(self):
        i, n = Var("i", INDEX), Var("n", INDEX)
        body = tuple(Assign(i, op("select", op("gt", n, 0), op("idiv", i, divisor), i)) for divisor in (8, n))
        self.assertEqual(conditionals(if_convert(body)), ["blend", "select"])
