"""Short loops, written out."""

from dataclasses import replace

from gufunc.ir import walk
from gufunc.ir.ops import const
from gufunc.transform.short_loops import unroll_nests
from tests.transform.support import PassTest, prepared


def triangle(a, out):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            out[i] = out[i] * 0.5 + a[k]


class ShortLoops(PassTest):
    def test_a_triangle_becomes_a_guarded_square(self):
        row = prepared(triangle, "n -> n", in_order=True, n=7)
        body = unroll_nests(row.body, 10_000, row.memory)
        self.check(row, body)
        bounds = [(loop.start.value, loop.stop.value, loop.unroll) for loop in walk.loops(body)]
        self.assertEqual(bounds, [(0, 8, True), (1, 8, True)])

    def test_a_longer_step_counts_trips(self):
        def every_third(a, out):
            for k in range(len(a)):
                for i in range(k + 1, len(a), 3):
                    out[i] = out[i] * 0.5 + a[k]

        row = prepared(triangle, "n -> n", in_order=True, n=7)
        stepped = replace(row.loop, body=(replace(row.loop.body[-1], step=const(3)),))
        self.check(prepared(every_third, "n -> n", n=7), unroll_nests((stepped,), 10_000, row.memory))

    def test_long_loops_and_large_nests_stay(self):
        for length, most_nodes in (100, 10**6), (7, 20):
            row = prepared(triangle, "n -> n", in_order=True, n=length)
            self.assertEqual(unroll_nests(row.body, most_nodes, row.memory), row.body)
