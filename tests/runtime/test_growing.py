"""Temporaries whose sizes come from the data: a guess, and a second run that does not show."""

import contextlib
import io
import unittest

import numpy as np
from numpy.testing import assert_array_equal

import gufunc
from gufunc.ir import walk
from gufunc.ir.interpret import interpret_body
from gufunc.ir.rooms import OutOfRoom, room_count
from gufunc.runtime.resumable import written_before_failing
from tests.differential.data import to_host
from tests.schedule.planning import lowered
from tests.support import TARGET, build, cpu_only, cuda_only


def placed(array):
    if TARGET == "cuda":
        import cupy

        return cupy.asarray(array)
    return array.copy()


def ramp(counts, out):
    """Writes in place, before and after it allocates."""
    counts[1] += 1
    out[0] += 1
    steps = np.empty(counts[0], np.int64)
    for i in range(len(steps)):
        steps[i] = i
    counts[2] -= 1
    if counts[2] == 0:
        raise ValueError(counts[0])
    out[0] += steps[::-1].sum()


def collatz(start):
    path = np.array([start[0]])
    while path[-1] != 1:
        path = np.append(path, path[-1] // 2 if path[-1] % 2 == 0 else 3 * path[-1] + 1)
    return len(path)


def table(a, width):
    side = int(a.sum())
    cells = np.zeros((side, width))
    cells[side - 1, width - 1] = side
    return cells.sum()


def noisy(counts, out):
    print("before", counts[0])
    counts[1] += 1
    steps = np.ones(counts[0])
    steps[0] = 2
    print("after", counts[1])
    out[0] = steps.sum()


class Growing(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.ramp = build(ramp, "void(i8[:], i8[:])", "(n)->()", writable_args=(0,))

    def call(self, lengths, lives=9):
        counts = np.stack(np.broadcast_arrays(lengths, 0, lives), axis=-1)
        counts, out = placed(counts), placed(np.full(np.shape(lengths), 100))
        self.ramp(counts, out=out)
        return to_host(counts), to_host(out)

    def test_rows_that_run_again_write_in_place_once(self):
        lengths = np.array([[3, 64, 65], [0, 1000, 1]])
        counts, out = self.call(lengths)
        assert_array_equal(out, 101 + lengths * (lengths - 1) // 2)
        assert_array_equal(counts, np.stack(np.broadcast_arrays(lengths, 1, 8), axis=-1))

    def test_the_error_of_the_lowest_row_wins(self):
        for lengths, lives, culprit in ([900, 5], [9, 1], 5), ([900, 5], [1, 1], 900), ([900, 2**50], [1, 9], 900):
            with self.subTest(lengths=lengths, lives=lives), self.assertRaises(ValueError) as caught:
                self.call(np.array(lengths), np.array(lives))
            self.assertEqual(caught.exception.args, (culprit,))

    def test_too_large_an_array_is_a_memory_error_that_names_the_line(self):
        for length in (2**37, 2**61) if TARGET == "cuda" else (2**61,):  # a host may promise memory that it lacks
            with self.assertRaises(MemoryError) as caught:
                self.call(np.array([5, length]))
            self.assertIs(type(caught.exception), MemoryError)
            self.assertRegex(str(caught.exception), rf"length {length}\n.*line \d+\n +steps = np.empty\(counts")
        assert_array_equal(self.call(np.array([4, 4]))[1], [107, 107])

    def test_explain_runs_nothing(self):
        self.assertIn("sizes come from the data", self.ramp.explain(placed(np.ones((2, 3), int)), source=False))

    def test_an_array_that_a_while_loop_extends(self):
        assert_array_equal(build(collatz, None, "(n)->()")(np.array([[1], [27], [6]])), [1, 112, 9])

    @cpu_only
    def test_a_matrix_with_one_side_from_an_argument_and_inside_a_fused_function(self):
        f, a = build(table, None, "(n),()->()"), np.array([[1.0, 2], [20, 30]])
        assert_array_equal(gufunc.fuse(lambda x: f(x, 3) + 1)(a), [4, 51])

    @cpu_only
    def test_lines_are_printed_once_and_in_order(self):
        counts, printed = np.array([[100, 0], [2, 5]]), io.StringIO()
        with contextlib.redirect_stdout(printed):
            assert_array_equal(build(noisy, "void(i8[:], f8[:])", "(n)->()", writable_args=(0,))(counts), [101, 3])
        self.assertEqual(printed.getvalue(), "before 100\nafter 1\nbefore 2\nafter 6\n")
        assert_array_equal(counts[:, 1], [1, 6])

    @cuda_only
    def test_a_graph_cannot_capture_it(self):
        import cupy

        counts, out, stream = placed(np.full((2, 3), 5)), placed(np.zeros(2, int)), cupy.cuda.Stream(non_blocking=True)
        with stream:
            stream.begin_capture()
            try:
                self.assertRaisesRegex(RuntimeError, "ramp sizes an array by its data", self.ramp, counts, out=out)
            finally:
                stream.end_capture()


@cpu_only
class Lowering(unittest.TestCase):
    def test_only_sizes_with_no_bound_get_a_room_and_equal_ones_share_it(self):
        def kernel(a, out):
            count = int(a[0])
            first, second, bounded = np.empty(count), np.empty(count), a[a > 0].copy()
            first[:], second[:], bounded[:] = 1, 2, 3
            out[0] = first.sum() + second.sum() + bounded.sum()

        ir, _ = lowered(kernel, "n -> -")
        self.assertEqual(room_count(ir), 1)
        self.assertEqual(written_before_failing(ir.body) & {"a", "out"}, set())
        for room, fits in (5, True), (4, False):
            arrays = {"a": np.array([5, -1], "f4"), "out": np.zeros((), "f4")}
            error = interpret_body(ir.body, ir.buffers, arrays, {"room.0.size": room}).error
            self.assertEqual((isinstance(error, OutOfRoom), arrays["out"]), (not fits, 18 * fits))

    def test_a_store_later_in_a_loop_precedes_the_next_allocation(self):
        def kernel(a, early, late):
            for i in range(len(a)):
                t = np.zeros(int(a[i]))
                t[0] = 1
                early[i] = t.sum()
            late[0] = 1

        ir, _ = lowered(kernel, "n -> n -")
        self.assertLessEqual({"early", "late"}, walk.written(ir.body))
        self.assertEqual(written_before_failing(ir.body) & {"early", "late"}, {"early"})
