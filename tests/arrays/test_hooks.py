"""Polars, Awkward, pandas, pint and sparse: each result is right, or a clear error."""

import datetime

import numpy as np

import gufunc
from tests.calls.kernels import Case
from tests.support import cpu_only, needs


def ufunc(layout, *signatures):
    """The kernels run as Python, since only the way to them is under test."""
    return gufunc.guvectorize(list(signatures), layout, target="python")


@ufunc("(n)->(n)", "(f8[:], f8[:])")
def cumsum(a, out):
    """Has the name of a function that several libraries have."""
    out[:] = np.cumsum(2 * a)


@ufunc("(n)->()")
def average(a, out):
    out[0] = a.mean()


@ufunc("(n),(n)->()")
def dot(a, b, out):
    out[0] = (a * b).sum()


@ufunc("(n),(m)->(n)")
def shifted(a, b, out):
    out[:] = a + b.sum()


@ufunc("(n),()->(n)")
def scaled(a, factor, out):
    out[:] = a * factor


@ufunc("(m,n)->(n,m)")
def transposed(a, out):
    out[:] = a.T


@ufunc("()->(),()")
def parts(value, whole, half):
    whole[0] = value // 2
    half[0] = value / 2


@ufunc("(n)->()")
def take(a, out):
    out[0], a[0] = a[0], 0


@gufunc.vectorize(target="python")
def add(a, b):
    return a - b / 2


@gufunc.vectorize(["b1(f8)"], target="python")
def is_large(value):
    assert value > 0
    return value > 2


class Hooks(Case):
    def refused(self, *mistakes):
        for call, text in mistakes:
            with self.subTest(text), self.assertRaisesRegex((TypeError, ValueError), text):
                call()


@cpu_only
@needs("polars")
class Polars(Hooks):
    def test_the_kernel_decides_the_type_whatever_was_called_before(self):
        import polars as pl

        half, counts = gufunc.vectorize(lambda value: value / 2), pl.Series("count", [1, 2, 3])
        for _ in range(2):
            self.assertEqual((half(counts).name, half(counts).to_list()), ("count", [0.5, 1, 1.5]))
            half(np.float32([1]), dtype="f4")
        self.assertEqual(is_large(counts).to_list(), [False, False, True])
        self.assertEqual([each.to_list() for each in parts(counts)], [[0, 1, 1], [0.5, 1, 1.5]])
        self.assertEqual((average(counts[:2]), cumsum(counts).to_list()), (1.5, [2, 6, 12]))
        self.assertEqual(counts.to_frame().select(add(pl.col("count"), 1))["count"].to_list(), [0.5, 1.5, 2.5])
        self.assertEqual(add(counts, 1, where=counts > 1).to_list(), [0, 1.5, 2.5])
        rows = pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int64, 2))
        self.assertEqual((average(rows).to_list(), cumsum(rows).to_list()), ([1.5, 3.5], [[2, 6], [6, 14]]))

    def test_a_null_gives_a_null(self):
        import polars as pl

        a, b = pl.Series([None, 4, 2, 6]), pl.Series([1, 1, None, 1])
        self.assertEqual(add(a, b).to_list(), [None, 3.5, None, 5.5])
        self.assertEqual(is_large(a).to_list(), [None, True, False, True])
        self.assertEqual(add(a[:1], 1).to_list(), [None])
        self.assertEqual(scaled(np.ones(2), a[:2]).to_list(), [None, [4, 4]])
        days = pl.Series([datetime.timedelta(2), None])
        twice = gufunc.vectorize(["NPTimedelta('us')(NPTimedelta('us'))"], target="python")(lambda span: span + span)
        self.assertEqual(twice(days).to_list(), [datetime.timedelta(4), None])

    def test_refusals(self):
        import polars as pl

        full = pl.Series([1.0, 2.0])
        self.refused(
            (lambda: dot(full, pl.Series([1.0, None])), "has nulls"),
            (lambda: cumsum(pl.Series([[1.0, None]], dtype=pl.Array(pl.Float64, 2))), "nulls"),
            (lambda: cumsum(pl.Series([[1.0], [2.0, 3.0]])), "equal length"),
            (lambda: add(pl.Series(["a"], dtype=pl.Categorical), 1), "Categorical"),
            (lambda: add(full, 1j), "cannot hold this complex128"),
            (lambda: add(full, 1, out=full), "cannot be written"),
            (lambda: take(full), "read-only"),
            (lambda: gufunc.lazy(full), "plain array"),
        )


