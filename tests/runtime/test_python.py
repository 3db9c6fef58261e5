"""`target="python"` and `forceobj=True` run the kernel as it is."""

import fractions
import unittest
import warnings

import numpy as np
from numpy.testing import assert_array_equal

from gufunc import CompileError
from gufunc.runtime.python import stored_to
from tests.support import build, cpu_only


@cpu_only
class Python(unittest.TestCase):
    def test_rows_scalars_and_outputs_arrive_as_in_compiled_code(self):
        def kernel(row, k, total, doubled):
            for i in range(row.shape[0]):
                total[0] += row[i] // k
                doubled[i] = row[i] * 2

        x, k = np.arange(90, 114, dtype="i1").reshape(2, 3, 4)[:, ::-1, ::2], np.array([1, 0, -3], "i1")
        signature, layout = "void(int8[:], int8, int8[:], int8[:])", "(n),()->(),(n)"
        with warnings.catch_warnings(action="error"):
            results = [build(kernel, signature, layout, target=target)(x, k) for target in ("python", "cpu")]
        for got, want in zip(*results):
            assert_array_equal(got, want, strict=True)

    def test_inferred_types_and_returned_results(self):
        f = build(lambda row, k: (row[0] * k, row.shape[0] * 100), None, "(n),()->(),()", target="python")
        scaled, length = f(np.ones((2, 3), "f4"), np.float32(2))
        assert_array_equal(scaled, np.full(2, 2, "f4"), strict=True)
        assert_array_equal(length, np.full(2, 300), strict=True)
        narrow = build(lambda row: row.shape[0] * 100, "void(float64[:], int8[:])", "(n)->()", target="python")
        self.assertEqual(narrow(np.ones(3)), 300 - 256)

    def test_forceobj_runs_any_python_and_its_writes_to_an_input_count(self):
        def kernel(row, res):
            res[0] = fractions.Fraction(int(row[0]), 4).numerator
            row[1:] += 1

        f, x = build(kernel, "void(float64[:], float64[:])", "(n)->()", forceobj=True), np.array([[2.0, 0], [3, 0]])
        assert_array_equal(f(x), [1, 3])
        assert_array_equal(x, [[2, 1], [3, 1]])
        with self.assertRaisesRegex(TypeError, "writes to argument 0"):
            f(x.astype("f4"))

    def test_forceobj_never_loses_a_write_made_by_a_method(self):
        def kernel(row, res):
            row.sort()
            res[0] = fractions.Fraction(row[0])

        f, x = build(kernel, "void(float64[:], float64[:])", "(n)->()", forceobj=True), np.array([[3.0, 2], [1, 0]])
        with self.assertRaisesRegex(TypeError, "wrote to a copy of argument 0.*float64"):
            f(x.astype("f4"))
        assert_array_equal(f(x), [2, 0])
        assert_array_equal(x, [[2, 3], [0, 1]])
        assert_array_equal(f(x.astype("f4")), [2, 0])

    def test_stores_are_found_in_the_bytecode(self):
        def kernel(a, b, c, d, i, read):
            a[i] = i
            b[read[i]] += read[0]
            c[i][1:] = read
            for k in read:
                d[k, i] = 0

        self.assertEqual(stored_to(kernel.__code__), set("abcd"))

    def test_forceobj_on_objects(self):
        f = build(lambda row: "+".join(row), None, "(n)->()", forceobj=True)
        self.assertEqual(f(np.array([["a", "b"], ["c", "d"]], object), dtype=object).tolist(), ["a+b", "c+d"])

    def test_forceobj_says_what_it_cannot_do(self):
        def kernel(row, res):
            return fractions.Fraction(1)

        with self.assertRaisesRegex(CompileError, "give a signature"):
            build(kernel, None, "(n)->()", forceobj=True)(np.ones(2))
        with self.assertRaisesRegex(CompileError, "returns a value"):
            build(kernel, "void(float64[:], float64[:])", "(n)->()", forceobj=True)(np.ones(2))
