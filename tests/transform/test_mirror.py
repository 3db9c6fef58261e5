"""Copies in shared memory of the rows that a team would reach one sector at a time."""

import numpy as np

from gufunc.ir.nodes import Space
from gufunc.schedule.schedule import Kind, Schedule
from tests.transform.support import PassTest, lowered

TEAM = Schedule(Kind.LANES, 8)


class Mirror(PassTest):
    def mirrored(self, kernel, layout="n n -> n", dtypes="f4 i4 f4"):
        program = self.check_schedule(lowered(kernel, layout, dtypes, rows=3), TEAM)
        return {buffer.name.partition(".")[0] for buffer in program.buffers if buffer.space is Space.SHARED}

    def test_a_gather(self):
        def kernel(a, order, out):
            for i in range(len(a)):
                out[i] = a[order[i]]

        self.assertEqual(self.mirrored(kernel), {"a"})

    def test_a_serial_scatter_keeps_the_elements_that_it_skips(self):
        def kernel(a, order, out):
            place = np.argmax(a)
            for i in range(len(a)):
                place = (place * place + i) % len(a)
                if a[i] > 0:
                    out[place] = a[i]

        self.assertEqual(self.mirrored(kernel), {"a", "out", "written"})

    def test_a_scatter_that_reads_what_was_there(self):
        def kernel(a, order, out):
            top = a.max()
            for i in range(len(a)):
                out[order[i]] = out[order[i] - 1] + top

        self.assertEqual(self.mirrored(kernel), {"order", "out"})

    def test_accesses_in_order_or_few_are_left_alone(self):
        def kernel(a, order, out):
            product = 1.0
            for i in range(len(a)):
                product *= a[i] > 0
                out[i] = a[i] * a[order[0]]
            out[order[1]] = product

        self.assertEqual(self.mirrored(kernel), set())
