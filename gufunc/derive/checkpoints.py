"""Visits a loop's iterations backwards when no tape can hold them all, by replaying from a few kept states."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gufunc.derive.primal import Primal, element, put
from gufunc.ir.affine import ceil_div, minus, plus
from gufunc.ir.nodes import INDEX, Assign, Body, Break, Expr, For, If, Var, While
from gufunc.ir.ops import const, op

# Each checkpoint lies a quarter of the way to the goal, until the free slots suffice for every iteration up to it.
# A million iterations then run about five times each, and the slots last for 10**15.
SLOTS = 128
_PARTS = 4


def rewinding(
    primal: Primal, state: Sequence[Var], start: Expr, goal: Expr, advance: Callable[[Var], Body]
) -> tuple[Body, Body]:
    """Code for before the backward loop, where `state` is the loop's first, and for the top of each iteration.

    The second sets `state` to that with which iteration `goal` began. `advance` runs the iteration of a number.
    """
    top, place, stride, number = (primal.variable(stem) for stem in ("top", "place", "stride", "again"))
    held = (place, *state)
    slots = [element(primal.declare(f"{var.name}_checkpoints", var.dtype, (const(SLOTS),)), (top,)) for var in held]
    push = tuple(map(put, slots, held))
    left, free = minus(goal, place), minus(SLOTS - 1, top)
    spaced = op("select", op("le", left, free), const(1, INDEX), ceil_div(left, _PARTS))
    catch_up = (
        If(op("ge", place, goal), (Break(),)),
        Assign(stride, op("select", op("le", free, 1), left, spaced)),
        For(number, place, plus(place, stride), advance(number)),
        Assign(place, plus(place, stride)),
        Assign(top, plus(top, 1)),
        *push,
    )
    pop = If(op("gt", slots[0], goal), (Assign(top, minus(top, 1)),))
    return (Assign(top, const(0)), Assign(place, start), *push), (pop, *map(put, held, slots), While(catch_up))
