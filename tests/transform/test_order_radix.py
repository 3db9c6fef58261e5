from gufunc.transform.order_radix import radix_sort
from tests.transform.orders import ARGSORT, SORT, OrderTest, sorting_by


class RadixSort(OrderTest):
    def test_it_ends_in_place_however_many_digits_it_skips(self):
        for statement in SORT, ARGSORT:
            self.check_expansion(sorting_by(radix_sort), statement, (23,), ["u4"])
