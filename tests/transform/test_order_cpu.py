import numpy as np

from gufunc.ir import walk
from gufunc.schedule.schedule import Kind
from gufunc.transform.order_cpu import expand_for_cpu
from tests.schedule.planning import CPU, arranged
from tests.transform.orders import ARGSORT, SELECT, SORT, OrderTest


def median(a, out):
    out[0] = np.median(a)


class OrderOnTheCpu(OrderTest):
    def test_a_count_may_be_far_below_the_capacity(self):
        for statement in SORT, ARGSORT, SELECT:
            self.check_expansion(expand_for_cpu, statement, (0, 1, 4, 5, 9), ["u4"], room=300)

    def test_a_row_that_selects_runs_alone_in_vectors(self):
        self.assertEqual(arranged(median, "n -> -", machine=CPU).schedule.kind, Kind.VECTORS)

    def test_a_short_row_gets_no_code_for_long_ones(self):
        def size(n):
            (launch,) = arranged(median, "n -> -", machine=CPU, n=n).program.launches
            return len(list(walk.statements(launch.body)))

        self.assertLess(size(64), size(65))
