"""`out=`, writes to inputs, and operands that share memory."""

import numpy as np

from gufunc.buffers.operand import describe
from gufunc.calls.overlap import overlaps_itself
from tests.calls.kernels import VV, VVV, Case, data, ends, fetched, flip, matmul, placed, row_sum, take
from tests.support import build, cpu_only


def add_large(row, out):
    for i in range(row.shape[0]):
        if row[i] > 4:
            out[i] += row[i]


def mark_large(row, out):
    for i in range(row.shape[0]):
        if row[i] > 4:
            out[i] = 0


def swap_rows(a, b):
    for i in range(a.shape[0]):
        a[i], b[i] = b[i], a[i]


add = build(add_large, [VV, "(f4[:], f4[:])"], "(n)->(n)")
swap = build(swap_rows, VV, "(n),(n)")


class Out(Case):
    def test_out_is_filled_and_returned_however_it_is_given(self):
        x = data(4, 3)
        for call in (lambda out: row_sum(x, out), lambda out: row_sum(x, out=out), lambda out: row_sum(x, out=(out,))):
            for out in (np.zeros(4), placed(np.zeros(4))):
                self.assertIs(call(out), out)
                self.same(fetched(out), x.sum(-1))

    def test_some_outputs_given_and_some_allocated(self):
        x, last = data(4, 3), np.zeros(4)
        first, same = ends(x, out=(None, last))
        self.assertIs(same, last)
        self.same(np.stack([first, last], -1), x[:, [0, -1]])

    def test_strided_out_leaves_its_neighbours_alone(self):
        for whole in (np.full((4, 3), -1.0), placed(np.full((4, 3), -1.0))):
            ends(data(4, 3), whole[:, 0], whole[:, 2])
            self.same(fetched(whole), np.where([True, False, True], data(4, 3), -1))

    def test_fresh_output_starts_at_zero(self):
        x = data(4, 3)
        for _ in range(3):
            stale = [placed(np.full(x.shape, 1e6)) for _ in range(8)]
            del stale
            self.same(add(x), np.where(x > 4, x, 0))

    def test_kernel_sees_what_is_in_out(self):
        x = data(4, 3)
        for dtype in ("f8", "f4"):
            for out in (np.full((4, 3), 100, dtype), placed(np.full((4, 3), 100, dtype))):
                self.same(fetched(add(x, out)), np.where(x > 4, x + 100, 100).astype(dtype))

    def test_out_of_a_wider_type_keeps_the_bits_of_untouched_elements(self):
        x = data(4, 3, dtype="f4")
        for out in (np.full((4, 3), 0.1), placed(np.full((4, 3), 0.1))):
            self.same(fetched(add(x, out)), np.where(x > 4, (np.float32(0.1) + x).astype("f8"), 0.1))

    def test_store_counts_even_if_it_equals_the_rounded_old_value(self):
        mark, x = build(mark_large, "(f8[:], i4[:])", "(n)->(n)"), data(4, 3)
        for out in (np.full((4, 3), 0.5), placed(np.full((4, 3), 0.5))):
            self.same(fetched(mark(x, out)), np.where(x > 4, 0, 0.5))

    def test_read_only_out_is_refused_after_a_writable_one_ran(self):
        out = np.zeros(4)
        row_sum(data(4, 3), out)
        out.flags.writeable = False
        with self.assertRaisesRegex(ValueError, "output 0 is read-only"):
            row_sum(data(4, 3), out)


class Overlap(Case):
    def test_out_that_is_the_input(self):
        a, b = placed(data(2, 3, 3)), placed(data(2, 3, 3, seed=1))
        matmul(a, b, out=a)
        self.same(fetched(a), data(2, 3, 3) @ data(2, 3, 3, seed=1))

    def test_overlap_is_found_after_a_call_of_the_same_shapes_without_it(self):
        for whole in (data(10, 4), placed(data(10, 4))):
            flip(whole[:4], whole[6:])
            flip(whole[:4], whole[2:6])
            self.same(fetched(whole[2:6]), data(10, 4)[:4, ::-1])

    def test_outputs_that_overlap_are_refused_before_any_write(self):
        whole = placed(np.zeros(6))
        with self.assertRaisesRegex(ValueError, "output 0 and output 1 overlap"):
            ends(placed(data(4, 3)), whole[:4], whole[2:])
        self.same(fetched(whole), np.zeros(6))

    def test_output_that_overlaps_itself_is_refused(self):
        for strides in ((0, 8), (8, 8), (16, 8)):
            out = np.lib.stride_tricks.as_strided(np.zeros(12), (4, 3), strides)
            with self.assertRaisesRegex(ValueError, "overlaps itself"):
                flip(data(4, 3), out)

    @cpu_only
    def test_overlap_within_an_array_is_exact(self):
        random = np.random.default_rng(0)
        for _ in range(300):
            shape, steps = random.integers(1, 5, 3), random.integers(-9, 10, 3)
            places = np.indices(shape).reshape(3, -1).T @ steps
            view = np.lib.stride_tricks.as_strided(np.zeros(200)[100:], shape, 8 * steps)
            self.assertEqual(overlaps_itself(describe(view)), len(set(places)) < places.size, (shape, steps))


class WrittenInputs(Case):
    def test_write_reaches_the_callers_array(self):
        for whole in (data(4, 6), placed(data(4, 6)), data(4, 6, dtype=">f8")):
            self.same(fetched(take(whole[:, 1::2])), data(4, 6)[:, 1])
            self.assertEqual(fetched(whole).tolist(), (data(4, 6) * (np.arange(6) != 1)).tolist())

    def test_layout_without_outputs(self):
        a, b = data(4, 3), placed(data(4, 3, seed=1))
        self.assertEqual(swap(a, b), ())
        self.same(np.stack([fetched(b), a]), np.stack([data(4, 3), data(4, 3, seed=1)]))

    def test_write_that_would_be_lost_or_raced_is_refused(self):
        x, frozen = data(4, 3), data(4, 3)
        frozen.flags.writeable = False
        for error, reason, call in [
            (TypeError, "would need a cast from float32", lambda: take(x.astype("f4"))),
            (ValueError, "writes to argument 0, which is read-only", lambda: take(frozen)),
            (ValueError, "read-only", lambda: swap([1.0, 2.0, 3.0], x[0])),
            (ValueError, "writes to argument 1, which is broadcast", lambda: swap(x, data(3))),
            (ValueError, "argument 0 and argument 1 overlap", lambda: swap(x, x)),
            (ValueError, "argument 0 and output 0 overlap", lambda: take(x, x[:, 1])),
        ]:
            with self.subTest(reason), self.assertRaisesRegex(error, reason):
                call()
        self.same(x, data(4, 3))

    def test_written_input_passed_again_as_one_that_is_read(self):
        def shift(source, target, out):
            target[0] = source[1]
            out[0] = source[0]

        x = placed(data(4, 3))
        with self.assertRaisesRegex(ValueError, "overlap, and the kernel writes to one of them"):
            build(shift, VVV, "(n),(n)->()")(x, x)
