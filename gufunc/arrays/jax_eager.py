"""JAX's concrete arrays: a call runs inside an FFI call, so that XLA owns and orders the buffers as under `jit`.

The compiled program holds only shapes and a ticket. The ufunc, its keywords, and its numbers and NumPy arrays stay in
Python, so they keep their types and cost no compilation, and an exception reaches the caller as it was raised.
"""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from gufunc.arrays import deferred, xla
from gufunc.buffers import foreign
from gufunc.buffers.jax_arrays import first_shard, is_jax_array, is_sharded
from gufunc.buffers.operand import NUMBERS, Operand, describe
from gufunc.calls.broadcast import Axes, match_shapes
from gufunc.calls.dispatcher import MOST_RUNNERS, Dispatcher
from gufunc.calls.forms import restate
from gufunc.calls.keywords import Arguments, Keywords

POLL_SECONDS = 0.01  # between looks at whether XLA has given up on a call

# A ticket serves one call at a time. Each new one means new compilations, so they are used again.
_new_tickets = itertools.count()
_free_tickets: list[int] = []


class Settled(NamedTuple):
    """A call with its overload fixed."""

    dispatcher: Dispatcher
    keywords: Keywords
    operands: tuple[Axes, ...]
    dtypes: tuple[np.dtype, ...]  # of XLA's outputs


def run(dispatcher: Dispatcher, arguments: Arguments) -> list[Any] | None:
    """The outputs, or None for a call that XLA cannot order: one with a stream, or with a part outside its buffers."""
    inputs, outs, keywords, stream, _, progress = arguments
    if stream is not None or progress or any(out is not None for out in outs) or not all(map(_can_pass, inputs)):
        return None
    values = [value if is_jax_array(value) else foreign.host_view(value) for value in inputs]
    operands = tuple(Operand(each.dtype, each.shape) if is_jax_array(each) else describe(each) for each in values)
    if (call := _settle(dispatcher, operands, keywords, jax.config.jax_enable_x64)) is None:
        return None
    arrays = list(filter(is_jax_array, values))
    sharded, devices = any(map(is_sharded, arrays)), {first_shard(array).device for array in arrays}
    if len({device.platform for device in devices} if sharded else devices) > 1:
        return None
    try:
        without_mesh = jax.set_mesh(None)  # a program under a mesh would run on all of its devices
    except ValueError:  # JAX is tracing, and would only record the call
        return None
    with without_mesh:
        if sharded:
            return _on_shards(call, values)
        return _on_one_device(call, values, [axes.shape for axes in call.operands[len(values) :]])


def _can_pass(value: Any) -> bool:
    if not is_jax_array(value):
        return type(value) in NUMBERS or type(value) in (np.ndarray, list, tuple)
    has_handler = first_shard(value).device.platform == "cpu" or foreign.is_on_device(value)
    has_mesh = isinstance(value.sharding, jax.NamedSharding)
    return has_handler and value.dtype in xla.DTYPES.values() and (has_mesh or not is_sharded(value))


@functools.lru_cache(MOST_RUNNERS)
def _settle(dispatcher: Dispatcher, inputs: tuple[Operand, ...], keywords: Keywords, x64: bool) -> Settled | None:
    """`x64` is part of the key: without it, JAX stores a 64-bit result in 32 bits."""
    outputs = [None] * len(dispatcher.layout.outputs)
    if dispatcher.inputs_written_for((*inputs, *outputs), keywords):
        return None
    if dispatcher.routine_for((*inputs, *outputs), keywords).interpreted:  # Python could keep a view of XLA's memory
        return None
    form = restate(dispatcher, inputs, keywords, "JAX")
    dtypes = tuple(jax.dtypes.canonicalize_dtype(dtype) for dtype in form.dtypes[len(inputs) :])
    broadcast = match_shapes(dispatcher.layout, [*(each.shape for each in inputs), *outputs], keywords)
    empty = all(0 in axes.shape for axes in broadcast.operands[len(inputs) :])  # XLA would drop the call
    if empty or not all(dtype in xla.DTYPES.values() for dtype in dtypes):
        return None
    fixed = keywords._replace(dtype=None, signature=form.keywords.signature, casting="unsafe")
    return Settled(dispatcher, fixed, broadcast.operands, dtypes)


