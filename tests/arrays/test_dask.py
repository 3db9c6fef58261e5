"""Dask arrays stay lazy, with chunks of NumPy or CuPy, on threads and on a cluster."""

import pickle
import unittest

import numpy as np

from gufunc import vectorize
from tests.calls.kernels import Case, add_noise, data, dot, ends, fetched, flip, matmul, placed, row_sum, scale, take
from tests.calls.test_shapes import diff, powers
from tests.support import TARGET, build, cpu_only, needs

try:
    import dask.array as da
except ImportError:
    raise unittest.SkipTest("needs dask") from None


def lazy(array, chunks):
    return da.from_array(placed(array), chunks)


def routines_made():
    from gufunc.calls import dispatcher

    return sum(len(each.routines) for each in dispatcher._unpickled.values())


class Lazy(Case):
    def computes(self, got, want):
        self.assertIsInstance(got, da.Array)
        self.assertEqual((got.shape, got.dtype), (want.shape, want.dtype))
        self.assertIs(type(got._meta), type(placed(np.zeros(1))))
        self.same(fetched(got.compute(scheduler="threads")), want)

    @cpu_only
    def test_equal_calls_that_draw_are_separate_tasks(self):
        noisy, x = vectorize(["f4(f4)"])(add_noise), lazy(np.zeros(4, "f4"), 2)
        self.assertTrue((noisy(x) - noisy(x)).compute().all())

    def test_what_a_pickled_graph_names_stays_where_0_1_0_had_it(self):
        run_chunk = pickle.loads(b"cgufunc.arrays.dask\n_run_chunk\n.")
        keywords = pickle.loads(b"cgufunc.calls.keywords\nKeywords\n.")
        x = data(4, 3)
        self.same(fetched(run_chunk(scale, keywords(), {1: 2}, placed(x))[0]), 2 * x)

    def test_arrays_and_numbers_beside_a_dask_array(self):
        x = data(8, 3)
        self.computes(dot(x, lazy(x, (4, 3))), np.vecdot(x, x))
        self.computes(scale(lazy(x, (4, 3)), 2), 2 * x)
        self.computes(ends(lazy(x, (4, 3)))[1], x[:, -1])

    def test_axis_keepdims_and_optional_dimensions(self):
        x = data(3, 8)
        self.computes(row_sum(lazy(x, (3, 4)), axis=0, keepdims=True), x.sum(0, keepdims=True))
        self.computes(flip(lazy(x, (3, 4)), axis=0), x[::-1])
        self.computes(matmul(lazy(data(2, 3, 3), (1, 3, 3)), data(3)), data(2, 3, 3) @ data(3))

    def test_fixed_computed_and_output_only_sizes(self):
        def swap(pair, out):
            out[0], out[1] = pair[1], pair[0]

        self.computes(build(swap, None, "(2)->(2)")(lazy(data(6, 2), (3, 2))), data(6, 2)[:, ::-1])
        self.computes(diff(lazy(data(4, 7), (2, 7))), np.diff(data(4, 7)))
        self.computes(powers(lazy(data(6), 3), sizes={"m": 5}), np.vander(data(6), 5, increasing=True))

    def test_elementwise_function_is_not_taken_for_dasks_of_that_name(self):
        @vectorize(target=TARGET)
        def add(a, b):
            return a - b

        self.computes(add(lazy(data(6), 3), 1), data(6) - 1)
        self.computes(add.outer(lazy(data(6), 3), data(2)), np.subtract.outer(data(6), data(2)))

    @cpu_only
    def test_split_core_dimension_needs_permission(self):
        x = lazy(data(8, 6), (4, 3))
        with self.assertRaisesRegex(ValueError, "'n' of argument 0 is split into 2 chunks; rechunk"):
            row_sum(x)
        self.computes(row_sum(x, allow_rechunk=True), data(8, 6).sum(-1))

    @cpu_only
    def test_no_rows_or_an_unknown_number(self):
        self.computes(row_sum(lazy(data(0, 6), 3), allow_rechunk=True), np.zeros(0))
        x = lazy(data(8, 3), (4, 3))
        self.same(row_sum(x[x[:, 0] > 4]).compute(), data(8, 3)[data(8, 3)[:, 0] > 4].sum(-1))

    @cpu_only
    def test_writes_are_refused(self):
        x = lazy(data(8, 3), (4, 3))
        with self.assertRaisesRegex(ValueError, "writes to argument 0, which Dask does not allow"):
            take(x)
        with self.assertRaisesRegex(TypeError, "out="):
            flip(x, out=x)

    @cpu_only
    def test_equal_calls_have_equal_names(self):
        x = lazy(data(8, 3), (4, 3))
        self.assertEqual(scale(x, 2).name, pickle.loads(pickle.dumps(scale))(x, 2).name)
        self.assertNotEqual(scale(x, 2).name, scale(x, 3).name)


@cpu_only
@needs("distributed")
class Cluster(Case):
    def test_each_worker_compiles_once(self):
        from distributed import Client, LocalCluster

        options = dict(host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=1)
        with LocalCluster(**options) as cluster, Client(cluster) as client:
            for seed in range(3):
                self.same(row_sum(lazy(data(40, 3, seed=seed), (4, 3))).compute(), data(40, 3, seed=seed).sum(-1))
            self.assertEqual(max(client.run(routines_made).values()), 1)
