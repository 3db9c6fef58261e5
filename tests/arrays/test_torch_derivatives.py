"""Autograd, `torch.func` and `torch.compile` on ufuncs whose derivatives are derived."""

from unittest import mock

import numpy as np

from gufunc import fuse
from gufunc.arrays import deferred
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
from tests.arrays.test_torch import DEVICE, TorchCase, on_torch_device, tensor, torch
from tests.derive.frameworks import EXAMPLES, IN_THE_SUITE, check_in_torch, uniform
from tests.support import cpu_only

func, forward_ad = torch.func, torch.autograd.forward_ad


def gradient(function):
    return func.grad(energy(function), (0, 1))


def backward(function, *tensors):
    leaves = [each.clone().requires_grad_() for each in tensors]
    return torch.autograd.grad(function(*leaves).sum(), leaves)


def compiled(function, **options):
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


def runs(function):
    """The deferred call and the outputs of each run of the operator."""
    with mock.patch.object(deferred.Deferred, "run", autospec=True, side_effect=deferred.Deferred.run) as run:
        function()
    return [(each.args[0], each.args[2]) for each in run.call_args_list]


@on_torch_device
class Transformations(TorchCase):
    def as_on_arrays(self, transformation):
        got, want = (
            transformation(f)(tensor(uniform(4, 5)), tensor(uniform(5))) for f in (waves, waves_on_arrays(torch))
        )
        torch.testing.assert_close(got, want)

    def test_both_modes_to_the_second_order(self):
        for name in IN_THE_SUITE:
            with self.subTest(name):
                check_in_torch(EXAMPLES[name], DEVICE)

    def test_gradient_outside_and_inside_vmap(self):
        self.as_on_arrays(lambda f: gradient(torch.vmap(f, (0, None))))
        self.as_on_arrays(lambda f: torch.vmap(gradient(f), (0, None)))

    def test_hessian(self):
        self.as_on_arrays(lambda f: func.hessian(energy(f), (0, 1)))

    def test_forward_mode_inside_forward_mode(self):
        def twice(f):
            return lambda x, w: func.jvp(lambda w: func.jvp(lambda w: f(x, w), (w,), (w,))[1], (w,), (w,))

        self.as_on_arrays(twice)

    def test_compile_with_symbolic_shapes(self):
        f, weights = compiled(lambda x, w: waves(x, w), dynamic=True), tensor(uniform(5))
        for x in (tensor(uniform(4, 5)), tensor(uniform(7, 5))):
            torch.testing.assert_close(backward(f, x, weights), backward(waves_on_arrays(torch), x, weights))

    def test_result_may_be_changed_in_place(self):
        self.as_on_arrays(lambda f: lambda *tensors: backward(lambda x, w: f(x, w).mul_(2), *tensors))

    def test_only_what_is_asked_for_is_computed(self):
        y = tensor(2.0, requires_grad=True)
        [(call, _)] = runs(powers(tensor(1.0), y)[1].backward)
        self.assertEqual(call.dispatcher.layout.text, "(),(),(),(),()->()")
        self.assertEqual(y.grad, 12)

    @cpu_only
    def test_cotangent_of_shared_weights_is_not_stored_for_each_row(self):
        x = tensor(uniform(10_000, 5).repeat(8, 1))
        for name, f in {"broadcast": waves, "vmap": torch.vmap(waves, (0, None))}.items():

            def slope():
                return backward(lambda weights: f(x, weights), x[0])[0]

            with self.subTest(name), small_pieces():
                torch.testing.assert_close(slope(), (x * torch.cos(x * x[0])).sum(0))
                self.assertEqual([outputs[0].shape for _, outputs in runs(slope)], [(10_000,), (1, 40)])
                self.assertLess(peak_bytes(slope), x.nbytes / 8)


@on_torch_device
class Refusals(TorchCase):
    def test_a_missing_derivative_is_an_error_only_where_it_is_needed(self):
        x = tensor(np.ones(3, "f4"), requires_grad=True)
        for result in (noisy(x), compiled(lambda x: noisy(x))(x)):
            with self.assertRaisesRegex(TypeError, NO_DERIVATIVE):
                result.sum().backward()
        with self.assertRaisesRegex(TypeError, NO_DERIVATIVE):
            func.jvp(noisy, (x,), (x,))

    def test_a_rule_refuses_forward_mode(self):
        x = tensor(uniform(5))
        with self.assertRaisesRegex(TypeError, "serves only reverse mode"):
            func.jvp(lambda x: weigh(x, x, 2.0), (x,), (x,))

    def test_a_rule_wins_even_if_it_comes_after_the_call(self):
        f, x = auto(sum_waves, None, "(n),(n)->()"), tensor(uniform(4, 5), requires_grad=True)
        result = f(x, tensor(uniform(5)))
        f.defvjp(lambda x, weights, out, cotangent: (out[:, None].expand_as(x), None))
        result.sum().backward()
        torch.testing.assert_close(x.grad, result[:, None].expand_as(x))

    def test_calls_that_autograd_cannot_follow_drop_neither_a_gradient_nor_a_tangent(self):
        softplus, ones = EXAMPLES["softplus"].ufunc, tensor(np.ones(3))
        calls = {
            "reduce": softplus.reduce,
            "initial": lambda x: softplus.reduce(ones, initial=x[0]),
            "out": lambda x: softplus(x, x, out=ones.clone()),
            "fuse": fuse(lambda x: softplus(x, x)),
        }
        for name, call in calls.items():
            with self.subTest(name):
                with self.assertRaisesRegex(TypeError, "requires a gradient"):
                    call(ones.clone().requires_grad_())
                with forward_ad.dual_level(), self.assertRaisesRegex(TypeError, "has a tangent"):
                    call(forward_ad.make_dual(ones, ones))
