from gufunc.schedule.schedule import Kind, Schedule
from tests.transform.cuda_orders import CudaOrderTest, argsort, sort


class Tiles(CudaOrderTest):
    def test_one_tile_of_each_height(self):
        for room in 4, 8, 16, 32:
            self.check_counts(sort, Schedule(Kind.LANES, 8), "u4", room, [room, room - 1, room // 2 + 1])

    def test_merges_end_in_the_first_half_after_any_number_of_passes(self):
        self.check_counts(sort, Schedule(Kind.LANES, 2), "u4", 20, [20, 17, 16, 9, 8, 5, 4, 1, 0])

    def test_ties_keep_their_order_in_one_word_and_in_two(self):
        for dtype in "u4", "u8":
            self.check_counts(argsort, Schedule(Kind.LANES, 4), dtype, 33, [3, 16, 33, 17])
