"""Buffers under construction, and their flat addresses."""

import numpy as np

from gufunc.ir.nodes import Copy, Space
from gufunc.ir.ops import const
from tests.transform import kernels
from tests.transform.support import PassTest, prepared


class Addresses(PassTest):
    def test_indices_become_offsets_from_the_row(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = a[i, 2]

        row = prepared(kernel, "mn -> m", n=3)
        expected = """
            for k in range(m.size):
                out[k + out.row] = a[a.row + k * 3 + 2]
        """
        self.assert_text(row.memory.flatten(row.body), expected)

    def test_a_new_buffer_is_dense_and_has_a_name_of_its_own(self):
        memory = prepared(kernels.negated, "n -> n").memory
        one, other = (memory.allocate("a", np.dtype("f4"), Space.SHARED, 3, 5) for _ in range(2))
        self.assertEqual(len({"a", one, other}), 3)
        self.assertEqual([memory.is_global(name) for name in ("a", one, "missing")], [True, False, False])
        expected = """
            a'[11] = a[a.row + 4], 4 wide
        """
        self.assert_text(memory.flatten((Copy(one, (const(2), const(1)), "a", (const(4),), 4),)), expected)
