"""The builder, the decorator and the targets, from end to end."""

import numpy as np

from gufunc import CompileError, GUFuncVectorize, supports_cuda
from tests.calls.kernels import VV, Case, data, dot, ends, fetched, multiply_matrices, placed, row_sum, sum_row
from tests.support import TARGET, build, cpu_only


def add_rows(a, b, out):
    for i in range(a.shape[0]):
        out[i] = a[i] + b[i]


def saxpy(a, x, y, out):
    for i in range(x.shape[0]):
        out[i] = a * x[i] + y[i]


class Builder(Case):
    def test_row_sum(self):
        builder = GUFuncVectorize(sum_row, "(n)->()", target=TARGET)
        builder.add("void(int32[:], int32[:])")
        x = np.arange(300, dtype="int32").reshape(100, 3)
        self.same(builder.build_ufunc()(x), x.sum(-1, dtype="int32"))

    def test_two_overloads_on_one_two_and_three_dimensions(self):
        add = build(add_rows, ["(float32[:], float32[:], float32[:])", "(intp[:], intp[:], intp[:])"], "(x),(x)->(x)")
        for dtype in ("float32", "intp"):
            for shape in [(8,), (5, 8), (3, 5, 8)]:
                a, b = data(*shape, dtype=dtype), data(*shape, dtype=dtype, seed=1)
                self.same(add(a, b), a + b)

    def test_saxpy_with_one_scalar_and_one_for_each_row(self):
        f = build(saxpy, "void(float32, float32[:], float32[:], float32[:])", "(),(t),(t)->(t)")
        x, y, each = data(5, 8, dtype="f4"), data(5, 8, dtype="f4", seed=1), data(5, dtype="f4")
        for a in (2, 2.0, 3.0, np.float32(4), np.array(5, "f4")):
            self.same(f(a, x, y), a * x + y)
        self.same(f(each, x, y), each[:, None] * x + y)

    def test_long_sum_and_large_matrix_product_in_four_types(self):
        names = ("float32", "float64", "int64", "uint64")
        total = build(sum_row, [f"({t}[:], {t}[:])" for t in names], "(n)->()")
        product = build(multiply_matrices, [f"({t}[:,:], {t}[:,:], {t}[:,:])" for t in names], "(m,k),(k,n)->(m,n)")
        for dtype in names:
            with self.subTest(dtype):
                x, a, b = data(1024, dtype=dtype), data(256, 256, dtype=dtype), data(256, 256, dtype=dtype, seed=1)
                self.same(total(x), x.sum())
                self.same(product(a, b), a @ b)

    def test_results_lie_where_the_inputs_do(self):
        x = placed(data(4, 3))
        first, last = ends(x)
        self.assertIs(type(first), type(x))
        self.same(fetched(last), data(4, 3)[:, -1])

    def test_lists_work_as_arrays(self):
        self.same(dot([[1, 2, 3]], (4.0, 5.0, 6.0)), np.array([32.0]))


class Kernels(Case):
    def test_default_parameter_and_scalar_declared_as_array(self):
        def shift(row, amount, out, gain=2.0):
            for i in range(row.shape[0]):
                out[i] = gain * row[i] + amount[0]

        f, x = build(shift, "(f8[:], f8[:], f8[:])", "(n),()->(n)"), data(4, 3)
        self.same(f(x, 0.5), 2 * x + 0.5)

    def test_kernel_that_returns_its_results(self):
        def span(row):
            return row[-1] - row[0], row[0] > 4

        x = data(4, 3)
        difference, large = build(span, "Tuple((f4, b1))(f8[:])", "(n)->(),()")(x)
        self.same(difference, (x[:, -1] - x[:, 0]).astype("f4"))
        self.same(large, x[:, 0] > 4)

    def test_output_that_is_rebound_or_returned_is_refused(self):
        def rebinds(row, out):
            out = row[0]  # noqa: F841

        def returns(row, out):
            return row[0]

        for kernel, line in ((rebinds, r"out = row\[0\]"), (returns, r"return row\[0\]")):
            with self.assertRaisesRegex(CompileError, line):
                build(kernel, VV, "(n)->()")(data(4, 3))

    def test_error_in_any_row_reaches_the_caller(self):
        def checked(row, out):
            if row[0] < 0:
                raise ValueError("negative lead")
            out[0] = row[0]

        f = build(checked, VV, "(n)->()")
        for bad in (0, 2500, 4999):
            x = np.ones((5000, 2))
            x[bad, 0] = -1
            with self.assertRaisesRegex(ValueError, "^negative lead$"):
                f(x)
        self.same(f(np.ones((5000, 2))), np.ones(5000))


class Schedules(Case):
    def test_tune_changes_no_array_and_no_later_call(self):
        x, out = placed(data(40, 300)), placed(np.full(40, 7.0))
        before = row_sum.explain(x)
        best = row_sum.tune(x, out)
        self.assertIn(best, row_sum._schedules(x))
        self.same(fetched(out), np.full(40, 7.0))
        self.assertEqual(row_sum.explain(x), before)
        self.assertIn(str(best), row_sum.explain(x, schedule=best))
        self.same(fetched(row_sum(x, schedule=best)), data(40, 300).sum(-1))


@cpu_only
class Targets(Case):
    def test_every_host_target_gives_the_same_result(self):
        x = data(4, 3)
        for target in ("auto", "parallel", "python"):
            self.same(build(sum_row, VV, "(n)->()", target=target)(x), x.sum(-1))

    def test_forceobj_runs_as_python(self):
        def digits(row, out):
            out[0] = len("".join(sorted({str(value) for value in row.tolist()})))

        f = build(digits, "(i8[:], i8[:])", "(n)->()", forceobj=True, target="auto")
        self.same(f([[1, 22, 1], [333, 4, 5]]), np.array([3, 5]))

    def test_cuda_without_a_gpu_says_what_is_missing(self):
        if supports_cuda():
            self.skipTest("there is a GPU")
        with self.assertRaisesRegex(RuntimeError, "driver|install|device"):
            build(sum_row, VV, "(n)->()", target="cuda")(data(4, 3))

    def test_explain_says_why_small_host_arrays_stay_on_the_cpu(self):
        text = build(sum_row, VV, "(n)->()", target="auto").explain(data(4, 3, dtype="f4"))
        self.assertIn("runs on the CPU", text)
        self.assertIn("this call has 12", text)
        self.assertIn("argument 0 is copied, from float32 to float64", text)

    def test_explain_runs_nothing(self):
        out = np.full(4, 7.0)
        self.assertIn("4 rows", row_sum.explain(data(4, 3), out=out))
        self.assertIn("nothing runs", row_sum.explain(data(0, 3)))
        self.same(out, np.full(4, 7.0))
