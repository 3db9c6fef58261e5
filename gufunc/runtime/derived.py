"""The routine of a derivative, whose kernel is derived from that of another routine."""

from __future__ import annotations

import dataclasses

from gufunc.derive.derivation import Derivation
from gufunc.errors import OutsideLanguage, no_derivative
from gufunc.frontend.interface import Interface
from gufunc.interrupts import whole_imports
from gufunc.ir.nodes import Kernel
from gufunc.recursion import within_the_stack
from gufunc.runtime.routine import Routine


class DerivedRoutine(Routine):
    def __init__(self, base: Routine, derivation: Derivation, interface: Interface) -> None:
        self.base, self.derivation = base, derivation
        primal = _differentiable(base)
        dtypes = [each.dtype for each in interface.inputs]
        with whole_imports(), within_the_stack(primal.name):
            from gufunc.derive.kernels import derive

            self._from_kernel(derive(primal, len(base.interface.inputs), derivation, dtypes), interface, base.options)

    def reference(self) -> Routine:
        routine = DerivedRoutine(self.base.reference(), self.derivation, self.interface)
        return self._widened_alike(routine)


def _differentiable(routine: Routine) -> Kernel:
    if isinstance(routine, DerivedRoutine):
        assert routine.lowered
        return routine.lowered
    name = routine.captured.name
    if routine.interpreted:
        raise no_derivative(name, "it runs as Python, and only a compiled target has the IR to derive one from")
    interface = dataclasses.replace(routine.typed_interface, differentiable=True)
    with whole_imports(), within_the_stack(name):
        from gufunc.frontend.lower import lower

        try:
            return lower(routine.captured, interface)
        except OutsideLanguage as error:
            cause = "it draws from a global generator" if routine.is_random else "Numba compiles it whole"
            raise no_derivative(name, f"{cause}.\n{error}") from None
