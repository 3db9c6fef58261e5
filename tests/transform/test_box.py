"""The copies between a warp's rows and shared memory."""

from gufunc.ir import walk
from gufunc.ir.nodes import Copy, If, Space
from gufunc.ir.ops import const
from gufunc.transform.bind import LIVE
from gufunc.transform.box import Box, EndToEnd
from gufunc.transform.team import Team
from tests.transform.support import PassTest, prepared

WARP = Team(32)


def transposed(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j], a[j, i] = a[j, i], a[i, j]


def doubled(a):
    for i in range(len(a)):
        a[i] += a[i]


class Boxes(PassTest):
    def widths(self, kernel, layout, shape, rows=3, kind=Box, **sizes):
        """Runs the kernel on a box of `a`, and returns the widths of the wide copies."""
        row = prepared(kernel, layout, rows=rows, **sizes)
        WARP.declare_ranges(row.memory)
        a = row.buffers["a"]
        box = kind(a, shape, row.memory.allocate("tile", a.dtype, Space.SHARED, 32, 17), row.memory)
        work = If(LIVE, box.redirect(row.body, const(0)))
        body = *box.fetch(), *WARP.barrier(), work, *WARP.barrier(), *box.flush()
        self.check_launches(row, [row.builder.warps(body, 2**15)])
        return [statement.width for statement in walk.statements(body) if isinstance(statement, Copy)]

    def test_aligned_rows_move_16_bytes_at_a_time_also_in_a_last_warp_that_is_not_full(self):
        self.assertEqual(self.widths(doubled, "n ->", (4,), rows=35, n=4), [4, 4])

    def test_a_row_that_is_shorter_than_its_box_moves_singly(self):
        self.assertEqual(self.widths(doubled, "n ->", (8,), n=7), [])

    def test_a_matrix_keeps_its_shape(self):
        self.assertEqual(self.widths(transposed, "nn ->", (3, 3), n=3), [])

    def test_rows_that_move_end_to_end_also_in_a_last_warp_that_is_not_full(self):
        self.assertEqual(self.widths(doubled, "n ->", (16,), rows=34, kind=EndToEnd, n=13), [])
