"""JAX's transformations of ufuncs whose derivatives are derived."""

import numpy as np
from numpy.testing import assert_allclose

from gufunc import fuse
from tests.arrays.gradients import (
    NO_DERIVATIVE,
    auto,
    energy,
    noisy,
    peak_bytes,
    powers,
    small_pieces,
    sum_waves,
    waves,
    waves_on_arrays,
    weigh,
)
from tests.arrays.test_jax import OnJaxDevice, jax, jnp
from tests.derive.frameworks import EXAMPLES, IN_THE_SUITE, check_in_jax, uniform
from tests.support import cpu_only


def gradient(function):
    return jax.grad(energy(function), (0, 1))


class InDoublePrecision(OnJaxDevice):
    def setUp(self):
        super().setUp()
        self.enterContext(jax.enable_x64())
        self.x, self.weights = jnp.asarray(uniform(4, 5)), jnp.asarray(uniform(5))

    def as_on_arrays(self, transformation, *arrays):
        got, want = (transformation(f)(*arrays or (self.x, self.weights)) for f in (waves, waves_on_arrays(jnp)))
        for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
            assert_allclose(one, other, rtol=1e-6, atol=1e-12, strict=True)


class Transformations(InDoublePrecision):
    def test_both_modes_to_the_second_order(self):
        for name in IN_THE_SUITE:
            with self.subTest(name):
                check_in_jax(EXAMPLES[name])

    def test_gradient_outside_and_inside_vmap(self):
        self.as_on_arrays(lambda f: jax.jit(gradient(jax.vmap(f, (0, None)))))
        self.as_on_arrays(lambda f: jax.jit(jax.vmap(gradient(f), (0, None))))

    def test_hessian(self):
        self.as_on_arrays(lambda f: jax.jit(jax.hessian(energy(f), (0, 1))))

    def test_scan_in_a_checkpoint(self):
        def scanned(f):
            return lambda x, weights: jax.lax.scan(lambda w, row: (w * f(row, w), None), weights, x)[0]

        self.as_on_arrays(lambda f: jax.jit(gradient(jax.checkpoint(scanned(f)))))

    def test_a_vjp_transposes_to_a_jvp(self):
        def transposed(f):
            return lambda x, weights: jax.linear_transpose(jax.vjp(f, x, weights)[1], x[:, 0])((x, weights))

        self.as_on_arrays(lambda f: jax.jit(transposed(f)))
        with self.assertRaisesRegex(TypeError, "not known to be linear"):
            jax.linear_transpose(lambda x: waves(x, self.weights), self.x)(self.x[:, 0])

    def test_each_gradient_has_the_dtype_of_its_input_and_an_integer_has_none(self):
        slopes = jax.grad(lambda x, y: sum(powers(x, y)), (0, 1), allow_int=True)
        of_float, of_integer = slopes(jnp.float32(1.5), 2)
        self.same_in_jax(of_float, np.float32(3))
        self.assertEqual(of_integer.dtype, jax.dtypes.float0)

    def test_only_what_is_asked_for_is_computed(self):
        program = jax.make_jaxpr(jax.grad(lambda x, y: powers(x, y)[1], 1))(1.0, 2.0)
        calls = [each for each in program.eqns if each.primitive.name == "gufunc"]
        self.assertEqual([(len(each.invars), len(each.outvars)) for each in calls], [(2, 2), (5, 1)])

    @cpu_only
    def test_cotangent_of_shared_weights_is_not_stored_for_each_row(self):
        x = jnp.asarray(uniform(10_000, 5)).repeat(8, 1)
        for name, f in {"broadcast": waves, "vmap": jax.vmap(waves, (0, None))}.items():
            with self.subTest(name), small_pieces():
                slope = jax.jit(jax.grad(lambda w, x: f(x, w).sum())).lower(x[0], x).compile()
                assert_allclose(slope(x[0], x), (x * np.cos(x * x[0])).sum(0), 1e-9)
                self.assertLess(slope.memory_analysis().temp_size_in_bytes, x.nbytes / 8)
                self.assertLess(peak_bytes(lambda: slope(x[0], x).block_until_ready()), x.nbytes / 8)


class Refusals(InDoublePrecision):
    def test_a_missing_derivative_is_an_error_only_where_it_is_needed(self):
        x = jnp.ones(3, "f4")
        for derivative in (jax.jacrev(noisy), jax.jacfwd(noisy), jax.jit(jax.jacrev(noisy))):
            with self.assertRaisesRegex(TypeError, NO_DERIVATIVE):
                derivative(x)
        slope, _ = jax.grad(lambda x: (x.sum(), noisy(x)), has_aux=True)(x)
        self.same_in_jax(slope, np.ones(3, "f4"))

    def test_a_rule_refuses_forward_mode(self):
        with self.assertRaisesRegex(TypeError, "forward-mode"):
            jax.jacfwd(weigh)(self.x, self.weights, 2.0)

    def test_a_rule_wins_even_if_it_comes_after_the_trace(self):
        f = auto(sum_waves, None, "(n),(n)->()")
        total = jax.jit(lambda x, weights: f(x, weights).sum())
        total(self.x, self.weights)
        f.defvjp(lambda x, weights, out, cotangent: (jnp.full_like(x, 7), None))
        self.same_in_jax(jax.grad(total)(self.x, self.weights), np.full((4, 5), 7.0))

    def test_methods_and_fusion_refuse_a_tracer(self):
        softplus = EXAMPLES["softplus"].ufunc
        for call in (softplus.reduce, softplus.accumulate, fuse(lambda x: softplus(x, x))):
            with self.assertRaisesRegex(TypeError, "traced array|Tracer cannot be part"):
                jax.jacrev(call)(self.weights)
