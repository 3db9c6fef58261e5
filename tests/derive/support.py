"""Checks both modes on one row, in the IR's interpreter. Nothing is compiled."""

import functools
import unittest

import numpy as np

from gufunc.derive.derivation import Derivation
from gufunc.derive.kernels import derive
from gufunc.frontend import capture
from gufunc.frontend.interface import Interface, Parameter
from gufunc.frontend.lower import lower
from gufunc.ir.interpret import UNINITIALISED, interpret_body
from gufunc.ir.nodes import Space
from gufunc.ir.rooms import OutOfRoom, room, room_count
from tests.support import cpu_only

STEP = 1e-6

_derive = functools.lru_cache(8)(derive)


class Traced:
    """A kernel in the IR, called as `kernel(*inputs)`. `shapes` are those of its outputs."""

    def __init__(self, kernel, nin, shapes):
        self.kernel, self.nin, self.shapes = kernel, nin, shapes
        self.operands = [buffer for buffer in kernel.buffers if buffer.space is Space.OPERAND]

    @classmethod
    def of(cls, function, inputs, shapes, dtypes=None, **options):
        """Equal lengths share a dimension. Outputs are float64 unless `dtypes` lists them."""
        inputs = list(map(np.asarray, inputs))
        dtypes = map(np.dtype, dtypes.split() if dtypes else ["f8"] * len(shapes))
        given = tuple(Parameter(each.dtype, _dimensions(each.shape), scalar=not each.ndim) for each in inputs)
        made = tuple(Parameter(dtype, _dimensions(shape)) for dtype, shape in zip(dtypes, shapes))
        return cls(
            lower(capture(function), Interface(given, made, differentiable=True, **options)), len(inputs), shapes
        )

    def derived(self, inputs, reverse, wrt=None):
        derivation = Derivation(reverse, wrt or tuple(range(self.nin)), tuple(range(len(self.shapes))))
        taken, shapes = derivation.operands(list(map(np.shape, inputs)), self.shapes)
        return Traced(_derive(self.kernel, self.nin, derivation), len(taken), shapes)

    def __call__(self, *inputs, first=0):
        """The outputs hold `first` beforehand."""
        for length in 2, 16, 256, 4096, 65536:
            arrays = [np.array(each, buffer.dtype) for each, buffer in zip(inputs, self.operands)]
            arrays += (np.full(shape, first, each.dtype) for shape, each in zip(self.shapes, self.operands[self.nin :]))
            rooms = {room(number).name: length for number in range(room_count(self.kernel))}
            named = {buffer.name: array for buffer, array in zip(self.operands, arrays, strict=True)}
            error = interpret_body(self.kernel.body, self.kernel.buffers, named, rooms).error
            if not isinstance(error, OutOfRoom):
                break
        if error:
            raise error
        return arrays[self.nin :]


def _dimensions(shape):
    return tuple(f"n{length}" for length in shape)


def directions(arrays, rng):
    """Random ones, and zeros for integers."""

    def direction(array):
        parts = rng.standard_normal((2, *array.shape)) * (array.dtype.kind in "fc")
        return np.asarray(parts[0] + 1j * parts[1] if array.dtype.kind == "c" else parts[0]).astype(array.dtype)

    return [direction(np.asarray(array)) for array in arrays]


def differences(function, inputs, tangents, step=STEP):
    """Central ones, along `tangents`."""

    def moved(by):
        return function(*(x + by * t if t.dtype.kind in "fc" else x for x, t in zip(inputs, tangents)))

    return [
        (high - low) / (2 * step) if high.dtype.kind in "fc" else 0 * high
        for high, low in zip(moved(step), moved(-step))
    ]


def pairing(firsts, seconds):
    """What the transpose keeps."""
    return sum(np.sum((first * second).real, dtype="f8") for first, second in zip(firsts, seconds, strict=True))


@cpu_only
class DerivativeTest(unittest.TestCase):
    def setUp(self):
        self.rng = np.random.default_rng(0)

    def check(self, function, inputs, *shapes, dtypes=None, order=1, wrt=None, **options):
        """`jvp` agrees with differences, and `vjp` with `jvp`. At the second `order`, the same holds for `vjp`."""
        return self.check_traced(Traced.of(function, inputs, shapes, dtypes, **options), inputs, order, wrt)

    def check_traced(self, kernel, inputs, order=1, wrt=None):
        """Returns the kernel of `vjp`. Only the inputs in `wrt` vary."""
        varied = wrt or range(len(inputs))
        outputs, jvp, vjp = kernel(*inputs), kernel.derived(inputs, False, wrt), kernel.derived(inputs, True, wrt)
        every = [each * (k in varied) for k, each in enumerate(directions(inputs, self.rng))]
        tangents, cotangents = [every[k] for k in varied], directions(outputs, self.rng)
        pushed = jvp(*inputs, *tangents, first=UNINITIALISED)
        for got, wanted, output in zip(pushed, differences(kernel, inputs, every), outputs, strict=True):
            known = np.isfinite(output)
            np.testing.assert_allclose(got[known], np.asarray(wanted)[known], rtol=1e-5, atol=1e-6, equal_nan=False)
        pulled = vjp(*inputs, *outputs, *cotangents, first=UNINITIALISED)
        np.testing.assert_allclose(pairing(pulled, tangents), pairing(pushed, cotangents), 1e-9, 1e-12, equal_nan=False)
        if order > 1:
            self.check_traced(vjp, [*inputs, *outputs, *cotangents], order - 1, wrt)
        return vjp.kernel
