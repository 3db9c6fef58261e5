"""The discrete Fourier transform of one line of complex numbers, in place and in O(n log n).

Stockham's algorithm takes one factor of the length in each stage. A stage gathers what it reads and writes in order,
so it is a map. A length with a large prime factor becomes a convolution of a power of two, by Bluestein's method.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gufunc.frontend.library.axes import numbered
from gufunc.frontend.library.checks import settled

_FINE = 32  # roots of unity are products of two factors, from a table of this length and one of n / 32
_SMALL_PRIMES = 2 * 3 * 5 * 7 * 11 * 13 * 17 * 19 * 23 * 29 * 31  # a stage for a larger one costs more than Bluestein

# Taylor's series in x * x, highest power first. Up to pi / 4, the first term that is left out is under 1e-17.
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, -1, -1))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, -1, -1))

_SIN_THIRD = math.sqrt(3) / 2
_COS_FIFTHS = (math.sqrt(5) - 1) / 4, -(math.sqrt(5) + 1) / 4  # of one fifth of a turn, and of two
_SIN_FIFTHS = math.sqrt((5 + math.sqrt(5)) / 8), math.sqrt((5 - math.sqrt(5)) / 8)


def scaled(z: Any, factor: Any) -> Any:
    """`z * factor` in the type of `z`, and in two multiplications."""
    narrow = z.real.dtype.type(factor)
    return complex(z.real * narrow, z.imag * narrow)


def turned(z: Any) -> Any:
    """`z * -1j`."""
    return complex(z.imag, -z.real)


def _series(coefficients: tuple[float, ...], x: Any) -> Any:
    total = coefficients[0]
    for _, coefficient in numbered(coefficients[1:]):
        total = total * x + coefficient
    return total


def exact_root(k: int, n: int) -> Any:
    """`exp(-2j * pi * k / n)`. Quarter turns are taken off in whole numbers, so the angle loses no digits."""
    quarters = int(4.0 * k / n + 0.5)
    angle = (math.pi / 2) * ((4 * k - quarters * n) / n)
    cosine, sine = _series(_COSINE, angle * angle), angle * _series(_SINE, angle * angle)
    real, imag = (-sine, -cosine) if quarters & 1 else (cosine, -sine)
    return complex(-real, -imag) if quarters & 2 else complex(real, imag)


def roots_of_unity(n: int, dtype: Any) -> tuple[Any, Any]:
    """The two tables from which `root` gives the n-th roots."""
    coarse, fine = np.empty(n // _FINE + 1, dtype), np.empty(min(n, _FINE), dtype)
    for k in range(len(coarse)):
        coarse[k] = exact_root(k * _FINE, n)
    for k in range(len(fine)):
        fine[k] = exact_root(k, n)
    return coarse, fine


def root(roots: tuple[Any, Any], k: int) -> Any:
    """`exp(-2j * pi * k / n)`, for `k` below `n`."""
    coarse, fine = roots
    return coarse[k // _FINE] * fine[k & (_FINE - 1)]


def _two(a: Any, b: Any) -> tuple[Any, ...]:
    return a + b, a - b


def _three(a: Any, b: Any, c: Any) -> tuple[Any, ...]:
    total = b + c
    even, odd = a - scaled(total, 0.5), turned(scaled(b - c, _SIN_THIRD))
    return a + total, even + odd, even - odd


def _four(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, ...]:
    first, second = _two(a, c)
    third, fourth = _two(b, d)
    return first + third, second + turned(fourth), first - third, second - turned(fourth)


def _five(a: Any, b: Any, c: Any, d: Any, e: Any) -> tuple[Any, ...]:
    (cos1, cos2), (sin1, sin2) = _COS_FIFTHS, _SIN_FIFTHS
    sum1, difference1 = _two(b, e)
    sum2, difference2 = _two(c, d)
    even1 = a + scaled(sum1, cos1) + scaled(sum2, cos2)
    even2 = a + scaled(sum1, cos2) + scaled(sum2, cos1)
    odd1 = turned(scaled(difference1, sin1) + scaled(difference2, sin2))
    odd2 = turned(scaled(difference1, sin2) - scaled(difference2, sin1))
    return a + sum1 + sum2, even1 + odd1, even2 + odd2, even2 - odd2, even1 - odd1


def _stage(data: Any, spare: Any, twiddles: Any, stride: int, butterfly: Any, others: tuple[int, ...]) -> None:
    """Merges interleaved transforms, of which `stride` are left. `others` numbers a butterfly's later inputs."""
    radix = len(others) + 1
    count = len(data) // radix
    for t in range(count):
        # The odd factors go first, so the even ones need no division.
        offset = t % stride if radix % 2 else t & (stride - 1)
        phase = t - offset
        first = radix * phase + offset
        results = butterfly(data[first], *[data[first + p * stride] * twiddles[p * phase] for p in others])
        for q, result in numbered(results):
            spare[t + q * count] = result
    _copy(spare, data)


