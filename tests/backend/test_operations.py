"""Every operation of the IR against NumPy or Python, on the values where targets tend to differ."""

import cmath
import itertools
import math
import unittest

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gufunc.ir import ops
from gufunc.ir.evaluate import EXACT, evaluate
from gufunc.ir.nodes import BOOL, INDEX, Op, Var
from gufunc.ir.ops import cast, const, op
from gufunc.ir.walk import substitute
from tests.backend.programs import COUNTER, elementwise, load
from tests.support import needs

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype("f4"), np.dtype("f8")]
COMPLEX = [np.dtype("c8"), np.dtype("c16")]
EXTREMES = "max min maximum minimum fmax fmin".split()


def edges(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.max, limits.max - 1, 0, 1, 2, 7, 100] + [-1, -7] * (limits.min < 0), dtype)
    limits = np.finfo(dtype)
    sizes = [0.0, 0.1, 1.0, 2.5, 7.0, 1e10, np.inf, limits.max, limits.smallest_subnormal]
    return np.array([np.nan, *sizes, *(-size for size in sizes)], dtype)


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def binary(names):
    return {name: lambda v, name=name: op(name, v.a, v.b) for name in names}


def unary(names):
    return {name: lambda v, name=name: op(name, v.a) for name in names}


class Case(unittest.TestCase):
    def setUp(self):
        self.enterContext(np.errstate(all="ignore"))

    def same(self, got, want, label):
        """Equal in dtype, in value and in the sign of zero."""
        with self.subTest(label):
            assert_array_equal(got, want, strict=True)
            if want.dtype.kind == "f":
                assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


