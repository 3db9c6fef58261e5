"""`np.fft`: transforms along an axis, and their frequencies."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.axes import lines, normalized, numbered
from gufunc.frontend.library.butterflies import root, roots_of_unity, scaled, transform, turned
from gufunc.frontend.library.checks import checking, require_integer, settled, unsupported
from gufunc.frontend.library.dtypes import real_part
from gufunc.frontend.library.registry import implements


def _points(n: Any) -> int:
    require_integer(n, "the number of points of a transform")
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    return max(int(np.int64(n)), 1)


def _factor(norm: Any, n: int, direction: str) -> Any:
    """What multiplies a transform in this direction, or None."""
    if norm not in (None, "backward", "ortho", "forward"):
        unsupported("`norm` must be 'backward', 'ortho' or 'forward'")
    if norm == "ortho":
        return 1 / np.sqrt(np.float64(n))
    return 1 / n if (norm or "backward") == direction else None


def _times(z: Any, factor: Any) -> Any:
    return z if factor is None else scaled(z, factor)


def _empty_along(a: Any, axis: int, length: int, dtype: Any) -> Any:
    along = normalized(axis, a)
    return np.empty((*a.shape[:along], length, *a.shape[along + 1 :]), dtype)


def _padded(line: Any, k: int, dtype: Any) -> Any:
    return dtype.type(line[k]) if k < len(line) else dtype.type(0)


def _complex_transform(a: Any, n: Any, axis: int, norm: Any, direction: str) -> Any:
    n = _points(a.shape[normalized(axis, a)] if n is None else n)
    factor = _factor(norm, n, direction)
    result = _empty_along(a, axis, n, np.result_type(a.dtype, 1j))
    roots, spare = roots_of_unity(n, result.dtype), np.empty(n, result.dtype)
    for line, data in zip(lines(a, axis), lines(result, axis)):
        for k in range(n):
            z = _padded(line, k, result.dtype)
            data[k] = z if direction == "forward" else z.conjugate()
        transform(data, spare, roots, 1)
        if direction != "forward" or factor is not None:
            for k in range(n):
                data[k] = _times(data[k] if direction == "forward" else data[k].conjugate(), factor)
    return result


@implements(np.fft.fft)
def fft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _complex_transform(np.asarray(a), n, axis, norm, "forward")


@implements(np.fft.ifft)
def ifft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _complex_transform(np.asarray(a), n, axis, norm, "backward")


@implements(np.fft.rfft)
def rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    a = np.asarray(a)
    if a.dtype.kind == "c":
        unsupported("`np.fft.rfft` takes only real numbers")
    n = _points(a.shape[normalized(axis, a)] if n is None else n)
    factor = _factor(norm, n, "forward")
    result = _empty_along(a, axis, n // 2 + 1, np.result_type(a.dtype, 1j))
    roots, samples = roots_of_unity(n, result.dtype), np.empty(n, real_part(result.dtype))
    for line, spectrum in zip(lines(a, axis), lines(result, axis)):
        for k in range(n):  # reads the line once and in order
            samples[k] = _padded(line, k, samples.dtype)
        if settled(n % 2 == 0):
            _even_rfft(samples, spectrum, roots, factor)
        else:
            _odd_rfft(samples, spectrum, roots, factor)
    return result


def _even_rfft(samples: Any, spectrum: Any, roots: Any, factor: Any) -> None:
    """Transforms the even and the odd samples at once, as the two parts of half as many complex numbers."""
    half = len(samples) // 2
    data = np.empty(half, spectrum.dtype)
    for k in range(half):
        data[k] = complex(samples[2 * k], samples[2 * k + 1])
    transform(data, spectrum, roots, 2)
    for k in range(1, half):
        z, mirror = scaled(data[k], 0.5), scaled(data[half - k].conjugate(), 0.5)
        spectrum[k] = _times(z + mirror + turned(z - mirror) * root(roots, k), factor)
    sums = _times(data[0], factor)
    spectrum[0], spectrum[half] = sums.real + sums.imag, sums.real - sums.imag


def _odd_rfft(samples: Any, spectrum: Any, roots: Any, factor: Any) -> None:
    data, spare = np.empty(len(samples), spectrum.dtype), np.empty(len(samples), spectrum.dtype)
    for k in range(len(samples)):
        data[k] = samples[k]
    transform(data, spare, roots, 1)
    for k in range(1, len(spectrum)):
        spectrum[k] = _times(data[k], factor)
    spectrum[0] = _times(data[0], factor).real


@implements(np.fft.irfft)
def irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    a = np.asarray(a)
    n = _points(2 * (a.shape[normalized(axis, a)] - 1) if n is None else n)
    factor = _factor(norm, n, "backward")
    result = _empty_along(a, axis, n, np.result_type(real_part(a.dtype), 1.0))
    dtype = np.result_type(a.dtype, 1j)
    roots, spectrum = roots_of_unity(n, dtype), np.empty(n // 2 + 1, dtype)
    for line, samples in zip(lines(a, axis), lines(result, axis)):
        for k in range(len(spectrum)):
            z = _padded(line, k, dtype)
            spectrum[k] = dtype.type(z.real) if k == 0 or 2 * k == n else z
        if settled(n % 2 == 0):
            _even_irfft(spectrum, samples, roots, factor)
        else:
            _odd_irfft(spectrum, samples, roots, factor)
    return result


def _even_irfft(spectrum: Any, samples: Any, roots: Any, factor: Any) -> None:
    """Undoes `_even_rfft`, on conjugates."""
    half = len(samples) // 2
    data = np.empty(half, spectrum.dtype)
    for k in range(half):
        z, mirror = spectrum[k].conjugate(), spectrum[half - k]
        data[k] = z + mirror + turned(z - mirror) * root(roots, k)
    transform(data, spectrum, roots, 2)
    for k in range(len(samples)):
        pair = _times(data[k >> 1], factor)
        samples[k] = -pair.imag if k & 1 else pair.real


def _odd_irfft(spectrum: Any, samples: Any, roots: Any, factor: Any) -> None:
    n = len(samples)
    data, spare = np.empty(n, spectrum.dtype), np.empty(n, spectrum.dtype)
    for k in range(n):
        data[k] = spectrum[k].conjugate() if 2 * k < n else spectrum[n - k]
    transform(data, spare, roots, 1)
    for k in range(n):
        samples[k] = _times(data[k], factor).real


def _bin_width(n: int, d: Any) -> Any:
    require_integer(n, "the number of points of a transform")
    if np.ndim(d) != 0:
        unsupported("the spacing of the samples must be a number in a kernel")
    if checking() and n == 0:
        raise ZeroDivisionError("a transform of no points has no frequencies")
    inexact = np.result_type(d, 1.0).type
    return inexact(1 / inexact(inexact(n) * inexact(d)))


@implements(np.fft.fftfreq)
def fftfreq(n: int, d: Any = 1.0) -> Any:
    width = _bin_width(n, d)
    if checking() and n < 0:
        raise ValueError("negative dimensions are not allowed")
    k = np.arange(n)
    return np.where(2 * k < len(k), k, k - len(k)) * width


@implements(np.fft.rfftfreq)
def rfftfreq(n: int, d: Any = 1.0) -> Any:
    width = _bin_width(n, d)
    return np.arange(n // 2 + 1) * width


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    shifted = np.array(x)
    for position, item in numbered(x.shape if axes is None else (axes,) if np.isscalar(axes) else tuple(axes)):
        axis = normalized(position if axes is None else item, x)
        shifted = np.roll(shifted, sign * (x.shape[axis] // 2), axis)
    return shifted


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(np.asarray(x), axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(np.asarray(x), axes, -1)
