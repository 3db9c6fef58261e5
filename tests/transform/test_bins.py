"""Group-bys: which use atomics, where their bins lie, and that every schedule gives the serial result."""

from unittest import mock

import numpy as np

from gufunc.ir import walk
from gufunc.ir.nodes import Atomic, Space
from gufunc.ir.ops import const
from gufunc.ir.passes import Dialect
from gufunc.ir.verify import Malformed, verify
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform import bins
from tests.schedule.planning import arranged
from tests.transform.support import PassTest, lowered, marked, prepared

TEAM, CHUNKED = Schedule(Kind.LANES, 8), Schedule(Kind.CHUNKS, 8)


def count(label, out):
    for i in range(len(label)):
        out[label[i]] += 1


def total(x, label, out):
    for i in range(len(x)):
        out[label[i]] += x[i]


def every_operation(x, label, less, low, high, both, either, odd):
    for i in range(len(x)):
        k = label[i]
        less[k] -= x[i]
        low[k] = min(low[k], x[i])
        if k != 3 and x[i] >= high[k]:
            high[k] = x[i]
        both[k] &= x[i]
        either[k] |= x[i]
        odd[k] ^= x[i]


def pairs(calls, out):
    for sample in range(calls.shape[0]):
        for copy in range(calls.shape[1]):
            if calls[sample, copy] > 0:
                out[calls[sample, copy]] += 1


def each_line(label, out):
    for line in range(label.shape[0]):
        for i in range(label.shape[1]):
            out[line, label[line, i]] += 1


def atomics(program):
    """The operation, the space and the dtype of each."""
    spaces = {buffer.name: buffer.space for buffer in program.buffers}
    found = (s for launch in program.launches for s in walk.statements(launch.body) if isinstance(s, Atomic))
    return {(s.operation, spaces[s.buffer], s.value.dtype.name) for s in found}


def shared_cells(program):
    return sum(buffer.shape[0].value for buffer in program.buffers if buffer.space is Space.SHARED)


def with_any_bits(row, labels_at):
    """Operands that span their dtypes, but for the labels."""
    rng, operands = np.random.default_rng(0), row.operands()
    return [
        array
        if k == labels_at
        else rng.integers(256, size=array.nbytes, dtype="u1").view(array.dtype).reshape(array.shape)
        for k, array in enumerate(operands)
    ]


