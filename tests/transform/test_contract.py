"""Which multiply-adds are fused. The data are quarters, whose products are exact either way."""

import numpy as np

from gufunc.ir import walk
from gufunc.transform.contract import contract_all, contract_sums, contract_widened
from tests.transform.support import PassTest, plain, prepared


def fused(code):
    """The left sides of the statements that hold a fused multiply-add."""
    return [line.split()[0] for line in plain(code).splitlines() if "fma(" in line]


class Contract(PassTest):
    def test_fast_mathematics_fuses_every_float_product(self):
        def kernel(a, k, out):
            out[0] = a[0] * a[1] + a[2]
            out[1] = a[0] * a[1] - a[2]
            out[2] = a[2] - a[0] * a[1]
            k[0] = k[0] * k[1] + k[2]

        row = prepared(kernel, "n n -> n", "f4 i8 f4")
        expected = """
            out[0] = fma(a[0], a[1], a[2])
            out[1] = fma(a[0], a[1], -a[2])
            out[2] = fma(-a[0], a[1], a[2])
            k[0] = k[0] *% k[1] +% k[2]
        """
        self.check(row, contract_all(row.body), expected)

    def test_otherwise_only_the_step_of_a_sum_is_fused(self):
        def kernel(a, out):
            s = np.float32(0)
            for i in range(len(a)):
                s += a[i] * a[i]
                out[i] = a[i] * a[i] - a[0]
            out[0] = s

        row = prepared(kernel, "n -> n")
        body = contract_sums(row.body, row.verdicts)
        self.assertEqual(fused(body), ["s"])
        self.check(row, body)

    def test_steps_that_might_cancel_and_serial_recurrences_are_not(self):
        def cancelling(a, b, out):
            for i in range(len(a)):
                out[0] += a[i] * a[i]
                out[0] -= b[i] * b[i]

        def serial(a, b, out):
            for i in range(len(a)):
                out[0] += a[i] * abs(out[0])

        for kernel in cancelling, serial:
            row = prepared(kernel, "n n -> -")
            self.assertEqual(contract_sums(row.body, row.verdicts), row.body)

    def test_a_narrow_product_joins_a_wide_sum_only_if_both_factors_are_shared(self):
        def kernel(a, b, out):
            for i in range(len(a)):
                out[0] += a[i] * b[i]

        row = prepared(kernel, "n n -> -", "f4 f4 f8")
        sums, factors = row.verdicts[row.loop.counter].sums, walk.loads(*walk.operands(row.loop.body[0]))
        expected = """
            for k in range(n.size):
                out.value = fma(f64(a[k]), f64(b[k]), out.value)
        """
        self.assert_text(contract_widened(row.loop, sums, factors), expected)
        self.assertEqual(contract_widened(row.loop, sums, factors[:1]), row.loop)
