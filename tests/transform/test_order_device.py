from unittest import mock

import numpy as np

from gufunc.ir import walk
from gufunc.ir.nodes import Space
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform import order_device
from tests.schedule.planning import arranged
from tests.transform.cuda_orders import CudaOrderTest, argsort, select, sort

CHUNKS = Schedule(Kind.CHUNKS, 4)


def stores_keys(kernel):
    program = arranged(kernel, "n -> -", rows=1, n=10**6).program
    workspaces = (buffer for buffer in program.buffers if buffer.space == Space.WORKSPACE)
    return any(buffer.dtype == np.uint32 and "n.size" in str(walk.variables(*buffer.shape)) for buffer in workspaces)


@mock.patch.multiple(order_device, LONGEST_IN_TEAM=8, _ITEMS_PER_LANE=1, _COUNTING_LANES=4, _SHORTEST_CHUNK=8)
class Launches(CudaOrderTest):
    def test_one_launch_is_repeated_to_merge(self):
        program = self.check_counts(sort, CHUNKS, "u4", 65, [65, 33, 0])
        self.assertEqual(sum(launch.doubling is not None for launch in program.launches), 1)

    def test_a_stable_order(self):
        self.check_counts(argsort, CHUNKS, "u8", 40, [1, 2, 40])

    def test_a_selection_takes_two_launches_for_each_digit(self):
        self.assertGreater(len(self.check_counts(select, CHUNKS, "u4", 19, [19, 18, 17, 16, 9, 1]).launches), 14)


class Keys(CudaOrderTest):
    def test_they_are_computed_again_from_what_stays_the_same(self):
        def deviation(a, out):
            out[0] = np.median(np.abs(a - np.median(a)))

        self.assertFalse(stores_keys(deviation))

    def test_costly_ones_are_stored(self):
        def strided(a, out):
            out[0] = np.median(a[::3])

        self.assertTrue(stores_keys(strided))
