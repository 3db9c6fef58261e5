"""From a kernel and the geometry of a call to a program and its parameters."""

from __future__ import annotations

from dataclasses import dataclass

from gufunc.analysis.coverage import overwritten
from gufunc.ir import walk
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Expr, Kernel, Program, Var
from gufunc.ir.ops import const
from gufunc.schedule.choose import Chooser
from gufunc.schedule.classes import classify
from gufunc.schedule.cpu import CpuChooser
from gufunc.schedule.geometry import Geometry, Machine
from gufunc.schedule.notes import notes
from gufunc.schedule.prepare import Rounding, prepare
from gufunc.schedule.schedule import TILE_SIDES, Schedule
from gufunc.schedule.work import is_small
from gufunc.transform.memory import Inapplicable
from gufunc.transform.simplify import tidy


@dataclass(frozen=True)
class Arrangement:
    program: Program
    values: dict[str, int]  # of the parameters, other than by-value operands
    schedule: Schedule
    overwritten: frozenset[str]  # operands whose every element is written before it is read
    notes: tuple[str, ...]


def arrange(
    kernel: Kernel,
    geometry: Geometry,
    machine: Machine,
    *,
    strict: bool = False,
    fastmath: bool = False,
    schedule: Schedule | None = None,
    tile: int | None = None,
) -> Arrangement:
    general = schedule is None and tile is None and is_small(kernel, geometry, machine.cuda)
    chooser = _chooser(kernel, geometry, machine, strict, fastmath, general)
    if tile is not None and schedule is not None:
        raise ValueError(f"{kernel.name}: give tile= or schedule=, not both")
    if tile is not None:
        if tile not in TILE_SIDES:
            raise ValueError(f"{kernel.name}: tile= must be one of {', '.join(map(str, TILE_SIDES))}, not {tile!r}")
        schedule = chooser.tiles(tile)  # a kernel with no nest has no tiles to size
    if schedule is None:
        schedule = next(each for each in chooser.schedules() if _applies(chooser, each))
    elif not isinstance(schedule, Schedule):
        raise TypeError(f"{kernel.name}: schedule= takes a value that tune() returned, not {schedule!r}")
    try:
        program = chooser.program(schedule)
    except Inapplicable as reason:
        raise ValueError(f"{kernel.name}: the schedule '{schedule}' does not apply to this call: {reason}") from None
    remarks = notes(chooser.prepared, machine.cuda)
    return Arrangement(program, chooser.parameters(schedule), schedule, _overwritten(chooser), remarks)


def candidates(
    kernel: Kernel, geometry: Geometry, machine: Machine, *, strict: bool = False, fastmath: bool = False
) -> tuple[Schedule, ...]:
    """Every schedule that is worth trying on the call, the default first."""
    chooser = _chooser(kernel, geometry, machine, strict, fastmath)
    return tuple(schedule for schedule in dict.fromkeys(chooser.schedules()) if _applies(chooser, schedule))


def _chooser(
    kernel: Kernel, geometry: Geometry, machine: Machine, strict: bool, fastmath: bool, general: bool = False
) -> Chooser:
    call, values = classify(kernel, geometry, general, machine.cuda)
    fusing = Rounding.FAST if fastmath else Rounding.FUSED
    regrouping = fusing if machine.cuda else Rounding.REGROUPED  # on the CPU, fastmath is left to LLVM
    prepared = prepare(kernel, call, values, Rounding.STRICT if strict else regrouping, machine.cuda)
    if not machine.cuda:
        return CpuChooser(prepared, call, values, machine)
    from gufunc.schedule.cuda import CudaChooser  # its passes are much of the compiler, and would slow a CPU's start

    return CudaChooser(prepared, call, values, machine)


def _applies(chooser: Chooser, schedule: Schedule) -> bool:
    try:
        chooser.program(schedule)
    except Inapplicable:
        return False
    return True


def _overwritten(chooser: Chooser) -> frozenset[str]:
    """At the call's own sizes, which also settles how computed ones such as `n - 1` relate."""
    kernel, facts = chooser.kernel.in_order, Facts()
    sizes: dict[Var, Expr] = {each.var: const(chooser.values[each.var.name]) for each in chooser.call.sizes}
    for var, value in sizes.items():
        facts = facts.given(var, value, value)
    return overwritten(tidy(walk.substitute_all(kernel.body, sizes), facts), kernel.operands, facts)
