"""Eager calls on JAX's arrays: who owns the memory, sharding, and all that a traced call would not allow."""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

from gufunc import vectorize
from tests.arrays.gradients import auto, checked, peak, product
from tests.arrays.test_jax import OnJaxDevice, jax, jnp
from tests.calls.kernels import Case, data, dot_rows, scale_row
from tests.support import cpu_only, run_python

add = vectorize(lambda a, b: a + b)
dot = auto(dot_rows, None, "(n),(n)->()")
scale = auto(scale_row, None, "(n),()->(n)")
X = data(8, 4, dtype="f4")
HOST_DEVICES = "--xla_force_host_platform_device_count=4"


class Refusal(Exception):
    pass


def is_donated(array):
    jax.jit(lambda x: x + 1, donate_argnums=0)(array)
    return array.is_deleted()


def without_views():
    """Fails a call that reads JAX's arrays in place, and so does not leave the ordering to XLA."""
    return mock.patch("gufunc.ufunc.exchange", side_effect=AssertionError("the call did not go through XLA"))


class Ownership(OnJaxDevice):
    def test_inputs_and_results_can_be_donated(self):
        for call in (lambda x: scale(x, 2.0), add.accumulate, lambda x: add(x, x, where=X > 4)):
            for rows in (2, 4, 8):  # NumPy aligns only some allocations so that XLA would adopt them
                x = jnp.array(X[:rows].repeat(8 // rows, 0))
                result = call(x)
                self.assertEqual((is_donated(x), is_donated(result)), (True, True))

    def test_result_of_another_allocator_is_copied(self):
        from gufunc.buffers.jax_arrays import from_array

        memory = np.zeros(64 + 16, "f4")
        aligned = memory[-memory.ctypes.data % 64 // 4 :][:64]
        result = from_array(aligned, jnp.ones(3))
        aligned[:] = 1
        self.same_in_jax(result, np.zeros(64, "f4"))


class Calls(OnJaxDevice):
    def test_keywords_and_host_operands_go_through_xla(self):
        x = jnp.asarray(X)
        with without_views():
            self.same_in_jax(peak(x, axis=0, keepdims=True)[0], X.max(0, keepdims=True))
            self.same_in_jax(product(x, x[0]), X @ X[0])
            self.same_in_jax(product(x, X, axes=[(0, 1), (1, 0), (0, 1)], order="F"), X @ X.T)
            self.same_in_jax(add(x, 1, dtype="f2"), (X + 1).astype("f2"))
            self.same_in_jax(add.outer(x[0], x[1]), np.add.outer(X[0], X[1]))
            self.same_in_jax(dot(x, [1, 2, 3, 4]), (X @ [1, 2, 3, 4]).astype("f4"))

    def test_host_operands_keep_their_64_bits(self):
        with without_views():
            got = dot(jnp.ones(2), np.array([2.0**40 + 1, -(2.0**40)]))
        self.same_in_jax(got, np.float32(1))

    def test_another_number_or_ufunc_compiles_no_other_program(self):
        from gufunc.arrays.jax_eager import _program

        x = jnp.asarray(X)
        scale(x, 1.0)
        programs = _program._cache_size()
        for factor in (2.0, 3.0):
            self.same_in_jax(scale(x, factor), X * factor)
        self.same_in_jax(add(x, 1), X + 1)
        self.assertEqual(_program._cache_size(), programs)

    def test_methods_and_what_lies_outside_xla(self):
        x, out = jnp.asarray(X), np.zeros((8, 4), "f4")
        self.same_in_jax(add.reduce(x, axis=1, initial=1), X.sum(1) + 1)
        self.same_in_jax(add.accumulate(x), X.cumsum(0))
        self.same_in_jax(add.reduceat(x, jnp.array([0, 2])), np.add.reduceat(X, [0, 2]))
        self.same_in_jax(add(x, 1, where=x > 4), np.where(X > 4, X + 1, 0))
        self.same_in_jax(scale(x[:0], 2.0), X[:0])
        self.assertIs(scale(x, 2.0, out=out), out)
        self.same(out, 2 * X)
        self.assertIn("8 rows", scale.explain(x, 2.0))

    def test_exceptions_keep_their_class_and_the_next_call_works(self):
        def refuse(row, out):
            if row[0] > 0:
                raise Refusal("positive lead")
            out[0] = row[0]

        f, x = auto(refuse, None, "(n)->()"), jnp.asarray(X)
        with without_views():
            self.assertRaisesRegex(Refusal, "^positive lead$", f, x)
            self.assertRaisesRegex(ValueError, "core dimension 'n'", dot, x, x[0, :2])
            self.assertRaisesRegex(TypeError, "unexpected keyword", dot, x, x, shape=3)
            self.same_in_jax(f(-x), -X[:, 0])

    def test_concrete_array_inside_a_trace_or_a_callback(self):
        x = jnp.asarray(X)
        self.same_in_jax(jax.jit(lambda y: y + checked(x))(1.0), X[:, 0] + 1)
        self.same_in_jax(jax.jit(lambda y: jax.pure_callback(lambda z: scale(z, 2.0), y, y))(x), 2 * X)

    def test_each_thread_gets_its_own_result(self):
        x = jnp.asarray(X)
        with ThreadPoolExecutor(3) as pool:
            for factor, got in enumerate(pool.map(lambda factor: scale(x, float(factor)), range(60))):
                self.same_in_jax(got, X * factor)


@cpu_only
class HostDevices(Case):
    def test_sharded_arrays(self):
        """The number of devices is fixed when JAX starts."""
        script = f"import unittest; assert unittest.main({__name__!r}, 'Sharded', exit=False).result.wasSuccessful()"
        run_python("-c", script, XLA_FLAGS=HOST_DEVICES, JAX_PLATFORMS="cpu")


@unittest.skipUnless(os.environ.get("XLA_FLAGS") == HOST_DEVICES, "runs in a process with four devices")
class Sharded(OnJaxDevice):
    def setUp(self):
        self.mesh = jax.make_mesh((2, 2), ("a", "b"))

    def sharded(self, *names):
        return jax.device_put(X, jax.NamedSharding(self.mesh, jax.P(*names)))

    def check(self, got, want, *names):
        self.same_in_jax(got, want)
        self.assertTrue(got.sharding.is_equivalent_to(jax.NamedSharding(self.mesh, jax.P(*names)), got.ndim))

    def test_rows_stay_on_their_devices(self):
        with without_views():
            self.check(scale(self.sharded(("a", "b")), 2.0), 2 * X, ("a", "b"))
            self.check(add(self.sharded("a", "b"), 1), X + 1, "a", "b")
            self.check(scale(self.sharded(), 2.0), 2 * X)
            with jax.set_mesh(self.mesh):
                self.check(scale(self.sharded("b"), 2.0), 2 * X, "b")

    def test_a_divided_core_dimension_is_gathered(self):
        self.check(peak(self.sharded("a", "b"))[0], X.max(1), "a")
        self.check(peak(self.sharded("a", "b"), axis=0, keepdims=True)[0], X.max(0, keepdims=True), None, "b")

    def test_other_operands_are_divided_or_repeated(self):
        for other in (X[::-1], X[0], X[:1], np.stack([X, -X])):
            for given in (other, jnp.asarray(other)):
                self.check(dot(given, self.sharded("a")), np.vecdot(other, X), *[None] * (other.ndim - 2), "a")
        self.check(dot(self.sharded("a"), self.sharded("b", "a")), np.vecdot(X, X), "a")

    def test_methods_errors_and_donation(self):
        x = self.sharded("a", "b")
        self.check(add.accumulate(x), X.cumsum(0), "a", "b")
        self.check(add.reduce(x), X.sum(0))
        self.assertRaisesRegex(ValueError, "negative lead", checked, -x)
        self.assertEqual((is_donated(scale(x, 2.0)), is_donated(x)), (True, True))

    def test_traced_calls(self):
        x, rows = self.sharded("a"), jax.P("a")
        each = jax.shard_map(lambda x: scale(x, 2.0), mesh=self.mesh, in_specs=rows, out_specs=rows)
        self.check(jax.jit(each)(x), 2 * X, "a")
        self.same_in_jax(jax.jit(lambda x: scale(x, 2.0))(x), 2 * X)

    def test_gradient_of_what_the_devices_share(self):
        x, rows = self.sharded("a"), jax.P("a")
        each = jax.shard_map(scale, mesh=self.mesh, in_specs=(rows, jax.P()), out_specs=rows)
        for call in (each, scale):
            with jax.set_mesh(self.mesh):
                of_x, of_factor = jax.jit(jax.grad(lambda *args: call(*args).sum(), (0, 1)))(x, jnp.float32(2))
            self.check(of_x, np.full_like(X, 2), "a")
            self.check(of_factor, X.sum())

    def test_result_is_on_the_device_of_the_first_array(self):
        first, second = (jax.device_put(X, device) for device in jax.devices()[1:3])
        for got in (scale(first, 1.0), add(first, second), add.reduce(first)):
            self.assertEqual(got.device, first.device)
