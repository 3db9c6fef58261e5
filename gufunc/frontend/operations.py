"""The IR for each of NumPy's element-wise functions, given arguments that already have the types of its loop."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from gufunc.frontend import promotion
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.scalars import all_of, any_of, build, cast, negate, truth
from gufunc.frontend.temporaries import COSTLY
from gufunc.ir.nodes import INDEX, Const, Expr, Op
from gufunc.ir.ops import FALSE, TRUE, const, select

Operation = Callable[..., Expr]  # (code, *arguments)

_LARGEST_UNROLLED_POWER = 64
_FOR_COMPLEX = "add sub mul div neg pow eq ne sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh".split()
_FOR_COMPLEX += ["asinh", "acosh", "atanh"]


def primitive(name: str, on_bools: str | None = None) -> Operation:
    def operation(code: Emitter, *arguments: Expr) -> Expr:
        kind = arguments[0].dtype.kind
        if kind == "c" and name not in _FOR_COMPLEX:
            raise code.outside(f"the operation `{name}` is not defined for complex numbers")
        if kind == "c" and name == "sqrt":
            return _complex_root(code, *arguments)
        return build(on_bools if on_bools and kind == "b" else name, *arguments)

    return operation


def _complex_root(code: Emitter, z: Expr) -> Expr:
    """Numba's root of a number near the largest has one part halved, so such a number is scaled down first."""
    z, part = code.share(z), promotion.real_part(z.dtype)
    limit = const(np.finfo(part).max / 4, part)
    is_huge = code.share(any_of(build("gt", absolute(code, x), limit) for x in (real(z), imag(z))))

    def scaled(x: Expr, factor: float) -> Expr:
        scale = select(is_huge, const(factor, part), const(1, part))
        return Op("complex", (build("mul", real(x), scale), build("mul", imag(x), scale)), z.dtype)

    return scaled(code.share(build("sqrt", scaled(z, 0.25))), 2)


def _comparison(name: str) -> Operation:
    def operation(code: Emitter, p: Expr, q: Expr) -> Expr:
        if p.dtype == q.dtype:
            return primitive(name)(code, p, q)
        # An int64 and a uint64, which NumPy compares by value.
        p, q = code.share(p), code.share(q)
        negative = build("lt", p if p.dtype == INDEX else q, 0)
        settled = build(name, -1, 0) if p.dtype == INDEX else build(name, 0, -1)
        return select(negative, settled, build(name, cast(p, promotion.UINT64), cast(q, promotion.UINT64)))

    return operation


def _rounding(name: str) -> Operation:
    return lambda code, x: x if x.dtype.kind in "biu" else primitive(name)(code, x)


def _nearest(code: Emitter, x: Expr) -> Expr:
    if x.dtype.kind != "c":
        return _rounding("rint")(code, x)
    x = code.share(x)
    return Op("complex", (build("rint", real(x)), build("rint", imag(x))), x.dtype)


def _classifying(name: str) -> Operation:
    def operation(code: Emitter, x: Expr) -> Expr:
        if x.dtype.kind == "c":
            x = code.share(x)
            return (all_of if name == "isfinite" else any_of)([build(name, real(x)), build(name, imag(x))])
        return build(name, x) if x.dtype.kind == "f" else TRUE if name == "isfinite" else FALSE

    return operation


def _scaling(factor: float) -> Operation:
    return lambda code, x: build("mul", x, const(factor, x.dtype))


def real(x: Expr) -> Expr:
    return Op("real", (x,), promotion.real_part(x.dtype)) if x.dtype.kind == "c" else x


def imag(x: Expr) -> Expr:
    return Op("imag", (x,), promotion.real_part(x.dtype)) if x.dtype.kind == "c" else const(0, x.dtype)


def absolute(code: Emitter, x: Expr) -> Expr:
    if isinstance(x, Const) and x.dtype.kind != "c":
        return const(abs(x.value), x.dtype)
    return x if x.dtype.kind in "bu" else Op("abs", (x,), promotion.real_part(x.dtype))


