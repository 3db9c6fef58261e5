import numpy as np

from gufunc.ir import walk
from gufunc.ir.nodes import Atomic, Space
from gufunc.schedule.schedule import Kind, Schedule
from tests.transform.cuda_orders import CudaOrderTest, argsort, select
from tests.transform.support import lowered

FOUR = Schedule(Kind.LANES, 4)


def counts_digits(program):
    return any(isinstance(statement, Atomic) for statement in walk.statements(program.launches[0].body))


class Teams(CudaOrderTest):
    def test_a_selection_sorts_what_fits_in_a_short_tile(self):
        self.assertFalse(counts_digits(self.check_counts(select, FOUR, "u4", 16, [16, 15, 1, 2, 0])))
        self.assertTrue(counts_digits(self.check_counts(select, FOUR, "u4", 17, [17])))

    def test_an_order_takes_32_bits_of_shared_memory(self):
        program = self.check_counts(argsort, FOUR, "u4", 9, [9])
        self.assertEqual({b.dtype.name for b in program.buffers if b.space == Space.SHARED}, {"uint32", "int32"})

    def test_an_order_that_the_kernel_changes_keeps_64_bits(self):
        def kernel(a, out):
            order = np.argsort(a)
            order[0] += 2**40
            out[:] = order

        self.check_schedule(lowered(kernel, "n -> n", "f4 i8", rows=2, n=6), FOUR)

    def test_lanes_wait_for_each_other_between_the_lines_of_a_matrix(self):
        def kernel(a, out):
            for i in range(len(a)):
                a[i] = np.sort(a[i - 1])
                out[i] = np.median(a[:, i])

        self.check_schedule(lowered(kernel, "mn -> m", rows=2, m=3, n=6), FOUR)