def _prime_stage(data: Any, spare: Any, twiddles: Any, stride: int, radix: int) -> None:
    """The same for any radix, by the definition of the transform."""
    n = len(data)
    for t in range(n):
        offset = t % stride
        step = t - offset
        first = step * radix % n + offset
        total, phase = data[first], 0
        for p in range(1, radix):
            phase = phase + step if phase + step < n else phase + step - n
            total += data[first + p * stride] * twiddles[phase]
        spare[t] = total
    _copy(spare, data)


def _copy(source: Any, target: Any) -> None:
    for t in range(len(target)):
        target[t] = source[t]


def _even_stages(data: Any, spare: Any, twiddles: Any, stride: int) -> None:
    while stride >= 4:
        stride //= 4
        _stage(data, spare, twiddles, stride, _four, (1, 2, 3))
    if stride == 2:
        _stage(data, spare, twiddles, 1, _two, (1,))


def _stockham(data: Any, spare: Any, twiddles: Any) -> None:
    n = stride = len(data)
    if settled(n & (n - 1) != 0):
        for butterfly, others in (_three, (1, 2)), (_five, (1, 2, 3, 4)):
            radix = len(others) + 1
            while stride % radix == 0:
                stride //= radix
                _stage(data, spare, twiddles, stride, butterfly, others)
    if not settled(_has_only_factors_of(2 * 3 * 5, n)):
        radix = 7
        while stride & (stride - 1):
            if stride % radix == 0:
                stride //= radix
                _prime_stage(data, spare, twiddles, stride, radix)
            else:
                radix += 2
    _even_stages(data, spare, twiddles, stride)


def _has_only_factors_of(primes: int, n: int) -> bool:
    """Whether `n` divides a high power of `primes`. Past 2 ** 31 the squares would wrap, so the answer is no."""
    rest = primes % n
    for _, _power in numbered((2, 4, 8, 16, 32)):
        rest = rest * rest % n
    return rest == 0 and n < 2**31


def _twiddles(roots: tuple[Any, Any], count: int, spacing: int) -> Any:
    table = np.empty(count, roots[0].dtype)
    for k in range(count):
        table[k] = root(roots, k * spacing)
    return table


def _bluestein(data: Any, chirp: Any) -> None:
    """Since `2 * j * k` is `j * j + k * k - (k - j) ** 2`, the transform is a convolution with a chirp."""
    n = len(data)
    padded = 1 << int(math.frexp(2.0 * n - 2)[1])  # the first power of two from 2n - 1 on
    padded = min(max(padded, 1), 4 * n)  # changes nothing, but bounds the arrays before the kernel runs
    work, spare, response = np.empty(padded, data.dtype), np.empty(padded, data.dtype), np.empty(padded, data.dtype)
    twiddles = _twiddles(roots_of_unity(padded, data.dtype), padded, 1)
    zero = data.dtype.type(0)
    for k in range(n):
        chirp[k] = exact_root(k * k % (2 * n), 2 * n)
    for t in range(len(work)):
        distance = min(t, padded - t)
        work[t] = scaled(chirp[distance].conjugate(), 1 / padded) if distance < n else zero
    for step in range(3):  # in a loop, so that the stages are compiled once
        _even_stages(work, spare, twiddles, padded)
        if step == 0:
            for t in range(len(work)):
                response[t] = work[t]
                work[t] = data[t] * chirp[t] if t < n else zero
        elif step == 1:
            for t in range(len(work)):
                work[t] = (work[t] * response[t]).conjugate()  # between conjugates, a transform is its own inverse
    for k in range(n):
        data[k] = work[k].conjugate() * chirp[k]


def transform(data: Any, spare: Any, roots: tuple[Any, Any], spacing: int) -> None:
    """`data` is not empty, and `spare` is as long. `roots` are those of `spacing * len(data)`."""
    if settled(_has_only_factors_of(_SMALL_PRIMES, len(data))):
        _stockham(data, spare, _twiddles(roots, len(data), spacing))
    else:
        _bluestein(data, spare)
