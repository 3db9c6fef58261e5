"""LLVM for `raise` and `print`, which hand a few numbers to the host."""

from __future__ import annotations

import re

import numpy as np
from llvmlite import ir

from gufunc.backend import hardware
from gufunc.backend.casts import bitcast, cast
from gufunc.backend.listing import PAYLOAD_BITS, PAYLOADS_PER_WORD
from gufunc.backend.values import I8, I32, I64, OBJECT, VOID, Register, call
from gufunc.ir.nodes import Print, Slot

UINT8, UINT64, INT64, FLOAT64 = map(np.dtype, ("uint8", "uint64", "int64", "float64"))
FORMAT = re.compile(r"([<>]?)([+ ]?#?0?\d*)(\.\d+)?([dxXoeEfFgG]?)")  # the part of Python's formats that C shares
DIGITS = {32: ".7", 64: ".15"}


def fail(errors: ir.Value, row: Register, site: Register, values: list[Register]) -> None:
    """Enter the error in the record that `listing.PAYLOAD_BITS` describes."""
    builder, shifts = row.builder, range(0, PAYLOADS_PER_WORD * PAYLOAD_BITS, PAYLOAD_BITS)
    payloads = [site, *(word >> shift & (1 << PAYLOAD_BITS) - 1 for word in _words(values) for shift in shifts)]
    for k, payload in enumerate(payloads):
        builder.atomic_rmw("umax", builder.gep(errors, [I64(k)]), (~(row << PAYLOAD_BITS | payload)).llvm, "monotonic")


def show_on_cpu(printer: Register, site: Register, values: list[Register]) -> None:
    """Call the Python function at `printer` with the bytes of some words. An exception waits for the batch to end."""
    builder, words = printer.builder, _words([site, *values])
    data = builder.bitcast(_in_memory(builder, words), OBJECT)
    state = call(builder, "PyGILState_Ensure", I32, [])
    with builder.if_then(builder.not_(python_failed(builder))):
        message = call(builder, "PyBytes_FromStringAndSize", OBJECT, [data, I64(8 * len(words))])
        result = call(builder, "PyObject_CallOneArg", OBJECT, [builder.inttoptr(printer.llvm, OBJECT), message])
        for reference in (message, result):
            call(builder, "Py_DecRef", VOID, [reference])
    call(builder, "PyGILState_Release", VOID, [state])


def python_failed(builder: ir.IRBuilder) -> ir.Value:
    return builder.icmp_unsigned("!=", call(builder, "PyErr_Occurred", OBJECT, []), OBJECT(None))


def show_on_cuda(builder: ir.IRBuilder, action: Print, values: list[Register]) -> None:
    """One call of the device's `printf`, so that the lines of different rows do not mix."""
    given, text, arguments = iter(values), "", []
    for piece in action.pieces:
        if isinstance(piece, Slot):
            conversion, converted = _conversion(next(given), piece.spec)
            text += conversion
            arguments += converted
        else:
            text += piece.replace("%", "%%")
    packed = builder.bitcast(_in_memory(builder, _words(arguments)), I8.as_pointer())
    call(builder, "vprintf", I32, [_string(builder, text), packed])


def _conversion(value: Register, spec: str) -> tuple[str, list[Register]]:
    if value.kind == "c":
        (real, first), (imag, second) = _conversion(value.real, spec), _conversion(value.imag, "+" + spec.lstrip("+"))
        return f"({real}{imag}j)", first + second
    if value.kind == "b" and not spec:
        yes, no = (value.builder.ptrtoint(_string(value.builder, word), I64) for word in ("True", "False"))
        return "%s", [value.new(yes, INT64).where(value, value.new(no, INT64))]
    align, flags, precision, code = (FORMAT.fullmatch(spec) or FORMAT.match("")).groups("")  # type: ignore[union-attr]
    start = f"%{'-' * (align == '<')}{flags}"
    if value.kind == "f" or code in tuple("eEfFgG"):
        return f"{start}{precision or ('' if code else DIGITS[value.bits])}{code or 'g'}", [cast(value, FLOAT64)]
    return f"{start}ll{code.strip('d') or ('d' if value.kind == 'i' else 'u')}", [value.resized(INT64)]


def _string(builder: ir.IRBuilder, text: str) -> ir.Value:
    return hardware.table(builder, UINT8, text.encode() + b"\0", cuda=True)


def _words(values: list[Register]) -> list[Register]:
    """The bits of each value, in the low end of a 64-bit word. A complex128 takes two."""
    parts = [part for value in values for part in ((value.real, value.imag) if value.bits > 64 else (value,))]
    return [bitcast(part, np.dtype(f"u{part.dtype.itemsize}")).resized(UINT64) for part in parts]


def _in_memory(builder: ir.IRBuilder, words: list[Register]) -> ir.Value:
    memory = hardware.private(builder, UINT64, len(words), cuda=True)
    for k, word in enumerate(words):
        builder.store(word.llvm, builder.gep(memory, [I64(k)]))
    return memory
