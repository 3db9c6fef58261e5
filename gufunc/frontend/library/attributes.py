"""The attributes of arrays, numbers, dtypes and modules."""

from __future__ import annotations

import numpy as np

from gufunc.frontend import arrays, constants, promotion, scalars, views
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.frozen import Foreign, Module
from gufunc.frontend.library.random.methods import GENERATOR_METHODS
from gufunc.frontend.library.registry import METHODS, Method
from gufunc.frontend.library.scans import accumulate
from gufunc.frontend.scalars import python_number
from gufunc.frontend.values import Array, Element, Fields, Generator, Items, Scalar, Value, describe


def get_attribute(code: Emitter, owner: Value, name: str) -> Value:
    match owner, name:
        case Module() | Foreign(), _:
            return constants.attribute(code, owner, name)
        case Array(is_list=True), _:
            raise code.outside(
                f"a list has no `{name}` in a kernel", "Fill an array from `np.empty`, and keep a count."
            )
        case Array() | Scalar(), "real" | "imag":
            return code.call(getattr(np, name), owner)
        case Array() | Scalar(), _ if name in METHODS:
            return Method(METHODS[name], owner, f"np.{name}" if hasattr(np, name) else f"np.ndarray.{name}")
        case Scalar(), "dtype":
            return scalars.element_of(owner)
        case Array() | Scalar(), _ if (value := _of_array(code, arrays.as_array(code, owner), name)) is not None:
            return value
        case Element(), "type":
            return owner
        case Element(), "kind":
            return promotion.kind(owner.dtype)
        case Element(), "itemsize" | "name" | "char":
            return constants.lift(code, getattr(owner.dtype, name))
        case np.ufunc(nin=2), "accumulate":
            return Method(accumulate, owner, f"np.{owner.__name__}.accumulate")
        case Generator(), _ if name in GENERATOR_METHODS:
            return Method(GENERATOR_METHODS[name], owner, f"Generator.{name}")
        case Fields(), _ if name in owner.names:
            return owner.names[name]
        case np.finfo() | np.iinfo(), _ if hasattr(owner, name):
            return constants.lift(code, getattr(owner, name))
    raise code.outside(f"{describe(owner)} has no attribute `{name}` in a kernel")


def _of_array(code: Emitter, array: Array, name: str) -> Value:
    match name:
        case "shape":
            return tuple(map(python_number, array.shape))
        case "size":
            return python_number(views.size_of(array))
        case "ndim":
            return scalars.number(array.ndim)
        case "itemsize":
            return scalars.number(array.dtype.itemsize)
        case "dtype":
            return array.element
        case "T":
            return views.transposed(array, range(array.ndim)[::-1])
        case "mT" if array.ndim >= 2:
            return views.transposed(array, [*range(array.ndim - 2), -1, -2])
        case "flat":
            return Items(array.shape, lambda index: arrays.load(code, array, index), array)
    return None
