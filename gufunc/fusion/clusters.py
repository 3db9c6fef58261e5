"""Decides which element-wise operations vanish into their readers. Each of the other kernels becomes a cluster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gufunc.fusion import graph
from gufunc.fusion.graph import Apply, Assembly, Node, Number, Opaque, Output, Picks, Reshape, View
from gufunc.fusion.operation import CHEAP, Operation, Reading

MOST_WEIGHT = 64  # operations in one kernel; compiling takes more than linear time, and a launch's arguments are few


class Use(NamedTuple):
    """Where a cluster needs the elements of a node."""

    cluster: Cluster
    picks: Picks
    scope: frozenset[int]  # the dimensions that the cluster runs through there
    reading: Reading

    @property
    def repeats(self) -> bool:
        return self.reading > Reading.ONCE or bool(self.scope - {pick.dim for pick in self.picks})


@dataclass(eq=False)
class Cluster:
    """A kernel with all that is inlined in it. Its dimensions are those of its loop, then each input's core ones."""

    apply: Apply
    reason: str = ""  # why an element-wise operation is not inlined
    inlined: list[Apply] = field(default_factory=list)
    reads: list[tuple[Node, Use]] = field(default_factory=list)  # of nodes that are not inlined
    repeated: int = 0  # the cost of what it computes more than once

    def __post_init__(self) -> None:
        operation, depth = self.apply.operation, len(self.apply.loop_shape)
        self.weight = operation.weight if isinstance(operation, Operation) else MOST_WEIGHT
        self.is_map = isinstance(operation, Operation) and operation.is_map
        self.is_product = isinstance(operation, Operation) and operation.is_product
        self.has_effects = isinstance(operation, Opaque) or operation.has_effects
        self.lengths = list(self.apply.loop_shape)
        self.rows = tuple(dim for dim, length in enumerate(self.lengths) if length != 1)
        self.dims = []  # of each input
        for node in self.apply.inputs:
            self.dims.append((*range(depth), *range(len(self.lengths), len(self.lengths) + node.ndim - depth)))
            self.lengths += node.shape[depth:]


class Clustering:
    """Goes from the results back to the sources, so that all of a node's readers are placed before it is."""

    def __init__(self, results: Sequence[Node]) -> None:
        self.uses: dict[Node, set[Use]] = defaultdict(set)
        self.stored: set[Node] = set(results)  # needed in memory, whatever reads them
        self.pieces: dict[Node, tuple[Assembly, Picks]] = {}
        self.numbers: list[Number] = []
        self.steps: list[Cluster | Reshape] = []
        items = _reachable(results)
        self._epilogues = _epilogues(items)
        for item in items:
            self._place(item)
        for node in sorted(self.uses, key=lambda node: node.serial):
            for use in self.uses[node]:
                use.cluster.reads.append((node, use))
        self.numbers.reverse()
        self.steps.reverse()

    def _place(self, item: Node | Apply) -> None:
        match item:
            case Number():
                self.numbers.append(item)
            case Reshape():
                self.stored.add(item.base)
                self.steps.append(item)
            case Assembly():
                self.pieces |= {piece: (item, picks) for piece, picks in item.pieces}
                self.stored.update(piece for piece, _ in item.pieces)
            case Apply():
                uses = {use for output in item.outputs for use in self.uses[output]}
                if (reason := self._obstacle(item, uses)) is None:
                    self._inline(item, uses.pop())
                else:
                    self._begin(Cluster(item, reason))

    def _obstacle(self, apply: Apply, uses: set[Use]) -> str | None:
        operation = apply.operation
        if isinstance(operation, Opaque) or not operation.is_map or not self.stored.isdisjoint(apply.outputs):
            return ""
        if operation.has_effects:
            return "can raise or print, so it runs on every element"
        if len(uses) > 1:
            return "is used more than once"
        (use,) = uses
        if isinstance(use.cluster.apply.operation, Opaque):
            return ""
        free = use.reading is Reading.PRODUCT and apply in self._epilogues  # it costs nothing in the earlier product
        if free or (use.repeats and use.cluster.repeated + operation.cost > CHEAP):
            return f"would be computed again and again inside {use.cluster.apply.operation.name}"
        return "" if use.cluster.weight + operation.weight > MOST_WEIGHT else None

    def _inline(self, apply: Apply, use: Use) -> None:
        assert isinstance(apply.operation, Operation)
        use.cluster.inlined.append(apply)
        use.cluster.weight += apply.operation.weight
        use.cluster.repeated += apply.operation.cost * use.repeats
        for node in apply.inputs:
            self._need(node, use)
        for output in apply.outputs:
            del self.uses[output]

    def _begin(self, cluster: Cluster) -> None:
        operation = cluster.apply.operation
        self.steps.append(cluster)
        for position, (node, dims) in enumerate(zip(cluster.apply.inputs, cluster.dims)):
            picks = graph.along(dims, node.shape)
            scope = frozenset(pick.dim for pick in picks if pick.dim is not None)
            reading = operation.readings[position] if isinstance(operation, Operation) else Reading.ONCE
            self._need(node, Use(cluster, picks, scope, reading))

    def _need(self, node: Node, use: Use) -> None:
        node, picks = graph.resolve(node, use.picks)
        self.uses[node].add(use._replace(picks=picks))


def _epilogues(items: Sequence[Node | Apply]) -> set[Apply]:
    """The products, and the element-wise operations that follow from one."""
    found: set[Apply] = set()
    for item in reversed(items):
        if isinstance(item, Apply) and isinstance(item.operation, Operation):
            bases = (node.base if isinstance(node, View) else node for node in item.inputs)
            follows = any(isinstance(node, Output) and node.apply in found for node in bases)
            if item.operation.is_product or (item.operation.is_map and follows):
                found.add(item)
    return found


def _reachable(results: Sequence[Node]) -> list[Node | Apply]:
    """Readers first."""
    seen: set[Node | Apply] = set()
    pending: list[Node | Apply] = list(results)
    while pending:
        if (item := pending.pop()) in seen:
            continue
        seen.add(item)
        match item:
            case View() | Reshape():
                pending.append(item.base)
            case Number() | Apply():
                pending += item.inputs
            case Assembly():
                pending += [piece for piece, _ in item.pieces]
            case Output():
                pending.append(item.apply)
    return sorted(seen, key=lambda item: -item.serial)
