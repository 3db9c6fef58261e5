from unittest import mock

from gufunc.transform import order_radix
from gufunc.transform.order_radix import radix_sort
from tests.transform.orders import ARGSORT, SORT, OrderTest, sorting_by


@mock.patch.object(order_radix, "LONGEST_MERGED", 4)
class RadixSort(OrderTest):
    def test_it_ends_in_place_however_many_digits_it_skips(self):
        for statement in SORT, ARGSORT:
            self.check_expansion(sorting_by(radix_sort), statement, (23,), ["u4"])

    def test_wide_keys_that_share_their_leading_bits_are_merged(self):
        self.check_expansion(sorting_by(radix_sort), ARGSORT, (4, 23), ["u8"])
