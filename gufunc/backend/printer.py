"""Prints a `Program` as Python for Numba, with a function for each launch. It makes no choices."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from gufunc.backend.expressions import ExpressionPrinter, call, constant
from gufunc.backend.listing import ERRORS, PRINTER, Argument, EffectSite, LaunchFunction, Listing, is_half, storage
from gufunc.backend.names import Identifiers, type_name
from gufunc.ir import nodes, ops
from gufunc.ir.nodes import BOOL, Body, Buffer, Const, Expr, Launch, Program, Space, Stmt, Var
from gufunc.transform.tasks import NEXT, SPAN, SPANNED

COPIES = {(False, False): "copy", (True, False): "copy_in", (False, True): "copy_out", (True, True): "copy_private"}


def print_program(program: Program, cuda: bool) -> Listing:
    names = Identifiers()
    functions = [names[f"{program.name}.{k}" if k else program.name] for k in range(len(program.launches))]
    tables = {b.name: names[f"constant.{b.name}"] for b in program.buffers if b.space is Space.CONSTANT}
    shared = _Shared(program, cuda, tables, frozenset([*functions, *tables.values()]))
    printers = [_Printer(shared) for _ in functions]
    printed = [p.function(name, launch) for p, name, launch in zip(printers, functions, program.launches)]
    return Listing(
        source="\n\n".join(text for text, _ in printed),
        functions=tuple(function for _, function in printed),
        constants=tuple((tables[b.name], b.dtype, b.data) for b in program.buffers if b.name in tables),
        raises=tuple(shared.raises),
        prints=tuple(shared.prints),
        standalone=not any(p.calls_row or p.expression.calls_cmath for p in printers),
    )


@dataclasses.dataclass
class _Shared:
    """What the functions of one program have in common."""

    program: Program
    cuda: bool
    tables: dict[str, str]
    global_names: frozenset[str]
    raises: list[EffectSite] = dataclasses.field(default_factory=list)
    prints: list[EffectSite] = dataclasses.field(default_factory=list)


class _Printer:
    def __init__(self, shared: _Shared) -> None:
        self.shared = shared
        self.buffers = {buffer.name: buffer for buffer in shared.program.buffers}
        self.names = Identifiers(shared.global_names)
        self.expression = ExpressionPrinter(self._read, self._buffer)
        self.assigned: set[str] = set()  # on every path to the statement in hand
        self.incoming: dict[str, Var] = {}  # read where they may not be assigned
        self.used: set[str] = set()
        self.written: set[str] = set()
        self.synchronises = self.calls_row = False

    def function(self, name: str, launch: Launch) -> tuple[str, LaunchFunction]:
        body = list(self._body(launch.body))
        arguments = self._arguments()
        given = {argument.name for argument in arguments}
        declared = [b for b in self.buffers.values() if b.name in self.used - given]
        zeroed = [var for var in self.incoming.values() if var.name not in given]
        lines = [
            f"def {name}({', '.join([*(self.names[a.name] for a in arguments), 'thread', 'block'])}):",
            *(f"    {self.names[buffer.name]} = {self._declaration(buffer)}" for buffer in declared),
            *(f"    {self.names[var.name]} = {constant(0, var.dtype).text}" for var in zeroed),
            *body,
            *([f"    return {self.names[NEXT]}[0]"] if NEXT in self.used else []),
        ]
        span = next((k for k, argument in enumerate(arguments) if argument.name == SPAN.name), None)
        return "\n".join(lines) + "\n", LaunchFunction(name, arguments, launch.threads, launch.resident, span)

    def _arguments(self) -> tuple[Argument, ...]:
        pointers = [
            # LLVM may move accesses through a `noalias` pointer across a barrier.
            Argument(b.name, b.dtype, True, b.name in self.written, b.name not in self.written or not self.synchronises)
            for b in self.buffers.values()
            if b.name in self.used and b.space in (Space.OPERAND, Space.WORKSPACE)
        ]
        values = [Argument(var.name, var.dtype) for var in self.shared.program.parameters if var.name in self.incoming]
        return (*pointers, *values, *(extra for extra in (ERRORS, PRINTER) if extra.name in self.used))

    def _declaration(self, buffer: Buffer) -> str:
        if buffer.space is Space.CONSTANT:
            return f"{self.shared.tables[buffer.name]}()"
        (length,) = buffer.shape
        assert isinstance(length, Const), f"{buffer.name} needs a constant size"
        return f"{buffer.space.name.lower()}_{type_name(storage(buffer.dtype))}({length.value})"

    def _read(self, var: Var) -> str:
        if var.name not in self.assigned:
            self.incoming[var.name] = var
        return self.names[var.name]

    def _buffer(self, name: str, written: bool = False) -> str:
        self.used.add(name)
        if written:
            self.written.add(name)
        return self.names[name]

    def _pointer(self, operand: str, written: bool) -> str:
        value = next((var for var in self.shared.program.parameters if var.name == operand), None)
        return self._buffer(operand, written) if value is None else f"address({self._read(value)})"

    def _text(self, value: Expr) -> str:
        return self.expression(value).text

    def _body(self, body: Body) -> Iterator[str]:
        lines = [line for statement in body for line in self._statement(statement)]
        return (f"    {line}" for line in lines or ["pass"])

    def _optional(self, body: Body) -> tuple[list[str], set[str]]:
        """A body that may not run, and what is assigned if it does."""
        before = set(self.assigned)
        lines = list(self._body(body))
        after, self.assigned = self.assigned, before
        return lines, after

    def _statement(self, statement: Stmt) -> Iterator[str]:
        match statement:
            case nodes.Assign(var, value):
                yield f"{self.names[var.name]} = {self._text(value)}"
                self.assigned.add(var.name)
            case nodes.Atomic(buffer, index, value, operation):
                place = f"{self._buffer(buffer, written=True)}, {self.expression.offset(index)}"
                yield f"atomic_{operation}({place}, {self._text(value)})"
            case nodes.Store(buffer, index, value):
                stored = call("uint8", self.expression(value)) if value.dtype == BOOL else self.expression(value)
                yield f"{self._buffer(buffer, written=True)}[{self.expression.offset(index)}] = {stored.text}"
            case nodes.If():
                yield from self._branches(statement)
            case nodes.For():
                yield from self._counted(statement)
            case nodes.While(body):
                yield "while True:"
                yield from self._optional(body)[0]
            case nodes.Break():
                yield "break"
            case nodes.Transpose(target, to, source, at, width, to_pitch, at_pitch):
                into = f"{self._buffer(target, written=True)}, {self.expression.offset(to)}, {self._text(to_pitch)}"
                out_of = f"{self._buffer(source)}, {self.expression.offset(at)}, {self._text(at_pitch)}"
                yield f"copy_transposed({into}, {out_of}, {width})"
            case nodes.Copy(target, to, source, at, width):
                function = COPIES[self._is_private(target), self._is_private(source)]
                places = f"{self._buffer(target, written=True)}, {self.expression.offset(to)}"
                yield f"{function}({places}, {self._buffer(source)}, {self.expression.offset(at)}, {width})"
            case nodes.Barrier(mask):
                self.synchronises = self.shared.cuda
                yield "sync_block()" if mask is None else f"sync_warp({self._text(mask)})"
            case nodes.Effect():
                yield self._effect(statement)
            case _:
                raise AssertionError(f"a program holds no {type(statement).__name__}")

    def _is_private(self, buffer: str) -> bool:
        return self.buffers[buffer].space is Space.PRIVATE

    def _branches(self, statement: nodes.If) -> Iterator[str]:
        outcomes, word, rest = [], "if", (statement,)  # type: list[set[str]], str, Body
        while len(rest) == 1 and isinstance(branch := rest[0], nodes.If):
            yield f"{word} {self._text(branch.test)}:"
            lines, assigned = self._optional(branch.then)
            yield from lines
            outcomes.append(assigned)
            word, rest = "elif", branch.orelse
        if rest:
            yield "else:"
            yield from self._body(rest)
        self.assigned = self.assigned.intersection(*outcomes)

    def _counted(self, loop: nodes.For) -> Iterator[str]:
        yield from self._statement(nodes.Assign(loop.counter, loop.start))
        yield f"while {self._text(ops.op('lt', loop.counter, loop.stop))}:"
        step = nodes.Assign(loop.counter, ops.op("iadd", loop.counter, loop.step))
        yield from self._optional((*loop.body, step))[0]
        if loop.unroll:
            yield "    unroll()"
        if loop.vector:
            yield "    in_vectors()"
        if loop.counter == SPANNED:
            yield "    next_task()"

    def _effect(self, effect: nodes.Effect) -> str:
        action, args = effect.action, effect.args
        if isinstance(action, nodes.Call):
            self.calls_row = True
            given, parts = iter(args), []
            for operand, rank in zip(action.operands, action.ranks):
                parts.append(self._pointer(operand, written=operand in action.written))
                parts += [self._text(next(given)) for _ in range(1 + 2 * rank)]
            return f"run_row({', '.join(parts)})"
        if isinstance(action, nodes.Raise):
            sites, function, leading = self.shared.raises, "fail", [self._buffer(ERRORS.name), self._text(args[0])]
            args = args[1:]
        else:
            sites, function = self.shared.prints, "show"
            leading = [] if self.shared.cuda else [self._buffer(PRINTER.name)]
        values = [ops.cast(arg, np.dtype(np.float32)) if is_half(arg.dtype) else arg for arg in args]
        sites.append(EffectSite(action, tuple(value.dtype for value in values)))
        return f"{function}({', '.join([*leading, str(len(sites) - 1), *map(self._text, values)])})"
