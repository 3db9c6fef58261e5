"""Conversions between dtypes, as `astype` makes them. A 16-bit float is held as its bits, in a uint16."""

from __future__ import annotations

import numpy as np

from gufunc.backend.values import Register, assembly, llvm_type

FLOAT32, INT32, INT64 = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.int64)
MAGNITUDE, INFINITY = 0x7FFFFFFF, 0x7F800000  # of a float32's bits


def cast(x: Register, dtype: np.dtype) -> Register:
    if x.dtype == dtype:
        return x
    if dtype.kind == "b":
        return ~x.equals(0)
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return cast(x.real, part).paired(cast(x.imag, part))
    if x.kind == "c":
        return cast(x.real, dtype)
    builder = x.builder
    if dtype.kind == "f":
        if x.kind == "f":
            convert = builder.fpext if dtype.itemsize > x.dtype.itemsize else builder.fptrunc
        else:
            convert = builder.sitofp if x.kind == "i" else builder.uitofp
        return x.new(convert(x.llvm, llvm_type(dtype)), dtype)
    if x.kind != "f":
        return x.resized(dtype)
    if dtype == np.uint64:
        return x.new(builder.fptoui(x.llvm, llvm_type(dtype)), dtype)
    # Through a signed type that is wide enough, so that small values out of range wrap on both targets.
    wide = INT32 if np.can_cast(dtype, INT32) else INT64
    return x.new(builder.fptosi(x.llvm, llvm_type(wide)), wide).resized(dtype)


def bitcast(x: Register, dtype: np.dtype) -> Register:
    if x.kind == "c":
        low, high = (part.view("uint32").resized("uint64") for part in (x.real, x.imag))
        x = low | high << 32
    if dtype.kind == "c":
        whole = x.view("uint64")
        return whole.resized("uint32").view(FLOAT32).paired((whole >> 32).resized("uint32").view(FLOAT32))
    return cast(x, dtype) if "b" in (x.kind, dtype.kind) else x.view(dtype)


def from_bfloat16(bits: Register) -> Register:
    return (bits.resized("uint32") << 16).view(FLOAT32)


def to_bfloat16(x: Register) -> Register:
    bits = _rounded_to_odd(x.real) if x.real.dtype == np.float64 else cast(x, FLOAT32).view("uint32")
    rounded = bits + (bits >> 16 & 1) + 0x7FFF
    return (rounded.unless((bits & MAGNITUDE) > INFINITY, bits | 0x400000) >> 16).resized("uint16")


def from_float16(half: Register) -> Register:
    if half.flavour.cuda:
        return _ptx(half, "cvt.f32.f16 $0, $1;", "=f,h", FLOAT32)
    bits = half.resized("uint32")
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + ((127 - 15) << 23)
    subnormal = (cast(magnitude.view(INT32), FLOAT32) * 2.0**-24).view("uint32")
    result = normal.unless(magnitude < 0x400, subnormal).unless(magnitude >= 0x7C00, normal | INFINITY)
    return (result | (bits & 0x8000) << 16).view(FLOAT32)


def to_float16(x: Register) -> Register:
    x = x.real if x.real.kind == "f" else cast(x, FLOAT32)
    if x.flavour.cuda:
        return _ptx(x, f"cvt.rn.f16.f{x.bits} $0, $1;", "=h,f" if x.bits == 32 else "=h,d", np.dtype(np.uint16))
    bits = x.view("uint32") if x.bits == 32 else _rounded_to_odd(x)
    magnitude = bits & MAGNITUDE
    normal = (magnitude - ((127 - 15) << 23) + (magnitude >> 13 & 1) + 0xFFF) >> 13
    # Next to 0.5, a float32's last bit is worth as much as a subnormal float16's, so the addition rounds.
    subnormal = (magnitude.view(FLOAT32) + 0.5).view("uint32") - (126 << 23)
    result = normal.unless(magnitude < (127 - 14) << 23, subnormal)
    result = result.unless(magnitude >= (127 + 16) << 23, 0x7C00).unless(magnitude > INFINITY, 0x7E00)
    return (result | bits >> 16 & 0x8000).resized("uint16")


def _rounded_to_odd(x: Register) -> Register:
    """The bits of a float32 that rounds to the same 16 bits as the float64 `x`, which the nearest one may not."""
    nearest = cast(x, FLOAT32)
    back, bits = cast(nearest, x.dtype), nearest.view("uint32")
    truncated = bits.unless(back.math("fabs") > x.math("fabs"), bits - 1)
    return truncated.where(back.equals(x), truncated | 1)


def _ptx(x: Register, instruction: str, constraints: str, dtype: np.dtype) -> Register:
    return x.new(assembly(x.builder, instruction, constraints, llvm_type(dtype), [x.llvm]), dtype)
