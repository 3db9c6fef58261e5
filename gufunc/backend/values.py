"""An LLVM value that knows its dtype, so that the meaning of an operation can be written as a formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from gufunc.ir.nodes import BOOL

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
VOID, OBJECT = ir.VoidType(), I8.as_pointer()
EXACT = "exact"  # names the instructions that fast-math must leave as they are
RARE_BRANCH = [1, 2000]  # the weights that `__builtin_expect` gives

# LLVM has an instruction or an inline form for these on every CPU. The rest are the math library's.
LLVM_FUNCTIONS = frozenset("sqrt fabs floor ceil trunc rint copysign fma".split())
FAST_ON_CUDA = frozenset("exp log log2 log10 sin cos tan pow".split())


def llvm_type(dtype: np.dtype) -> ir.Type:
    if dtype.kind == "c":
        return ir.LiteralStructType([llvm_type(np.finfo(dtype).dtype)] * 2)
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, arguments: Sequence[ir.Value], *attributes: str) -> Any:
    """Call an external function, which is declared on first use."""
    if (function := builder.module.globals.get(name)) is None:
        function = ir.Function(builder.module, ir.FunctionType(result, [a.type for a in arguments]), name)
        for attribute in attributes:
            function.attributes.add(attribute)
    return builder.call(function, arguments)


def assembly(builder: ir.IRBuilder, text: str, constraints: str, result: ir.Type, arguments: Sequence[ir.Value]) -> Any:
    """Inline assembly whose result depends on its arguments alone."""
    code = ir.InlineAsm(ir.FunctionType(result, [argument.type for argument in arguments]), text, constraints)
    return builder.call(code, arguments, attrs=("readnone", "nounwind"))


@dataclass(frozen=True)
class Flavour:
    """What the code of an operation depends on, beside its types."""

    cuda: bool
    fastmath: bool = False
    has_fma: bool = True  # whether the processor has an instruction for it


@dataclass(frozen=True, eq=False)
class Register:
    """A virtual register. Operators are LLVM's, on two of one dtype or on one and a Python number. Integers wrap."""

    builder: ir.IRBuilder
    flavour: Flavour
    llvm: Any
    dtype: np.dtype

    @property
    def kind(self) -> str:
        return self.dtype.kind

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    def new(self, llvm: ir.Value, dtype: np.dtype | str | None = None) -> Register:
        return Register(self.builder, self.flavour, llvm, self.dtype if dtype is None else np.dtype(dtype))

    def like(self, other: Register | float) -> Register:
        if isinstance(other, Register):
            return other
        if self.kind == "c":
            return self.real.like(other).paired(0)
        return self.new(ir.Constant(self.llvm.type, float(other) if self.kind == "f" else int(other)))

    @property
    def real(self) -> Register:
        return self._part(0) if self.kind == "c" else self

    @property
    def imag(self) -> Register:
        return self._part(1) if self.kind == "c" else self.like(0)

    def _part(self, index: int) -> Register:
        return self.new(self.builder.extract_value(self.llvm, index), np.finfo(self.dtype).dtype)

    def paired(self, imag: Register | float) -> Register:
        """The complex number that has this real part."""
        dtype = np.result_type(self.dtype, np.complex64)
        pair = self.builder.insert_value(llvm_type(dtype)(ir.Undefined), self.llvm, 0)
        return self.new(self.builder.insert_value(pair, self.like(imag).llvm, 1), dtype)

    def view(self, dtype: np.dtype | str) -> Register:
        return self.new(self.builder.bitcast(self.llvm, llvm_type(np.dtype(dtype))), dtype)

    def resized(self, dtype: np.dtype | str) -> Register:
        """An integer or a bool as an integer of another width."""
        target = llvm_type(np.dtype(dtype))
        extend = self.builder.sext if self.kind == "i" else self.builder.zext
        return self.new(
            (self.builder.trunc if target.width < self.llvm.type.width else extend)(self.llvm, target), dtype
        )

    def where(self, test: Register, other: Register | float) -> Register:
        """This value where `test` holds, else `other`. Both are computed."""
        other = self.like(other)
        if self.kind == "c":
            return self.real.where(test, other.real).paired(self.imag.where(test, other.imag))
        return self.new(self.builder.select(test.llvm, self.llvm, other.llvm))

    def unless(self, test: Register, other: Register | float | Callable[[], Register], rare: bool = False) -> Register:
        """This value, or `other` where `test` holds. A function is only run there."""
        if not callable(other):
            return self.like(other).where(test, self)
        before = self.builder.block
        with self.builder.if_then(test.llvm):
            computed, inside = other(), self.builder.block
        if rare:
            before.terminator.set_weights(RARE_BRANCH)
        merged = self.builder.phi(self.llvm.type)
        merged.add_incoming(self.llvm, before)
        merged.add_incoming(computed.llvm, inside)
        return self.new(merged)

    def math(self, name: str, *others: Register) -> Register:
        """C's function of this name."""
        single = "f" if self.bits == 32 else ""
        if self.flavour.cuda and name != "fma":
            fast = self.flavour.fastmath and single and name in FAST_ON_CUDA
            symbol = f"__nv_{'fast_' if fast else ''}{name}{single}"
        else:
            symbol = f"llvm.{name}.f{self.bits}" if name in LLVM_FUNCTIONS else name + single
        arguments = [value.llvm for value in (self, *others)]
        return self.new(call(self.builder, symbol, self.llvm.type, arguments, "readnone", "nounwind"))

    def apply(self, instruction: str, other: Register | float) -> Register:
        return self.new(getattr(self.builder, instruction)(self.llvm, self.like(other).llvm, name=EXACT))

    def __add__(self, other: Register | float) -> Register:
        return self.apply("fadd" if self.kind == "f" else "add", other)

    def __sub__(self, other: Register | float) -> Register:
        return self.apply("fsub" if self.kind == "f" else "sub", other)

    def __mul__(self, other: Register | float) -> Register:
        return self.apply("fmul" if self.kind == "f" else "mul", other)

    def __truediv__(self, other: Register | float) -> Register:
        return self.apply("fdiv", other)

    def __neg__(self) -> Register:
        return self.like(-0.0) - self

    def __and__(self, other: Register | int) -> Register:
        return self.apply("and_", other)

    def __or__(self, other: Register | int) -> Register:
        return self.apply("or_", other)

    def __xor__(self, other: Register | int) -> Register:
        return self.apply("xor", other)

    def __invert__(self) -> Register:
        return self.new(self.builder.not_(self.llvm))

    def __lshift__(self, other: Register | int) -> Register:
        return self.apply("shl", other)

    def __rshift__(self, other: Register | int) -> Register:
        return self.apply("ashr" if self.kind == "i" else "lshr", other)

    def compare(self, symbol: str, other: Register | float) -> Register:
        if self.kind == "f":
            instruction = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        else:
            instruction = self.builder.icmp_signed if self.kind == "i" else self.builder.icmp_unsigned
        return self.new(instruction(symbol, self.llvm, self.like(other).llvm), BOOL)

    def equals(self, other: Register | float) -> Register:
        if self.kind == "c":
            other = self.like(other)
            return self.real.equals(other.real) & self.imag.equals(other.imag)
        return self.compare("==", other)

    def __lt__(self, other: Register | float) -> Register:
        return self.compare("<", other)

    def __le__(self, other: Register | float) -> Register:
        return self.compare("<=", other)

    def __gt__(self, other: Register | float) -> Register:
        return self.compare(">", other)

    def __ge__(self, other: Register | float) -> Register:
        return self.compare(">=", other)