class Exact(Case):
    def check(self, dtype, binaries, unaries):
        a, b = pairs(edges(dtype))
        got = elementwise({**binary(binaries), **unary(unaries)}, a=a, b=b)
        for name, result in got.items():
            reference = EXACT.get(name) or getattr(np, name)
            self.same(result, reference(a, b) if name in binaries else reference(a), f"{name} on {dtype}")

    def test_integers_wrap_and_never_trap(self):
        for dtype in INTEGERS:
            names = [*"add sub mul floordiv mod bitand bitor bitxor max min".split(), *sorted(ops.COMPARISONS)]
            self.check(dtype, names, ["neg", "abs", "invert"])

    def test_floats(self):
        for dtype in FLOATS:
            names = [
                *"add sub mul div floordiv mod fmod copysign nextafter".split(),
                *EXTREMES,
                *sorted(ops.COMPARISONS),
            ]
            self.check(dtype, names, "neg abs sqrt floor ceil trunc rint isnan isinf isfinite signbit".split())

    def test_bools(self):
        self.check(BOOL, [*"bitand bitor bitxor and or max min".split(), *sorted(ops.COMPARISONS)], ["not", "invert"])

    def test_overflow_is_not_assumed_away(self):
        a = np.array([2**63 - 1, 5])
        got = elementwise({"grows": lambda v: op("gt", op("add", v.a, 1), v.a)}, a=a)
        self.same(got["grows"], np.array([False, True]), "a + 1 > a")

    def test_shifts_and_integer_powers(self):
        for dtype in map(np.dtype, ("int8", "uint32", "int64")):
            a = np.repeat(edges(dtype), 4)
            b = np.resize(np.array([0, 1, 3, 7], dtype), len(a))
            inverse = {"inverse": lambda v: op("pow", v.a, -3)}
            got = elementwise({**binary(["shl", "shr", "pow"]), **inverse}, a=a, b=b)
            want = {"shl": a << b, "shr": a >> b, "pow": a**b, "inverse": np.where(abs(a) == 1, a, 0)}
            for name in want:
                self.same(got[name], want[name], f"{name} on {dtype}")

    def test_a_choice_between_a_value_and_zero_keeps_its_sign(self):
        a = np.array([-0.0, 0, 1, -1, np.nan])
        inputs, formulas = {"single": a.astype("f4"), "double": a}, {}
        for source, dtype, name, zero in itertools.product(inputs, FLOATS, EXTREMES[:4], (0.0, -0.0)):
            x, z = cast(Var(source, inputs[source].dtype), dtype), const(zero, dtype)
            formulas |= {
                (source, dtype, name, str(zero), k): op(name, *args) for k, args in enumerate([(x, z), (z, x)])
            }
        loaded = {Var(name, array.dtype): load(name, COUNTER, array.dtype) for name, array in inputs.items()}
        got = elementwise({key: lambda _, e=e: substitute(e, loaded) for key, e in formulas.items()}, **inputs)
        for key, formula in formulas.items():
            self.same(got[key], evaluate(formula, inputs), str(key))

    def test_only_fma_is_fused(self):
        for dtype in FLOATS:
            step = np.ldexp(dtype.type(1), -np.finfo(dtype).nmant // 2 - 1)
            a, b = np.array([1 + step]), np.array([1 - step])
            formulas = {
                "apart": lambda v: op("add", op("mul", v.a, v.b), const(-1, dtype)),
                "fused": lambda v: op("fma", v.a, v.b, const(-1, dtype)),
            }
            got = elementwise(formulas, a=a, b=b)
            self.assertEqual((got["apart"][0], got["fused"][0]), (0, -step * step))

    def test_constants_keep_their_type_and_bits(self):
        values = [value for dtype in (BOOL, *INTEGERS) for value in edges(dtype)[:2]]
        values += [np.float32(0.1), np.float32(-0.0), np.float64(-np.inf), np.float64(np.nan), np.float16(0.1)]
        values += [np.complex64(0.1 - 2j)]
        got = elementwise({k: lambda _, x=x: const(x, x.dtype) for k, x in enumerate(values)}, a=np.zeros(1))
        for k, value in enumerate(values):
            self.same(got[k], np.array([value]), repr(value))

    def test_indexing(self):
        a, b = np.array([0, 5, 2**40, -3]), np.array([3, 7, 1000, 8])
        formulas = {name: lambda v, name=name: op(name, op("abs", v.a), v.b) for name in ("idiv", "imod")}
        got = elementwise({**binary(["wrap", "iadd", "isub", "imul"]), **formulas}, a=a, b=b)
        for name, result in got.items():
            self.same(result, EXACT[name](abs(a) if name in formulas else a, b), name)


class Casts(Case):
    def test_between_all_types(self):
        dtypes = [BOOL, *INTEGERS, *FLOATS, *COMPLEX, np.dtype("f2")]
        for group in (dtypes[:5], dtypes[5:9], dtypes[9:]):
            small = np.array([0, 1, 2.75, 100, 0.5, 127, 3, 4, 5, 6])
            inputs = {d.name: np.resize(edges(d), 10) if d.kind in "biu" else small.astype(d) for d in group}
            formulas = {(s, t): lambda v, s=s, t=t: cast(getattr(v, s), t) for s in inputs for t in dtypes}
            for (source, target), got in elementwise(formulas, **inputs).items():
                self.same(got, inputs[source].real.astype(target), f"{source} to {target}")

    def check_half(self, half):
        every = np.arange(2**16, dtype=np.uint16).view(half)
        wide = every.astype(np.float64)
        tie = (wide + np.roll(wide, -1)) / 2
        inputs = {"half": every, "tie": tie.astype("f4"), "above": tie * (1 + 2**-40), "below": tie * (1 - 2**-20)}
        formulas = {name: lambda v, name=name: cast(getattr(v, name), half) for name in ("tie", "above", "below")}
        got = elementwise({**formulas, "half": lambda v: cast(v.half, FLOATS[0])}, **inputs)
        for name, values in inputs.items():
            self.same(got[name].astype("f4"), values.astype(half).astype("f4"), name)

    def test_every_float16_and_every_tie(self):
        self.check_half(np.dtype("f2"))

    @needs("ml_dtypes")
    def test_every_bfloat16_and_every_tie(self):
        import ml_dtypes

        self.check_half(np.dtype(ml_dtypes.bfloat16))

    def test_bitcast(self):
        a, targets = edges(FLOATS[1])[1:], [INDEX, COMPLEX[0]]
        got = elementwise({t: lambda v, t=t: Op("bitcast", (v.a,), t) for t in targets}, a=a)
        for target in targets:
            self.assertEqual(got[target].tobytes(), a.tobytes())


class Library(Case):
    def test_real_functions(self):
        binaries = ["atan2", "hypot", "pow"]
        unaries = sorted(ops.MATH - {*binaries, "fmod", "copysign", "nextafter"})
        for dtype in FLOATS:
            a, b = np.array([0.3, 0.9, 1.5, 20], dtype), np.array([2, -0.5, 3, 0.25], dtype)
            extra = {
                "ldexp": lambda v: op("ldexp", v.a, -3),
                "vanishes": lambda v: op("ldexp", v.a, -(2**40)),
                "cube": lambda v: op("pow", v.a, -3),
            }
            got = elementwise({**unary(unaries), **binary(binaries), **extra}, a=a, b=b)
            want = {"ldexp": a / 8, "vanishes": a * 0, "cube": 1 / (a * a * a)}
            want |= {name: getattr(np, name)(a, b) for name in binaries}
            for name in unaries:
                function = getattr(np, name, None) or np.vectorize(getattr(math, name.replace("tgamma", "gamma")))
                want[name] = function(a.astype("f8")).astype(dtype)
            for name in want:
                with self.subTest(f"{name} on {dtype}"):
                    assert_allclose(got[name], want[name], rtol=16 * np.finfo(dtype).eps, strict=True)

    def test_complex_arithmetic(self):
        for dtype in COMPLEX:
            a, b = pairs(np.array([0, 1, 2, 1j, 3 - 4j, -0.5 + 2j, 3 + 1j], dtype))
            real = np.finfo(dtype).dtype
            formulas = binary(["add", "sub", "mul", "div", "eq", "ne", "lt", "ge", "maximum"]) | unary(["neg", "conj"])
            formulas |= {name: lambda v, name=name: Op(name, (v.a,), real) for name in ("abs", "real", "imag")}
            formulas["cube"] = lambda v: op("pow", v.a, 3)
            formulas["pow"] = lambda v: op("pow", op("add", v.a, const(5, dtype)), v.b)
            got = elementwise(formulas, a=a, b=b)
            want = {"neg": -a, "conj": a.conj(), "abs": abs(a), "real": a.real, "imag": a.imag, "cube": a * a * a}
            want |= {"pow": (a + 5) ** b, "maximum": np.maximum(a, b)}
            for name, result in got.items():
                with self.subTest(f"{name} on {dtype}"):
                    expected = want[name] if name in want else EXACT[name](a, b)
                    assert_allclose(result, expected, rtol=32 * np.finfo(dtype).eps, strict=True)

    def test_complex_functions(self):
        names = sorted(name for name in ops.MATH if hasattr(cmath, name))
        a = np.array([0.5 + 0.25j, -2 + 1j, 3 - 4j])
        formulas = unary(names) | {"single": lambda v: op("exp", cast(v.a, COMPLEX[0]))}
        got = elementwise(formulas, a=a)
        for name in names:
            with self.subTest(name):
                assert_allclose(got[name], getattr(np, name)(a), rtol=1e-13, strict=True)
        assert_allclose(got["single"], np.exp(a.astype("c8")), rtol=1e-6, strict=True)
