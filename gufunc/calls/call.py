"""One kind of call, worked out once: how each operand travels, where its elements lie, and the plan that runs."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gufunc.buffers import graphs
from gufunc.buffers.memory import cupy
from gufunc.buffers.operand import Operand, is_addressable
from gufunc.calls.broadcast import Axes, Broadcast
from gufunc.calls.carriers import ByValue, Carrier, Copied, Fresh, Spanned, is_windowed
from gufunc.calls.keywords import Keywords
from gufunc.calls.layout import Layout
from gufunc.calls.orders import output_order
from gufunc.calls.overlap import overlap, overlaps_itself
from gufunc.calls.targets import Location
from gufunc.properties import cached_property
from gufunc.runtime import Plan, Routine
from gufunc.schedule.geometry import Geometry, Placement


@dataclass(frozen=True, eq=False)
class Request:
    """All that is known of a call apart from its addresses and values."""

    name: str
    layout: Layout
    routine: Routine
    operands: tuple[Operand | None, ...]
    broadcast: Broadcast
    keywords: Keywords
    location: Location

    @cached_property
    def written(self) -> tuple[int, ...]:
        return (*sorted(self.routine.written_inputs), *range(len(self.layout.inputs), len(self.operands)))

    @cached_property
    def downloads(self) -> bool:
        """Whether something that the kernel writes goes to the host, so that a call on a GPU ends with a wait."""
        operands, shapes = self.operands, [axes.shape for axes in self.broadcast.operands]
        return any((operands[k] or self.location).device is None and 0 not in shapes[k] for k in self.written)

    def check_writes(self) -> None:
        for position in self.written:
            if (operand := self.operands[position]) is None:
                continue
            role, dtype = self.layout.role(position), self.routine.dtypes[position]
            is_input = position < len(self.layout.inputs)
            subject = f"the kernel writes to {role}, which" if is_input else role
            if not operand.writeable:
                raise ValueError(f"{subject} is read-only; pass a writable array")
            rows = int(np.prod(self.broadcast.operands[position].loop_shape))
            if overlaps_itself(operand) or 0 < rows < self.broadcast.rows:
                raise ValueError(f"{subject} is broadcast or overlaps itself; pass an array of the full shape")
            if is_input and operand.dtype.newbyteorder("=") != dtype:
                raise TypeError(f"{subject} would need a cast from {operand.dtype}; pass an array of {dtype}")


class ResolvedCall:
    """Runs every call that fits one request. The inputs in `copied` overlap an output, and so are copied first."""

    def __init__(self, request: Request, copied: frozenset[int] = frozenset()) -> None:
        self.request = request
        self.nin = len(request.layout.inputs)
        self.carriers = tuple(self._carrier(k, k in copied) for k in range(len(request.operands)))
        self.pairs = () if copied else tuple(self._pairs_that_may_overlap())
        self._plans: dict[int | None, Plan] = {}
        self._separated: dict[frozenset[int], ResolvedCall] = {}

    @cached_property
    def geometry(self) -> Geometry:
        broadcast = self.request.broadcast
        placements = map(self._placement, self.carriers, broadcast.operands, self.request.routine.dtypes)
        sizes = tuple((name, size) for name, size in broadcast.sizes.items() if isinstance(name, str))
        return Geometry(broadcast.loop_shape, sizes, tuple(placements))

    def device(self) -> int | None:
        location = self.request.location
        return cupy().cuda.runtime.getDevice() if location.cuda and location.device is None else location.device

    def plan(self) -> Plan:
        device, keywords = self.device(), self.request.keywords
        if device not in self._plans:
            plan = self.request.routine.plan(self.geometry, device, schedule=keywords.schedule, tile=keywords.tile)
            self._plans.setdefault(device, plan)
        return self._plans[device]

    def schedules(self) -> tuple[Any, ...]:
        return (
            tuple(self.request.routine.schedules(self.geometry, self.device())) if self.request.broadcast.rows else ()
        )

    def wider_outputs(self) -> tuple[tuple[int, np.dtype], ...]:
        """The given outputs that a copy in the routine's type would round, and that may be written only in part."""
        request, found = self.request, []
        for position, (operand, dtype) in enumerate(zip(request.operands, request.routine.dtypes)):
            if position >= self.nin and operand is not None and operand.dtype.char in "bhilqBHILQefdFD":
                stored = operand.dtype.newbyteorder("=")
                if stored != dtype and np.can_cast(dtype, stored) and request.broadcast.rows:
                    found += [] if self.plan().overwritten[position] else [(position, stored)]
        return tuple(found)

    def explain(self, source: bool) -> str:
        request = self.request
        layout, broadcast, dtypes = request.layout, request.broadcast, list(map(str, request.routine.dtypes))
        sizes = "".join(f", {name} = {size}" for name, size in broadcast.sizes.items() if isinstance(name, str))
        lines = [
            f"{request.name} {layout.text}: ({', '.join(dtypes[: self.nin])}) -> ({', '.join(dtypes[self.nin :])})",
            f"{broadcast.rows:,} rows of loop shape {broadcast.loop_shape}{sizes}",
            f"runs on {'the GPU' if request.location.cuda else 'the CPU'}: {request.location.reason}",
        ]
        for position, (operand, carrier) in enumerate(zip(request.operands, self.carriers)):
            if isinstance(carrier, Copied | Spanned) and operand is not None:
                cast = f", from {operand.dtype} to {carrier.dtype}" if operand.dtype != carrier.dtype else ""
                where = " to the device" if request.location.cuda and operand.device is None else ""
                lines.append(f"{layout.role(position)} is copied{where}{cast}")
        return "\n".join([*lines, self.plan().explain(source) if broadcast.rows else "nothing runs"])

    def run(self, values: tuple[Any, ...]) -> Any:
        device = self.request.location.device
        if device is not None and device != cupy().cuda.runtime.getDevice():
            with cupy().cuda.Device(device):
                return self.run(values)
        if self.pairs and (copied := self.inputs_to_copy(values)):
            if copied not in self._separated:
                self._separated[copied] = ResolvedCall(self.request, copied)
            return self._separated[copied].run(values)
        values += (None,) * (len(self.carriers) - len(values))
        with graphs.replayable() if self.request.location.cuda else contextlib.nullcontext():
            return self.finish(values, self.start(values))

    def start(self, values: tuple[Any, ...]) -> tuple[Sequence[Any], Sequence[bool]]:
        """Runs the plan, or on a device queues it. Returns what it was given, and which of that it overwrites."""
        plan = self.plan() if self.request.broadcast.rows else None
        overwritten = plan.overwritten if plan else (False,) * len(values)
        if self.request.keywords.blank:
            for value, skip in zip(values[self.nin :], overwritten[self.nin :]):
                if not skip:
                    value.fill(0)
        arrays = [carrier.enter(value, skip) for carrier, value, skip in zip(self.carriers, values, overwritten)]
        if plan:
            with self._watching_copies(arrays) if self.request.routine.unseen_writes else contextlib.nullcontext():
                plan.run(*arrays)
        return arrays, overwritten

    def finish(self, values: tuple[Any, ...], started: tuple[Sequence[Any], Sequence[bool]]) -> Any:
        arrays, overwritten = started
        results = [self.carriers[k].leave(values[k], arrays[k], overwritten[k]) for k in self.request.written]
        return packed(results[len(self.request.routine.written_inputs) :])

    def inputs_to_copy(self, values: Sequence[Any]) -> frozenset[int]:
        """The inputs that overlap an output. Any other overlap with something written is refused."""
        copied = set()
        for first, second in self.pairs:
            if overlap(values[first], values[second]):
                layout, written = self.request.layout, self.request.written
                if first in written or second < self.nin:
                    writes = "both" if first in written and second in written else "one of them"
                    raise ValueError(
                        f"{self.request.name}: {layout.role(first)} and {layout.role(second)} overlap, and the kernel "
                        f"writes to {writes}; pass separate arrays"
                    )
                copied.add(first)
        return frozenset(copied)

    @contextlib.contextmanager
    def _watching_copies(self, arrays: Sequence[Any]) -> Iterator[None]:
        """Python can change an input through a method or a helper, and a write to a copy of it would be lost."""
        copies = [k for k in range(self.nin) if isinstance(self.carriers[k], Copied | Spanned)]
        before = {k: arrays[k].tobytes() for k in copies if k not in self.request.written}
        yield
        for position, contents in before.items():
            if arrays[position].tobytes() != contents:
                raise TypeError(
                    f"{self.request.name}: the kernel wrote to a copy of {self.request.layout.role(position)}, so the "
                    f"write is lost; pass an aligned array of {arrays[position].dtype} that overlaps no output"
                )

    def _pairs_that_may_overlap(self) -> list[tuple[int, int]]:
        arrays = [(k, op.device) for k, op in enumerate(self.request.operands) if op is not None and not op.number]
        return [
            (first, second)
            for (first, here), (second, there) in itertools.combinations(arrays, 2)
            if here == there and (first in self.request.written or second in self.request.written)
        ]

    def _carrier(self, position: int, copied: bool) -> Carrier:
        request, location = self.request, self.request.location
        operand, dtype = request.operands[position], request.routine.dtypes[position]
        if operand is None:
            inputs = [operand for operand in request.operands[: self.nin] if operand is not None]
            order = output_order(request.layout, request.broadcast, inputs, position, request.keywords.order)
            shape = request.broadcast.operands[position].shape
            return Fresh(shape, dtype, order, location.cuda, location.device is not None)
        single = operand.device is None and not operand.shape and not request.layout.operands[position]
        if single and position not in request.written and (dtype.kind in "biufc" or dtype.name == "bfloat16"):
            return ByValue(dtype)
        in_reach = (operand.device is not None) == location.cuda and not operand.number and is_addressable(operand)
        if in_reach and operand.dtype == dtype and not copied:
            return Carrier(operand.strides, operand.alignment)
        if is_windowed(operand):
            return Spanned(operand, dtype, location.cuda)
        return Copied(operand, dtype, location.cuda, request.downloads)

    def _placement(self, carrier: Carrier, axes: Axes, dtype: np.dtype) -> Placement:
        def stride(axis: int | None) -> int:
            return 0 if axis is None or axes.shape[axis] <= 1 else carrier.strides[axis] // dtype.itemsize

        leading = (0,) * (len(self.request.broadcast.loop_shape) - len(axes.loop))
        loop, core = (*leading, *map(stride, axes.loop)), tuple(map(stride, axes.core))
        return Placement(loop, core, carrier.alignment, isinstance(carrier, ByValue))


def packed(results: Sequence[Any]) -> Any:
    """What a ufunc returns: its one output, or else a tuple."""
    return results[0] if len(results) == 1 else tuple(results)


def unpacked(result: Any, nout: int) -> Sequence[Any]:
    return (result,) if nout == 1 else result
