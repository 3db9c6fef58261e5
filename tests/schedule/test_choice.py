"""Which schedule a call gets, and which calls share a program."""

import dataclasses
import unittest

import numpy as np

from benchmarks import workloads
from gufunc.ir import walk
from gufunc.ir.nodes import Effect, Space
from gufunc.schedule.arrange import arrange
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.schedule.work import is_small
from tests.schedule.planning import CPU, H100, arranged, geometry, lowered
from tests.support import cpu_only, define

MATMUL = workloads.matmul, "mn np -> mp"


def spaces(arrangement):
    return {buffer.space for buffer in arrangement.program.buffers}


@cpu_only
class Choice(unittest.TestCase):
    def test_a_row_sum_follows_its_sizes_and_strides(self):
        for rows, n, transposed, on_gpu, on_cpu in [
            (10**6, 4, False, Schedule(Kind.STAGED), Kind.VECTORS),
            (10**6, 64, False, Schedule(Kind.LANES, 8), Kind.VECTORS),
            (10**5, 1001, False, Schedule(Kind.LANES, 32), Kind.VECTORS),
            (10**4, 20_000, False, Schedule(Kind.LANES, 256), Kind.VECTORS),
            (2, 10**7, False, Schedule(Kind.CHUNKS, 256), Kind.PIECES),
            (10**4, 1000, True, Schedule(Kind.ACROSS), Kind.TOGETHER),
        ]:
            with self.subTest(rows=rows, n=n):
                gpu, cpu = (arranged(workloads.row_sum, "n -> -", rows, None, m, transposed, n=n) for m in (H100, CPU))
                self.assertEqual((gpu.schedule, cpu.schedule.kind), (on_gpu, on_cpu))

    def test_a_loop_that_may_end_early_is_no_longer_than_its_row(self):
        def kernel(a, out):
            total = 0
            for x in a:
                if x < 0:
                    return
                assert x < 2
                total += x
            out[0] = total

        short, long = (arranged(kernel, "n -> -", 1000, "i1 i8", n=n).schedule.lanes for n in (2, 4096))
        self.assertEqual(short, 1)
        self.assertGreater(long, 1)

    def test_an_array_expression_needs_no_workspace_and_cannot_raise(self):
        def kernel(a, out):
            e = np.exp(a - a.max())
            out[:] = e / e.sum()

        found = arranged(kernel, "n -> n", n=5000)
        self.assertTrue(found.schedule.holds)
        self.assertNotIn(Space.WORKSPACE, spaces(found))
        (launch,) = found.program.launches
        self.assertFalse(any(isinstance(statement, Effect) for statement in walk.statements(launch.body)))

    def test_scratch_follows_the_threads_in_flight_and_not_the_rows(self):
        kernel = workloads.tridiagonal_solve
        many, more = (arranged(kernel, "n n n n -> n", rows, n=100) for rows in (10**6, 10**7))
        self.assertIn(Space.WORKSPACE, spaces(many))
        self.assertEqual(many.values["slot.count"], more.values["slot.count"])

    def test_tiles_follow_the_sizes_and_the_keyword(self):
        self.assertEqual(arranged(*MATMUL, rows=1, m=2048, n=2048, p=2048).schedule.tile, (64, 64, 4))
        self.assertEqual(arranged(*MATMUL, m=4, n=4, p=4).schedule.kind, Kind.STAGED)
        self.assertEqual(arranged(*MATMUL, options={"tile": 8}).schedule.tile[:2], (8, 8))
        with self.assertRaisesRegex(ValueError, "one of 4, 8, 16, 32, not 5"):
            arranged(*MATMUL, options={"tile": 5})

    def test_shared_memory_stays_within_the_devices_limit(self):
        small = dataclasses.replace(H100, shared_bytes=8192)
        for kernel, layout in MATMUL, (workloads.tridiagonal_solve, "n n n n -> n"), (workloads.ewma, "n - -> n"):
            buffers = arranged(kernel, layout, machine=small).program.buffers
            shared = [
                buffer.shape[0].value * buffer.dtype.itemsize for buffer in buffers if buffer.space == Space.SHARED
            ]
            self.assertLessEqual(sum(shared), small.shared_bytes)

    def test_a_schedule_that_does_not_apply_is_refused(self):
        with self.assertRaisesRegex(ValueError, "does not apply to this call: no loop is parallel"):
            arranged(
                workloads.tridiagonal_solve,
                "n n n n -> n",
                options={"schedule": Schedule(Kind.LANES, 32), "strict": True},
            )

    def test_a_thousand_shapes_share_a_few_programs(self):
        kernel, cores = lowered(workloads.row_sum, "n -> -")
        shapes = [(rows, n) for rows in range(3000, 3010) for n in range(1000, 3500, 25)]
        programs = {arrange(kernel, geometry(cores, rows, {"n": n}), H100).program for rows, n in shapes}
        self.assertLessEqual(len(programs), 4)

    def test_small_calls_share_a_few_general_programs(self):
        kernel, cores = lowered(workloads.softmax, "n -> n")
        shapes = [(rows, n) for rows in (1, 7, 256) for n in (2, 3, 4, 8, 16, 33, 100, 512, 777, 2048, 4096)]
        for machine in CPU, H100:
            programs = {arrange(kernel, geometry(cores, rows, {"n": n}), machine).program for rows, n in shapes}
            self.assertLessEqual(len(programs), 5)

    def test_a_large_call_or_a_named_schedule_has_its_sizes_compiled_in(self):
        def is_general(rows, **options):
            program = arranged(workloads.row_sum, "n -> -", rows, machine=CPU, options=options, n=3).program
            return any(var.name == "n.size" for var in program.parameters)

        self.assertTrue(is_general(1000))
        self.assertFalse(is_general(100_000))
        self.assertFalse(is_general(1000, schedule=Schedule(Kind.SERIAL)))

    def test_nested_loops_make_a_call_on_few_elements_large(self):
        kernel, cores = lowered(*MATMUL)
        small, large = (geometry(cores, 1, dict.fromkeys("mnp", n)) for n in (64, 256))
        self.assertTrue(is_small(kernel, small, cuda=False))
        self.assertFalse(is_small(kernel, large, cuda=False))

    def test_many_short_loops_stay_in_one_launch(self):
        loop = "    s = 0.0\n    for x in a:\n        s += x * out[0]\n    out[0] = s\n"
        found = arranged(define("def kernel(a, out):\n" + 20 * loop), "n -> -", rows=8)
        self.assertEqual(len(found.program.launches), 1)
