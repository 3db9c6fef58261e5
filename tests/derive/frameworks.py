"""The frameworks' own checks of derivatives, to the second order and in both modes, on varied kernels.

Each kernel is compiled at least seven times, so the suite takes only a few. `python -m tests.derive.frameworks` takes
all, or those that it is given the names of.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from gufunc import vectorize
from tests.support import build


def smooth(series, rate, out):
    level = 0.0
    for i in range(len(series)):
        level += rate * (series[i] - level)
        out[i] = level


def softmax(scores, out):
    highest, total = scores.max(), 0.0
    for i in range(len(scores)):
        out[i] = math.exp(scores[i] - highest)
        total += out[i]
    for i in range(len(scores)):
        out[i] /= total


def layer(weights, x, out):
    for i in range(weights.shape[0]):
        total = 0.0
        for j in range(weights.shape[1]):
            total += weights[i, j] * x[j]
        out[i] = math.tanh(total)


def product_until(row, limit, out):
    out[0] = 1.0
    for x in row:
        if x < 0.7:
            continue
        out[0] *= x
        if out[0] > limit:
            break


def newton_root(x, out):
    root = x
    while abs(root * root - x) > 1e-13:
        root = (root + x / root) / 2
    out[0] = root


def group_squares(values, labels, out):
    for i in range(len(values)):
        out[labels[i]] += values[i] ** 2


def spread(row, out):
    ordered = np.sort(row)
    out[0] = ordered[-2] * np.median(row) - ordered[0] ** 2


def solve(matrix, right, out):
    out[:] = np.linalg.solve(matrix, right)


def power_spectrum(row, out):
    out[:] = np.abs(np.fft.rfft(row)) ** 2


def rotate(z, angle, turned, energy):
    for i in range(len(z)):
        turned[i] = z[i] * z[i] * complex(math.cos(angle), math.sin(angle))
        energy[0] += (z[i] * z[i].conjugate()).real


def largest_square(row, value, place):
    place[0] = np.argmax(row)
    value[0] = row[place[0]] ** 2


def random_walk(seed, drift, scale, out):
    rng, position = np.random.default_rng(seed), 1.0
    for _ in range(3):
        position *= 1 + rng.normal(drift, scale)
    out[0] = position


def softplus(x, sharpness):
    return math.log1p(math.exp(sharpness * x)) / sharpness


def uniform(*shape):
    return np.random.default_rng(shape).uniform(0.5, 2, shape)


class Example(NamedTuple):
    """The arrays of floats among the arguments are varied, and the others are constants."""

    ufunc: Any
    arguments: tuple
    keywords: dict = {}

    @property
    def varied(self):
        return [each for each in self.arguments if _varies(each)]

    def __call__(self, *arrays):
        """The outputs that are not integers."""
        given = iter(arrays)
        results = self.ufunc(*(next(given) if _varies(each) else each for each in self.arguments), **self.keywords)
        results = results if isinstance(results, tuple) else (results,)
        return tuple(result for result in results if "int" not in str(result.dtype))


def _varies(argument):
    return isinstance(argument, np.ndarray) and argument.dtype.kind in "fc"


def _example(kernel, layout, *arguments, signature=None, **keywords):
    return Example(build(kernel, signature, layout, target="auto"), arguments, keywords)


EXAMPLES = {
    "smooth": _example(smooth, "(n),()->(n)", uniform(2, 5), uniform(1) / 3),
    "softmax": _example(softmax, "(n)->(n)", uniform(5, 2), axis=0),
    "layer": _example(layer, "(m?,n),(n)->(m?)", uniform(2, 3) - 1, uniform(4, 3)),
    "product_until": _example(product_until, "(n),()->()", uniform(3, 6), 2.5),
    "newton_root": _example(newton_root, "()->()", uniform(3)),
    "group_squares": _example(group_squares, "(n),(n)->(m)", uniform(2, 5), np.array([2, 0, 2, 1, 0]), sizes={"m": 3}),
    "spread": _example(spread, "(n)->()", uniform(2, 5), keepdims=True),
    "solve": _example(solve, "(n,n),(n)->(n)", uniform(3, 3) + 3 * np.eye(3), uniform(2, 3)),
    "power_spectrum": _example(power_spectrum, "(n)->(n//2+1)", uniform(2, 4)),
    "rotate": _example(
        rotate, "(n),()->(n),()", uniform(2, 3) + 1j * uniform(3), uniform(1), signature="(c16[:], f8, c16[:], f8[:])"
    ),
    "largest_square": _example(largest_square, "(n)->(),()", uniform(2, 5), signature="(f8[:], f8[:], i8[:])"),
    "random_walk": _example(random_walk, "(),(),()->()", np.arange(3), uniform(1) / 10, uniform(3) / 10),
    "softplus": Example(vectorize(softplus), (uniform(2, 1), uniform(3))),
}
IN_THE_SUITE = "group_squares", "rotate"


def check_in_jax(example):
    import jax
    import jax.numpy as jnp
    from jax.test_util import check_grads

    with jax.enable_x64():
        check_grads(example, tuple(map(jnp.asarray, example.varied)), order=2, modes=("fwd", "rev"), eps=1e-5)


def check_in_torch(example, device="cpu"):
    import torch

    tensors = [torch.tensor(array, device=device, requires_grad=True) for array in example.varied]
    assert torch.autograd.gradcheck(example, tensors, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(example, tensors, check_fwd_over_rev=True)


def main(names):
    for name in names or EXAMPLES:
        check_in_jax(EXAMPLES[name])
        check_in_torch(EXAMPLES[name])
        print(f"{name} passes in JAX and in PyTorch", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
