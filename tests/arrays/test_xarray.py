"""xarray and pandas: dimensions go by name, and labels are kept."""

import unittest

import numpy as np

from gufunc import vectorize
from tests.calls.kernels import Case, data, dot, ends, flip, matmul, row_sum, scale
from tests.calls.test_shapes import diff, powers
from tests.support import cpu_only, needs

try:
    import pandas as pd
    import xarray as xr
    from xarray.testing import assert_identical
except ImportError:
    raise unittest.SkipTest("needs xarray") from None

RAIN = xr.DataArray(data(3, 4, 2), {"time": [10, 20, 30], "y": list("abcd")}, ("time", "y", "x"), "rain")


@cpu_only
class Labels(Case):
    def test_dimension_by_name_by_number_or_the_last(self):
        assert_identical(row_sum(RAIN, axis="time"), RAIN.sum("time"))
        assert_identical(row_sum(RAIN, axis=1), RAIN.sum("y"))
        assert_identical(row_sum(RAIN), RAIN.sum("x"))
        assert_identical(row_sum(RAIN, axis="y", keepdims=True), RAIN.sum("y", keepdims=True))

    def test_kept_dimension_stays_in_its_place_with_its_coordinate(self):
        assert_identical(flip(RAIN, axis="time"), RAIN.copy(data=RAIN.values[::-1]))

    def test_resized_and_new_dimensions(self):
        assert_identical(diff(RAIN, axis="time"), RAIN.diff("time").drop_vars("time"))
        self.assertEqual(powers(RAIN, sizes={"m": 5}).dims, ("time", "y", "x", "m"))
        self.assertEqual(powers(RAIN, sizes={"m": 5}, axes=[(), "power"]).dims, ("time", "y", "x", "power"))

    def test_other_dimensions_broadcast_by_name(self):
        weights = xr.DataArray(data(2, 3), dims=("x", "time"), name="rain")
        assert_identical(dot(RAIN, weights, axis="time"), (RAIN * weights).sum("time"))
        assert_identical(scale(RAIN, 2, axis="y"), 2 * RAIN)
        assert_identical(dot(RAIN, np.ones(3), axis="time"), RAIN.sum("time"))

    def test_axes_by_name(self):
        other = xr.DataArray(data(5, 4), dims=("z", "y"), name="rain")
        assert_identical(matmul(RAIN, other, axes=[("time", "y"), ("y", "z")]), (RAIN * other).sum("y"))
        assert_identical(matmul(RAIN, other[0], axes=[("time", "y"), "y"]), (RAIN * other[0]).sum("y"))

    def test_datasets_and_several_outputs(self):
        weather = xr.Dataset({"rain": RAIN, "snow": RAIN[:, :, 0] + 1, "height": RAIN[0].drop_vars("time")})
        first, last = ends(weather, axis="time")
        assert_identical(first, weather.isel(time=0, drop=True))
        assert_identical(last, weather.isel(time=-1, drop=True))

    @needs("dask")
    def test_chunked_data_stays_lazy(self):
        chunked = RAIN.chunk(y=2)
        through = xr.apply_ufunc(
            row_sum, chunked, input_core_dims=[["time"]], dask="parallelized", output_dtypes=[float]
        )
        for got in (row_sum(chunked, axis="time"), through):
            self.assertIsNotNone(got.chunks)
            assert_identical(got.compute(), RAIN.sum("time"))

    def test_each_mistake_is_named(self):
        for error, reason, call in [
            (ValueError, "no dimension 'tiem'", lambda: row_sum(RAIN, axis="tiem")),
            (TypeError, "name them with axis=", lambda: row_sum(RAIN.to_dataset())),
            (TypeError, "use axes=", lambda: matmul(RAIN, RAIN, axis="time")),
            (TypeError, "out=", lambda: flip(RAIN, out=RAIN)),
            (ValueError, "name them in its entry", lambda: matmul(RAIN, RAIN, axes=[("x", "y"), ("y", "x")])),
        ]:
            with self.subTest(reason), self.assertRaisesRegex(error, reason):
                call()

    def test_a_frames_rows_are_the_rows(self):
        frame = pd.DataFrame(data(2, 3)).astype({0: "f4"})
        pd.testing.assert_frame_equal(flip(frame), pd.DataFrame(data(2, 3)[:, ::-1]))
        self.same(row_sum(frame), data(2, 3).sum(-1))

    def test_elementwise_function_is_not_taken_for_the_librarys_of_that_name(self):
        @vectorize
        def add(a, b):
            return a - b

        series = pd.Series(data(3), list("abc"))
        pd.testing.assert_series_equal(add(series, 1), series - 1)
        self.assertEqual(add.reduce(series), np.subtract.reduce(data(3)))
        assert_identical(add(RAIN, 1), RAIN - 1)
