import unittest

import numpy as np
from numpy.testing import assert_array_equal

from tests.frontend.harness import agree, data
from tests.frontend.test_reductions import gappy
from tests.support import build


class Order(unittest.TestCase):
    def test_sorting_puts_nan_last_and_keeps_ties_in_order(self):
        def results(a):
            b = a.copy()
            b[2:].sort()
            return (
                np.sort(a),
                np.argsort(a, kind="stable"),
                b,
                np.partition(a, 3)[3],
                np.sort(np.partition(a, -2)[:-2]),
                *np.unique(a, return_index=True, return_inverse=True, return_counts=True),
            )

        agree(results, "(n)", [gappy(23)])

    def test_sorting_along_an_axis(self):
        agree(
            lambda m: (np.sort(m, axis=0), m.argsort(kind="stable"), np.median(m, axis=1), np.unique(m)),
            "(m,n)",
            [data(2, 5, 6, dtype="int32")],
        )

    def test_medians_and_quantiles(self):
        def results(a):
            return (
                np.median(a),
                np.median(a[1:]),
                np.nanmedian(a),
                np.quantile(a, 0.3),
                np.nanpercentile(a, 85),
                np.nanquantile(np.append(a, 1), [0.0, 0.45, 1.0]),
                np.percentile(a, 40, method="nearest"),
                np.quantile(a, 0.26, method="midpoint"),
            )

        agree(results, "(n)", [gappy(22, "float32")], rtol=1e-6)

    def test_long_rows_in_unfriendly_orders(self):
        rising = np.arange(3001.0)
        rows = np.stack([rising, rising[::-1], rising * 0, np.minimum(rising, rising[::-1]), rising % 2])
        ordered, middle = build(lambda a: (np.sort(a), np.median(a)), None, "(n)->(n),()")(rows)
        assert_array_equal(ordered, np.sort(rows))
        assert_array_equal(middle, np.median(rows, axis=1))

    def test_quantile_out_of_range_raises(self):
        with self.assertRaisesRegex(ValueError, r"range \[0, 1\]"):
            build(lambda a, q: np.quantile(a, q), None, "(n),()->()")(data(2, 5), 1.5)

    def test_searching_and_interpolating(self):
        def results(x, grid):
            return (
                np.searchsorted(grid, x),
                grid.searchsorted(x[0], side="right"),
                np.digitize(x, grid),
                np.interp(x, grid, grid * grid),
                np.interp(x[1], grid, -grid, left=7.0, right=9.0),
                np.isin(x, grid),
            )

        agree(results, "(n),(m)", [gappy(13), np.tile([-4.0, -2.5, 0.0, 1.0, 3.0], (4, 1))])

    def test_masks_and_positions(self):
        def results(a):
            return (
                a[a > 0],
                a[~np.isnan(a)].sum(),
                np.where(a < 0)[0],
                np.flatnonzero(a),
                np.argwhere(a.reshape(3, 4) > 1),
                a[a > 0] * a[a > 0],
                np.delete(a, [1, -1]),
            )

        agree(results, "(n)", [gappy(12)])
