from gufunc.schedule.schedule import Kind, Schedule
from tests.transform.cuda_orders import CudaOrderTest, select


class Digits(CudaOrderTest):
    def test_every_pattern_at_the_ends_and_in_the_middle(self):
        self.check_counts(select, Schedule(Kind.LANES, 2), "u4", 24, [0, 1, 2, *range(8, 25)])

    def test_keys_of_64_bits(self):
        self.check_counts(select, Schedule(Kind.LANES, 4), "u8", 20, [20, 19, 18, 17, 2])
