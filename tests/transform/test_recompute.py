"""Temporaries that are computed again, and those that must or should be stored."""

import numpy as np

from gufunc.ir import walk
from gufunc.ir.nodes import Space
from gufunc.schedule.schedule import SERIAL, Kind, Schedule
from gufunc.transform.recompute import recompute
from tests.differential.data import finite
from tests.schedule.planning import CPU, arranged
from tests.transform.support import PassTest, lowered, prepared


def softmax(a, out):
    e = np.exp(a - a.max())
    out[:] = e / e.sum()


def mirrored(a, out):
    t = np.empty(len(a), np.float32)
    for i in range(len(a)):
        half = a[i] / 3
        t[i] = half * half + i
    for j in range(len(a)):
        out[j] = t[len(a) - 1 - j]


def stores_temporary(arrangement):
    return any(b.space is Space.WORKSPACE and b.name == "scratch" for b in arrangement.program.buffers)


class Recompute(PassTest):
    def apply(self, kernel, layout="n -> n"):
        row = prepared(kernel, layout)
        spread = [counter for counter, verdict in row.verdicts.items() if verdict.parallel]
        self.assertTrue(any(row.buffers[name].space is Space.SCRATCH for name in walk.written(row.body)))
        return row, recompute(row.body, row.body, spread, row.memory)

    def refuses(self, *kernels):
        for kernel in kernels:
            with self.subTest(kernel.__name__):
                row, body = self.apply(kernel)
                self.assertEqual(body, row.body)

    def test_the_formula_takes_the_readers_index_and_keeps_the_stores_rounding(self):
        row, body = self.apply(mirrored)
        self.check(row, body)
        self.assertEqual((walk.written(body), len(list(walk.loops(body)))), ({"out"}, 1))

    def test_a_matrix_behind_a_guard_and_a_temporary_made_from_another(self):
        def kernel(a, out):
            if a[0, 0] < 2:
                e = np.exp(a - a.max())
                f = np.sqrt(e / e.sum())
                out[:] = f - f.min()

        row, body = self.apply(kernel, "mn -> mn")
        self.check(row, body)
        self.assertLess(len(walk.written(body)), len(walk.written(row.body)))

    def test_what_the_formula_reads_must_not_change(self):
        def array(a, out):
            t = np.exp(out)
            out[:] = t[::-1] / t.sum()

        def variable(a, out):
            t, shift = np.empty(len(a), np.float32), a[0]
            for i in range(len(a)):
                t[i] = a[i] - shift
            for i in range(len(a)):
                shift += t[len(a) - 1 - i]
                out[i] = shift
            out[0] = shift

        def running(a, out):
            t, total = np.empty(len(a), np.float32), np.float32(0)
            for i in range(len(a)):
                total += a[i]
                t[i] = total
            out[:] = t[::-1]

        self.refuses(array, running)
        row, _ = self.apply(variable)  # the front end gives the second loop a variable of its own
        first, second = (var for var in walk.in_order(walk.assigned(row.body)) if var.name.startswith("shift"))
        body = walk.rename(row.body, {second: first})
        self.assertEqual(recompute(body, body, row.verdicts, row.memory), body)

    def test_one_store_must_fill_the_whole_temporary(self):
        def patched(a, out):
            t = np.exp(a)
            t[0] = 0
            out[:] = t[::-1]

        def partly(a, out):
            t = np.empty(len(a), np.float32)
            for i in range(1, len(a)):
                t[i] = a[i - 1]
            out[:] = t[::-1]

        def in_one_arm(a, out):
            t = np.empty(len(a), np.float32)
            if a[0] > 0:
                for i in range(len(a)):
                    t[i] = a[i]
            out[:] = t[::-1]

        self.refuses(patched, partly, in_one_arm)

    def test_it_must_pay(self):
        def all_pairs(a, out):
            t = np.exp(a)
            for i in range(len(a)):
                out[i] = (t * a[i]).max()

        def many_inputs(a, out):
            t = np.empty(len(a), np.float32)
            for i in range(len(a)):
                t[i] = a[i] + a[i // 2] + a[len(a) - 1 - i]
            out[:] = t / t.sum()

        def costly(a, out):
            t = np.exp(np.sin(np.log(np.cos(np.tanh(a)))))
            out[:] = t / t.sum()

        def serial_reader(a, out):
            t, state = np.empty(len(a), np.float32), 0.0
            for i in range(len(a)):
                t[i] = np.exp(a[i])
            for i in range(len(a)):
                state = np.sin(state + t[len(a) - 1 - i])
            out[0] = state

        self.refuses(all_pairs, many_inputs, costly, serial_reader)

    def test_in_chunks_and_in_a_team(self):
        for schedule in Schedule(Kind.CHUNKS, 8), Schedule(Kind.LANES, 8):
            row = lowered(mirrored, "n -> n", rows=2, n=70)
            program = self.check_schedule(row, schedule, [finite(2, 70), finite(2, 70)])
            self.assertNotIn(Space.WORKSPACE, {buffer.space for buffer in program.buffers})

    def test_only_a_temporary_that_would_lie_in_device_memory(self):
        def exponentials(arrangement):
            values = (value for launch in arrangement.program.launches for value in walk.expressions(launch.body))
            return sum(getattr(value, "name", "") == "exp" for value in values)

        for rows, n in (3, 1_000_003), (5000, 50_000):
            self.assertFalse(stores_temporary(arranged(softmax, "n -> n", rows, n=n)))
        self.assertEqual(exponentials(arranged(softmax, "n -> n", n=1000)), 1)  # it is held in registers
        self.assertTrue(stores_temporary(arranged(softmax, "n -> n", 3, machine=CPU, n=1_000_003)))
        self.assertTrue(stores_temporary(arranged(softmax, "n -> n", 3, options={"schedule": SERIAL}, n=1_000_003)))
