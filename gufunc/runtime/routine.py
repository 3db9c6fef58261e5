"""One typed overload of a kernel, and the way from it to a plan.

The compiler's stages are imported where they first run, since they are more than half of the time to import gufunc.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gufunc.backend import build
from gufunc.backend.listing import Listing
from gufunc.backend.rows import RowFunction
from gufunc.errors import CompileError, GlobalDraw, OutsideLanguage
from gufunc.frontend import Captured
from gufunc.frontend.interface import Interface, Parameter
from gufunc.interrupts import whole_imports
from gufunc.ir import walk
from gufunc.ir.nodes import Kernel, Program, Space
from gufunc.ir.ops import is_op
from gufunc.ir.rooms import room_count
from gufunc.options import Options
from gufunc.recursion import within_the_stack
from gufunc.runtime import devices, opaque, reports, workers
from gufunc.runtime.cpu import CpuPlan
from gufunc.runtime.cuda import CudaPlan
from gufunc.runtime.growing import GrowingPlan, first_rooms, with_rooms
from gufunc.runtime.plan import CompiledPlan, Plan, once
from gufunc.runtime.python import PythonPlan, stored_to
from gufunc.runtime.resumable import RECORD, resumable
from gufunc.runtime.seeded import SeededPlan, with_seeds
from gufunc.runtime.sized import SizedPlan, with_sizes
from gufunc.runtime.views import core_shape, is_contiguous
from gufunc.runtime.widen import widened
from gufunc.schedule.geometry import Geometry, Machine

if TYPE_CHECKING:
    from gufunc.backend.njit_rows import RowCode
    from gufunc.schedule.one_row import Passing

_SHORT_ROW = 64  # on the CPU it does not repay a reciprocal; no class of calls has sizes on both sides of this


class Routine:
    """Lowers when it is made, and compiles nothing unless Numba must type a kernel that did not lower."""

    dtypes: tuple[np.dtype, ...]  # of every operand
    written_inputs: frozenset[int]
    unseen_writes = False  # whether it may write to other inputs too
    cuda_obstacle: str | None = None  # why it cannot run on CUDA
    is_random = False  # it draws from a global generator, so one call cannot stand for another on equal arguments
    seeds_rows = False  # a GPU gives each row a generator in place of `np.random`'s, while the host leaves it to Numba
    _host_refusal: str | None = None  # why such a kernel runs only on a GPU

    def __init__(self, captured: Captured, interface: Interface, options: Options) -> None:
        self.captured, self.interface, self.options = captured, interface, options
        self.interpreted = options.forceobj or options.target == "python"
        self._row: RowFunction | None = None
        self._listings: dict[int, tuple[Program, Listing]] = {}
        try:
            with whole_imports(), within_the_stack(captured.name):
                from gufunc.frontend.lower import lower

                self._adopt(lower(captured, interface))
            return
        except CompileError as error:
            if not isinstance(error, OutsideLanguage) and not options.forceobj:
                raise
            reason = str(error)
            self.is_random = self.seeds_rows = isinstance(error, GlobalDraw)
        if self.interpreted:
            self._trust(reason)
        elif self.seeds_rows:
            self._hand_over_on_the_host(reason)
        else:
            self._hand_over(reason)

    @classmethod
    def of(cls, kernel: Kernel, nin: int, options: Options) -> Routine:
        """The routine of a kernel that is already in the IR, and so has no source to interpret."""
        routine = cls.__new__(cls)
        operands = tuple(Parameter(buffer.dtype, ()) for buffer in kernel.buffers if buffer.space is Space.OPERAND)
        routine._from_kernel(kernel, Interface(operands[:nin], operands[nin:]), options)
        return routine

    @property
    def lowered(self) -> Kernel | None:
        """The kernel, if it runs through the IR."""
        return None if self.interpreted or self._row or self.seeds_rows else self._kernel

    def plan(self, geometry: Geometry, device: int | None, *, schedule: Any = None, tile: int | None = None) -> Plan:
        """`device` is a CUDA ordinal, or None for the host. The plan compiles when it is first used."""
        if self.interpreted:
            return PythonPlan(self.captured, self.interface, geometry)
        if device is not None and self.seeds_rows:
            seeded = self._seeded.plan(with_seeds(geometry), device, schedule=schedule, tile=tile)
            return SeededPlan(self.captured.name, geometry, seeded)
        if self._host_refusal:
            raise CompileError(self._host_refusal)
        if device is not None and self._row:
            opaque.require_fit_for_cuda(self._row, self.options)

        def compiled(sized: Geometry, alone: bool = False) -> CompiledPlan:
            with whole_imports(), within_the_stack(self._kernel.name):
                return self._compiled(sized, device, schedule, tile, alone)

        def growing(sized: Geometry) -> Plan:
            return GrowingPlan(self._kernel, sized, self._capacities, device is not None, compiled)

        planned = growing if self._resumable else compiled
        return SizedPlan(self._operands, geometry, self._capacities, planned) if self._capacities else planned(geometry)

    def schedules(self, geometry: Geometry, device: int | None) -> tuple[Any, ...]:
        if self.interpreted:
            return ()
        if device is not None and self.seeds_rows:
            return self._seeded.schedules(with_seeds(geometry), device)
        if self._host_refusal:
            raise CompileError(self._host_refusal)
        sized = with_sizes(geometry, self._capacities)
        sized = with_rooms(sized, first_rooms(self._kernel, sized)) if self._resumable else sized
        with whole_imports(), within_the_stack(self._kernel.name):
            from gufunc.schedule.arrange import candidates

            return candidates(self._resumable or self._kernel, sized, _machine(device), **self._rounding)

    def row_code(self, dimensions: Sequence[str], operands: Sequence[Passing]) -> RowCode | None:
        """The program of one row for a compiled caller, unless every call needs Python or a device."""
        if self.interpreted or self._host_refusal or self.options.target == "cuda":
            return None
        if self._capacities or self._resumable or any(is_op(e, "settle") for e in walk.expressions(self._kernel.body)):
            return None  # a plan sizes its scratch, or picks the one algorithm that is worth compiling
        with whole_imports(), within_the_stack(self._kernel.name):
            from gufunc.backend.njit_rows import RowCode
            from gufunc.schedule.one_row import one_row

            found = one_row(self._kernel, dimensions, operands)
            listing = self._listing(found.program, _machine(None), short=True)
        whole = self._row and dataclasses.replace(self._row, contiguous=tuple(each.contiguous for each in operands))
        error = functools.partial(reports.error, listing.raises)
        return None if listing.prints else RowCode(found, listing, self.options, whole, error)

    def widened(self, stored: Mapping[int, np.dtype]) -> Routine | None:
        """The same routine on outputs that lie in memory as these wider dtypes, if the kernel lowered."""
        if self.lowered is None:
            return None
        routine = copy.copy(self)
        with within_the_stack(self._kernel.name):
            routine._adopt(widened(self._kernel, stored))
        return routine

    def reference(self) -> Routine:
        """The same kernel with bounds checks and the source's own arithmetic, for the host."""
        options = dataclasses.replace(self.options, strict=True, fastmath=False, boundscheck=True)
        routine = Routine(self.captured, dataclasses.replace(self.interface, boundscheck=True), options)
        return self._widened_alike(routine)

    @property
    def typed_interface(self) -> Interface:
        """With the types of the outputs filled in."""
        outputs = zip(self.interface.outputs, self.dtypes[len(self.interface.inputs) :])
        typed = tuple(dataclasses.replace(each, dtype=dtype) for each, dtype in outputs)
        return dataclasses.replace(self.interface, outputs=typed)

    def core_shapes(self, geometry: Geometry) -> list[tuple[int, ...]]:
        return [core_shape(each, geometry) for each in self.interface.inputs + self.interface.outputs]

    def _compiled(
        self, geometry: Geometry, device: int | None, schedule: Any, tile: int | None, alone: bool
    ) -> CompiledPlan:
        """With `alone`, for as few rows at a time as the target can run."""
        from gufunc.schedule.arrange import arrange

        machine, row = _machine(device), self._row
        machine = dataclasses.replace(machine, processors=1, threads_per_processor=1) if alone else machine
        kernel, operands = self._resumable or self._kernel, self._operands + (RECORD,) * bool(self._resumable)
        arrangement = arrange(kernel, geometry, machine, **self._rounding, schedule=schedule, tile=tile)
        if row:
            contiguous = tuple(map(is_contiguous, self.core_shapes(geometry), geometry.operands))
            row = dataclasses.replace(row, contiguous=contiguous)
        short = bool(geometry.sizes) and all(length <= _SHORT_ROW for _, length in geometry.sizes)
        common = operands, arrangement, self._listing(arrangement.program, machine, short), self.options, row
        return CpuPlan(*common, most_workers=machine.processors) if device is None else CudaPlan(*common, device=device)

    def _listing(self, program: Program, machine: Machine, short: bool) -> Listing:
        """By identity: one program serves a class of shapes, and hashing it would take as long as printing it."""
        from gufunc.backend.printer import print_program
        from gufunc.transform.legalise import legalise

        if id(program) not in self._listings:
            reciprocals = machine.cuda or (not short and not self.options.fastmath and build.cpu_has_fma())
            legal = legalise(program, machine.cuda, reciprocals)
            self._listings[id(program)] = program, print_program(legal, machine.cuda)
        return self._listings[id(program)][1]

    @property
    def _rounding(self) -> dict[str, Any]:
        flags = self.options.fastmath
        contracts = flags if isinstance(flags, bool) else not flags.isdisjoint({"fast", "contract"})
        return {"strict": self.options.strict, "fastmath": bool(contracts)}

    @once
    def _capacities(self) -> Any:
        with whole_imports(), within_the_stack(self._kernel.name):
            from gufunc.schedule.classes import capacities

            return tuple(capacities(self._kernel))

    def _widened_alike(self, routine: Routine) -> Routine:
        wider = {k: dtype for k, dtype in enumerate(self.dtypes) if dtype != routine.dtypes[k]}
        return (wider and routine.widened(wider)) or routine

    def _from_kernel(self, kernel: Kernel, interface: Interface, options: Options) -> None:
        self.interface, self.options = interface, options
        self.interpreted, self._row, self._listings = False, None, {}
        with within_the_stack(kernel.name):
            self._adopt(kernel)

    def _adopt(self, kernel: Kernel) -> None:
        nin, written = len(self.interface.inputs), walk.written(kernel.body)
        operands = kernel.buffers[: nin + len(self.interface.outputs)]
        self._kernel, self._operands = kernel, tuple(buffer.name for buffer in operands)
        self._resumable = resumable(kernel) if room_count(kernel) else None
        self.dtypes = tuple(buffer.dtype for buffer in operands)
        self.written_inputs = frozenset(k for k in range(nin) if operands[k].name in written)

    def _hand_over(self, reason: str) -> None:
        inputs, outputs = self.interface.inputs, self.interface.outputs
        row = RowFunction(self.captured, self.interface, reason, (True,) * len(inputs + outputs))
        opaque.require_fit(row, self.options)
        typing = build.typing_of(row, self.options)
        typed = tuple(
            dataclasses.replace(each, dtype=dtype) for each, dtype in zip(outputs, typing.dtypes[len(inputs) :])
        )
        self._row = dataclasses.replace(
            row, interface=dataclasses.replace(self.interface, outputs=typed), independent=typing.independent
        )
        self._adopt(opaque.kernel(self._row, typing))
        self.cuda_obstacle = reason
        self.is_random |= typing.is_random

    def _hand_over_on_the_host(self, reason: str) -> None:
        """Where Numba cannot type a kernel that draws, its form for a GPU gives the types."""
        try:
            self._hand_over(reason)
        except CompileError as refusal:
            try:
                seeded = self._lower_seeded(self.interface)
            except CompileError as error:
                raise (error if self.options.target == "cuda" else refusal) from None
            count = len(self.interface.inputs + self.interface.outputs)
            self.dtypes, self.written_inputs = seeded.dtypes[:count], seeded.written_inputs
            self.interface = self.typed_interface
            try:
                self._hand_over(reason)
            except CompileError as error:
                self._host_refusal = str(error)

    @once
    def _seeded(self) -> Routine:
        """What a GPU runs for a kernel that draws."""
        return self._lower_seeded(self.typed_interface)

    def _lower_seeded(self, interface: Interface) -> Routine:
        with whole_imports(), within_the_stack(self.captured.name):
            from gufunc.frontend.lower import lower

            kernel = lower(self.captured, dataclasses.replace(interface, seeded=True))
        return Routine.of(kernel, len(interface.inputs), self.options)

    def _trust(self, reason: str) -> None:
        """Python can run what did not lower, but nothing can then tell the types of its results."""
        inputs, outputs = self.interface.inputs, self.interface.outputs
        if any(each.dtype is None for each in outputs):
            raise CompileError(f"{reason}\nSo the types of the outputs cannot be inferred: {opaque.GIVE_TYPES}")
        self.dtypes = tuple(np.dtype(each.dtype) for each in inputs + outputs)
        stored, self.unseen_writes = stored_to(self.captured.function.__code__), True
        named = zip(inputs, self.captured.parameters)
        self.written_inputs = frozenset(k for k, (each, name) in enumerate(named) if name in stored and not each.scalar)


def _machine(device: int | None) -> Machine:
    return Machine(cuda=False, processors=workers.count()) if device is None else devices.machine(device)
