"""The buffers and sizes of a composed kernel, and where each of its operands lies in an array."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gufunc.fusion import graph
from gufunc.fusion.graph import Node, Picks, Shape
from gufunc.ir import ops, walk
from gufunc.ir.nodes import Body, Buffer, Expr, Kernel, Load, Space, Var, size


class Port(NamedTuple):
    """An operand. Slices, transposes and broadcasts all end up here, as a first element and strides."""

    node: Node
    starts: tuple[int, ...]
    loop_strides: tuple[int, ...]
    core_strides: tuple[int, ...]


def port(node: Node, picks: Picks, rows: Sequence[int], core: Sequence[int]) -> Port:
    starts = tuple(pick.start if stride else 0 for pick, stride in zip(picks, node.strides))
    return Port(node, starts, graph.strides_along(node, picks, rows), graph.strides_along(node, picks, core))


class Buffers:
    def __init__(self) -> None:
        self.inputs: dict[tuple[Port, Shape], Buffer] = {}
        self.outputs: list[tuple[Port, Buffer]] = []
        self.others: list[Buffer] = []
        self.sizes: dict[int, str] = {}  # equal lengths share a name, so that loops are seen to have equal bounds
        self._numbers = itertools.count()

    def fresh(self, hint: str) -> str:
        """Names depend only on the order of composing, so that equal graphs give equal kernels."""
        return f"{hint.partition('.')[0]}_{next(self._numbers)}"

    def length(self, length: int) -> Expr:
        return ops.const(1) if length == 1 else size(self.sizes.setdefault(length, f"n{len(self.sizes)}"))

    def input(self, place: Port, core: Shape) -> str:
        if (place, core) not in self.inputs:
            self.inputs[place, core] = self._operand("input", place.node.dtype, core)
        return self.inputs[place, core].name

    def output(self, place: Port, core: Shape) -> str:
        self.outputs.append((place, self._operand("output", place.node.dtype, core)))
        return self.outputs[-1][1].name

    def scratch(self, hint: str, dtype: np.dtype, core: Shape) -> str:
        return self.add(Buffer(hint, dtype, tuple(map(self.length, core)), Space.SCRATCH))

    def add(self, buffer: Buffer) -> str:
        self.others.append(replace(buffer, name=self.fresh(buffer.name)))
        return self.others[-1].name

    def kernel(self, body: Body) -> Kernel:
        names = self._reused(body)
        numbers = {buffer.name for buffer in self.others if buffer.space is Space.SCRATCH and not buffer.shape}

        def moved(load: Load) -> Expr:
            if load.buffer in numbers:
                return Var(load.buffer, load.dtype)
            return replace(load, buffer=names.get(load.buffer, load.buffer))

        body = walk.redirect(body, moved)
        used = walk.read(body) | walk.written(body)
        others = (buffer for buffer in self.others if buffer.name in used)
        return Kernel("fused", (*self.inputs.values(), *(buffer for _, buffer in self.outputs), *others), body)

    def _operand(self, hint: str, dtype: np.dtype, core: Shape) -> Buffer:
        return Buffer(self.fresh(hint), dtype, tuple(map(self.length, core)), Space.OPERAND)

    def _reused(self, body: Body) -> dict[str, str]:
        """For each scratch array, an earlier one like it whose last reader has run, or else itself."""
        scratch = {buffer.name: buffer for buffer in self.others if buffer.space is Space.SCRATCH and buffer.shape}
        for ordering in walk.orderings(body):  # its buffers are its own
            scratch = {name: buffer for name, buffer in scratch.items() if name not in walk.ordered(ordering)}
        used = [sorted(scratch.keys() & (walk.read((each,)) | walk.written((each,)))) for each in body]
        last = {name: position for position, names in enumerate(used) for name in names}
        chosen: dict[str, str] = {}
        busy_until: dict[str, int] = {}
        for position, names in enumerate(used):
            for name in (name for name in names if name not in chosen):
                free = (other for other, end in busy_until.items() if end < position)
                chosen[name] = next((o for o in free if replace(scratch[o], name=name) == scratch[name]), name)
                busy_until[chosen[name]] = last[name]
        return chosen