def _on_shards(call: Settled, values: Sequence[Any]) -> list[Any]:
    """Each device runs its own rows. The loop dimensions are divided as in the first array that divides any."""
    arrays = {position: value for position, value in enumerate(values) if is_jax_array(value) and is_sharded(value)}
    divisions = ((array.sharding.mesh, _division(array, call.operands[k])) for k, array in arrays.items())
    mesh, division = max(divisions, key=lambda found: bool(found[1]))
    shardings = [jax.NamedSharding(mesh, _partition(axes, division)) for axes in call.operands]
    parts = list(map(_parts, values, shardings))
    outputs = list(zip(call.operands, shardings))[len(values) :]
    shapes = [sharding.shard_shape(axes.shape) for axes, sharding in outputs]
    results = [_on_one_device(call, [part[device] for part in parts], shapes) for device in mesh.local_devices]
    return [
        jax.make_array_from_single_device_arrays(axes.shape, sharding, list(shards))
        for (axes, sharding), shards in zip(outputs, zip(*results))
    ]


def _division(array: Any, axes: Axes) -> dict[int, Any]:
    """The axes of the mesh that divide each loop dimension, counted from the last."""
    names = dict(enumerate(array.sharding.spec.partitions))
    return {depth: names[axis] for depth, axis in enumerate(reversed(axes.loop)) if names.get(axis)}


def _partition(axes: Axes, division: dict[int, Any]) -> Any:
    names = {axis: division.get(depth) for depth, axis in enumerate(reversed(axes.loop)) if axes.shape[axis] != 1}
    return jax.P(*map(names.get, range(len(axes.shape))))


def _parts(value: Any, sharding: Any) -> dict[Any, Any]:
    """What each device needs of an input."""
    if is_jax_array(value):
        return {shard.device: shard.data for shard in jax.device_put(value, sharding).addressable_shards}
    indices = sharding.addressable_devices_indices_map(np.shape(value))
    return {device: value[index] if index else value for device, index in indices.items()}


def _on_one_device(call: Settled, values: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> list[Any]:
    arrays = list(filter(is_jax_array, values))
    others = tuple((position, value) for position, value in enumerate(values) if not is_jax_array(value))
    work = deferred.Deferred(call.dispatcher, call.keywords, others).run
    with jax.default_device(arrays[0].device):
        return _in_handler(work, arrays, tuple(zip(shapes, call.dtypes)))


def _in_handler(work: Callable[..., None], arrays: Sequence[Any], types: tuple[Any, ...]) -> list[Any]:
    """Has XLA call `work` on its buffers. It waits for that call, which on a GPU only queues the kernels."""
    done, errors = threading.Event(), []

    def job(inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        try:
            work(inputs, outputs)
        except BaseException as error:
            errors.append(error)
        done.set()

    try:
        ticket = _free_tickets.pop()
    except IndexError:
        ticket = next(_new_tickets)
    with deferred.lent(ticket, job):
        results = _program(ticket, types, *arrays)
        while not done.wait(POLL_SECONDS) and not results[0].is_ready():
            pass
        if not done.is_set():
            jax.block_until_ready(results)  # raises the error that an input carries
    _free_tickets.append(ticket)  # not after an exception, since XLA may then still come with this ticket
    if errors:
        raise errors.pop()
    return results


@functools.partial(jax.jit, static_argnums=(0, 1))
def _program(ticket: int, types: tuple[Any, ...], *arrays: Any) -> list[Any]:
    outputs = [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in types]
    return list(jax.ffi.ffi_call(xla.TARGET, outputs)(*arrays, call=np.int64(ticket)))