class Recognition(PassTest):
    def verdict(self, kernel, layout="n n -> m", dtypes="i4 i4 i4", **sizes):
        row = prepared(kernel, layout, dtypes, **sizes)
        return row.verdicts[row.loop.counter]

    def test_an_atomic_keeps_the_guards_and_loses_the_comparison(self):
        def kernel(x, label, out):
            for i in range(len(x)):
                if label[i] >= 0 and x[i] > out[label[i]]:
                    out[label[i]] = x[i]

        expected = """
            if i64(label[k]) >= 0:
                atomic max(out.k.bin[wrap(i64(label[k]), m.size)], x[k])
            """
        self.assert_text(marked(kernel, "n n -> m", "i4 i4 i4").loop.body, expected)

    def test_floats_and_products_use_no_atomics(self):
        def product(x, label, out):
            for i in range(len(x)):
                out[label[i]] *= x[i]

        def halves(x, label, out):
            for i in range(len(x)):
                out[label[i]] += 0.5

        for kernel, dtypes in (halves, "f4 i4 f4"), (total, "f4 i4 f4"), (total, "i4 i4 f8"), (product, "i4 i4 i4"):
            found = arranged(kernel, "n n -> m", dtypes=dtypes, m=12)
            self.assertEqual((found.schedule.kind, atomics(found.program)), (Kind.LANES, set()))

    def test_lookalikes_stay_serial(self):
        def ranked(x, label, out):
            for i in range(len(x)):
                out[label[i]] += 1
                x[i] = out[label[i]]

        def capped(x, label, out):
            for i in range(len(x)):
                if out[label[i]] < 5:
                    out[label[i]] += x[i]

        def mixed(x, label, out):
            for i in range(len(x)):
                out[label[i]] += 1
                out[x[i]] ^= 1

        def opposed(x, label, out):
            for i in range(len(x)):
                out[label[i]] = max(out[label[i]], x[i])
                out[x[i]] = min(out[x[i]], label[i])

        def chained(x, label, out):
            for i in range(len(x)):
                out[label[i]] += out[x[i]]

        def overwritten(x, label, out):
            for i in range(len(x)):
                out[label[i]] = 1
                out[x[i]] += 2

        for kernel in ranked, capped, mixed, opposed, chained, overwritten:
            with self.subTest(kernel.__name__):
                self.assertEqual(self.verdict(kernel).kind, "serial")
        self.assertEqual(self.verdict(total, dtypes="f4 i4 i4").kind, "serial")  # each step truncates

    def test_a_sum_of_64_bits_is_kept_in_32_only_where_it_cannot_overflow(self):
        def word(*args, **sizes):
            return self.verdict(*args, **sizes).folds[0].bins.word.name

        self.assertEqual(word(count, "n -> m", "i4 i8", n=10**8), "int32")
        self.assertEqual(word(count, "n -> m", "i4 i8", n=2**31), "int64")
        self.assertEqual(word(pairs, "sp -> m", "i4 i8", s=10**5, p=10**5), "int64")
        self.assertEqual(word(total, "n n -> m", "i2 i4 i8", n=1000), "int32")
        self.assertEqual(word(total, "n n -> m", "i2 i4 i8", n=70_000), "int64")
        self.assertEqual(word(total, "n n -> m", "i4 i4 i8", n=5), "int64")

    def test_the_verifier_refuses_atomics_that_the_hardware_lacks(self):
        for operation, dtype in ("add", "f4"), ("mul", "i4"), ("add", "i2"):
            with self.assertRaisesRegex(Malformed, "atomic"):
                verify((Atomic("a", (const(0),), const(1, np.dtype(dtype)), operation),), Dialect.CUDA)


class Results(PassTest):
    def check_both(self, row, operands=None):
        return [self.check_schedule(row, schedule, operands) for schedule in (TEAM, CHUNKED)]

    def test_every_operation_at_each_width_and_sign(self):
        for dtype, schedule in ("i1", CHUNKED), ("u2", TEAM), ("i4", TEAM), ("u4", CHUNKED), ("i8", TEAM):
            with self.subTest(dtype):
                row = lowered(
                    every_operation, "n n -> m m m m m m", f"{dtype} i4" + f" {dtype}" * 6, rows=1, n=45, m=12
                )
                program = self.check_schedule(row, schedule, with_any_bits(row, 1))
                self.assertEqual(len({found for found in atomics(program) if found[1] is Space.SHARED}), 6)

    def test_negative_sums_of_64_bits_in_words_of_32(self):
        row = lowered(total, "n n -> m", "i2 i4 i8", rows=3, n=70, m=12)
        for program in self.check_both(row, with_any_bits(row, 1)):
            self.assertEqual(atomics(program), {("add", Space.SHARED, "int32"), ("add", Space.OPERAND, "int64")})

    def test_flags(self):
        def kernel(label, seen, unseen, mark):
            for k in label:
                seen[k] = True
                unseen[k] = False
                mark[k] = 3

        row = lowered(kernel, "n -> m m m", "i4 b1 b1 i4", rows=2, n=7, m=12)
        label, _, _, mark = row.operands()
        for program in self.check_both(row, [label, np.zeros((2, 12), bool), np.ones((2, 12), bool), mark]):
            self.assertEqual({found[0] for found in atomics(program)}, {"max", "min"})

    def test_several_elements_of_one_array_and_a_total_that_is_read_afterwards(self):
        def kernel(label, out, first):
            for k in label:
                if k > 9:
                    out[-1] += 1
                else:
                    out[k] += 2
                    out[k + 1] -= 1
            first[0] = out[1]

        for dtypes in "i4 i4 i4", "i4 f8 f8":
            row = lowered(kernel, "n -> m -", dtypes, rows=2, n=70, m=12)
            self.check_both(row, [np.nan_to_num(array).round() for array in row.operands()])

    def test_two_dimensions_beside_float_bins(self):
        def kernel(p, q, counts, sums):
            for i in range(len(p)):
                counts[p[i], q[i] % 5] += 1
                sums[p[i]] += 0.5

        self.check_both(lowered(kernel, "n n -> mk m", "i4 i4 i8 f8", rows=2, n=70, m=12, k=5))

    def test_a_nest_becomes_one_loop_with_wide_loads(self):
        self.check_both(lowered(pairs, "sp -> m", "i1 i4", rows=2, s=36, p=2, m=12))
        self.check_both(lowered(pairs, "sp -> m", "i1 i4", rows=1, s=9, p=7, m=12))
        (launch,) = arranged(pairs, "sp -> m", 4096, "i1 i4", p=2, m=4).program.launches
        self.assertIn(("calls", 4), {(s.source, s.width) for s in walk.statements(launch.body) if hasattr(s, "width")})

    def test_each_line_of_a_matrix_has_only_its_own_bins(self):
        for dtypes in "i4 i4", "i4 f8":
            row = prepared(each_line, "ln -> lm", dtypes, l=5, m=16)
            self.assertEqual([fold.bins.count for v in row.verdicts.values() for fold in v.folds], [const(16)])
            for schedule in TEAM, Schedule(Kind.BANDS, 8):
                self.check_schedule(lowered(each_line, "ln -> lm", dtypes, rows=1, l=5, n=40, m=16), schedule)

    def test_bins_past_the_room_are_updated_in_their_storage(self):
        for room, in_shared_memory in (5, True), (2, False):
            with mock.patch.multiple(bins, _ATOMIC_BYTES=4 * room, _SMALL_BYTES=0):
                program, _ = self.check_both(lowered(count, "n -> m", "i4 i4", rows=2, n=70, m=12))
            self.assertEqual(shared_cells(program) > 0, in_shared_memory)

    def test_lanes_across_rows_update_the_storage(self):
        program = self.check_schedule(lowered(count, "n -> m", "i4 i8", rows=3, m=12), Schedule(Kind.ACROSS))
        self.assertEqual(atomics(program), {("add", Space.OPERAND, "int64")})


