from unittest import mock

from gufunc.transform import order_serial
from gufunc.transform.order_serial import expand_serially
from tests.transform.orders import ARGSORT, SELECT, SORT, OrderTest


class SerialOrder(OrderTest):
    def test_sorts_and_selects(self):
        for statement in SORT, ARGSORT, SELECT:
            self.check_expansion(expand_serially, statement, (0, 1, 2, 3, 8, 13))

    def test_a_selection_that_runs_out_of_budget_sorts_the_rest(self):
        with mock.patch.object(order_serial, "_BUDGET", 1):
            self.check_expansion(expand_serially, SELECT, (9, 20, 21), ["u4"])
