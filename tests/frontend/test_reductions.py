import unittest

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tests.frontend.harness import agree, data
from tests.support import build


def gappy(length, dtype="float64"):
    """Rows with no NaN, some, and nothing else."""
    rows = data(4, length, dtype=dtype, nan=0.3)
    rows[0], rows[1] = data(length, seed=1), np.nan
    return rows


class Reductions(unittest.TestCase):
    def test_methods_follow_numpy_in_type_and_nan(self):
        def results(a):
            return (
                a.sum(),
                a[:5].prod(),
                a.mean(),
                a.var(),
                a.std(ddof=1),
                a.min(),
                a.max(),
                a.argmin(),
                a.argmax(),
                a.any(),
                a.all(),
                np.count_nonzero(a),
                np.ptp(a),
                np.max(a, initial=3),
                np.sum(a > 0),
            )

        agree(results, "(n)", [gappy(37, "float32")], [data(3, 37, dtype="int8")], rtol=1e-6)

    def test_nan_forms_pass_over_nan(self):
        def results(a):
            return (
                np.nansum(a),
                np.nanprod(a[:9]),
                np.nanmean(a),
                np.nanvar(a, ddof=1),
                np.nanstd(a),
                np.nanmin(a),
                np.nanmax(a),
                np.nanargmax(np.append(a, -9.0)),
                np.nanargmin(np.append(a, 9.0)),
            )

        agree(results, "(n)", [gappy(70)])

    def test_axes_of_a_matrix(self):
        def results(m):
            return (
                m.sum(),
                m.sum(axis=0),
                m.mean(-1),
                m.max(axis=1, keepdims=True),
                m.argmin(),
                m.argmax(axis=0),
                m - m.mean(axis=0),
                (m > 0).all(axis=1),
                m.std(axis=(0, 1)),
                np.trace(m),
                m.cumsum(axis=0),
                np.diff(m, axis=0),
                np.average(m, weights=m * m + 1),
            )

        agree(results, "(m,n)", [data(3, 5, 7)])

    def test_empty_rows(self):
        agree(
            lambda a: (
                a.sum(),
                a.prod(),
                a.mean(),
                a.any(),
                a.all(),
                a.cumsum(),
                np.diff(a),
                np.median(a),
                np.sort(a),
                np.unique(a),
                a @ a,
            ),
            "(n)",
            [data(2, 0)],
        )

    def test_extreme_of_an_empty_row_raises(self):
        largest = build(lambda a: a.max(), None, "(n)->()")
        with self.assertRaisesRegex(ValueError, "zero-size array"):
            largest(data(2, 0))

    def test_position_of_an_extreme_of_nothing_but_nan_raises(self):
        with self.assertRaisesRegex(ValueError, "All-NaN"):
            build(lambda a: np.nanargmax(a), None, "(n)->()")(gappy(9))

    def test_long_float32_sums_keep_their_accuracy(self):
        a = np.full((1, 200_000), 0.1, np.float32)
        total, mean = build(lambda a: (a.sum(), a.mean()), None, "(n)->(),()", strict=True)(a)
        assert_array_equal(total, np.float32([20_000]), strict=True)
        assert_array_equal(mean, np.float32([0.1]), strict=True)

    def test_scans_and_differences(self):
        def results(a):
            return (
                a.cumsum(),
                np.cumprod(a[:6]),
                np.nancumsum(a),
                np.nancumprod(a[:6]),
                np.diff(a),
                np.diff(a, 2),
                np.diff(a > 0),
                np.diff(a, prepend=0),
                np.maximum.accumulate(a),
                np.trapezoid(a, dx=0.5),
                np.gradient(a, 2.0),
                np.cumsum(a > 0),
            )

        agree(results, "(n)", [gappy(11)])

    def test_convolutions_in_every_mode(self):
        def results(a, v):
            return (
                np.convolve(a, v),
                np.convolve(a, v, "same"),
                np.convolve(a, v, mode="valid"),
                np.correlate(a, v),
                np.correlate(a, v, "same"),
                np.correlate(v, a, "same"),
                np.correlate(v, a, "full"),
            )

        agree(results, "(n),(m)", [data(2, 11), data(2, 6, seed=1)])

    def test_softmax_and_standardizing_in_array_style(self):
        def kernel(a, soft, standard):
            e = np.exp(a - a.max())
            soft[:] = e / e.sum()
            standard[:] = (a - a.mean()) / a.std()

        a = data(5, 300, dtype="float32")
        soft, standard = build(kernel, None, "(n)->(n),(n)")(a)
        e = np.exp(a - a.max(1, keepdims=True))
        assert_allclose(soft, e / e.sum(1, keepdims=True), 1e-5, strict=True)
        assert_allclose(standard, (a - a.mean(1, keepdims=True)) / a.std(1, keepdims=True), 1e-5, 1e-6, strict=True)
