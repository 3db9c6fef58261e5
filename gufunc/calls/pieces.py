"""Runs a call in pieces of whole rows: to stream host arrays through a device, or to show progress."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gufunc.buffers import graphs, streams
from gufunc.buffers.memory import cupy
from gufunc.buffers.operand import describe, fingerprint
from gufunc.calls.broadcast import match_shapes
from gufunc.calls.call import ResolvedCall, packed
from gufunc.calls.carriers import Copied, Fresh
from gufunc.interrupts import load_module
from gufunc.runtime import seeded

# Long enough for a copy to reach the full speed of the bus, and short enough that the first copy in and the last copy
# out, which nothing overlaps, are a small part of a large call. Reasoned, not measured on a GPU.
PIECE_BYTES = 32 << 20
SLOTS = 2  # pieces in flight: one is copied while the other is computed
USABLE_SHARE = 0.8  # of the free device memory; the rest is left for the kernel's workspace
SMALL_BYTES = 1 << 20  # never worth cutting
PROGRESS_STEPS = 100


class Cut(NamedTuple):
    """Pieces take one index of each loop dimension before `depth`, `step` of that one, and all of the rest."""

    depth: int
    step: int
    slots: int = 1


def needs_pieces(call: ResolvedCall) -> bool:
    """Whether the host data that goes to the device and comes back is more than one piece."""
    size = sum(_bytes(call, position) for position in _travellers(call)) if call.request.location.cuda else 0
    return size > PIECE_BYTES or (size > SMALL_BYTES and size > USABLE_SHARE * _free_bytes(call))


def run_in_pieces(call: ResolvedCall, values: tuple[Any, ...], progress: bool = False) -> Any:
    request = call.request
    if not request.broadcast.rows:
        return call.run(values)
    with streams.running_on(call.device(), None) if request.location.cuda else contextlib.nullcontext():
        cut = _device_cut(call) if request.location.cuda else _host_cut(call)
        copied = call.inputs_to_copy(values)
        arrays = [value.copy(order="K") if position in copied else value for position, value in enumerate(values)]
        arrays += [None] * (len(call.carriers) - len(arrays))
        fresh = {k: carrier for k, carrier in enumerate(call.carriers) if isinstance(carrier, Fresh)}
        for position, carrier in fresh.items():
            arrays[position] = carrier.result_of_zeros()
        if request.location.cuda:
            _send_shared(call, cut, arrays)
        with _counter(call, progress) as count, seeded.one_call():
            _run(call, cut, arrays, count)
    outputs = enumerate(arrays[call.nin :], call.nin)
    return packed([array[()] if k in fresh and not (fresh[k].stays or array.ndim) else array for k, array in outputs])


def _run(call: ResolvedCall, cut: Cut, arrays: list[Any], count: Callable[[int], Any]) -> None:
    calls: dict[Any, ResolvedCall] = {}
    pending: list[tuple[Any, ResolvedCall, tuple[Any, ...], Any]] = []

    def finish(keep: int) -> None:
        while len(pending) > keep:
            lane, part, values, started = pending.pop(0)
            with lane():
                part.finish(values, started)
            count(part.request.broadcast.rows)

    with _lanes(call, cut.slots) as lanes:
        for lane, index in zip(itertools.cycle(lanes), _indices(call.request.broadcast.loop_shape, cut)):
            values = tuple(_piece(call, position, array, index) for position, array in enumerate(arrays))
            if (key := fingerprint(values)) not in calls:
                calls[key] = _call_on(call, values)
            with lane():
                pending.append((lane, calls[key], values, calls[key].start(values)))
            finish(cut.slots - 1)
        finish(0)


def _call_on(whole: ResolvedCall, values: tuple[Any, ...]) -> ResolvedCall:
    request, operands = whole.request, tuple(map(describe, values))
    broadcast = match_shapes(request.layout, [operand.shape for operand in operands], request.keywords)
    return ResolvedCall(dataclasses.replace(request, operands=operands, broadcast=broadcast))


def _indices(loop_shape: tuple[int, ...], cut: Cut) -> Iterator[tuple[slice, ...]]:
    """In the order of the rows, so that the first error is that of the lowest row."""
    steps = (1,) * cut.depth + (cut.step,)
    ranges = ([slice(at, at + step) for at in range(0, length, step)] for length, step in zip(loop_shape, steps))
    return itertools.product(*ranges)


def _piece(call: ResolvedCall, position: int, array: Any, index: tuple[slice, ...]) -> Any:
    cuts = {axis: index[depth] for depth, axis in _loop_axes(call, position).items() if depth < len(index)}
    return array[tuple(cuts.get(axis, slice(None)) for axis in range(array.ndim))] if cuts else array


def _loop_axes(call: ResolvedCall, position: int) -> dict[int, int]:
    """For each loop dimension that an operand has at full length, its axis."""
    broadcast = call.request.broadcast
    axes = broadcast.operands[position]
    numbered = enumerate(axes.loop, len(broadcast.loop_shape) - len(axes.loop))
    return {depth: axis for depth, axis in numbered if axes.shape[axis] > 1}


def _travellers(call: ResolvedCall) -> list[int]:
    """The operands that lie on the host, or will."""
    return [
        position
        for position, (operand, carrier) in enumerate(zip(call.request.operands, call.carriers))
        if (not carrier.stays if isinstance(carrier, Fresh) else operand and operand.device is None and operand.shape)
    ]


def _bytes(call: ResolvedCall, position: int, depth: int = -1) -> int:
    """Those of one operand, at one index of each loop dimension up to `depth`."""
    fixed = [axis for at, axis in _loop_axes(call, position).items() if at <= depth]
    shape, strides = call.request.broadcast.operands[position].shape, call.carriers[position].strides
    lengths = (length for axis, length in enumerate(shape) if axis not in fixed and (strides[axis] or not length))
    return math.prod(lengths) * call.request.routine.dtypes[position].itemsize


def _is_shared(call: ResolvedCall, position: int, depth: int) -> bool:
    """Whether every piece reads the same elements of an input."""
    return position not in call.request.written and _bytes(call, position, depth) == _bytes(call, position)


def _free_bytes(call: ResolvedCall) -> int:
    with cupy().cuda.Device(call.device()):
        return cupy().cuda.runtime.memGetInfo()[0] + cupy().get_default_memory_pool().free_bytes()


def _device_cut(call: ResolvedCall) -> Cut:
    loop_shape, travellers = call.request.broadcast.loop_shape, _travellers(call)
    free = _free_bytes(call)
    last = max(len(loop_shape) - 1, 0)
    for depth in range(last + 1):
        shared = sum(_bytes(call, k) for k in travellers if _is_shared(call, k, depth))
        each = sum(_bytes(call, k, depth) for k in travellers if not _is_shared(call, k, depth))
        room = min(PIECE_BYTES, int(USABLE_SHARE * free - shared) // SLOTS)
        if each <= room:
            return Cut(depth, room // max(each, 1) or 1, SLOTS)
    if shared + each > free:
        sizes = ", ".join(f"{name} = {size:,}" for name, size in call.geometry.sizes)
        raise MemoryError(
            f"{call.request.name}: one row ({sizes}) needs {shared + each:,} bytes on the device, but {free:,} are "
            "free; use shorter rows, or target='cpu'"
        )
    return Cut(last, 1, SLOTS if shared + SLOTS * each <= USABLE_SHARE * free else 1)


def _host_cut(call: ResolvedCall) -> Cut:
    loop_shape, travellers = call.request.broadcast.loop_shape, _travellers(call)
    total = sum(_bytes(call, position) for position in travellers)
    room = min(PIECE_BYTES, max(total // PROGRESS_STEPS, SMALL_BYTES))
    for depth in range(len(loop_shape)):
        each = sum(_bytes(call, k, depth) for k in travellers if not _is_shared(call, k, depth))
        if each <= room:
            return Cut(depth, room // max(each, 1))
    return Cut(max(len(loop_shape) - 1, 0), 1)


def _send_shared(call: ResolvedCall, cut: Cut, arrays: list[Any]) -> None:
    """Replaces each host input that all pieces share by a copy on the device."""
    for position in _travellers(call):
        if _is_shared(call, position, cut.depth):
            operand = describe(arrays[position])
            carrier = Copied(operand, call.request.routine.dtypes[position], cuda=True)
            data = carrier.enter(arrays[position], False).data
            arrays[position] = cupy().ndarray(operand.shape, carrier.dtype, data, carrier.strides)


@contextlib.contextmanager
def _lanes(call: ResolvedCall, count: int) -> Iterator[list[Any]]:
    """For each piece in flight, what puts it on a stream that follows the caller's and is followed by it."""
    # Work on other streams would run at once, and be missing from a graph that is being captured.
    if not call.request.location.cuda or count == 1 or graphs.is_capturing(cupy().cuda.get_current_stream()):
        yield [contextlib.nullcontext]
        return
    current, lanes = cupy().cuda.get_current_stream(), _streams_of(call.device())
    for lane in lanes:
        streams.order(current, lane)
    try:
        yield [functools.partial(streams.using, lane) for lane in lanes]
    finally:
        for lane in lanes:
            streams.order(lane, current)


@functools.cache
def _streams_of(device: int) -> list[Any]:
    """Kept, because CuPy's pool reuses memory only on the stream that freed it."""
    return [cupy().cuda.Stream(non_blocking=True) for _ in range(SLOTS)]


@contextlib.contextmanager
def _counter(call: ResolvedCall, progress: bool) -> Iterator[Callable[[int], Any]]:
    if not progress:
        yield lambda rows: None
        return
    try:
        tqdm = load_module("tqdm.auto").tqdm
    except ImportError:
        raise ImportError("progress=True needs `pip install tqdm`") from None
    with tqdm(total=call.request.broadcast.rows, desc=call.request.name, unit="row") as bar:
        yield bar.update
