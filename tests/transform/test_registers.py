"""A thread's scratch in registers."""

import numpy as np

from gufunc.ir import walk
from gufunc.ir.nodes import Space
from gufunc.transform.registers import keep_in_registers
from tests.transform.support import PassTest, prepared


def pivoted(a, out):
    t = a.copy()
    for k in range(len(a)):
        best = k
        for i in range(k + 1, len(a)):
            if t[i] > t[best]:
                best = i
        t[k], t[best] = t[best], t[k]
    out[:] = t


def differences(a, out):
    t = a.copy()
    for k in range(1, len(a)):
        for i in range(len(a) - k):
            t[i] = t[i + 1] - t[i]
            if t[i] > 100:
                break
    out[:] = t


def counted(a, labels, out):
    table = np.zeros((2, 2), np.float32)
    for i in range(len(a)):
        table[labels[i] % 2, int(table[0, 0] > 0)] += a[i]
    out[0] = table[0, 0] - table[1, 1]


class Registers(PassTest):
    def placed(self, *args, **sizes):
        """The spaces of the scratch afterwards."""
        row = prepared(*args, in_order=True, **sizes)
        names = [name for name, buffer in row.buffers.items() if buffer.space is Space.SCRATCH]
        body = keep_in_registers(row.body, row.memory)
        self.check(row, body)
        unrolled = {loop.counter for loop in walk.loops(body) if loop.unroll}
        for value in walk.loads(*walk.expressions(body)):
            if row.buffers[value.buffer].space is Space.PRIVATE:
                self.assertLessEqual(walk.variables(value), unrolled)
        return {row.buffers[name].space for name in names}

    def test_loops_with_varying_bounds_are_unrolled(self):
        self.assertEqual(self.placed(differences, "n -> n", n=7), {Space.PRIVATE})

    def test_an_index_from_the_data_selects_among_a_few(self):
        self.assertEqual(self.placed(pivoted, "n -> n", n=4), {Space.PRIVATE})
        self.assertEqual(self.placed(counted, "n n -> -", "f4 i4 f4", n=100), {Space.PRIVATE})

    def test_what_stays_out_of_registers(self):
        self.assertEqual(self.placed(pivoted, "n -> n", n=8), {Space.SCRATCH})  # too many to select from
        self.assertEqual(self.placed(differences, "n -> n", n=100), {Space.SCRATCH})  # too large
