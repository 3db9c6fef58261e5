"""A trace, planned for sources of given shapes, strides and places. Running it only allocates and launches."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gufunc.buffers import graphs, memory
from gufunc.buffers.operand import Operand, describe
from gufunc.calls.carriers import Copied, is_addressable
from gufunc.fusion.arithmetic import copied, node_of, number_type
from gufunc.fusion.clusters import Clustering
from gufunc.fusion.explain import describe_kernels, outline_kernels
from gufunc.fusion.graph import Assembly, Node, Output, Reshape, SourceNode
from gufunc.fusion.groups import Group, partition
from gufunc.fusion.kernel_call import KernelCall, Values, plan_call
from gufunc.fusion.trace import Trace
from gufunc.recursion import within_the_stack
from gufunc.runtime import require_cuda
from gufunc.runtime.plan import counted, once
from gufunc.ufunc import definition_of


def plan(trace: Trace, arrays: Sequence[Any], target: str) -> Executable | Interpreter:
    """`arrays` holds a plain argument for each of the trace's sources."""
    operands = list(map(describe, arrays))
    devices = sorted({operand.device for operand in operands if operand.device is not None})
    if len(devices) > 1:
        raise ValueError(f"the arrays are on devices {devices[0]} and {devices[1]}; move them to one device")
    if devices and target not in ("auto", "cuda"):
        raise TypeError(
            f"there is a device array, but target={target!r} runs on the host; "
            f"remove target={target!r} to run on the GPU, or copy the array to the host"
        )
    if target == "python":
        return Interpreter(trace)
    asked = {definition_of(ufunc).options.target for ufunc in trace.ufuncs} if target == "auto" else {target}
    if not devices and "cuda" not in asked:
        return Executable(trace, operands, None)
    require_cuda()
    return Executable(trace, operands, devices[0] if devices else memory.cupy().cuda.runtime.getDevice())


class Interpreter:
    launches = 0

    def __init__(self, trace: Trace) -> None:
        self.run = trace.interpret

    def explain(self, source: bool) -> str:
        return "target='python': NumPy runs one operation after another, and each ufunc's kernel runs as Python"


class Executable:
    """Threads may share one: a run keeps its arrays to itself."""

    @within_the_stack("fused")
    def __init__(self, trace: Trace, operands: Sequence[Operand], device: int | None) -> None:
        self.device, self.cuda = device, device is not None
        self.downloads = self.cuda and all(operand.device is None for operand in operands)
        self.sources = [_source(slot, operand, self.cuda) for slot, operand in enumerate(operands)]
        self.results = _fresh(trace.build([node for node, _ in self.sources]))
        self.clustering = Clustering(self.results)
        self.steps = partition(self.clustering)
        groups = (step for step in self.steps if isinstance(step, Group))
        self.kernels = {group: plan_call(group, self.clustering, device) for group in groups}

    @property
    def launches(self) -> int:
        return sum(call.launches for call in self.kernels.values())

    def explain(self, source: bool) -> str:
        where = f"GPU {self.device}" if self.cuda else "the CPU"
        header = f"{counted(len(self.kernels), 'kernel')} on {where}; launches: {self.launches:,}"
        if not source:
            return "\n".join([header, *outline_kernels(self.kernels)])
        return "\n\n".join([header, *describe_kernels(self.kernels, self.results)])

    @once
    def run(self) -> Callable[[Sequence[Any]], list[Any]]:
        """Takes the arrays of the sources, and gives the results. Getting it compiles."""
        wanted = {node for step in self.steps for node in self._touched(step)}
        wanted.update(node for number in self.clustering.numbers for node in number.inputs)
        sources = [(node, node.slot, enter) for node, enter in self.sources if node in wanted]
        numbers, steps = self.clustering.numbers, list(zip(map(self._runner, self.steps), self._last_uses()))

        def run(arrays: Sequence[Any]) -> list[Any]:
            values: Values = {node: enter(arrays[slot]) if enter else arrays[slot] for node, slot, enter in sources}
            for number in numbers:
                values[number] = number.function(*[values[node] for node in number.inputs])
            for step, finished in steps:
                step(values)
                for node in finished:
                    del values[node]
            return [values[node] for node in self.results]

        if self.cuda:
            return functools.partial(self._on_device, run)
        return run if all(node.shape for node in self.results) else lambda arrays: list(map(_unboxed, run(arrays)))

    def _on_device(self, run: Callable[..., list[Any]], arrays: Sequence[Any]) -> list[Any]:
        with memory.cupy().cuda.Device(self.device), graphs.replayable():
            results = run(arrays)
            return [_unboxed(_downloaded(*each)) for each in zip(results, self.results)] if self.downloads else results

    def _runner(self, step: Group | Reshape) -> Callable[[Values], None]:
        if isinstance(step, Group):
            return self.kernels[step].runner(self.cuda)
        return lambda values: values.update({step: values[step.base].reshape(step.shape)})

    def _touched(self, step: Group | Reshape) -> list[Node]:
        if isinstance(step, Reshape):
            return [step.base, step]
        call: KernelCall = self.kernels[step]
        return [*(port.node for port in call.inputs + call.outputs), *call.changed]

    def _last_uses(self) -> list[list[Node]]:
        """For each step, the arrays that no later one needs."""
        last = {node: step for step in self.steps for node in self._touched(step) if node not in self.results}
        finished = defaultdict(list)
        for node, step in last.items():
            finished[step].append(node)
        return [finished[step] for step in self.steps]


def source_node(slot: int, operand: Operand) -> SourceNode:
    """Good for its shape and dtype, before it is known where it will be used."""
    return _source(slot, operand, operand.device is not None)[0]


def _source(slot: int, operand: Operand, cuda: bool) -> tuple[SourceNode, Callable[[Any], Any] | None]:
    """The node, and what turns the caller's array into one that kernels can read."""
    dtype = number_type(operand.dtype)

    def node(strides: tuple[int, ...], alignment: int, by_value: bool = False) -> SourceNode:
        steps = tuple(stride // dtype.itemsize for stride in strides)
        return SourceNode(operand.shape, dtype, steps, slot, alignment, by_value, weak=operand.weak)

    if operand.device is None and not operand.shape:
        return node((), 1, by_value=True), None if operand.weak else lambda value: dtype.type(np.asarray(value)[()])
    if (operand.device is not None) == cuda and operand.dtype == dtype and is_addressable(operand):
        return node(operand.strides, operand.alignment), None
    carrier = Copied(operand, dtype, cuda)
    restore = np.argsort(carrier.order).tolist()
    return node(carrier.strides, carrier.alignment), lambda array: carrier.enter(array, False).transpose(restore)


def _fresh(values: Sequence[Any]) -> list[Node]:
    """Copies each result that would share memory with a source or with another result."""
    results, owners = [], set()
    for node in map(node_of, values):
        owner = node.base if isinstance(node, Reshape) else node
        if not isinstance(owner, Output | Assembly) or owner in owners:
            node = owner = copied(node)
        results.append(node)
        owners.add(owner)
    return results


def _downloaded(array: Any, node: Node) -> np.ndarray:
    dense = memory.download(array, np.empty([node.shape[axis] for axis in node.order], node.dtype))
    return dense.transpose(np.argsort(node.order).tolist())


def _unboxed(array: np.ndarray) -> Any:
    return array if array.ndim else array[()]