class Choice(PassTest):
    def test_thousands_of_bins_get_a_block_and_one_merge(self):
        for dtype in "i4", "i8":
            for m, lanes, cells in (4096, 256, 4096), (10_000, 256, 10_240), (10**6, 32, 0):
                with self.subTest(dtype=dtype, m=m):
                    wide, long = (
                        arranged(count, "n -> m", rows, f"i4 {dtype}", n=n, m=m)
                        for rows, n in [(5000, 8000), (1, 10**7)]
                    )
                    self.assertEqual((wide.schedule, long.schedule.kind), (Schedule(Kind.LANES, lanes), Kind.CHUNKS))
                    self.assertEqual((shared_cells(wide.program), len(long.program.launches)), (cells, 1))

    def test_few_bins_have_a_copy_for_each_lane_of_a_warp(self):
        found = arranged(count, "n -> m", 1, "i4 i4", n=10**7, m=4)
        self.assertEqual(shared_cells(found.program), 4 * 32)

    def test_narrow_bins_past_shared_memory_are_spread_within_the_limit_on_scratch(self):
        found = arranged(count, "n -> m", 10**5, "i4 u2", n=10**5, m=10**5)
        self.assertEqual(atomics(found.program), {("add", Space.WORKSPACE, "uint32")})
        self.assertLessEqual(found.values["slot.count"] * 4 * 10**5, 2**28)

    def test_bands_do_not_merge_private_bins_into_each_others_lines(self):
        def kernel(x, label, out):
            for line in range(x.shape[0]):
                for i in range(x.shape[1]):
                    out[line, label[i]] += x[line, i]

        bands = {"dtypes": "f4 i4 f4", "options": {"schedule": Schedule(Kind.BANDS, 8)}, "l": 7, "k": 7, "m": 12}
        arranged(kernel, "ln n -> lm", **bands)
        with self.assertRaisesRegex(ValueError, "does not apply"):  # the bins cannot be proved to be one line's
            arranged(kernel, "ln n -> km", **bands)
