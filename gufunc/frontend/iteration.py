"""What `for` and unpacking make of each kind of value."""

from __future__ import annotations

from gufunc.frontend import arrays, sizes, views
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.scalars import python_number
from gufunc.frontend.values import Array, Index, Items, Range, Scalar, Value, describe
from gufunc.ir.nodes import Const
from gufunc.ir.ops import const


def items_of(code: Emitter, value: Value) -> Items:
    match value:
        case Items():
            return value
        case Range(start, stop, step):
            count = views.count_steps(code, start, stop, step)
            return Items((count,), lambda index: python_number(sizes.add(start, sizes.mul(index[0], step))))
        case Array() if value.ndim:
            return Items(value.shape[:1], lambda index: arrays.as_operand(code, views.part(value, {0: index[0]})))
        case tuple():
            items = items_of(code, arrays.as_array(code, value))
            if is_unrolled(value):
                return items
            return Items(items.shape, lambda index: Scalar(items.at(index).expr, value[0].nominal, value[0].literal))
    raise code.outside(f"cannot loop over {describe(value)}")


def in_line(code: Emitter, value: Value) -> Items:
    """The items of `value`, numbered by a single index."""
    items = items_of(code, value)
    if len(items.shape) == 1:
        return items

    def at(index: Index) -> Value:
        return items.at(views.unravel(code, index[0], items.shape))

    return Items((sizes.product(items.shape),), at)


def is_unrolled(value: Value) -> bool:
    """Whether a loop over `value` is written out, because its items are not numbers of one type."""
    if not isinstance(value, tuple):
        return False
    return not all(isinstance(each, Scalar) for each in value) or len({(x.dtype, x.nominal) for x in value}) != 1


def unpacked(code: Emitter, value: Value, count: int | None = None) -> tuple[Value, ...]:
    """The items of a value whose length is known, or is checked to be `count`."""
    if not isinstance(value, tuple):
        items = in_line(code, value)
        (length,) = items.shape
        if isinstance(length, Const):
            count = length.value if count is None or length.value < count else min(length.value, count + 1)
        elif count is None:
            raise code.outside(f"{describe(value)} cannot be unpacked here, since its length is not a constant")
        else:
            message = f"expected {count} values to unpack, got ", length
            code.guard(code.ranges.differs(length, const(count)), ValueError, *message)
        return tuple(items.at((const(number),)) for number in range(count))
    return tuple(value)
