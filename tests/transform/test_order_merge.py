from unittest import mock

from gufunc.transform.order_merge import LONGEST_RUN, merge_sort
from tests.transform.orders import ARGSORT, SORT, OrderTest, sorting_by


class MergeSort(OrderTest):
    @mock.patch.dict(LONGEST_RUN, {4: 16, 8: 16})
    def test_one_run_and_odd_and_even_levels_of_uneven_runs(self):
        self.check_expansion(sorting_by(merge_sort), ARGSORT, (1, 17), ["u4"])
        self.check_expansion(sorting_by(merge_sort), SORT, (16, 33), ["u8"])