def power(code: Emitter, base: Expr, exponent: Expr) -> Expr:
    """Multiplies out a small constant integer exponent, in the order that Numba does."""
    known = exponent.value if isinstance(exponent, Const) else None
    if known == 2:
        known = 2
    lowest = -_LARGEST_UNROLLED_POWER if base.dtype.kind == "f" else 0
    if not isinstance(known, int) or not lowest <= known <= _LARGEST_UNROLLED_POWER:
        if isinstance(base, Const) and isinstance(known, int) and known > 0 and base.dtype.kind in "iu":
            return const(np.uint64(pow(base.value, known, 2**64)), base.dtype)
        return build("pow", base, exponent)
    result: Expr | None = None
    for bit in range(abs(known).bit_length()):
        base = code.share(build("mul", base, base) if bit else base)
        if abs(known) >> bit & 1:
            result = base if result is None else build("mul", result, base)
    one = const(1, base.dtype)
    return one if result is None else result if known > 0 else build("div", one, result)


def _fmod(code: Emitter, p: Expr, q: Expr) -> Expr:
    if p.dtype.kind == "f":
        return build("fmod", p, q)
    p, q, zero = code.share(p), code.share(q), const(0, p.dtype)
    rest = code.share(build("mod", p, q))
    crossed = all_of([build("ne", rest, zero), build("ne", build("lt", p, zero), build("lt", q, zero))])
    return select(crossed, build("sub", rest, q), rest)


def _reciprocal(code: Emitter, x: Expr) -> Expr:
    if x.dtype.kind in "fc":
        return build("div", const(1, x.dtype), x)
    x = code.share(x)
    return select(build("eq", absolute(code, x), const(1, x.dtype)), x, const(0, x.dtype))


_COSTLY_NAMES = {
    **{name: name for name in "sqrt cbrt exp exp2 expm1 log log2 log10 log1p hypot".split()},
    **{name: name for name in "sin cos tan sinh cosh tanh".split()},
    **{f"arc{name}": f"a{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()},
    **{"floor_divide": "floordiv", "remainder": "mod"},
}
_CHEAP_NAMES = {
    **{"subtract": "sub", "divide": "div", "negative": "neg", "left_shift": "shl", "right_shift": "shr"},
    **{"bitwise_and": "bitand", "bitwise_or": "bitor", "bitwise_xor": "bitxor"},
    **{name: name for name in ("copysign", "nextafter", "signbit")},
}

OPERATIONS: dict[np.ufunc, Operation] = {
    **{getattr(np, name): primitive(op) for name, op in (_COSTLY_NAMES | _CHEAP_NAMES).items()},
    **{ufunc: _comparison(op) for ufunc, op in zip(promotion.COMPARISONS, "lt le gt ge eq ne".split())},
    **{getattr(np, name): _rounding(name) for name in ("floor", "ceil", "trunc")},
    **{getattr(np, name): _classifying(name) for name in ("isnan", "isinf", "isfinite")},
    **dict.fromkeys((np.radians, np.deg2rad), _scaling(math.pi / 180)),
    **dict.fromkeys((np.degrees, np.rad2deg), _scaling(180 / math.pi)),
    np.add: primitive("add", "bitor"),
    np.multiply: primitive("mul", "bitand"),
    np.maximum: primitive("maximum", "bitor"),
    np.minimum: primitive("minimum", "bitand"),
    np.fmax: primitive("fmax", "bitor"),
    np.fmin: primitive("fmin", "bitand"),
    np.invert: primitive("invert", "not"),
    np.rint: _nearest,
    np.absolute: absolute,
    np.fabs: absolute,
    np.power: power,
    np.float_power: power,
    np.fmod: _fmod,
    np.reciprocal: _reciprocal,
    np.positive: lambda code, x: x,
    np.square: lambda code, x: power(code, x, const(2)),
    np.conjugate: lambda code, x: build("conj", x) if x.dtype.kind == "c" else x,
    np.ldexp: lambda code, x, exponent: build("ldexp", x, cast(exponent, INDEX)),
    np.logical_and: lambda code, p, q: build("bitand", truth(p), truth(q)),
    np.logical_or: lambda code, p, q: build("bitor", truth(p), truth(q)),
    np.logical_xor: lambda code, p, q: build("bitxor", truth(p), truth(q)),
    np.logical_not: lambda code, x: negate(truth(x)),
}

# In additions; any other function costs one.
COSTS: dict[np.ufunc, int] = {
    **{getattr(np, name): COSTLY for name in [*_COSTLY_NAMES, "fmod", "float_power"]},
    **{np.divide: COSTLY // 2, np.power: COSTLY},
}
