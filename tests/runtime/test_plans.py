"""Plans: what they explain, how they size scratch, what a call costs the device, and tuning."""

import math
import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gufunc import supports_cuda
from gufunc.runtime import devices, require_cuda
from tests.runtime.children import Children
from tests.support import TARGET, build, cpu_only, cuda_only, emulator_only

VV = "void(float32[:], float32[:])"


def row_sum(row, res):
    acc = 0.0
    for i in range(row.shape[0]):
        acc += row[i]
    res[0] = acc


def placed(array):
    if TARGET != "cuda":
        return array
    import cupy

    return cupy.asarray(array)


def fetched(array):
    return array.get() if TARGET == "cuda" else array


class Plans(unittest.TestCase):
    def test_explain_runs_nothing(self):
        x, out = placed(np.ones((50, 300), "f4")), placed(np.full(50, 7, "f4"))
        text = build(row_sum, VV, "(n)->()").explain(x, out=out)
        self.assertIn("schedule: ", text)
        self.assertRegex(text, r"blocks? of \d+ threads, \d+ registers" if TARGET == "cuda" else "1 task on 1 thread")
        compile(text[text.index("def row_sum") :], "explained", "exec")
        assert_array_equal(fetched(out), 7)

    def test_scratch_sized_by_a_value_follows_each_call(self):
        def last_square(k, res):
            squares = np.zeros(k + 1)
            for i in range(1, k + 1):
                squares[i] = squares[i - 1] + 2 * i - 1
            res[0] = squares[k]

        f = build(last_square, "void(int64, float64[:])", "()->()")
        for values in ([3, 0, 2], [1, 900, 40]):
            k = np.array(values)
            assert_array_equal(fetched(f(placed(k)[::-1])), k[::-1] ** 2)
        self.assertEqual(f(70), 4900)
        self.assertIn("scratch sizes follow the values of k", f.explain(k))

    def test_fastmath(self):
        def kernel(row, res):
            for i in range(row.shape[0]):
                res[i] = math.exp(row[i]) / row[i] + row[i] // 0.75

        x = np.linspace(0.1, 9, 77, dtype="f4")
        for flags in (True, {"reassoc", "arcp"}):
            assert_allclose(build(kernel, VV, "(n)->(n)", fastmath=flags)(x), np.exp(x) / x + x // 0.75, rtol=1e-5)

    def test_tuning_changes_no_array(self):
        def drain(row, res):
            for i in range(row.shape[0]):
                res[0] += row[i]
                row[i] = 0

        f, x, out = build(drain, VV, "(n)->()"), placed(np.ones((6, 80), "f4")), placed(np.ones(13, "f4"))
        arguments = x[::-1, 1:], out[1::2]
        best = f.tune(*arguments)
        self.assertIn(best, f._schedules(*arguments))
        self.assertTrue((fetched(x) == 1).all() and (fetched(out) == 1).all())
        assert_array_equal(fetched(f(*arguments, schedule=best)), np.full(6, 80))

    @emulator_only
    def test_a_repeated_call_is_only_its_launch(self):
        import softgpu

        f, x, out = build(row_sum, VV, "(n)->()"), placed(np.ones((50, 300), "f4")), placed(np.ones(50, "f4"))
        f(x, out=out)
        with softgpu.count() as counts:
            f(x, out=out)
        self.assertEqual((counts.launches, counts.syncs, counts.allocations, counts.modules), (1, 0, 0, 0))

    @cuda_only
    def test_a_graph_keeps_its_workspace(self):
        import cupy

        pool, stream = cupy.cuda.MemoryPool(), cupy.cuda.Stream(non_blocking=True)
        with cupy.cuda.using_allocator(pool.malloc), stream:
            f, x, out = build(row_sum, VV, "(n)->()"), placed(np.ones((1, 400_000), "f4")), cupy.empty(1, "f4")
            self.assertIn("workspace", f.explain(x, out=out))
            f(x, out=out)
            stream.begin_capture()
            f(x, out=out)
            graph = stream.end_capture()
            self.assertEqual(pool.free_bytes(), 0)
            x *= 2
            graph.launch(stream)
            self.assertEqual(out.get()[0], 800_000)


class Failure(Exception):
    def __init__(self, status):
        self.status = status


class Devices(Children):
    def obstacle(self, cupy, version="1", capability=(9, 0)):
        replacements = {"cupy": cupy, "_found": [], "version": lambda _: version, "capability": lambda _: capability}
        with mock.patch.multiple(devices, **replacements), self.assertRaises(RuntimeError) as caught:
            self.assertIs(supports_cuda(), False)
            require_cuda()
        return str(caught.exception)

    @cpu_only
    def test_each_obstacle_is_named(self):
        def cupy(**behaviour):
            return lambda: mock.Mock(**{"cuda.runtime.getDeviceCount": mock.Mock(**behaviour)})

        self.assertIn("gufunc[cuda13]", self.obstacle(mock.Mock(side_effect=ImportError("no cupy"))))
        self.assertIn("numba-cuda is not installed", self.obstacle(cupy(return_value=1), version=None))
        self.assertIn("driver", self.obstacle(cupy(side_effect=Failure(35))))
        self.assertIn("no GPU", self.obstacle(cupy(side_effect=Failure(100))))
        self.assertIn("capability 7.0", self.obstacle(cupy(return_value=1), capability=(7, 0)))

    @cuda_only
    def test_a_forked_child_is_told_why_it_cannot_use_the_gpu(self):
        printed = self.child(
            """
            import gufunc
            f = guvectorize(VV, "(n)->()", target="cuda")(total)
            f(np.ones(3))
            if os.fork() == 0:
                try:
                    f(np.ones(3))
                except RuntimeError as error:
                    print(gufunc.supports_cuda(), error, flush=True)
                os._exit(0)
            os.wait()
            """
        )
        self.assertRegex(printed, "^False .*fork.*'spawn'")
