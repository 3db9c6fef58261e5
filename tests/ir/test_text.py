"""The IR's text. The tests of the passes show loops, folds and programs."""

import unittest

import numpy as np

from gufunc.ir import ops
from gufunc.ir.nodes import INDEX, Op, Var
from gufunc.ir.ops import cast, const, op
from gufunc.ir.text import text
from tests.transform.support import PassTest, lowered

TABLE = np.array([1, 2], np.int8)
F4 = np.dtype("f4")
i, j, x = Var("i", INDEX), Var("j", INDEX), Var("x", F4)


class Expressions(unittest.TestCase):
    def test_brackets_stand_only_where_they_matter(self):
        less = op("lt", i, j)
        for value, spelling in [
            (op("imul", op("iadd", i, 1), j), "(i + 1) * j"),
            (op("isub", op("isub", i, 1), op("isub", j, op("imul", i, 2))), "i - 1 - (j - i * 2)"),
            (op("add", x, op("add", x, x)), "x + (x + x)"),
            (op("and", op("or", less, less), op("not", less)), "(i < j or i < j) and not i < j"),
            (op("eq", less, less), "(i < j) == (i < j)"),
            (op("bitand", op("shl", i, op("iadd", j, 1)), op("invert", j)), "(i << (j + 1)) & ~j"),
            (op("neg", op("select", less, x, op("select", less, x, x))), "-(x if i < j else x if i < j else x)"),
        ]:
            self.assertEqual(text(value), spelling)

    def test_constants_and_casts_show_their_dtype(self):
        values = const(1), const(1, np.dtype("f8")), const(0.1, F4), ops.TRUE, cast(x, INDEX), Op("bitcast", (i,), F4)
        self.assertEqual(list(map(text, values)), ["1", "1.0", "f32(0.1)", "True", "i64(x)", "bitcast(i, f32)"])

    def test_no_two_operations_on_integers_look_alike(self):
        self.assertEqual(len({text(op(name, i, j)) for name in ops.ALL - {"div"}}), len(ops.ALL) - 1)


class Kernels(PassTest):
    def test_buffers_jumps_and_effects(self):
        def kernel(a, out):
            t = np.empty(3)
            while a[0] < TABLE[1]:
                if a[1] > a[0]:
                    print("at", a[1])
                elif a[1] < a[0]:
                    raise ValueError(f"{a[0]:.1f} is high")
                t[0] = a[0] = a[1]

        expected = r"""
            kernel kernel(a: f32[n.size], out: f32[]):
                scratch scratch: f64[3]
                block kernel:
                    block done:
                        while True:
                            if not a[0] < f32(2.0):
                                exit done
                            if a[1] > a[0]:
                                t = a[1]
                                print('at {}\n') with t
                            elif a[1] < a[0]:
                                t_1 = a[0]
                                raise ValueError('{} is high') with t_1
                                exit kernel
                            t_2 = a[1]
                            scratch[0] = f64(t_2)
                            a[0] = t_2
        """
        self.assert_text(lowered(kernel, "n -> -").kernel, expected)
