"""PyTorch: eager calls, autograd, `vmap` and `compile`. The CUDA pass runs these on a CUDA build, if there is one."""

import unittest

import numpy as np
from numpy.testing import assert_allclose

from gufunc import vectorize
from tests.arrays.gradients import LOSSES, auto, checked, peak, product, slopes, weigh
from tests.calls.kernels import Case, add_noise, copy_row, data, dot, row_sum, scale_row, take_first
from tests.calls.test_writes import add_large
from tests.support import TARGET, cuda_only, needs

try:
    import torch
except ImportError:
    raise unittest.SkipTest("needs torch") from None

DEVICE = "cuda" if TARGET == "cuda" else "cpu"
on_torch_device = unittest.skipIf(DEVICE == "cuda" and not torch.cuda.is_available(), "needs a CUDA build of PyTorch")
copy = auto(copy_row, None, "(n)->(n)")
scale = auto(scale_row, None, "(n),()->(n)")


def tensor(array, **keywords):
    return torch.tensor(array, device=DEVICE, **keywords)


class TorchCase(Case):
    def same_in_torch(self, got, want):
        self.assertEqual(got.device.type, DEVICE)
        self.same(got.detach().cpu().numpy(), want)


@on_torch_device
class Eager(TorchCase):
    def test_several_outputs_and_keywords(self):
        x = data(4, 3, dtype="f4")
        value, place = peak(tensor(x).T, axis=0, keepdims=True)
        self.same_in_torch(value, x.max(-1)[None])
        self.same_in_torch(place, x.argmax(-1)[None])

    def test_numbers_lists_and_numpy_arrays_beside_tensors(self):
        x = data(4, 3, dtype="f4")
        for factor in (0.5, 2, np.float64(0.5), np.broadcast_to(np.float32(2), 4), [1.0, 2.0, 3.0, 4.0]):
            self.same_in_torch(scale(tensor(x), factor), scale(x, factor))

    @needs("ml_dtypes")
    def test_bfloat16_and_conjugate_views(self):
        for x in (tensor(data(3)).bfloat16(), tensor(data(3) * 1j).conj()):
            self.assertTrue(torch.equal(copy(x), x))

    def test_output_starts_at_zero(self):
        add, x = auto(add_large, None, "(n)->(n)"), data(4, 3)
        for _ in range(3):
            self.same_in_torch(add(tensor(x)), np.where(x > 4, x, 0))

    def test_out_and_writes_to_inputs_are_seen_by_autograd(self):
        x, out, weight = tensor(data(4, 3)), tensor(np.zeros((4, 3))), tensor(2.0, requires_grad=True)
        self.assertIs(copy(x, out=out), out)
        loss = (weight * x).sum()
        self.same_in_torch(auto(take_first, None, "(n)->()")(x), data(4, 3)[:, 0])
        self.same_in_torch(out - x, data(4, 3) * [1, 0, 0])
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            loss.backward()

    def test_kernel_error_keeps_its_class(self):
        with self.assertRaisesRegex(ValueError, "negative lead"):
            checked(tensor(-np.ones((4, 3))))

    def test_elementwise_methods(self):
        add, x = vectorize(lambda a, b: a + b), data(4, 3)
        self.same_in_torch(add.reduce(tensor(x)), x.sum(0))
        with self.assertRaisesRegex(TypeError, "defvjp"):
            add.reduce(tensor(x, requires_grad=True))

    @cuda_only
    def test_work_goes_on_torchs_current_stream(self):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.ones((4096, 4096), device="cuda", dtype=torch.float64)
            self.same_in_torch(row_sum(x @ x), np.full(4096, 4096.0**2))

    @cuda_only
    def test_call_with_a_cast_and_a_workspace_in_torchs_graph(self):
        x, graph = tensor(data(2, 150_000, dtype="i4")), torch.cuda.CUDAGraph()
        row_sum(x)
        with torch.cuda.graph(graph):
            result = row_sum(x)
        x += 1
        graph.replay()
        self.same_in_torch(result, (data(2, 150_000) + 1).sum(-1))


@cuda_only
class HostTensors(Case):
    def test_host_tensors_go_through_the_gpu_and_mix_with_cupy(self):
        import cupy

        x = data(4, 3)
        self.same(row_sum(torch.tensor(x)).numpy(), x.sum(-1))
        self.same(dot(torch.tensor(x), cupy.asarray(x)).get(), np.vecdot(x, x))
        with self.assertRaisesRegex(TypeError, "defvjp"):
            dot(torch.tensor(x, requires_grad=True), cupy.asarray(x))