@cpu_only
@needs("awkward")
class Awkward(Hooks):
    def test_elementwise_functions_keep_the_structure(self):
        import awkward as ak

        ragged = ak.Array([[1, None], [], [3, 4, 5]])
        self.assertEqual(add(ragged, ak.Array([1, 2, 4])).tolist(), [[0.5, None], [], [1, 2, 3]])
        self.assertEqual([each[2].tolist() for each in parts(ragged)], [[1, 2, 2], [1.5, 2, 2.5]])
        self.assertEqual(add(ragged, 0.1)[0, 0], 0.95)
        self.assertEqual(gufunc.vectorize(target="python")(lambda a, b: a + b * b)(ragged, 100)[0, 0], 10_001)

    def test_rows_stay_apart(self):
        import awkward as ak

        for rows in ak.Array([[1.0, 2.0], [3.0, 4.0]]), ak.from_numpy(np.arange(1.0, 5).reshape(2, 2)):
            self.assertEqual((cumsum(rows).tolist(), average(rows).tolist()), ([[2, 6], [6, 14]], [1.5, 3.5]))
            self.assertEqual(average(rows[0]), 1.5)
        self.assertEqual(average(ak.Array([[1, None], [3, 4], None])).tolist(), [None, 3.5, None])
        self.assertIsNone(average(ak.Array([1, None])))
        self.refused((lambda: cumsum(ak.Array([[1.0], [2.0, 3.0]])), "ragged"), (lambda: take(rows), "read-only"))


@cpu_only
@needs("pandas")
class Pandas(Hooks):
    def test_a_kernel_sees_every_value_of_an_extension_array(self):
        import pandas as pd

        for dtype in "Int64", "Sparse[int]", "category":
            series = pd.Series([1, 0, 3], list("abc"), dtype, "x")
            pd.testing.assert_series_equal(cumsum(series), pd.Series([2.0, 2, 8], list("abc"), name="x"))
            self.same(average(series.to_frame()), np.array([1.0, 0, 3]))
        missing = pd.Series([1, None, 3], dtype="Int64")
        self.assertEqual(add(missing, 1).tolist(), [0.5, pd.NA, 2.5])
        self.assertEqual([each.tolist() for each in parts(missing)], [[0, pd.NA, 1], [0.5, pd.NA, 1.5]])
        self.assertEqual(add(pd.Series([1, 0], dtype="Sparse[int]"), 1).tolist(), [0.5, -0.5])
        self.refused(*((lambda each=each: cumsum(each), "missing") for each in (missing, missing.array)))
        self.refused((lambda: add.accumulate(missing), "missing"))

    def test_labels_follow_their_dimensions(self):
        import pandas as pd

        series = pd.Series([1.0, 2.0], list("ab"))
        frame = pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], list("ab"), list("xy"))
        self.assertEqual(dot(series, series[::-1]), 5)
        pd.testing.assert_series_equal(shifted(series, pd.Series([1.0, 1.0, 1.0])), series + 3)
        pd.testing.assert_frame_equal(transposed(frame), frame.T)
        pd.testing.assert_frame_equal(scaled(frame, series), frame.mul(series, axis=0))
        pd.testing.assert_frame_equal(cumsum(frame, axis=0), 2 * frame.cumsum())
        self.assertIs(type(dot(series, np.eye(2))), np.ndarray)
        self.refused((lambda: scaled(frame, series[::-1]), "other labels"), (lambda: take(frame), "read-only"))


@cpu_only
class Others(Hooks):
    @needs("pint")
    def test_units_are_never_dropped(self):
        import pint

        lengths = pint.UnitRegistry().Quantity(np.ones(3), "m")
        self.refused(
            *((call, "units") for call in (lambda: add(lengths, lengths), lambda: cumsum(lengths))),
            (lambda: add.reduce(lengths), "units"),
            (lambda: gufunc.fuse(lambda a: a * a)(lengths), "plain array"),
        )

    @needs("sparse")
    def test_sparse_arrays(self):
        import sparse

        dense = np.array([[0, 3, 0], [1, 0, 0]])
        array = sparse.COO.from_numpy(dense)
        self.same(add(array, 1).todense(), dense - 0.5)
        self.refused((lambda: cumsum(array), "todense"), (lambda: add.reduce(array), "out of order"))
