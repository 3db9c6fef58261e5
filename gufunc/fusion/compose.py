"""Writes the clusters of a group, one after another, as the kernel of one row.

Every intermediate passes through a variable or a buffer of its own dtype, and so is rounded as if it had been stored.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from gufunc.fusion import graph
from gufunc.fusion.buffers import Buffers, Port, port
from gufunc.fusion.clusters import Cluster, Clustering
from gufunc.fusion.graph import Apply, Node, Output, Pick, Picks
from gufunc.fusion.groups import Group
from gufunc.fusion.operation import Operation, has_loops, nest
from gufunc.fusion.splice import ROW, Element, Scope, Splice, put
from gufunc.ir import ops, walk
from gufunc.ir.nodes import INDEX, Assign, Block, Expr, Kernel, Load, Var, size
from gufunc.ir.passes import Dialect, compiler_pass

Index = tuple[Expr, ...]


class Composed(NamedTuple):
    kernel: Kernel
    inputs: list[Port]
    outputs: list[Port]
    sizes: dict[str, int]


class _Place(NamedTuple):
    """A point in a cluster's loops."""

    cluster: Cluster
    at: Mapping[int, Expr]  # the index along each dimension that is no row


@compiler_pass(Dialect.COMPOSED)
def compose(group: Group, clustering: Clustering) -> Composed:
    composer, scope = _Composer(group, clustering), Scope()
    for cluster in group.members:
        (composer.loops_of_map if cluster.is_map else composer.row_kernel)(cluster, scope)
    buffers = composer.buffers
    kernel = buffers.kernel(tuple(scope.statements))
    if group.has_effects:
        kernel = replace(kernel, body=(Block(ROW, kernel.body),))
    sizes = {name: length for length, name in buffers.sizes.items()}
    return Composed(kernel, [each for each, _ in buffers.inputs], [each for each, _ in buffers.outputs], sizes)


