"""Gathers clusters that work on the same rows into groups, each of which becomes one kernel.

A group is open, and may grow, until something outside it reads it. So open groups never depend on each other, any two
may merge without making a cycle, and the order in which groups close is an order in which they can run.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from gufunc.fusion.clusters import MOST_WEIGHT, Cluster, Clustering
from gufunc.fusion.graph import Node, Opaque, Output, Pick, Reshape

MOST_OPEN = 16  # an open group has not run, so it keeps its inputs in memory

Pairs = list[tuple[int, int]]  # the row dimensions of two groups that are the same


@dataclass(eq=False)
class Group:
    rows: tuple[int, ...]
    members: dict[Cluster, tuple[int, ...]]  # each cluster's own dimension for each of `rows`; its others become loops
    reason: str = ""  # why a reader is in another kernel

    @property
    def fixed(self) -> list[Cluster]:
        """The clusters that say what a row is. Element-wise ones fit any rows."""
        return [cluster for cluster in self.members if not cluster.is_map]

    @property
    def has_effects(self) -> bool:
        return any(cluster.has_effects for cluster in self.members)

    def makes(self, node: Node) -> Cluster | None:
        return next((s for s in self.members if isinstance(node, Output) and node.apply is s.apply), None)


def partition(clustering: Clustering) -> list[Group | Reshape]:
    """In the order in which they run."""
    grouping = _Grouping()
    for step in clustering.steps:
        if isinstance(step, Reshape):
            for group in grouping.making([step.base]):
                grouping.close(group, "a reshape needs its result in memory")
            grouping.closed.append(step)
            continue
        group = grouping.add(step)
        if isinstance(opaque := step.apply.operation, Opaque):
            grouping.close(group, f"{opaque.name} {opaque.reason}")
        elif any(output in clustering.pieces for output in step.apply.outputs):
            grouping.close(group, "it fills a part of an array, for a concatenation or an assignment")
        elif len(grouping.open) > MOST_OPEN:
            grouping.close(grouping.open[0], "too many kernels were waiting for their readers")
    return grouping.finish()


class _Grouping:
    def __init__(self) -> None:
        self.open: list[Group] = []
        self.closed: list[Group | Reshape] = []

    def making(self, nodes: list[Node]) -> list[Group]:
        return [group for group in self.open if any(map(group.makes, nodes))]

    def close(self, group: Group, reason: str) -> None:
        group.reason = reason
        self.open.remove(group)
        self.closed.append(group)

    def add(self, cluster: Cluster) -> Group:
        name = cluster.apply.operation.name
        for group in [group for group in self.open if cluster.has_effects and group.has_effects]:
            self.close(group, f"it and {name} can both raise or print, and must do so in order")
        current = Group(tuple(cluster.lengths[dim] for dim in cluster.rows), {cluster: cluster.rows})
        for group in sorted(self.making([node for node, _ in cluster.reads]), key=lambda group: not group.fixed):
            merged = _merged(group, current, _shared_rows(group, cluster, current.members[cluster]), name)
            if isinstance(merged, str):
                self.close(group, merged)
            else:
                self.open.remove(group)
                current = merged
        self.open.append(current)
        return current

    def finish(self) -> list[Group | Reshape]:
        """The groups that are still open give results, and share a kernel if their rows begin alike."""
        last: list[Group] = []
        for group in self.open:
            for position, other in enumerate(last):
                alike = itertools.takewhile(lambda both: both[0] == both[1], zip(other.rows, group.rows))
                pairs = [(k, k) for k, _ in enumerate(alike)]
                fits = other.rows == group.rows or (pairs and (other.fixed or group.fixed))
                if fits and isinstance(merged := _merged(other, group, pairs, ""), Group):
                    last[position] = merged
                    break
            else:
                last.append(group)
        return [*self.closed, *last]


def _shared_rows(group: Group, reader: Cluster, dims: tuple[int, ...]) -> Pairs:
    """The dimensions along which each of the reader's rows reads just its own row of everything in `group`."""
    reads = [(group.members[maker], use.picks) for node, use in reader.reads if (maker := group.makes(node))]
    return [
        (k, position)
        for k, length in enumerate(group.rows)
        for position, dim in enumerate(dims)
        if reader.lengths[dim] == length and all(picks[axes[k]] == Pick(dim) for axes, picks in reads)
    ]


def _merged(first: Group, second: Group, pairs: Pairs, reader: str) -> Group | str:
    """One group with the clusters of both, or the reason why there is none."""
    clusters, fixed = [*first.members, *second.members], first.fixed + second.fixed
    for cluster in clusters:
        if isinstance(opaque := cluster.apply.operation, Opaque):
            return f"{opaque.name} {opaque.reason}"
    if sum(cluster.weight for cluster in clusters) > MOST_WEIGHT:
        return f"a kernel holds about {MOST_WEIGHT} operations"
    if any(cluster.is_product for cluster in second.members) and reader:
        return f"{reader} reads each element many times, so fusing would repeat costly work"
    if any(cluster.is_product for cluster in fixed) and len(fixed) > 1:
        return f"a product is computed in tiles, which do not suit {reader}"
    if second.has_effects:
        pairs = sorted(pairs, key=lambda pair: pair[1])
    members = {
        cluster: tuple(dims[pair[side]] for pair in pairs)
        for side, group in enumerate((first, second))
        for cluster, dims in group.members.items()
    }
    if not all(_accepts(cluster, dims, bool(fixed)) for cluster, dims in members.items()):
        return f"{reader} works on other rows, and each would repeat or wait for this work"
    in_order = dict(sorted(members.items(), key=lambda member: member[0].apply.serial))
    return Group(tuple(first.rows[k] for k, _ in pairs), in_order)


def _accepts(cluster: Cluster, dims: tuple[int, ...], rows_are_fixed: bool) -> bool:
    """Whether a cluster can have these of its dimensions as the rows."""
    if cluster.has_effects and dims != cluster.rows[: len(dims)]:
        return False  # the error that is reported is that of the lowest row
    if len(dims) == len(cluster.rows) or not cluster.is_map:
        return len(dims) == len(cluster.rows)
    outermost = [dim for dim in cluster.apply.outputs[0].order if dim in cluster.rows][: len(dims)]
    return rows_are_fixed or (bool(dims) and set(dims) == set(outermost))
