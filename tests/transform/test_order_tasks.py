from unittest import mock

import numpy as np

from gufunc.schedule.schedule import Kind
from gufunc.transform import order_tasks
from gufunc.transform.order_tasks import in_tasks
from tests.schedule.planning import CPU, arranged
from tests.transform.orders import ARGSORT, SELECT, SORT, OrderTest


def shared(body, memory):
    """The shorter sorts and selections are left to the interpreter."""
    return in_tasks(body, memory)[0]


def small(**numbers):
    return mock.patch.multiple(order_tasks, _LONGEST_ALONE=0, _PARTS=3, _SAMPLE=8, _BUCKETS=4, **numbers)


class OrderInTasks(OrderTest):
    def test_buckets_may_be_empty_or_hold_everything(self):
        with small():
            self.check_expansion(shared, SORT, (0, 1, 19), ["u8"], room=33)
            self.check_expansion(shared, ARGSORT, (2, 19), ["u4"], room=65)

    def test_a_bracket_may_hold_the_rank_end_on_it_or_miss_it(self):
        for margin in 0, 1, 3:
            with small(_MARGIN=margin):
                self.check_expansion(shared, SELECT, (0, 1, 2, 3, *range(20, 25)), ["u4"])

    def test_a_long_row_is_shared_unless_it_sorts_in_a_loop(self):
        def once(a, out):
            out[:] = np.sort(a)

        def repeatedly(a, out):
            for i in range(len(a)):
                out[i] = np.median(a[i:])

        for kernel, kind in (once, Kind.PIECES), (repeatedly, Kind.VECTORS):
            self.assertEqual(arranged(kernel, "n -> n", rows=1, machine=CPU, n=10**6).schedule.kind, kind)
