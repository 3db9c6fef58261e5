"""Maps around a loop, in tiles."""

from gufunc.transform.team import Team
from gufunc.transform.tile import find_nest, tiled
from tests.support import define
from tests.transform import kernels
from tests.transform.support import PassTest, prepared

NEST = """
def kernel(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            s = np.float32(0)
            for k in {}:
                {}
            out[i, j] = s
"""


class Tiles(PassTest):
    def tiles(self, row, shape):
        """Checks the tiles, and returns the loads that pass through shared memory."""
        found = find_nest(row.loop, row.verdicts, row.memory)
        phase = tiled(found, shape, row.memory)
        self.check_launches(row, [row.builder.teams(phase.body, Team(phase.lanes), 2**15, phase.pieces)])
        return [stream.element.buffer for stream in found.shared]

    def test_a_product_whose_sizes_no_tile_divides(self):
        row = prepared(kernels.product, "mk kn -> mn", rows=1, m=5, k=3, n=6)
        self.assertEqual(self.tiles(row, (4, 4, 2)), ["a", "b"])

    def test_a_sliding_window(self):
        def kernel(a, weights, out):
            for j in range(len(out)):
                s = 0.0
                for k in range(len(weights)):
                    s += a[j + k] * weights[k]
                out[j] = s

        row = prepared(kernel, "n k -> m", rows=2, n=13, k=3, m=11)
        self.assertEqual(self.tiles(row, (1, 8, 2)), ["a", "weights"])

    def test_nests_that_cannot_be_tiled(self):
        def nest(steps, statement):
            row = prepared(define(NEST.format(steps, statement)), "mk kn -> mn")
            return find_nest(row.loop, row.verdicts, row.memory)

        whole, term = "range(len(b))", "s += a[i, k] * b[k, j]"
        self.assertIsNotNone(nest(whole, term))
        for reason, (steps, statement) in {
            "its length differs between cells": ("range(j)", term),
            "it may end early": (whole, f"{term}\n{' ' * 16}if s > 9: break"),
            "it gathers": (whole, "s += a[i, int(b[k, j])]"),
            "cells share no load": (whole, "s += k"),
        }.items():
            with self.subTest(reason):
                self.assertIsNone(nest(steps, statement))
