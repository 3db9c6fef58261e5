"""Which overload runs, how operands are cast, and the types of a ufunc without signatures."""

import numpy as np

from tests.calls.kernels import VV, Case, copy_row, data, fetched, flip_row, placed, row_sum, scale_row, sum_row
from tests.support import build, cpu_only, needs

SCALES = [f"({t}[:], {t}, {t}[:])" for t in ("int8", "int64", "float32", "float64", "complex128")]


@cpu_only
class Choice(Case):
    """Run as Python, since the choice does not depend on the target."""

    scale = build(scale_row, SCALES, "(n),()->(n)", target="python")

    def test_exact_overload_beats_an_earlier_wider_one(self):
        f = build(copy_row, ["(int32[:], int32[:])", "(uint16[:], uint16[:])"], "(n)->(n)", target="python")
        self.assertEqual(f(data(3, dtype="uint16")).dtype, "uint16")
        self.assertEqual(f(data(3, dtype="uint8")).dtype, "int32")
        with self.assertRaisesRegex(TypeError, r"no overload takes \(float64\).* \(int32\) -> \(int32\).*astype"):
            f(data(3))

    def test_python_scalars_are_weak_and_numpy_scalars_are_not(self):
        for dtype in ("int8", "int64", "float32", "float64"):
            for factor in (True, 2, 0.5, np.float64(0.5), np.int8(2), np.array(0.5)):
                with self.subTest(dtype=dtype, factor=factor):
                    self.same(self.scale(data(3, dtype=dtype), factor), data(3, dtype=dtype) * factor)

    def test_python_scalar_that_does_not_fit(self):
        self.scale(data(3, dtype="int8"), 2)
        with self.assertRaises(OverflowError):
            self.scale(data(3, dtype="int8"), 1000)

    def test_python_float_fits_a_float32_parameter_beside_integers(self):
        f = build(scale_row, "(i4[:], f4, f4[:])", "(n),()->(n)", target="python")
        self.same(f(data(3, dtype="i4"), 0.5), data(3, dtype="f4") / 2)

    def test_dtype_signature_and_casting(self):
        single, double = data(3, dtype="f4"), data(3)
        self.same(self.scale(single, 2), 2 * single)
        self.same(self.scale(single, 2, dtype="f8"), 2 * double)
        self.same(self.scale(single, 2, signature="dd->d"), 2 * double)
        self.same(self.scale(single, 2, signature=(None, None, float)), 2 * double)
        self.same(self.scale(single, 2, signature=(None, None, None)), 2 * single)
        self.same(self.scale(double, 2, dtype=np.float32), 2 * single)
        self.same(self.scale(double, 2, dtype="i8", casting="unsafe"), 2 * double.astype("i8"))
        for keywords, reason in [
            ({"dtype": "i8"}, "cannot cast argument 0 from float64 to int64"),
            ({"dtype": "f4", "casting": "safe"}, "casting='safe'"),
            ({"out": np.zeros(3, "i8")}, "cannot cast output 0 from float64 to int64"),
            ({"dtype": "u2"}, "no overload"),
        ]:
            with self.subTest(keywords), self.assertRaisesRegex(TypeError, reason):
                self.scale(double, 2, **keywords)

    def test_out_picks_between_overloads_with_equal_inputs(self):
        f = build(copy_row, ["(f8[:], f4[:])", VV], "(n)->(n)", target="python")
        self.same(f(np.array([0.1]), np.zeros(1)), np.array([0.1]))


