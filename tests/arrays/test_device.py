"""CuPy and Numba arrays, other device arrays, streams, graphs and devices."""

import weakref
from unittest import mock

import numpy as np

from gufunc import lazy, vectorize
from gufunc.buffers import jax_arrays
from gufunc.calls import targets
from tests.calls.kernels import VV, Case, data, dot, fetched, flip, row_sum, scale, sum_row, take
from tests.support import EMULATED, TARGET, build, cuda_only, emulator_only

if TARGET == "cuda":
    import cupy
    import cupyx
if EMULATED:
    import softgpu


class Exported:
    """Offers nothing but `__cuda_array_interface__`."""

    def __init__(self, array, stream=None, read_only=False):
        self.array = array
        self.__cuda_array_interface__ = {
            **array.__cuda_array_interface__,
            "stream": stream and stream.ptr,
            "data": (array.data.ptr, read_only),
        }


class Packed:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def ready(array):
    device = cupy.asarray(array)
    cupy.cuda.Device().synchronize()
    return device


@cuda_only
class Arrays(Case):
    def test_host_and_device_arrays_mix(self):
        got = dot(data(4, 3), cupy.asarray(data(3)))
        self.assertIsInstance(got, cupy.ndarray)
        self.same(got.get(), data(4, 3) @ data(3))
        self.same(row_sum(cupy.asarray(data(4, 3)), out=np.zeros(4)), data(4, 3).sum(-1))

    def test_one_row_stays_on_the_device(self):
        got = row_sum(cupy.asarray(data(3)))
        self.assertEqual((type(got), got.shape), (cupy.ndarray, ()))

    def test_calls_that_differ_only_in_alignment_share_no_plan(self):
        whole = data(64 * 256 + 1)
        device = cupy.asarray(whole)
        for part in (slice(None, -1), slice(1, None)):
            self.same(row_sum(device[part].reshape(64, 256)).get(), whole[part].reshape(64, 256).sum(-1))

    def test_elements_that_are_not_aligned(self):
        for dtype in ("f8", "f4"):
            packed = np.zeros((4, 3), [("flag", "u1"), ("value", dtype)])
            packed["value"] = data(4, 3)
            memory = ready(packed.view("u1"))
            x = cupy.ndarray((4, 3), dtype, memory.data + 1, packed.strides)
            flip(x, out=x)
            self.same(memory.get().view(packed.dtype)["value"], data(4, 3, dtype=dtype)[:, ::-1])

    def test_device_array_on_a_host_target_names_the_fix(self):
        for options in ({"target": "cpu"}, {"target": "python"}, {"target": "auto", "forceobj": True}):
            with self.assertRaisesRegex(TypeError, "argument 0 is a device array.* remove (target=|forceobj)"):
                build(sum_row, VV, "(n)->()", **options)(cupy.asarray(data(4, 3)))

    def test_numba_arrays_and_streams(self):
        from numba import cuda

        x, stream = data(4, 3), cuda.stream()
        got = dot(cuda.to_device(x), x)
        self.assertTrue(cuda.devicearray.is_cuda_ndarray(got))
        self.same(got.copy_to_host(), np.vecdot(x, x))
        got = flip(cuda.to_device(x, stream), stream=stream)
        self.assertIs(got.stream, stream)
        self.same(cupy.asarray(got).get(), x[:, ::-1])
        out = cuda.device_array(4, stream=stream)
        self.assertIs(row_sum(x, out=out), out)
        host = out.copy_to_host(stream=stream)
        stream.synchronize()
        self.same(host, x.sum(-1))
        self.same(row_sum(x, stream=stream), x.sum(-1))

    def test_any_array_with_one_of_the_two_protocols(self):
        for wrap in (Exported, Packed):
            x = ready(data(8, 3))
            self.same(take(wrap(x[::2])).get(), data(8, 3)[::2, 0])
            self.same(x.get()[::2, 0], np.zeros(4))
        self.same(flip(Exported(ready(data(4, 3))[::-1, ::-1])).get(), data(4, 3)[::-1])
        self.same(row_sum(Exported(ready(data(0, 3)))).get(), np.zeros(0))

    def test_foreign_arrays_of_two_shapes_share_no_plan_in_a_process_that_saw_no_cupy_array(self):
        self.scripts(
            """
            from tests.arrays.test_device import Exported, ready, row_sum
            for rows in (4, 6):
                assert row_sum(Exported(ready(np.ones((rows, 3))))).get().tolist() == [3] * rows
            """
        )

    def test_read_only_device_array_is_never_written(self):
        frozen = Exported(ready(data(4, 3)), read_only=True)
        self.same(row_sum(frozen).get(), data(4, 3).sum(-1))
        for call in (lambda: take(frozen), lambda: flip(data(4, 3), frozen)):
            with self.assertRaisesRegex(ValueError, "read-only"):
                call()

    def test_what_is_no_stream_is_refused(self):
        with self.assertRaisesRegex(TypeError, "stream= takes a stream"):
            row_sum(data(4, 3), stream="default")


