"""Gathers stages that work on the same rows into groups, each of which becomes one kernel.

A group is open, and may grow, until something outside it reads it. So open groups never depend on each other, any two
may merge without making a cycle, and the order in which groups close is an order in which they can run.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from gufunc.fusion.graph import Foreign, Node, Output, Pick, Reshape
from gufunc.fusion.stages import MOST_WEIGHT, Stage, Staging

MOST_OPEN = 16  # an open group has not run, so it keeps its inputs in memory

Pairs = list[tuple[int, int]]  # the row dimensions of two groups that are the same


@dataclass(eq=False)
class Group:
    rows: tuple[int, ...]
    members: dict[Stage, tuple[int, ...]]  # each stage's own dimension for each of `rows`; its others become loops
    reason: str = ""  # why a reader is in another kernel

    @property
    def fixed(self) -> list[Stage]:
        """The stages that say what a row is. Element-wise ones fit any rows."""
        return [stage for stage in self.members if not stage.is_map]

    @property
    def has_effects(self) -> bool:
        return any(stage.has_effects for stage in self.members)

    def makes(self, node: Node) -> Stage | None:
        return next((s for s in self.members if isinstance(node, Output) and node.apply is s.apply), None)


def partition(staging: Staging) -> list[Group | Reshape]:
    """In the order in which they run."""
    grouping = _Grouping()
    for step in staging.steps:
        if isinstance(step, Reshape):
            for group in grouping.making([step.base]):
                grouping.close(group, "a reshape needs its result in memory")
            grouping.closed.append(step)
            continue
        group = grouping.add(step)
        if isinstance(foreign := step.apply.operation, Foreign):
            grouping.close(group, f"{foreign.name} {foreign.reason}")
        elif any(output in staging.pieces for output in step.apply.outputs):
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

    def add(self, stage: Stage) -> Group:
        name = stage.apply.operation.name
        for group in [group for group in self.open if stage.has_effects and group.has_effects]:
            self.close(group, f"it and {name} can both raise or print, and must do so in order")
        current = Group(tuple(stage.lengths[dim] for dim in stage.rows), {stage: stage.rows})
        for group in sorted(self.making([node for node, _ in stage.reads]), key=lambda group: not group.fixed):
            merged = _merged(group, current, _shared_rows(group, stage, current.members[stage]), name)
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


def _shared_rows(group: Group, reader: Stage, dims: tuple[int, ...]) -> Pairs:
    """The dimensions along which each of the reader's rows reads just its own row of everything in `group`."""
    reads = [(group.members[maker], use.picks) for node, use in reader.reads if (maker := group.makes(node))]
    return [
        (k, position)
        for k, length in enumerate(group.rows)
        for position, dim in enumerate(dims)
        if reader.lengths[dim] == length and all(picks[axes[k]] == Pick(dim) for axes, picks in reads)
    ]


def _merged(first: Group, second: Group, pairs: Pairs, reader: str) -> Group | str:
    """One group with the stages of both, or the reason why there is none."""
    stages, fixed = [*first.members, *second.members], first.fixed + second.fixed
    for stage in stages:
        if isinstance(foreign := stage.apply.operation, Foreign):
            return f"{foreign.name} {foreign.reason}"
    if sum(stage.weight for stage in stages) > MOST_WEIGHT:
        return f"a kernel holds about {MOST_WEIGHT} operations"
    if any(stage.is_product for stage in second.members) and reader:
        return f"{reader} reads each element many times, so fusing would repeat costly work"
    if any(stage.is_product for stage in fixed) and len(fixed) > 1:
        return f"a product is computed in tiles, which do not suit {reader}"
    if second.has_effects:
        pairs = sorted(pairs, key=lambda pair: pair[1])
    members = {
        stage: tuple(dims[pair[side]] for pair in pairs)
        for side, group in enumerate((first, second))
        for stage, dims in group.members.items()
    }
    if not all(_accepts(stage, dims, bool(fixed)) for stage, dims in members.items()):
        return f"{reader} works on other rows, and each would repeat or wait for this work"
    in_order = dict(sorted(members.items(), key=lambda member: member[0].apply.serial))
    return Group(tuple(first.rows[k] for k, _ in pairs), in_order)


def _accepts(stage: Stage, dims: tuple[int, ...], rows_are_fixed: bool) -> bool:
    """Whether a stage can have these of its dimensions as the rows."""
    if stage.has_effects and dims != stage.rows[: len(dims)]:
        return False  # the error that is reported is that of the lowest row
    if len(dims) == len(stage.rows) or not stage.is_map:
        return len(dims) == len(stage.rows)
    outermost = [dim for dim in stage.apply.outputs[0].order if dim in stage.rows][: len(dims)]
    return rows_are_fixed or (bool(dims) and set(dims) == set(outermost))