class Dtypes(Case):
    def test_safe_casts_and_either_byte_order(self):
        x = data(4, 3)
        for dtype in ("i4", "f4", "?", ">f8", ">i2"):
            self.same(row_sum(x.astype(dtype)), x.astype(dtype).sum(-1, dtype="f8"))
        self.same(fetched(row_sum(placed(x.astype("i4")))), x.sum(-1))
        self.assertEqual(row_sum(x, out=np.zeros(4, ">f8")).tolist(), x.sum(-1).tolist())

    def test_casts_keep_subnormals(self):
        tiny = np.full((4, 3), 1e-40, "f4")
        self.same(fetched(row_sum(placed(tiny))), tiny.sum(-1, dtype="f8"))
        self.same(fetched(row_sum(placed(tiny), placed(np.zeros(4, "f4")))), tiny.sum(-1))

    def test_contiguous_signature_on_strided_data(self):
        x = data(4, 6)[:, ::2]
        self.same(build(flip_row, "(f8[::1], f8[::1])", "(n)->(n)")(x), x[:, ::-1])

    def test_every_number_as_an_array_and_as_a_scalar(self):
        def pick(row, other, out):
            out[0] = row[1]
            out[1] = other

        f = build(pick, None, "(n),()->(2)")
        for dtype in ("?", "i1", "u2", "u8", "f2", "c8"):
            with self.subTest(dtype):
                x = data(4, 2, dtype=dtype)
                self.same(f(x, x[0, 0]), np.stack([x[:, 1], np.full(4, x[0, 0])], -1))

    @needs("ml_dtypes")
    def test_bfloat16(self):
        from ml_dtypes import bfloat16

        f = build(scale_row, "(bfloat16[:], bfloat16, bfloat16[:])", "(n),()->(n)")
        x = data(4, 3, dtype=bfloat16)
        self.same(f(x, 0.5), x * bfloat16(0.5))

    def test_dates_keep_their_unit(self):
        def span(row, out):
            out[0] = row[row.shape[0] - 1] - row[0]

        f = build(span, "void(NPDatetime('s')[:], NPTimedelta('s')[:])", "(n)->()")
        x = data(3, 4, dtype="int64").astype("datetime64[h]")
        self.same(f(x), (x[:, -1] - x[:, 0]).astype("m8[s]"))
        with self.assertRaisesRegex(TypeError, "no overload"):
            f(x.astype("M8[ms]"))

    def test_records(self):
        def bill(items, out):
            for i in range(items.shape[0]):
                out[0] += items[i]["count"] * items[i]["price"]

        for align in (True, False):
            x = np.zeros((3, 4), np.dtype([("count", "i4"), ("price", "f8")], align=align))
            x["count"], x["price"] = data(3, 4), data(3, 4, seed=1)
            self.same(build(bill, None, "(n)->()")(x, np.zeros(3)), (x["count"] * x["price"]).sum(-1))

    def test_write_to_a_packed_record(self):
        def double(items):
            items[0]["price"] *= 2

        x = np.ones((3, 2), [("count", "i1"), ("price", "f8")])
        build(double, None, "(n)")(x)
        self.assertEqual(x.tolist(), [[(1, 2.0), (1, 1.0)]] * 3)


class Inferred(Case):
    total = build(sum_row, None, "(n)->()")

    def test_result_does_not_depend_on_earlier_calls(self):
        copy = build(copy_row, None, "(n)->(n)")
        self.same(copy(data(2)), data(2))
        large = np.array([2**53 + 1, 2**60 + 1])
        self.same(copy(large), large)

    def test_output_type_comes_from_the_kernel_from_out_or_from_dtype(self):
        x = data(4, 3, dtype="f4")
        self.same(self.total(x), x.sum(-1))
        self.same(self.total(x.astype("i1")), x.sum(-1, dtype="i8"))
        self.same(self.total(x, dtype="f8"), x.sum(-1, dtype="f8"))
        self.same(self.total(x, out=np.zeros(4, "i2")), x.sum(-1, dtype="i2"))

    def test_python_scalars_are_weak(self):
        scale, x = build(scale_row, None, "(n),()->(n)"), data(4, 3, dtype="f4")
        self.same(scale(x, 0.5), x * 0.5)
        self.same(scale(x, np.float64(0.5)), x * np.float64(0.5))

    @cpu_only
    def test_objects_are_refused(self):
        with self.assertRaisesRegex(TypeError, "argument 0 has dtype object.*forceobj"):
            self.total([1.0, None])
