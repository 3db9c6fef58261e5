"""The indices beside an extreme become one offset."""

from dataclasses import replace

import numpy as np

from gufunc.ir.nodes import INDEX, For, Var
from gufunc.ir.ops import const
from gufunc.transform.jam import Jam
from gufunc.transform.narrow import narrow_counts, narrow_indices
from gufunc.transform.vectorise import vectorise
from tests.transform import kernels
from tests.transform.support import PassTest, marked, plain


def narrowed(row):
    jam = Jam(For(Var("lane", INDEX), const(0), const(4), ()), 4, (), row.memory)
    state = [var for fold in row.loop.folds for var in fold.state]
    return narrow_indices(replace(row.loop, folds=None), state, Var("first", INDEX), jam)


class Narrow(PassTest):
    def test_an_index_and_a_position_share_an_offset(self):
        row = marked(kernels.argmax, "n -> -", "f4 i8", n=21)
        result = narrowed(row)
        self.assertEqual([offset.dtype for offset in result.variables], [np.int32])
        expected = """
            if a[k] > best:
                best = a[k]
                offset' = i32(first)
            if offset'[lane] != i32(-1):
                k = i64(offset'[lane]) + lane
                best.k.position'[lane] = k
                where'[lane] = k
        """
        self.assert_text(result.body + result.recovery, expected)
        self.check(row, vectorise(row.body, row.chosen, {}, row.memory))

    def test_a_row_of_any_length_keeps_64_bits(self):
        (offset,) = narrowed(marked(kernels.argmax, "n -> -", "f4 i8", n=10**10)).variables
        self.assertEqual(offset.dtype, INDEX)

    def test_a_loaded_label_is_not_narrowed(self):
        def kernel(a, label, out):
            best = np.float32(-9)
            for i in range(len(a)):
                if a[i] > best:
                    best, out[0] = a[i], label[i]

        row = marked(kernel, "n n -> -", "f4 i8 i8", n=21)
        self.assertIn("out.value = label[k]", plain(narrowed(row).body))
        self.check(row, vectorise(row.body, row.chosen, {}, row.memory))

    def test_a_count_is_kept_in_32_bits_unless_a_lane_could_overflow_them(self):
        def kernel(a, out):
            balance = large = 0
            for x in a:
                if x > 0:
                    balance += 1
                    large += 2**30
                else:
                    balance -= 2
            out[0] = balance + large

        for length, expected in (21, ["balance"]), (10**10, []):
            row = marked(kernel, "n -> -", "f4 i8", n=length)
            jam = Jam(For(Var("lane", INDEX), const(0), const(4), ()), 4, (), row.memory)
            counts = narrow_counts(replace(row.loop, folds=None), row.loop.folds, jam).variables
            self.assertEqual([count.name.split(".")[0] for count in counts], expected)
        row = marked(kernel, "n -> -", "f4 i8", n=21)
        self.check(row, vectorise(row.body, row.chosen, {}, row.memory))
