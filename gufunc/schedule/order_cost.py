"""The instructions of a CUDA thread in each expansion of a sort or a selection."""

from __future__ import annotations

import math

from gufunc.ir.nodes import Ordering
from gufunc.transform.memory import WARP, Memory
from gufunc.transform.order_digits import digit_bits
from gufunc.transform.order_network import Items, power_of_two
from gufunc.transform.order_team import selects_by_digits
from gufunc.transform.order_tiles import items_per_lane

# Counted in the PTX. The first three are for each 32 bits of an item.
_IN_LANE, _ACROSS_LANES = 1, 4  # an item's side of a comparator
_MOVE = 8  # loading an item into a register, and storing it
_BISECTION = 20  # a step of the search for a tile's place in two runs
_COUNT = 12  # a key's share of a pass by digits
_NARROW = 150  # clearing the bins of a digit, and finding the rank among them
_TELLING_BITS = 22  # that usually single out a float among thousands


def network_cost(ordering: Ordering, count: int, memory: Memory) -> float:
    length = power_of_two(count)
    return length * _words(ordering, memory) * (_stages(length) * _IN_LANE + _MOVE)


def team_cost(ordering: Ordering, count: int, lanes: int, memory: Memory) -> float:
    if selects_by_digits(ordering, lanes, memory):
        digits = math.ceil(_TELLING_BITS / digit_bits(lanes))
        return (digits + 1) * (_NARROW + _COUNT * math.ceil(count / lanes))
    each, across = items_per_lane(ordering, lanes, memory), min(lanes, WARP)
    size, words = each * across, each * _words(ordering, memory)
    tiles = max(1, math.ceil(count / size))
    sort = words * (_stages(size) * _IN_LANE + _stages(across) * (_ACROSS_LANES - _IN_LANE) + 2 * _MOVE)
    merge = words * (_levels(each) * _IN_LANE + _levels(across) * _ACROSS_LANES + 2 * _MOVE)
    return math.ceil(tiles * across / lanes) * (sort + _levels(tiles) * (merge + _BISECTION * _levels(count)))


def _words(ordering: Ordering, memory: Memory) -> int:
    return sum(word.itemsize for word in Items(ordering, memory).words) // 4


def _levels(length: int) -> int:
    return power_of_two(length).bit_length() - 1


def _stages(length: int) -> int:
    """Of a bitonic network."""
    return _levels(length) * (_levels(length) + 1) // 2
