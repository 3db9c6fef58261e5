"""What a call needs to know of JAX's concrete arrays where it reads them in place. It never imports JAX itself."""

from __future__ import annotations

import sys
from typing import Any

from gufunc.buffers.operand import is_device_array
from gufunc.buffers.protocol import is_a


def is_jax_array(value: Any) -> bool:
    return is_a(value, "jax", "Array") and not is_a(value, "jax.core", "Tracer")


def is_sharded(array: Any) -> bool:
    return len(array.sharding.device_set) > 1


def first_shard(array: Any) -> Any:
    return array.addressable_data(0) if is_sharded(array) else array


def gathered(array: Any) -> Any:
    """The whole array on one of its devices."""
    return sys.modules["jax"].device_put(array, first_shard(array).device) if is_sharded(array) else array


def from_array(result: Any, like: Any) -> Any:
    """A copy that XLA owns, on the devices of `like`.

    XLA lets go of imported memory without waiting for its own reads, and cannot take it as a donation.
    """
    jax, place = sys.modules["jax"], like.sharding
    if is_sharded(like) and result.shape != like.shape:
        place = jax.NamedSharding(place.mesh, jax.P()) if hasattr(place, "mesh") else first_shard(like).device
    with jax.ensure_compile_time_eval():
        imported = jax.dlpack.from_dlpack(result) if is_device_array(result) else jax.device_put(result)
        return jax.device_put(imported, place, may_alias=False).block_until_ready()