@on_torch_device
class Transformations(TorchCase):
    def test_vmap(self):
        a, b = data(5, 3, dtype="f4"), data(2, 3, 4, dtype="f4")
        self.same_in_torch(torch.vmap(product, (0, None))(tensor(a), tensor(b)), np.einsum("vk,bkn->vbn", a, b))
        self.same_in_torch(torch.vmap(lambda x: peak(x, axis=0)[0], 2)(tensor(b)), b.max(0).T)

    def test_compile_without_a_graph_break_with_new_shapes_and_gradients(self):
        def loss(x, weights):
            return (weigh(scale(x, 0.5), weights, 2.0) + peak(x.T, axis=0)[0]).sum()

        scale.defvjp(lambda x, factor, out, cotangent: (cotangent * factor, None))
        compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
        for shape in ((4, 3), (5, 6), (7, 5)):
            x, weights = tensor(data(*shape), requires_grad=True), tensor(data(shape[1]))
            got, want = compiled(x, weights), loss(x, weights)
            torch.testing.assert_close(got, want)
            torch.testing.assert_close(torch.autograd.grad(got, x), torch.autograd.grad(want, x))

    def test_compile_does_not_merge_calls_that_draw(self):
        noisy, weight = vectorize(["f4(f4)"])(add_noise), tensor(np.ones(3), requires_grad=True)
        compiled = torch.compile(lambda x, w: (noisy(x) - noisy(x)) * w, fullgraph=True, backend="aot_eager")
        self.assertTrue(compiled(tensor(np.zeros(3, "f4")), weight).all())

    def test_compiled_function_follows_a_python_scalar_that_changes(self):
        compiled, x = torch.compile(lambda x, by: scale(x, by), fullgraph=True, backend="aot_eager"), data(4, 3)
        for factor in (2.0, 3.0, 4.0, 5, 6):
            self.same_in_torch(compiled(tensor(x), factor), x * factor)

    def test_other_calls_do_not_make_a_compiled_function_stale(self):
        compiled, x = torch.compile(lambda x: copy(x) + 1, fullgraph=True, backend="aot_eager"), tensor(data(3))
        compiled(x)
        copy(data(2, 7))
        with torch.compiler.set_stance("fail_on_recompile"):
            self.same_in_torch(compiled(x), data(3) + 1)

    def test_call_with_out_runs_between_graphs(self):
        compiled = torch.compile(lambda x: copy(x + 1, out=torch.zeros_like(x)) + 1, backend="aot_eager")
        self.same_in_torch(compiled(tensor(data(3))), data(3) + 2)


@on_torch_device
class Gradients(TorchCase):
    def test_against_finite_differences(self):
        for name, (loss, arrays) in LOSSES.items():
            with self.subTest(name):
                tensors = [tensor(array, requires_grad=True) for array in arrays]
                for one, other in zip(torch.autograd.grad(loss(*tensors), tensors), slopes(loss, arrays)):
                    assert_allclose(one.cpu().numpy(), other, rtol=1e-5, atol=1e-7, strict=True)

    def test_complex_rule_follows_jaxs_convention(self):
        square = vectorize(lambda z: z * z)
        square.defvjp(lambda z, out, cotangent: 2 * z * cotangent)
        self.assertTrue(
            torch.autograd.gradcheck(square, tensor([1 + 2j, 3 - 1j], dtype=torch.cdouble).requires_grad_())
        )

    def test_gradient_of_each_example(self):
        x, weights = data(4, 3), data(3)
        got = torch.vmap(torch.func.grad(lambda x, w: weigh(x, w, 2.0), 1), (0, None))(tensor(x), tensor(weights))
        assert_allclose(got.cpu().numpy(), 2 * np.sin(x))

    def test_out_refuses_a_tensor_that_requires_a_gradient(self):
        x = tensor(data(4, 3), requires_grad=True)
        with self.assertRaisesRegex(TypeError, "defvjp"):
            copy(x, out=tensor(np.zeros((4, 3))))

    def test_rule_with_the_wrong_results_is_named(self):
        f, x = auto(copy_row, None, "(n)->(n)"), tensor(data(4, 3), requires_grad=True)
        f.defvjp(lambda x, out, cotangent: (cotangent, cotangent))
        with self.assertRaisesRegex(TypeError, "2 cotangents for 1 inputs"):
            f(x).sum().backward()
        f.defvjp(lambda x, out, cotangent: cotangent[:, :1])
        with self.assertRaisesRegex(ValueError, r"returned shape \(4, 1\) for argument 0"):
            f(x).sum().backward()
