"""JAX: eager calls, `jit`, `vmap` and `grad`. The CUDA pass runs these on a CUDA build of JAX, if there is one."""

import ctypes
import os
import unittest

import numpy as np
from numpy.testing import assert_allclose

from gufunc import vectorize
from tests.arrays.gradients import LOSSES, auto, checked, peak, product, slopes, weigh
from tests.calls.kernels import Case, add_noise, copy_row, data, scale_row, take_first
from tests.calls.test_writes import add_large
from tests.support import TARGET, emulator_only

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves the GPU's memory to the other tests
try:
    import jax
    import jax.numpy as jnp
except ImportError:
    raise unittest.SkipTest("needs jax") from None


class OnJaxDevice(Case):
    def setUp(self):
        if TARGET == "cuda" and jax.default_backend() != "gpu":
            self.skipTest("needs a CUDA build of JAX")
        self.enterContext(jax.default_device(jax.devices("gpu" if TARGET == "cuda" else "cpu")[0]))

    def same_in_jax(self, got, want):
        self.assertIsInstance(got, jax.Array)
        self.same(np.asarray(got), want)


class Calls(OnJaxDevice):
    def test_jit_neither_merges_nor_hoists_calls_that_draw(self):
        noisy = vectorize(["f4(f4)"])(add_noise)
        steps = jax.jit(lambda x: jax.lax.scan(lambda *_: (0, noisy(x) - noisy(x)), 0, length=3)[1])(jnp.zeros(1))
        self.assertEqual(len({0.0, *steps.ravel().tolist()}), 4)

    def test_a_checkpoint_keeps_the_draws_for_the_gradient(self):
        noisy = vectorize(["f4(f4)"])(add_noise)
        noisy.defvjp(lambda x, y, cotangent: cotangent)

        def energy(x):
            y = noisy(x)
            return (y * y / 2).sum(), y

        slope, drawn = jax.grad(jax.checkpoint(energy), has_aux=True)(jnp.zeros(3))
        assert_allclose(slope, drawn, 1e-6)

    def test_eager_and_jitted_results_agree(self):
        x = data(4, 3, dtype="f4")
        for call in (peak, jax.jit(peak)):
            value, place = call(jnp.asarray(x))
            self.same_in_jax(value, x.max(-1))
            self.same_in_jax(place, x.argmax(-1).astype("i4"))

    def test_traced_call_is_an_ffi_call(self):
        text = jax.jit(peak).lower(jnp.ones((4, 3))).as_text()
        self.assertIn("custom_call @gufunc", text)
        self.assertNotIn("callback", text)

    def test_every_dtype(self):
        copy = jax.jit(auto(copy_row, None, "(n)->(n)"))
        with jax.enable_x64():
            for dtype in (*"? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split(), jnp.bfloat16):
                self.same_in_jax(copy(data(3, dtype=dtype)), data(3, dtype=dtype))
            self.same_in_jax(copy(np.zeros((0, 3))), np.zeros((0, 3)))

    def test_python_scalars_stay_weak_when_traced(self):
        x = data(4, 3, dtype="f4")
        with jax.enable_x64():
            for signatures in (None, ["(f8[:], f8, f8[:])", "(f4[:], f4, f4[:])"]):
                scale = auto(scale_row, signatures, "(n),()->(n)")
                self.same_in_jax(jax.jit(scale)(x, 0.5), x / 2)
                for factor in (2, 3):
                    self.same_in_jax(jax.jit(lambda x: scale(x, factor))(x), x * factor)

    def test_output_starts_at_zero(self):
        add, x = auto(add_large, None, "(n)->(n)"), data(4, 3, dtype="f4")
        self.same_in_jax(jax.jit(lambda x: add(add(x + 1) * 2 - x))(x), np.asarray(add(add(x + 1) * 2 - x)))

    def test_vmap_with_unmapped_arguments_optional_dimensions_and_axes(self):
        a, b = data(5, 3, dtype="f4"), data(2, 3, 4, dtype="f4")
        self.same_in_jax(jax.vmap(product, (0, None))(a, b), np.einsum("vk,bkn->vbn", a, b))
        self.same_in_jax(jax.jit(jax.vmap(jax.vmap(product, (None, 0)), (0, None)))(a, a), a @ a.T)
        self.same_in_jax(jax.vmap(lambda x: peak(x, axis=0, keepdims=True)[0], 2)(b), b.max(0).T[:, None])

    def test_elementwise(self):
        x = jnp.asarray(data(4, 3, dtype="f4"))
        add = vectorize(lambda a, b: a + b)
        self.same_in_jax(jax.jit(add)(x, x[0]), np.asarray(x + x[0]))
        self.same_in_jax(add.reduce(x), np.asarray(x.sum(0)))

    def test_kernel_error_is_an_exception(self):
        with self.assertRaisesRegex(ValueError, "negative lead"):
            checked(-jnp.ones((4, 3)))
        with self.assertRaisesRegex(Exception, "ValueError: negative lead"):
            jax.jit(checked)(-jnp.ones((4, 3))).block_until_ready()

    def test_arrays_are_never_written(self):
        take, x = auto(take_first, None, "(n)->()"), jnp.ones((4, 3))
        for call in (take, jax.jit(take), lambda x: checked(x, out=x[:, 0])):
            with self.assertRaisesRegex(ValueError, "read-only|does not allow"):
                call(x)


class Gradients(OnJaxDevice):
    def test_against_finite_differences(self):
        for name, (loss, arrays) in LOSSES.items():
            with self.subTest(name), jax.enable_x64():
                got = jax.jit(jax.grad(loss, range(len(arrays))))(*arrays)
                for one, other in zip(got, slopes(loss, arrays), strict=True):
                    assert_allclose(one, other, rtol=1e-5, atol=1e-7, strict=True)

    def test_gradient_of_each_example(self):
        x, weights = data(4, 3, dtype="f4"), data(3, dtype="f4")
        got = jax.vmap(jax.grad(weigh, 1), (0, None, None))(x, weights, 2.0)
        assert_allclose(got, 2 * np.sin(x), rtol=1e-5)

    def test_integer_result_needs_no_rule(self):
        positive = vectorize(lambda x: x > 0)
        self.same_in_jax(jax.grad(lambda x: jnp.where(positive(x), 3 * x, 0))(1.0), np.float32(3))


@emulator_only
class DeviceHandler(Case):
    def test_runs_on_the_buffers_and_the_stream_of_the_frame(self):
        """Plays XLA's part, since the emulator cannot run a CUDA build of JAX."""
        import cupy
        import softgpu

        from gufunc.arrays import deferred, xla
        from gufunc.calls.keywords import DEFAULTS

        stream, address = cupy.cuda.Stream(non_blocking=True), ctypes.addressof
        with stream:
            arrays = [cupy.asarray(data(4, 3)), cupy.full((4, 3), 9.0)]
        add = auto(add_large, None, "(n)->(n)")
        frame, shape = xla.Frame(), (ctypes.c_int64 * 2)(4, 3)
        api, scalar = frame.api._type_(), frame.attributes.items._type_._type_()
        api.functions[4] = xla._Function(lambda at: setattr(xla.StreamQuery.from_address(at), "answer", stream.ptr))
        api.functions[17] = xla._Function(lambda at: setattr(xla.DeviceQuery.from_address(at), "answer", 0))
        scalar.value = ctypes.pointer(ctypes.c_int64(deferred.enrol(deferred.Deferred(add._dispatcher, DEFAULTS))))
        frame.api, frame.attributes.items = ctypes.pointer(api), ctypes.pointer(ctypes.pointer(scalar))
        for side, array in zip((frame.inputs, frame.outputs), arrays):
            buffer = xla.Buffer(dtype=12, data=array.data.ptr, rank=2, shape=shape)
            side.count, side.items = 1, ctypes.pointer(ctypes.pointer(buffer))
        self.assertIsNone(xla.HANDLERS["CUDA"](address(frame)))
        with softgpu.count() as counts:
            xla.HANDLERS["CUDA"](address(frame))
        self.assertEqual((counts.syncs, counts.allocations, counts.on_device_bytes), (0, 0, 0))
        self.same(arrays[1].get(stream), np.where(data(4, 3) > 4, data(4, 3), 0))
