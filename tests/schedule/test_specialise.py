import unittest

from gufunc.ir import ops
from gufunc.ir.nodes import INDEX, Assign, If, Kernel, Load, Store, Var, size
from gufunc.schedule.specialise import specialised
from tests.support import cpu_only

N, K = size("n"), Var("k", INDEX)
HALF = Assign(K, ops.op("floordiv", N, 2))
IS_EVEN = ops.op("eq", ops.op("mod", K, 2), 0)
BRANCH = If(ops.op("settle", IS_EVEN), (Store("out", (), K),))


def last_test(body, n):
    return specialised(Kernel("kernel", (), body), {N: n}).body[-1].test


@cpu_only
class Specialise(unittest.TestCase):
    def test_a_test_of_sizes_gets_its_outcome(self):
        self.assertEqual([last_test((HALF, BRANCH), n) for n in (4, 6)], [ops.TRUE, ops.FALSE])

    def test_equal_outcomes_share_a_kernel(self):
        kernel = Kernel("kernel", (), (HALF, BRANCH))
        self.assertIs(specialised(kernel, {N: 4}), specialised(kernel, {N: 9}))

    def test_any_other_test_stays(self):
        data = Load("a", (), INDEX)
        sometimes = ops.op("gt", data, 0)
        for before in (Assign(K, data),), (If(sometimes, (HALF,)),), (HALF, If(sometimes, (Assign(K, N),))):
            self.assertEqual(last_test((*before, BRANCH), 4), IS_EVEN)
