"""One kernel of an executable: its plan, and the arrays that it is handed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gufunc.buffers import memory
from gufunc.buffers.operand import WIDEST_ACCESS
from gufunc.fusion import graph
from gufunc.fusion.buffers import Port, port
from gufunc.fusion.clusters import Clustering
from gufunc.fusion.compose import compose
from gufunc.fusion.graph import Apply, Assembly, Node, Number, Opaque, Reshape, SourceNode
from gufunc.fusion.groups import Group
from gufunc.fusion.operation import Operation
from gufunc.ir.nodes import Body, Buffer, Kernel
from gufunc.options import Options
from gufunc.runtime import Plan, Routine
from gufunc.runtime.plan import CompiledPlan
from gufunc.schedule.geometry import Geometry, Placement

Values = dict[Node, Any]  # the arrays and numbers of one run


class KernelCall(NamedTuple):
    plan: Plan | None  # None if there are no rows
    inputs: list[Port]
    outputs: list[Port]
    changed: dict[Node, Node]  # the results that an opaque kernel leaves in copies of its inputs

    @property
    def launches(self) -> int:
        """A schedule may take more than one launch for a kernel."""
        if isinstance(self.plan, CompiledPlan):
            return sum(map(len, self.plan.widths))
        return int(self.plan is not None)

    def runner(self, cuda: bool) -> Callable[[Values], None]:
        """Compiles."""
        launch, ports = self.plan and self.plan.run, self.inputs + self.outputs
        filled = self.plan.overwritten[len(self.inputs) :] if self.plan else [True] * len(self.outputs)
        makers = [
            (each.node, _allocator(each.node, cuda, not (skip or isinstance(each.node, Assembly))))
            for each, skip in zip(self.outputs, filled)
        ]
        operands = [(each.node, any(each.starts) and tuple(slice(n, None) for n in each.starts)) for each in ports]

        def run(values: Values) -> None:
            for node, make in makers:
                if node not in values:
                    values[node] = make()
            if launch:
                launch(*[values[node][start] if start else values[node] for node, start in operands])
            for result, copy in self.changed.items():
                values[result] = values[copy]

        return run


def plan_call(group: Group, clustering: Clustering, device: int | None) -> KernelCall:
    first = next(iter(group.members))
    if isinstance(opaque := first.apply.operation, Opaque):
        routine, sizes, rows = opaque.routine, first.apply.sizes, first.apply.loop_shape
        inputs, outputs, changed = _opaque_operands(first.apply, routine)
        if routine.interpreted and device is not None:
            raise TypeError(f"{opaque.name} runs as Python on the host, so it cannot be part of a graph on the GPU")
    else:
        kernel, inputs, outputs, sizes = compose(group, clustering)
        routine, rows, changed = _routine(kernel.buffers, kernel.body, len(inputs), _options(group)), group.rows, {}
    placements = tuple(_placement(each, device is not None) for each in inputs + outputs)
    plan = None if 0 in rows else _plan(routine, Geometry(rows, tuple(sizes.items()), placements), device)
    return KernelCall(plan, inputs, outputs, changed)


@functools.lru_cache(maxsize=512)
def _routine(buffers: tuple[Buffer, ...], body: Body, nin: int, options: Options) -> Routine:
    return Routine.of(Kernel("fused", buffers, body), nin, options)


@functools.lru_cache(maxsize=1024)
def _plan(routine: Routine, geometry: Geometry, device: int | None) -> Plan:
    return routine.plan(geometry, device)


def _options(group: Group) -> Options:
    """A kernel takes only the liberties that all of its parts allow."""
    operations = [apply.operation for cluster in group.members for apply in (cluster.apply, *cluster.inlined)]
    given = [each.options or Options() for each in operations if isinstance(each, Operation)]
    return Options(
        cache=all(each.cache for each in given),
        strict=any(each.strict for each in given),
        fastmath=len({each.fastmath for each in given}) == 1 and given[0].fastmath,
    )


def _opaque_operands(apply: Apply, routine: Routine) -> tuple[list[Port], list[Port], dict[Node, Node]]:
    def whole(node: Node) -> Port:
        depth = len(apply.loop_shape)
        return port(*graph.resolve(node, graph.whole(node.shape)), range(depth), range(depth, node.ndim))

    count = len(routine.interface.outputs)
    copies = (apply.inputs[position] for position in sorted(routine.written_inputs))
    return (
        list(map(whole, apply.inputs)),
        list(map(whole, apply.outputs[:count])),
        dict(zip(apply.outputs[count:], copies)),
    )


def _placement(place: Port, cuda: bool) -> Placement:
    node = place.node.base if isinstance(place.node, Reshape) else place.node
    fresh = WIDEST_ACCESS if cuda else node.dtype.alignment
    offset = node.dtype.itemsize * sum(start * stride for start, stride in zip(place.starts, place.node.strides))
    bits = (node.alignment if isinstance(node, SourceNode) else fresh) | offset | WIDEST_ACCESS
    by_value = isinstance(node, Number) or (isinstance(node, SourceNode) and node.by_value)
    return Placement(place.loop_strides, place.core_strides, bits & -bits, by_value)


def _allocator(node: Node, cuda: bool, zeroed: bool) -> Callable[[], Any]:
    if cuda:
        strides = tuple(stride * node.dtype.itemsize for stride in node.strides)
        return functools.partial(memory.on_device, node.shape, node.dtype, zeroed, strides)
    allocate = np.zeros if zeroed else np.empty
    if node.is_contiguous:
        return functools.partial(allocate, node.shape, node.dtype)
    dense, restore = tuple(node.shape[axis] for axis in node.order), np.argsort(node.order).tolist()
    return lambda: allocate(dense, node.dtype).transpose(restore)
