"""A warp's rows on their way through registers and shared memory."""

from gufunc.ir import walk
from gufunc.ir.nodes import Space
from gufunc.transform.stage import in_registers, in_tiles
from gufunc.transform.team import Team
from tests.transform import kernels
from tests.transform.support import PassTest, plain, prepared

SHARED_BYTES = 48 * 1024


class InRegisters(PassTest):
    def test_a_row_of_16_bytes_is_one_access(self):
        row = prepared(kernels.negated, "n -> n", n=4)
        expected = """
            a'[0] = a[0], 4 wide
            for k in range(4):
                out'[k] = -a'[k]
            out[0] = out'[0], 4 wide
        """
        self.check(row, in_registers(row.body, row.memory), expected)

    def test_other_rows_stay(self):
        for dtypes, length in ("f4 f4", 3), ("f8 f8", 4):
            row = prepared(kernels.negated, "n -> n", dtypes, n=length)
            self.assertIs(in_registers(row.body, row.memory), row.body)


class InTiles(PassTest):
    def staged(self, kernel, layout, **sizes):
        """The shapes of the tiles."""
        row = prepared(kernel, layout, rows=3, **sizes)
        Team(32).declare_ranges(row.memory)
        self.body = in_tiles(row.body, row.memory, SHARED_BYTES)
        tiles = [plain(buffer.shape).split() for buffer in row.buffers.values() if buffer.space is Space.SHARED]
        self.check_launches(row, [row.builder.warps(self.body, SHARED_BYTES)])
        return tiles

    def test_short_rows_are_staged_whole_at_an_odd_pitch(self):
        self.assertEqual(self.staged(kernels.running_sum, "n -> n", n=8), [["32", "9"]] * 2)

    def test_long_rows_are_staged_in_columns_and_a_search_ends_when_every_lane_has(self):
        def kernel(a, out):
            for i in range(len(a)):
                if a[i] > 2.75:
                    break
                out[0] = i

        self.assertEqual(self.staged(kernel, "n -> -", n=68, in_order=True), [["32", "33"]])
        self.assertTrue(walk.breaks(next(walk.loops(self.body[2:-1])).body))

    def test_nothing_is_staged_for_one_element_of_a_row_or_without_room(self):
        def first(a, out):
            out[0] = a[0]

        for kernel, room in (first, SHARED_BYTES), (kernels.total, 100):
            row = prepared(kernel, "n -> -")
            self.assertIsNone(in_tiles(row.body, row.memory, room))