class _Composer:
    def __init__(self, group: Group, clustering: Clustering) -> None:
        self.group, self.clustering, self.buffers = group, clustering, Buffers()
        self.inlined = {apply for cluster in group.members for apply in cluster.inlined}
        self.storage: dict[Node, Callable[[Mapping[int, Expr], Scope], Expr]] = {}  # by the index along each axis

    def loops_of_map(self, cluster: Cluster, scope: Scope) -> None:
        apply, inner = cluster.apply, Scope()
        dims = self._core_axes(cluster, apply.outputs[0])
        counters = tuple(Var(self.buffers.fresh("i"), INDEX) for _ in dims)
        place = _Place(cluster, dict(zip(dims, counters)))
        for output, value in zip(apply.outputs, self._map(apply, graph.whole(apply.loop_shape), place, inner)):
            self._allocate(cluster, output)
            inner.statements.append(put(self.storage[output](place.at, inner), value))
        lengths = tuple(self.buffers.length(apply.loop_shape[dim]) for dim in dims)
        scope.statements += nest(counters, lengths, tuple(inner.statements))

    def row_kernel(self, cluster: Cluster, scope: Scope) -> None:
        apply, operation = cluster.apply, _operation(cluster.apply)
        body, tail = operation.kernel.body, self._inlined_tail(cluster)
        elements: dict[str, Element] = {}
        for buffer, node, dims in zip(operation.operands, apply.inputs, cluster.dims):
            element = functools.partial(self._input, cluster, node, dims)
            elements[buffer.name] = element if buffer.shape else _always(self._held(element((), scope), scope))
        for buffer, output in zip(operation.operands[operation.nin :], apply.outputs):
            if output is not tail:
                self._allocate(cluster, output)
                elements[buffer.name] = functools.partial(self._output, output)
                if buffer.name not in operation.overwritten(apply.sizes) and not self._leaves(output):
                    self._zero(cluster, output, scope)
        splice = self._splice(apply, elements).owning(body[:-1] if tail else body)
        splice.emit(body[:-1] if tail else body, scope)
        if tail:
            self.storage[tail] = functools.partial(self._tail, tail, splice)

    def _value(self, node: Node, picks: Picks, place: _Place, scope: Scope) -> Expr:
        node, picks = graph.resolve(node, picks)
        core = [pick.dim for pick in picks if pick.dim is not None and pick.dim in place.at]
        index = tuple(place.at[dim] for dim in core)
        if (key := (node, picks, place.cluster, index)) in scope.known:
            return scope.known[key]
        if isinstance(node, Output) and node.apply in self.inlined:
            for output, value in zip(node.apply.outputs, self._map(node.apply, picks, place, scope)):
                scope.known[output, *key[1:]] = value
        elif node in self.storage:
            at = {axis: _index(pick, place.at) for axis, pick in enumerate(picks) if pick.dim in (None, *core)}
            scope.known[key] = self.storage[node](at, scope)
        else:
            operand = port(node, picks, self.group.members[place.cluster], core)
            name = self.buffers.input(operand, tuple(place.cluster.lengths[dim] for dim in core))
            scope.known[key] = Load(name, index, node.dtype)
        return scope.known[key]

    def _map(self, apply: Apply, picks: Picks, place: _Place, scope: Scope) -> list[Var]:
        """Computes one element of each output."""
        operation = _operation(apply)
        inputs = [self._held(self._value(node, picks, place, scope), scope) for node in apply.inputs]
        outputs = [self._variable(operation.name, output, scope) for output in apply.outputs]
        elements = {buffer.name: _always(value) for buffer, value in zip(operation.operands, [*inputs, *outputs])}
        splice = self._splice(apply, elements).owning(operation.kernel.body)
        splice.emit(operation.kernel.body, scope)
        return outputs

    def _tail(self, output: Output, splice: Splice, at: Mapping[int, Expr], scope: Scope) -> Expr:
        """Runs one iteration of the loops that would have filled `output`."""
        operation = _operation(output.apply)
        assert operation.tail
        name, counters, body = operation.tail
        value = self._variable(operation.name, output, scope)
        given = {counter: at[axis] for axis, counter in enumerate(counters, len(output.apply.loop_shape))}
        buffers, variables = {**splice.buffers, name: _always(value)}, {**splice.variables, **given}
        splice = Splice(splice.fresh, buffers, variables, splice.changing | {value})
        splice.owning(body).emit(body, scope)
        return value

    def _inlined_tail(self, cluster: Cluster) -> Output | None:
        """The output that need not be stored, since its one reader can compute each element where it wants it."""
        operation = _operation(cluster.apply)
        if operation.tail is None:
            return None
        names = [buffer.name for buffer in operation.operands[operation.nin :]]
        output = cluster.apply.outputs[names.index(operation.tail.output)]
        if self._leaves(output) or len(self.clustering.uses[output]) != 1:
            return None
        (use,) = self.clustering.uses[output]
        return None if use.repeats or (has_loops(operation.tail.body) and not use.cluster.is_map) else output

    def _splice(self, apply: Apply, operands: dict[str, Element]) -> Splice:
        """Adds the kernel's own arrays. Their sizes, like its loops' bounds, are now those of the composed kernel."""
        sizes = {size(name): self.buffers.length(length) for name, length in apply.sizes.items()}
        elements = dict(operands)
        for buffer in _operation(apply).kernel.buffers[len(_operation(apply).operands) :]:
            sized = replace(buffer, shape=tuple(walk.substitute(length, sizes) for length in buffer.shape))
            elements[buffer.name] = functools.partial(_load, Load(self.buffers.add(sized), (), buffer.dtype))
        return Splice(self.buffers.fresh, elements, sizes)

    def _input(self, cluster: Cluster, node: Node, dims: tuple[int, ...], index: Index, scope: Scope) -> Expr:
        place = _Place(cluster, dict(zip(dims[len(cluster.apply.loop_shape) :], index)))
        return self._value(node, graph.along(dims, node.shape), place, scope)

    def _output(self, output: Output, index: Index, scope: Scope) -> Expr:
        return self.storage[output](dict(enumerate(index, len(output.apply.loop_shape))), scope)

    def _leaves(self, output: Output) -> bool:
        readers = {use.cluster for use in self.clustering.uses[output]}
        return output in self.clustering.stored or not readers <= self.group.members.keys()

    def _core_axes(self, cluster: Cluster, output: Output) -> list[int]:
        order = output.order if cluster.is_map and not cluster.has_effects else range(output.ndim)
        return [axis for axis in order if output.shape[axis] != 1 and axis not in self.group.members[cluster]]

    def _allocate(self, cluster: Cluster, output: Output) -> None:
        axes = self._core_axes(cluster, output)
        core = tuple(output.shape[axis] for axis in axes)
        if self._leaves(output):
            array, picks = self.clustering.pieces.get(output, (output, graph.whole(output.shape)))
            name = self.buffers.output(port(array, picks, self.group.members[cluster], axes), core)
        else:
            name = self.buffers.scratch(cluster.apply.operation.name, output.dtype, core)
        self.storage[output] = lambda at, scope: Load(name, tuple(at[axis] for axis in axes), output.dtype)

    def _zero(self, cluster: Cluster, output: Output, scope: Scope) -> None:
        counters = {axis: Var(self.buffers.fresh("i"), INDEX) for axis in self._core_axes(cluster, output)}
        clear = put(self.storage[output](counters, scope), ops.const(0, output.dtype))
        lengths = tuple(self.buffers.length(output.shape[axis]) for axis in counters)
        scope.statements += nest(tuple(counters.values()), lengths, (clear,))

    def _variable(self, hint: str, output: Output, scope: Scope) -> Var:
        """It starts at zero, as an output that the library allocates does."""
        var = Var(self.buffers.fresh(hint), output.dtype)
        scope.statements.append(Assign(var, ops.const(0, var.dtype)))
        return var

    def _held(self, value: Expr, scope: Scope) -> Expr:
        if isinstance(value, Load):
            scope.statements.append(Assign(var := Var(self.buffers.fresh("x"), value.dtype), value))
            return var
        return value


def _operation(apply: Apply) -> Operation:
    assert isinstance(apply.operation, Operation)
    return apply.operation


def _always(value: Expr) -> Element:
    return lambda index, scope: value


def _load(element: Load, index: Index, scope: Scope) -> Expr:
    return replace(element, index=index)


def _index(pick: Pick, at: Mapping[int, Expr]) -> Expr:
    if pick.dim is None:
        return ops.const(pick.start)
    scaled = at[pick.dim] if pick.step == 1 else ops.op("mul", pick.step, at[pick.dim])
    return ops.op("add", pick.start, scaled) if pick.start else scaled
