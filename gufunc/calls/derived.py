"""Calls of a derivative: its operands follow from those of the kernel, whose inputs alone choose the overload."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from gufunc.buffers.operand import Operand
from gufunc.calls.dispatcher import Dispatcher
from gufunc.calls.keywords import Keywords
from gufunc.calls.layout import Layout, is_name
from gufunc.calls.overloads import check_casts
from gufunc.calls.signatures import Overload
from gufunc.derive.derivation import Derivation
from gufunc.errors import CompileError
from gufunc.frontend.interface import Interface, Parameter
from gufunc.options import Options
from gufunc.runtime import Routine
from gufunc.runtime.derived import DerivedRoutine


class Derivative:
    """What a derived ufunc has in place of a function. A pickle holds the arguments of `rebuilt`."""

    def __init__(self, base: Dispatcher, derivation: Derivation) -> None:
        self.base, self.derivation = base, derivation
        self.name = f"{base.name}.{derivation.name}"

    @property
    def layout(self) -> Layout:
        base = self.base.layout
        marked = {each: f"{each}?" for each in base.optional if is_name(each)}
        sides = self.derivation.operands(base.inputs, base.outputs)
        cores = ([",".join(marked.get(each, str(each)) for each in core) for core in side] for side in sides)
        return Layout("->".join(",".join(f"({core})" for core in side) for side in cores), *sides, base.optional)

    def overload(self, primal: Overload) -> Overload:
        nin = len(self.base.layout.inputs)
        inputs, outputs = self.derivation.operands(primal[:nin], primal[nin:])
        return *primal[:nin], *(Parameter(each.dtype, each.dimensions) for each in (*inputs[nin:], *outputs))

    @property
    def digest(self) -> str:
        return f"{self.base.captured.digest} {self.base.overloads} {self.derivation}"

    @property
    def root(self) -> NoReturn:
        raise CompileError(f"`{self.name}` has no source, so a kernel cannot call it; call it on whole arrays")

    def __reduce__(self) -> tuple[Any, ...]:
        base = self.base
        return rebuilt, (base.name, base.captured, base.layout, base.overloads, base.options, self.derivation)


def rebuilt(
    name: str, kernel: Any, layout: Layout, overloads: tuple[Overload, ...], options: Options, derivation: Derivation
) -> Derivative:
    return Derivative(dispatcher_for(name, kernel, layout, overloads, options), derivation)


def dispatcher_for(
    name: str, kernel: Any, layout: Layout, overloads: tuple[Overload, ...], options: Options
) -> Dispatcher:
    kind = _DerivedDispatcher if isinstance(kernel, Derivative) else Dispatcher
    return kind(name, kernel, layout, overloads, options)


class _DerivedDispatcher(Dispatcher):
    @property
    def captured(self) -> Any:
        return self._kernel

    def routine_for(self, operands: Sequence[Operand | None], keywords: Keywords) -> Routine:
        derivative: Derivative = self.captured
        base, derivation = derivative.base, derivative.derivation
        nin, nout = len(base.layout.inputs), len(base.layout.outputs)
        if not nout:
            raise TypeError(f"{base.name} has no outputs to differentiate")
        asked = keywords.signature and derivation.primal(keywords.signature, nin, nout)
        chosen = base.routine_for((*operands[:nin], *[None] * nout), keywords._replace(signature=asked))
        typed = chosen.typed_interface
        overload = list(derivative.overload(typed.inputs + typed.outputs))
        for position in range(nin, len(self.layout.inputs)):
            is_output = derivation.reverse and position < nin + nout
            if (operand := operands[position]) and (is_output or _is_whole(overload[position].dtype)):
                if operand.dtype.kind in "biufc":  # it is never read, and so needs no cast
                    dtype = operand.dtype.newbyteorder("=")
                    overload[position] = dataclasses.replace(overload[position], dtype=dtype)
        routine = self._derived(tuple(overload), chosen)
        check_casts(self.layout, operands, routine.dtypes, keywords.casting)
        return routine

    def routine(self, overload: Overload) -> Routine:
        derivative: Derivative = self.captured
        base = derivative.base
        primal = derivative.derivation.primal(overload, len(base.layout.inputs), len(base.layout.outputs))
        typed = (chosen := base.routine(primal)).typed_interface
        return self._derived(derivative.overload(typed.inputs + typed.outputs), chosen)

    def _derived(self, overload: Overload, base: Routine) -> Routine:
        if (key := overload + base.typed_interface.outputs) not in self.routines:
            nin = len(self.layout.inputs)
            interface = Interface(overload[:nin], overload[nin:])
            self.routines.setdefault(key, DerivedRoutine(base, self.captured.derivation, interface))
        return self.routines[key]


def _is_whole(dtype: np.dtype | None) -> bool:
    return dtype is not None and dtype.kind in "biu"
