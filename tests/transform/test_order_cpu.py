import numpy as np

from gufunc.ir import walk
from gufunc.ir.nodes import While
from gufunc.schedule.schedule import Kind
from gufunc.transform.order_cpu import expand_for_cpu
from tests.schedule.planning import CPU, arranged
from tests.transform.orders import ARGSORT, SELECT, SORT, OrderTest


def median(a, out):
    out[0] = np.median(a)


class OrderOnTheCpu(OrderTest):
    def test_a_count_may_be_far_below_the_capacity(self):
        for statement in SORT, ARGSORT, SELECT:
            self.check_expansion(expand_for_cpu, statement, (0, 1, 9), ["u4"], room=300)

    def test_a_network_takes_the_fewest_keys(self):
        for statement in SORT, ARGSORT, SELECT:
            self.check_expansion(expand_for_cpu, statement, (0, 1, 3), ["u4"])
            self.check_expansion(expand_for_cpu, statement, (7, 8, 9), ["u8"])

    def test_a_row_that_selects_runs_alone_in_vectors(self):
        self.assertEqual(arranged(median, "n -> -", machine=CPU).schedule.kind, Kind.VECTORS)

    def test_only_a_long_row_gets_the_loop_that_bisects(self):
        for n, bisects in (64, False), (65, True):
            (launch,) = arranged(median, "n -> -", machine=CPU, n=n).program.launches
            self.assertEqual(any(isinstance(each, While) for each in walk.statements(launch.body)), bisects)
