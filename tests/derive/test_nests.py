"""The backward nests that become one sum for each element, and those that must not."""

import math

from gufunc.analysis.loops import judge
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import For
from gufunc.transform.structure import structure
from tests.derive.support import DerivativeTest


def product(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                out[i, j] += a[i, k] * b[k, j]


def layer(weights, x, bias, out):
    for i in range(len(bias)):
        total = bias[i]
        for j in range(len(x)):
            total += weights[i, j] * x[j]
        out[i] = math.tanh(total)


def gaussians(x, y, width, out):
    for i in range(x.shape[0]):
        for j in range(y.shape[0]):
            total = 0.0
            for k in range(x.shape[1]):
                total += (x[i, k] - y[j, k]) ** 2
            out[i, j] = math.exp(-total / width**2)


def all_pairs(a, out):
    for i in range(len(a)):
        for j in range(len(a)):
            if a[i] > a[j]:
                out[0] += math.sin(a[i] - 2 * a[j])


def past_the_end(a, b, out):
    for i in range(len(a)):
        for j in range(len(b) + 3):
            if j < len(b):
                out[i] += a[i] * b[j] * b[j]


def triangle(a, b, out):
    for i in range(len(a)):
        for j in range(i):
            out[i] += a[j] * b[i] * b[j]


def two_inner_loops(a, b, out):
    for i in range(len(a)):
        for j in range(len(b)):
            total = a[i] * b[j]
            for k in range(len(a)):
                total += a[k] * b[j]
            for k in range(len(b)):
                total += a[i] * b[k] ** 2
            out[i, j] = total


def stepped_by_hand(a, b, out):
    place = 0
    for i in range(len(a)):
        for j in range(len(b)):
            out[place % len(out)] += a[i] * b[j]
            place += 2


class Nests(DerivativeTest):
    def arrays(self, *shapes):
        return [self.rng.uniform(0.5, 1.5, shape) for shape in shapes]

    def outermost_verdicts(self, kernel):
        body = structure(kernel.body)
        verdicts = judge(body, {buffer.name: buffer for buffer in kernel.buffers}, Facts(), False)
        return {verdicts[each.counter].kind for each in body if isinstance(each, For)}

    def test_sums_over_rectangles_become_maps(self):
        cases = [
            (product, self.arrays((3, 4), (4, 5)), (3, 5)),
            (layer, self.arrays((3, 4), (4,), (3,)), (3,)),
            (gaussians, self.arrays((3, 2), (4, 2), ()), (3, 4)),
            (all_pairs, self.arrays((5,)), ()),
        ]
        for kernel, inputs, shape in cases:
            with self.subTest(kernel.__name__):
                self.assertLessEqual(
                    self.outermost_verdicts(self.check(kernel, inputs, shape, order=2)), {"map", "fold"}
                )

    def test_other_nests_stay_right(self):
        cases = (past_the_end, (4,)), (triangle, (4,)), (two_inner_loops, (4, 5)), (stepped_by_hand, (4,))
        for kernel, shape in cases:
            with self.subTest(kernel.__name__):
                self.check(kernel, self.arrays((4,), (5,)), shape, order=2)
