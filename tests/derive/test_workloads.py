"""Both modes on every workload of the benchmarks that has float inputs and outputs."""

import numpy as np

from benchmarks import everyday, workloads
from gufunc import guvectorize
from tests.derive.support import DerivativeTest

SHAPES = {
    **dict.fromkeys(("matmul", "solve"), (3, 3)),
    **dict.fromkeys(("column_means", "transpose"), (3, 4)),
    **{"cross": (3,), "pairwise_distances": (3, 4, 2), "subtract_baseline": (110,), "trapezoid": (100,)},
}


def differentiable(each_once=True):
    """Several workloads may share a kernel."""
    found = {
        each.kernel if each_once else each.name: each for each in reversed(workloads.WORKLOADS + everyday.WORKLOADS)
    }
    return [each for each in found.values() if each.signature.rsplit(",", 1)[-1].strip().startswith(("f", ":"))]


def one_row(workload):
    """In float64."""
    name = workload.kernel.__name__
    shape = SHAPES.get(name, (24,))
    if name == "pairwise_distances":
        inputs = workload.inputs(shape)
    else:
        inputs = [each[1] if each.shape[:1] == (2,) else each for each in workload.inputs((2, *shape))]
    return [each.astype("f8") if each.dtype.kind == "f" else each for each in inputs]


class Workloads(DerivativeTest):
    def test_to_the_second_order(self):
        self.assertEqual(len(differentiable()), 27)
        for workload in differentiable():
            with self.subTest(workload.name):
                inputs = one_row(workload)
                shape = guvectorize(workload.layout, target="python")(workload.kernel)(*inputs).shape
                self.check(workload.kernel, inputs, shape, order=1 + (np.size(inputs[0]) < 100))
