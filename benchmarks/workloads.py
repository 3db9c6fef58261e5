"""The textbook workloads: one-row kernels written the way guvectorize users write them.

The kernels are plain Python and deliberately untuned. Please keep them so: the
point is to see what a compiler makes of natural code. Typical use::

    for w in WORKLOADS:
        f = numba.guvectorize([w.signature], w.layout)(w.kernel)
        args = w.inputs("small")
        assert w.error(f(*args), args) <= w.tolerance

Things a compiler has to get right here:

* ``acc = 0.0`` is a float64 in Numba, even when the arrays are float32.
* Scalar inputs are declared as scalars; scalar outputs are written as ``out[0]``.
* ``row_sum_transposed`` gets a Fortran-ordered view, so its rows are strided.
* ``layernorm`` broadcasts its weight and bias over the rows.
* ``matmul_256``, ``row_sum_single`` and ``pairwise_distances`` have one "row" only.

No array is over 64 MiB at the ``full`` size or 131,072 elements at ``small``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int, ...]
Args = tuple[Any, ...]  # arrays and NumPy scalars, in the kernel's order

K = 1024
M = 1024 * 1024


# Kernels


def row_sum(a, out):
    acc = 0.0
    for i in range(a.shape[0]):
        acc += a[i]
    out[0] = acc


def saxpy(a, x, y, out):
    for i in range(x.shape[0]):
        out[i] = a * x[i] + y[i]


def softmax(x, out):
    n = x.shape[0]
    biggest = x[0]
    for i in range(1, n):
        biggest = max(biggest, x[i])
    total = 0.0
    for i in range(n):
        out[i] = math.exp(x[i] - biggest)
        total += out[i]
    for i in range(n):
        out[i] /= total


def layernorm(x, weight, bias, out):
    n = x.shape[0]
    mean = 0.0
    for i in range(n):
        mean += x[i]
    mean /= n
    var = 0.0
    for i in range(n):
        var += (x[i] - mean) ** 2
    scale = 1.0 / math.sqrt(var / n + 1e-5)
    for i in range(n):
        out[i] = (x[i] - mean) * scale * weight[i] + bias[i]


def nanmean(a, out):
    total = 0.0
    count = 0
    for x in a:
        if not np.isnan(x):
            total += x
            count += 1
    if count > 0:
        out[0] = total / count
    else:
        out[0] = np.nan


def argmax(a, out):
    best = a[0]
    where = 0
    for i in range(1, len(a)):
        if a[i] > best:
            best = a[i]
            where = i
    out[0] = where


def cross(a, b, out):
    out[0] = a[1] * b[2] - a[2] * b[1]
    out[1] = a[2] * b[0] - a[0] * b[2]
    out[2] = a[0] * b[1] - a[1] * b[0]


def matmul(a, b, out):
    m, n = a.shape
    p = b.shape[1]
    for i in range(m):
        for j in range(p):
            acc = 0.0
            for k in range(n):
                acc += a[i, k] * b[k, j]
            out[i, j] = acc


def ewma(x, alpha, out):
    level = x[0]
    for i in range(len(x)):
        level = alpha * x[i] + (1 - alpha) * level
        out[i] = level


def moving_mean(x, window, out):
    """Trailing mean; the first ``window - 1`` outputs average what there is so far."""
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        if i >= window:
            total -= x[i - window]
        out[i] = total / min(i + 1, window)


def pairwise_distances(x, y, out):
    for i in range(x.shape[0]):
        for j in range(y.shape[0]):
            acc = 0.0
            for k in range(x.shape[1]):
                diff = x[i, k] - y[j, k]
                acc += diff * diff
            out[i, j] = math.sqrt(acc)


def tridiagonal_solve(lower, diag, upper, rhs, out):
    """Thomas algorithm. ``lower[0]`` and ``upper[-1]`` do not affect the result."""
    n = len(rhs)
    ratio = np.empty(n)
    ratio[0] = upper[0] / diag[0]
    out[0] = rhs[0] / diag[0]
    for i in range(1, n):
        pivot = diag[i] - lower[i] * ratio[i - 1]
        ratio[i] = upper[i] / pivot
        out[i] = (rhs[i] - lower[i] * out[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        out[i] -= ratio[i] * out[i + 1]


# Inputs: (random generator, shape) -> arguments


def _normal(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32)


def _one_array(rng: np.random.Generator, shape: Shape) -> Args:
    return (_normal(rng, shape),)


def _two_arrays(rng: np.random.Generator, shape: Shape) -> Args:
    return _normal(rng, shape), _normal(rng, shape)


def _transposed_array(rng: np.random.Generator, shape: Shape) -> Args:
    return (_normal(rng, shape[::-1]).T,)


def _saxpy_inputs(rng: np.random.Generator, shape: Shape) -> Args:
    return _normal(rng, shape[:-1]), *_two_arrays(rng, shape)


def _layernorm_inputs(rng: np.random.Generator, shape: Shape) -> Args:
    return _normal(rng, shape), *_two_arrays(rng, shape[-1:])


def _nanmean_inputs(rng: np.random.Generator, shape: Shape) -> Args:
    """A tenth of the values are NaN, at random, and so is the whole first row."""
    a = _normal(rng, shape)
    a[rng.random(shape, dtype=np.float32) < 0.1] = np.nan
    a[0] = np.nan
    return (a,)


def _ewma_inputs(rng: np.random.Generator, shape: Shape) -> Args:
    return _normal(rng, shape), np.float32(0.1)


def _moving_mean_inputs(rng: np.random.Generator, shape: Shape) -> Args:
    return _normal(rng, shape), np.int64(20)


def _pairwise_inputs(rng: np.random.Generator, shape: Shape) -> Args:
    n, m, d = shape
    return _normal(rng, (n, d)), _normal(rng, (m, d))


def _tridiagonal_inputs(rng: np.random.Generator, shape: Shape) -> Args:
    """Diagonally dominant systems, which need no pivoting."""
    lower, diag, upper = (rng.random(shape, dtype=np.float32) for _ in range(3))
    return lower, diag + 3, upper, _normal(rng, shape)


# References: Workload.expected passes them float64 arguments


def _row_sum_reference(a):
    return a.sum(axis=-1)


def _saxpy_reference(a, x, y):
    return a[..., None] * x + y


def _softmax_reference(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def _layernorm_reference(x, weight, bias):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * weight + bias


def _nanmean_reference(a):
    with np.errstate(invalid="ignore"):
        return np.nansum(a, axis=-1) / (~np.isnan(a)).sum(axis=-1)


def _argmax_reference(a):
    return a.argmax(axis=-1)


def _ewma_reference(x, alpha):
    out = np.empty_like(x)
    level = x[..., 0]
    for i in range(x.shape[-1]):
        level = alpha * x[..., i] + (1 - alpha) * level
        out[..., i] = level
    return out


def _moving_mean_reference(x, window):
    totals = x.cumsum(axis=-1)
    totals[..., window:] = totals[..., window:] - totals[..., :-window]
    return totals / np.minimum(np.arange(1, x.shape[-1] + 1), window)


def _pairwise_reference(x, y):
    return np.stack([np.linalg.norm(y - point, axis=-1) for point in x])


def _tridiagonal_reference(lower, diag, upper, rhs):
    diag, x = diag.copy(), rhs.copy()
    n = x.shape[-1]
    for i in range(1, n):
        factor = lower[..., i] / diag[..., i - 1]
        diag[..., i] -= factor * upper[..., i - 1]
        x[..., i] -= factor * x[..., i - 1]
    x[..., -1] /= diag[..., -1]
    for i in reversed(range(n - 1)):
        x[..., i] = (x[..., i] - upper[..., i] * x[..., i + 1]) / diag[..., i]
    return x


def outputs(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def relative_error(result: Any, expected: Any) -> float:
    """Largest error over largest expected value, in the worst output; inf if shape or NaNs differ."""
    if isinstance(expected, tuple):
        return max(relative_error(*pair) for pair in zip(result, expected, strict=True))
    got, want = np.asarray(result), np.asarray(expected)
    if got.shape != want.shape or (np.isnan(got) != np.isnan(want)).any():
        return math.inf
    known = ~np.isnan(want)
    scale = np.abs(want[known]).max(initial=0) or 1
    return float(np.abs(got[known] - want[known]).max(initial=0) / scale)


# The table


@dataclass(frozen=True, eq=False)
class Workload:
    """A kernel, with what is needed to compile, run, check and rate it."""

    name: str
    kernel: Callable[..., None]
    layout: str
    signature: str  # Numba's notation
    make_inputs: Callable[[np.random.Generator, Shape], Args]
    shapes: Mapping[str, Shape]  # "full" and "small"
    reference: Callable[..., np.ndarray] | None = None  # a subclass may find the expected result otherwise
    output_dtype: type = np.float32
    tolerance: float = 1e-5  # the most that `error` may return

    def build(self, guvectorize: Callable[..., Any], **options: Any) -> Any:
        """The kernel as a ufunc, through gufunc's decorator or Numba's."""
        return guvectorize([self.signature], self.layout, **options)(self.kernel)

    def shape(self, size: str | Shape = "full") -> Shape:
        """Look up a named size; an explicit shape is passed through."""
        return self.shapes[size] if isinstance(size, str) else size

    def inputs(self, size: str | Shape = "full", seed: int = 0) -> Args:
        """Seeded arguments for a named size or an explicit shape."""
        return self.make_inputs(np.random.default_rng(seed), self.shape(size))

    def expected(self, args: Args) -> Any:
        """The result as NumPy computes it in float64."""
        wide = (a.astype(np.float64) if a.dtype.kind == "f" else a for a in args)
        return self.reference(*wide)

    def error(self, result: Any, args: Args) -> float:
        return relative_error(result, self.expected(args))

    def output_bytes(self, expected: Any) -> int:
        return expected.size * np.dtype(self.output_dtype).itemsize


def _row_sum(name: str, full: Shape, small: Shape, make_inputs=_one_array) -> Workload:
    return Workload(
        name=name,
        kernel=row_sum,
        layout="(n)->()",
        signature="void(float32[:], float32[:])",
        make_inputs=make_inputs,
        shapes={"full": full, "small": small},
        reference=_row_sum_reference,
        tolerance=1e-4,  # leaves room for float32 partial sums
    )


def _matmul(name: str, full: Shape, small: Shape) -> Workload:
    return Workload(
        name=name,
        kernel=matmul,
        layout="(m,n),(n,p)->(m,p)",
        signature="void(float32[:, :], float32[:, :], float32[:, :])",
        make_inputs=_two_arrays,
        shapes={"full": full, "small": small},
        reference=np.matmul,
    )


WORKLOADS: list[Workload] = [
    _row_sum("row_sum_short", (4 * M, 4), (32 * K, 4)),
    _row_sum("row_sum", (16 * K, K), (128, K)),
    _row_sum("row_sum_single", (1, 16 * M), (1, 128 * K)),
    _row_sum("row_sum_transposed", (16 * K, K), (512, 256), _transposed_array),
    Workload(
        name="saxpy",
        kernel=saxpy,
        layout="(),(t),(t)->(t)",
        signature="void(float32, float32[:], float32[:], float32[:])",
        make_inputs=_saxpy_inputs,
        shapes={"full": (8 * K, K), "small": (128, K)},
        reference=_saxpy_reference,
    ),
    Workload(
        name="softmax",
        kernel=softmax,
        layout="(n)->(n)",
        signature="void(float32[:], float32[:])",
        make_inputs=_one_array,
        shapes={"full": (8 * K, K), "small": (128, K)},
        reference=_softmax_reference,
    ),
    Workload(
        name="layernorm",
        kernel=layernorm,
        layout="(n),(n),(n)->(n)",
        signature="void(float32[:], float32[:], float32[:], float32[:])",
        make_inputs=_layernorm_inputs,
        shapes={"full": (8 * K, K), "small": (128, K)},
        reference=_layernorm_reference,
    ),
    Workload(
        name="nanmean",
        kernel=nanmean,
        layout="(n)->()",
        signature="void(float32[:], float32[:])",
        make_inputs=_nanmean_inputs,
        shapes={"full": (16 * K, K), "small": (128, K)},
        reference=_nanmean_reference,
    ),
    Workload(
        name="argmax",
        kernel=argmax,
        layout="(n)->()",
        signature="void(float32[:], int64[:])",
        make_inputs=_one_array,
        shapes={"full": (16 * K, K), "small": (128, K)},
        reference=_argmax_reference,
        output_dtype=np.int64,
        tolerance=0.0,
    ),
    Workload(
        name="cross",
        kernel=cross,
        layout="(n),(n)->(n)",  # really (3),(3)->(3), which Numba does not parse
        signature="void(float32[:], float32[:], float32[:])",
        make_inputs=_two_arrays,
        shapes={"full": (2 * M, 3), "small": (32 * K, 3)},
        reference=np.cross,
    ),
    _matmul("matmul_4", (256 * K, 4, 4), (4 * K, 4, 4)),
    _matmul("matmul_32", (2 * K, 32, 32), (32, 32, 32)),
    _matmul("matmul_256", (256, 256), (96, 96)),
    Workload(
        name="ewma",
        kernel=ewma,
        layout="(n),()->(n)",
        signature="void(float32[:], float32, float32[:])",
        make_inputs=_ewma_inputs,
        shapes={"full": (8 * K, 1000), "small": (128, 1000)},
        reference=_ewma_reference,
    ),
    Workload(
        name="moving_mean",
        kernel=moving_mean,
        layout="(n),()->(n)",
        signature="void(float32[:], int64, float32[:])",
        make_inputs=_moving_mean_inputs,
        shapes={"full": (8 * K, 1000), "small": (128, 1000)},
        reference=_moving_mean_reference,
    ),
    Workload(
        name="pairwise_distances",
        kernel=pairwise_distances,
        layout="(n,d),(m,d)->(n,m)",
        signature="void(float32[:, :], float32[:, :], float32[:, :])",
        make_inputs=_pairwise_inputs,
        shapes={"full": (2000, 1500, 16), "small": (200, 150, 16)},  # (n, m, d)
        reference=_pairwise_reference,
    ),
    Workload(
        name="tridiagonal_solve",
        kernel=tridiagonal_solve,
        layout="(n),(n),(n),(n)->(n)",
        signature="void(float32[:], float32[:], float32[:], float32[:], float32[:])",
        make_inputs=_tridiagonal_inputs,
        shapes={"full": (32 * K, 100), "small": (512, 100)},
        reference=_tridiagonal_reference,
    ),
]