@emulator_only
class Traffic(Case):
    def test_repeated_call_only_launches(self):
        x = ready(data(64, 100))
        scale(x.T, 2.0)
        cupy.cuda.Device().synchronize()
        with softgpu.count() as counts:
            got = scale(x.T, 3.0)
        self.assertEqual((counts.launches, counts.modules, counts.syncs), (1, 0, 0))
        self.assertLessEqual(counts.allocations, 1)
        self.assertEqual(counts.to_device_bytes + counts.to_host_bytes + counts.on_device_bytes, 0)
        self.same(got.get(), 3 * data(64, 100).T)

    def test_host_arrays_are_sent_once_and_unexpanded(self):
        x, weights = data(100, 64).T, np.broadcast_to(data(100), (64, 100))
        with softgpu.count() as counts:
            got = dot(x, weights, out=np.empty(64))
        self.assertEqual((counts.to_device_bytes, counts.to_host_bytes), (x.nbytes + 800, got.nbytes))
        self.same(got, np.vecdot(x, weights))

    def test_sliding_windows_are_sent_as_the_memory_that_they_cover(self):
        windows = np.lib.stride_tricks.sliding_window_view(data(163), 100)[::-1]
        with softgpu.count() as counts:
            self.same(row_sum(windows), windows.sum(-1))
        self.assertEqual(counts.to_device_bytes, 163 * 8)

    def test_auto_sends_only_large_host_arrays_to_the_gpu(self):
        f = build(sum_row, VV, "(n)->()", target="auto")
        large = np.broadcast_to(1.0, (targets.LEAST_STEPS // 1024, 1024))
        self.assertIn("runs on the GPU", f.explain(large))
        self.assertIn("runs on the CPU", f.explain(large[1:]))
        for x, launches in ((data(4, 3), 0), (ready(data(4, 3)), 1)):
            with softgpu.count() as counts:
                f(x)
            self.assertEqual(counts.launches, launches)

    def test_auto_keeps_a_kernel_that_draws_numbas_numbers_on_the_cpu(self):
        def draw(row, out):
            out[0] = row[0] + np.random.random()

        text = build(draw, VV, "(n)->()", target="auto").explain(np.broadcast_to(1.0, (1 << 20, 1024)))
        self.assertIn("runs on the CPU: the kernel cannot run on CUDA", text)


@cuda_only
class Streams(Case):
    def test_work_goes_on_the_current_stream_or_the_given_one(self):
        x, stream = ready(data(4, 3)), cupy.cuda.Stream(non_blocking=True)
        with stream:
            self.same(row_sum(flip(x)).get(), data(4, 3).sum(-1))
        for given in (stream, stream.ptr):
            self.same(row_sum(x + 1, stream=given).get(stream), (data(4, 3) + 1).sum(-1))

    @emulator_only
    def test_call_on_another_stream_makes_no_copy_and_no_wait(self):
        x, stream = ready(data(4, 3)), cupy.cuda.Stream(non_blocking=True)
        row_sum(x)
        cupy.cuda.Device().synchronize()
        with softgpu.count() as counts:
            got = row_sum(Exported(x, cupy.cuda.Stream(non_blocking=True)), stream=stream)
        self.assertEqual((counts.syncs, counts.on_device_bytes, counts.to_host_bytes), (0, 0, 0))
        self.same(got.get(stream), data(4, 3).sum(-1))

    def test_producers_pending_work_is_waited_for_and_it_sees_our_writes(self):
        x, theirs, ours = ready(data(4, 3)), cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
        with theirs:
            x += 1
        got = take(Exported(x, theirs), stream=ours)
        self.same(x.get(theirs)[:, 0], np.zeros(4))
        self.same(got.get(ours), data(4, 3)[:, 0] + 1)

    def test_memory_is_not_reused_before_the_kernel_has_read_it(self):
        stream = cupy.cuda.Stream(non_blocking=True)
        with cupy.cuda.using_allocator(cupy.cuda.MemoryPool().malloc):
            got = row_sum(cupy.ones((4, 3)), stream=stream)
            cupy.full((4, 3), 5.0).get()
            self.same(got.get(stream), np.full(4, 3.0))

    def test_the_callers_stream_stays_current(self):
        x, stream, add = ready(data(4, 3)), cupy.cuda.Stream(), vectorize(lambda a, b: a + b)
        self.addCleanup(cupy.cuda.Stream.null.use)
        stream.use()
        for call in (lambda: row_sum(x, stream=cupy.cuda.Stream()), lambda: row_sum(Packed(x)), lambda: add.reduce(x)):
            call()
            self.assertIs(cupy.cuda.get_current_stream(), stream)
        self.assertRaises(ValueError, dot, x, x.T, stream=cupy.cuda.Stream())
        self.assertIs(cupy.cuda.get_current_stream(), stream)

    def test_pinned_input_may_change_once_the_call_returns(self):
        x, host = ready(data(4, 3)), cupyx.empty_pinned(3)
        for call in (dot, lambda x, host: dot(lazy(x), lazy(host)).compute(), lambda x, host: dot(x, host, np.ones(4))):
            host[:] = 1
            got = call(x, host)
            host[:] = 100
            self.same(fetched(got), data(4, 3).sum(-1))

    def test_default_stream_of_a_numba_array_is_waited_for_and_sees_our_writes(self):
        from numba import cuda

        x, ours = cuda.to_device(np.zeros((4, 3))), cupy.cuda.Stream(non_blocking=True)
        cupy.cuda.Device().synchronize()
        cupy.asarray(x).fill(1)
        got = take(x, stream=ours)
        self.same(x.copy_to_host()[:, 0], np.zeros(4))
        ours.synchronize()
        self.same(got.copy_to_host(), np.ones(4))

    def test_producer_may_overwrite_an_input_if_the_caller_named_no_stream(self):
        x, theirs = ready(data(4, 3)), cupy.cuda.Stream(non_blocking=True)
        got = row_sum(Exported(x, theirs))
        with theirs:
            x.fill(0)
        theirs.synchronize()
        self.same(got.get(), data(4, 3).sum(-1))

    def test_export_of_a_jax_array_ends_with_the_call(self):
        """JAX cannot donate an array before that. A DLPack array plays its part."""
        x, y, exports, imported = Packed(ready(data(4, 3))), ready(data(4, 3)), [], cupy.from_dlpack

        def from_dlpack(value):
            exports.append(weakref.ref(view := imported(value)))
            return view

        with (
            mock.patch.multiple(jax_arrays, is_jax_array=lambda value: value is x, is_sharded=lambda value: False),
            mock.patch.object(cupy, "from_dlpack", from_dlpack),
        ):
            got = dot(y, x)
        self.assertTrue(cupy.cuda.get_current_stream().done)
        self.assertEqual([export() for export in exports], [None])
        self.same(got.get(), np.vecdot(data(4, 3), data(4, 3)))

    def test_repeated_call_can_be_captured_in_a_graph(self):
        x, out, stream = ready(data(2, 150_000)), cupy.empty(2), cupy.cuda.Stream(non_blocking=True)
        with cupy.cuda.using_allocator(cupy.cuda.MemoryPool().malloc), stream:
            row_sum(scale(x, 2.0), out)
            stream.begin_capture()
            row_sum(scale(x, 3.0), out)
            graph = stream.end_capture()
            x += 1
            graph.launch()
            self.same(out.get(), 3 * (data(2, 150_000) + 1).sum(-1))


@emulator_only
class Devices(Case):
    def test_second_device(self):
        self.scripts(
            """
            import cupy, softgpu
            from tests.calls.kernels import dot
            x = np.ones((4, 3))
            first = cupy.asarray(x)
            with cupy.cuda.Device(1):
                second = cupy.asarray(x)
                assert dot(x, x).tolist() == [3] * 4
            assert dot(x, x).tolist() == [3] * 4
            for array in (first, second, first):
                got = dot(array, x)
                assert got.device == array.device and got.get().tolist() == [3] * 4
            assert cupy.cuda.Device().id == 0 and softgpu.clear_fault() == 0
            try:
                dot(first, second)
            except ValueError as error:
                assert "argument 0 is on device 0, but argument 1 is on device 1" in str(error)
            else:
                raise AssertionError
            """,
            SOFTGPU_DEVICES="2",
        )
