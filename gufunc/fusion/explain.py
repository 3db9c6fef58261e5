"""Says what went into each kernel of a program, and why it ends where it does."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from gufunc.fusion.graph import Assembly, Node, Output
from gufunc.fusion.groups import Group
from gufunc.fusion.launch import Launch
from gufunc.runtime import Plan
from gufunc.runtime.plan import counted


def describe_kernels(kernels: Mapping[Group, Launch], results: Sequence[Node]) -> Iterator[str]:
    """A summary of every kernel, and then the schedule and the code of each."""
    users: dict[Plan, list[str]] = {}
    for number, (group, launch) in enumerate(kernels.items(), 1):
        yield "\n  ".join(_summary(number, group, launch, results))
        if launch.plan:
            users.setdefault(launch.plan, []).append(str(number))
    for plan, numbers in users.items():
        yield f"the plan of kernel {', '.join(numbers)}\n{plan.explain()}"


def _summary(number: int, group: Group, launch: Launch, results: Sequence[Node]) -> Iterator[str]:
    parts = sorted((each for stage in group.members for each in (stage.apply, *stage.inlined)), key=lambda a: a.serial)
    yield f"kernel {number}: {', '.join(part.operation.name for part in parts)}"
    yield f"{counted(math.prod(group.rows), 'row')} of loop shape {group.rows}"
    for stage in group.members:
        if stage.reason:
            yield f"{stage.apply.operation.name} is computed once and kept: it {stage.reason}"
    for node in (port.node for port in launch.outputs):
        what = node.apply.operation.name if isinstance(node, Output) else "an array"
        role = "a result" if node in results else "a temporary"
        yield f"writes {'a part of ' * isinstance(node, Assembly)}{what}, {node.dtype} of shape {node.shape}: {role}"
    if group.reason:
        yield f"split here: {group.reason}"
