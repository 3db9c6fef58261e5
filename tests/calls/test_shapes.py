"""Broadcasting, the kinds of dimension, `axis`, `axes`, `keepdims` and `order`."""

import numpy as np
from numpy.exceptions import AxisError

from tests.calls.kernels import VVV, Case, data, dot, ends, fetched, flip, matmul, placed, row_ends, row_sum, scale
from tests.support import build, cpu_only


def fill_powers(base, out):
    value = 1.0
    for i in range(out.shape[0]):
        out[i] = value
        value *= base


def convolve_rows(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            out[i + j] += a[i] * b[j]


def differences(row, out):
    for i in range(out.shape[0]):
        out[i] = row[i + 1] - row[i]


powers = build(fill_powers, "(f8, f8[:])", "()->(m)")
diff = build(differences, "(f8[:], f8[:])", "(n)->(n-1)")


class Broadcasting(Case):
    def test_all_pairs(self):
        a, b = data(5, 1, 3), data(4, 3, seed=1)
        self.same(dot(a, b), np.vecdot(a, b))

    def test_one_row_gives_a_scalar(self):
        self.assertIs(type(dot(data(3), data(3))), np.float64)
        self.assertIs(type(dot(data(3), data(3), out=...)), np.ndarray)

    def test_out_may_add_loop_dimensions(self):
        out = np.zeros((2, 4))
        row_sum(data(4, 3), out)
        self.same(out, np.tile(data(4, 3).sum(-1), (2, 1)))

    def test_empty_loop_and_core_dimensions(self):
        self.same(row_sum(np.zeros((2, 0, 3))), np.zeros((2, 0)))
        self.same(row_sum(np.zeros((2, 0))), np.zeros(2))
        self.same(flip(np.zeros((2, 0))), np.zeros((2, 0)))

    def test_any_strides(self):
        x = data(12, 9)
        for view in (lambda a: a[::-3, 1::3], lambda a: a.T[:4, :3]):
            self.same(flip(view(x)), view(x)[:, ::-1])
            self.same(fetched(flip(view(placed(x)))), view(x)[:, ::-1])

    def test_broadcast_read_only_and_windowed_inputs(self):
        windows = np.lib.stride_tricks.sliding_window_view
        for x in (np.broadcast_to(data(3), (4, 3)), windows(data(6), 3), windows(data(6, dtype="i2"), 3)[::-1]):
            self.same(row_sum(x), x.sum(-1, dtype="f8"))

    @cpu_only
    def test_operand_of_more_than_two_to_the_31_elements(self):
        x = np.zeros((3, 1 << 30), "i1")  # untouched pages take no memory
        x[:, -1] = 1, 2, 3
        f = build(row_ends, None, "(n)->(),()")
        self.same(f(x)[1], np.array([1, 2, 3], "i1"))
        self.same(f(x.reshape(-1))[1], np.int8(3))

    def test_unaligned_and_oddly_strided_operands(self):
        packed = np.zeros((4, 3), [("tag", "u1"), ("x", "f8"), ("y", "f8")])
        packed["tag"], packed["x"] = 7, data(4, 3)
        flip(packed["x"], out=packed["y"])
        self.same(packed["y"], data(4, 3)[:, ::-1])
        self.same(packed["tag"], np.full((4, 3), 7, "u1"))

    def test_scalar_for_each_row(self):
        self.same(scale(data(4, 3), data(4)), data(4, 3) * data(4)[:, None])


class Dimensions(Case):
    def test_output_only_dimension_from_out_or_sizes(self):
        want = np.vander(data(3), 5, increasing=True)
        self.same(powers(data(3), out=np.zeros((3, 5))), want)
        self.same(powers(data(3), sizes={"m": 5}), want)
        self.same(powers(data(3), sizes={"m": 6})[:, :5], want)

    def test_computed_sizes(self):
        convolve = build(convolve_rows, VVV, "(n),(m)->(n+m-1)")
        self.same(convolve(data(2, 7), data(3)), np.array([np.convolve(row, data(3)) for row in data(2, 7)]))
        self.same(diff(data(6, 2), axis=0), np.diff(data(6, 2), axis=0))

    def test_literal_sizes(self):
        def cross(a, b, out):
            for i in range(3):
                j, k = (i + 1) % 3, (i + 2) % 3
                out[i] = a[j] * b[k] - a[k] * b[j]

        f = build(cross, VVV, "(3),(3)->(3)")
        self.same(f(data(5, 3), data(3, seed=1)), np.cross(data(5, 3), data(3, seed=1)))
        with self.assertRaisesRegex(ValueError, r"is 4 in argument 0, shape \(5, 4\), but 3 in the layout"):
            f(data(5, 4), data(5, 4))

    def test_optional_dimensions(self):
        m, v = data(2, 3, 3), data(3, seed=1)
        for a, b in [(m, m), (m, v), (v, m), (v, v)]:
            self.same(matmul(a, b), np.matmul(a, b))


class Keywords(Case):
    def test_axis_on_a_square(self):
        self.same(flip(data(4, 4), axis=0), data(4, 4)[::-1])

    def test_axes(self):
        a, b, axes = data(2, 3, 5), data(3, 4, 5, seed=1), [(0, 1), (0, 1), (2, 0)]
        self.same(matmul(a, b, axes=axes), np.matmul(a, b, axes=axes))

    def test_keepdims(self):
        a = data(3, 4, 5)
        self.same(dot(a, a, axis=1, keepdims=True), np.vecdot(a, a, axis=1, keepdims=True))

    def test_order(self):
        x = data(4, 3)
        for given, order, fortran in [(x, "F", True), (x.T, "C", False), (x.T, "A", True), (x.T, "K", True)]:
            for argument in (given, placed(given)):
                got = flip(argument, order=order)
                self.assertEqual((got.flags.f_contiguous, got.flags.c_contiguous), (fortran, not fortran))
                self.same(fetched(got), given[:, ::-1])

    def test_calls_that_differ_only_in_a_keyword_share_no_plan(self):
        x = data(4, 4)
        for keywords in ({}, {"axis": 0}, {"axis": 1, "keepdims": True}, {"axis": 1}, {}):
            self.same(row_sum(x, **keywords), x.sum(**{"axis": -1, **keywords}))


@cpu_only
class Errors(Case):
    def test_core_dimension_never_broadcasts(self):
        with self.assertRaises(ValueError) as caught:
            dot(data(4, 3), data(4, 1))
        self.assertEqual(
            str(caught.exception),
            "dot_rows: core dimension 'n' is 3 in argument 0, shape (4, 3), but 1 in argument 1, shape (4, 1); "
            "layout (n),(n)->()",
        )

    def test_each_mistake_is_named(self):
        x = data(4, 3)
        for error, reason, call in [
            (ValueError, r"\(4,\) in argument 0.*\(5,\) in argument 1", lambda: dot(x, data(5, 3))),
            (ValueError, "argument 1, shape \\(\\), needs at least 1", lambda: dot(x, 2.0)),
            (ValueError, r"has shape \(1,\), but the result has shape \(4,\)", lambda: row_sum(x, np.zeros(1))),
            (ValueError, r"has shape \(\), but the result has shape \(4,\)", lambda: row_sum(x, np.zeros(()))),
            (ValueError, r"pass sizes=\{'m': ...\} or out=", lambda: powers(x)),
            (ValueError, "but 4 in sizes=", lambda: powers(2.0, np.zeros(5), sizes={"m": 4})),
            (ValueError, "names 'k'", lambda: powers(x, sizes={"k": 4})),
            (ValueError, "negative", lambda: powers(x, sizes={"m": -1})),
            (ValueError, "'n-1' is -1 when n = 0", lambda: diff(data(2, 0))),
            (ValueError, "order= must be one of", lambda: flip(x, order="Z")),
            (ValueError, "casting= must be one of", lambda: flip(x, casting="any")),
            (ValueError, "out= has 2 entries", lambda: flip(x, out=(x, x))),
            (AxisError, "axis 2 is out of bounds for argument 0", lambda: flip(x, axis=2)),
            (TypeError, "use axes=", lambda: matmul(x, x.T, axis=0)),
            (TypeError, "axis= and axes=", lambda: row_sum(x, axis=0, axes=[0])),
            (TypeError, "must be an integer, not None", lambda: row_sum(x, axis=None)),
            (TypeError, "must be an integer, not True", lambda: (row_sum(x, axis=1), row_sum(x, axis=True))),
            (TypeError, "must be a tuple", lambda: (ends(x, np.zeros(4)), ends(x, out=np.zeros(4)))),
            (TypeError, "takes 2 inputs", lambda: (dot(x, x), dot(x, out=x))),
            (TypeError, "keepdims= needs", lambda: flip(x, keepdims=True)),
            (TypeError, "unexpected keyword argument 'axsi'", lambda: row_sum(x, axsi=0)),
            (TypeError, "unexpected keyword argument 'where'", lambda: row_sum(x, where=True)),
            (TypeError, "takes 2 inputs", lambda: dot(x)),
            (TypeError, "both by position and as out=", lambda: flip(x, x, out=x)),
            (TypeError, "output 0 must be an array, not list", lambda: row_sum(x, out=[0.0] * 4)),
            (TypeError, r"no overload takes \(float64, object\)", lambda: scale(x, None)),
        ]:
            with self.subTest(reason), self.assertRaisesRegex(error, reason):
                call()
