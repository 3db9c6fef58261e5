"""Says what went into each kernel of an executable, and why it ends where it does."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from gufunc.fusion.graph import Assembly, Node, Output
from gufunc.fusion.groups import Group
from gufunc.fusion.kernel_call import KernelCall
from gufunc.runtime import Plan
from gufunc.runtime.plan import counted


def describe_kernels(kernels: Mapping[Group, KernelCall], results: Sequence[Node]) -> Iterator[str]:
    """A summary of every kernel, and then the schedule and the code of each."""
    users: dict[Plan, list[str]] = {}
    for number, (group, call) in enumerate(kernels.items(), 1):
        yield "\n  ".join(_summary(number, group, call, results))
        if call.plan:
            users.setdefault(call.plan, []).append(str(number))
    for plan, numbers in users.items():
        yield f"the plan of kernel {', '.join(numbers)}\n{plan.explain(source=True)}"


def outline_kernels(kernels: Mapping[Group, KernelCall]) -> Iterator[str]:
    """A few lines on each kernel: its parts, its schedule, what stays serial, and why it ends."""
    for number, (group, call) in enumerate(kernels.items(), 1):
        lines = [f"kernel {number}: {_parts(group)}; {_rows(group)}"]
        lines += call.plan.outline() if call.plan else ["nothing runs"]
        if group.reason:
            lines.append(f"split here: {group.reason}")
        yield "\n  ".join(lines)


def _parts(group: Group) -> str:
    parts = sorted(
        (each for cluster in group.members for each in (cluster.apply, *cluster.inlined)), key=lambda a: a.serial
    )
    return ", ".join(part.operation.name for part in parts)


def _rows(group: Group) -> str:
    return f"{counted(math.prod(group.rows), 'row')} of loop shape {group.rows}"


def _summary(number: int, group: Group, call: KernelCall, results: Sequence[Node]) -> Iterator[str]:
    yield f"kernel {number}: {_parts(group)}"
    yield _rows(group)
    for cluster in group.members:
        if cluster.reason:
            yield f"{cluster.apply.operation.name} is computed once and kept: it {cluster.reason}"
    for node in (port.node for port in call.outputs):
        what = node.apply.operation.name if isinstance(node, Output) else "an array"
        role = "a result" if node in results else "a temporary"
        yield f"writes {'a part of ' * isinstance(node, Assembly)}{what}, {node.dtype} of shape {node.shape}: {role}"
    if group.reason:
        yield f"split here: {group.reason}"
