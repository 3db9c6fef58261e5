"""Rows on blocks and threads, and the places of scratch."""

from dataclasses import replace

import numpy as np

from gufunc.ir.nodes import Space
from gufunc.transform.bind import SLOT, SLOTS, keep_private, place_scratch
from gufunc.transform.memory import Inapplicable, put
from gufunc.transform.team import Team
from tests.transform import kernels
from tests.transform.support import PassTest, plain, prepared

ALONE = Team(1)


class Bind(PassTest):
    def test_a_thread_for_each_row(self):
        row = prepared(kernels.total, "n -> -", n=3)
        expected = """
            program total(a: f32[:], out: f32[:]):
                parameters row.count
                launch(blocks=(row.count + 127) / 128, threads=128):
                    team.index = thread()
                    unit' = block() * 128 + team.index
                    if unit' < row.count:
                        a.row = unit' * 3
                        out.value = out[unit']
                        for k in range(3):
                            out.value = out.value + a[a.row + k]
                        out[unit'] = out.value
        """
        self.assert_text(self.check_launches(row, [row.builder.teams(row.body, ALONE, 0)]), expected)

    def test_threads_that_own_scratch_take_one_row_after_another(self):
        for interleaved in False, True:
            row = prepared(kernels.through_scratch, "n -> n", rows=5)
            sizes = place_scratch(row.memory, SLOT, SLOTS, interleaved)
            launch = replace(row.builder, persistent=True).teams(row.body, ALONE, 0)
            program = self.check_launches(row, [launch], sizes, slot_count=2)
            self.assertEqual(program.buffers[-1].space, Space.WORKSPACE)

    def test_only_small_scratch_is_private(self):
        for room, space in (64, Space.PRIVATE), (63, Space.SCRATCH):  # 13 elements are known to be at most 16
            memory = prepared(kernels.through_scratch, "n -> n").memory
            keep_private(memory, room)
            self.assertEqual(list(memory.buffers.values())[-1].space, space)

    def test_an_error_names_its_row(self):
        def kernel(a, out):
            if a[0] > 0:
                raise ValueError(a[0])

        row = prepared(kernel, "n -> n")
        self.assertIn("raise ValueError('{}') with unit', ", plain(row.builder.teams(row.body, ALONE, 0)))

    def test_shared_memory_limits_the_teams_of_a_block(self):
        def threads(room):
            row = prepared(kernels.total, "n -> -")
            tile = row.memory.allocate("tile", np.dtype("f4"), Space.SHARED, 256)
            return row.builder.teams((put(row.memory.element(tile, 0), row.memory.element("a", 0)),), Team(8), room)

        self.assertEqual([threads(room).threads for room in (2**14, 3000, 1024)], [128, 16, 8])
        self.assertRaisesRegex(Inapplicable, "1024 bytes of shared memory", threads, 1000)
