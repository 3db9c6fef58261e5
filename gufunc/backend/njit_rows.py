"""Compiles the program of one row as Numba functions, for `numba.njit` code to call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from gufunc.backend import native, opaque, translate
from gufunc.backend.listing import Listing, storage
from gufunc.backend.njit_calls import INTERNAL, unique_tag
from gufunc.backend.rows import RowFunction
from gufunc.backend.values import I64, OBJECT, Flavour
from gufunc.options import Options
from gufunc.recursion import within_the_stack
from gufunc.schedule.one_row import OneRow


@dataclass(frozen=True)
class RowCode:
    """A routine's program for one row, printed."""

    one_row: OneRow
    listing: Listing
    options: Options
    whole: RowFunction | None  # the function, if Numba compiles it whole
    error: Callable[[np.ndarray], BaseException]  # of a record that a row has filled

    def compiled(self) -> dict[str, Any]:
        """The listing's globals, with its functions compiled.

        They take no fast-math flags from their caller or from the options, since Numba would also put those on the
        steps inside an intrinsic.
        """
        run_row = opaque.for_cpu(self.whole, self.options, unique_tag()) if self.whole else None
        names = translate.define(self.listing, Flavour(cuda=False, has_fma=native.has_fma()), run_row)
        for function in self.listing.functions:
            names[function.name].__qualname__ = f"{function.name}_{unique_tag()}"
            jit = numba.njit(translate.signature(function), forceinline=True, **INTERNAL)
            with within_the_stack(function.name):
                names[function.name] = jit(names[function.name])
        return names

    def call(self, launch: int, arguments: Mapping[str, str]) -> str:
        """The parenthesised arguments of a launch, given the text for each of the program's names."""
        return f"({''.join(f'{arguments[each.name]}, ' for each in self.listing.functions[launch].arguments)}0, 0)"


@intrinsic
def pointer(typing: Any, array: types.Array, offset: types.Integer) -> Any:
    """To the element that lies `offset` bytes after an array's first."""
    kind = types.CPointer(numba.from_dtype(storage(as_dtype(array.dtype))))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.bitcast(context.make_array(array)(context, builder, values[0]).data, OBJECT)
        return builder.bitcast(builder.gep(first, [values[1]]), context.get_value_type(kind))

    return kind(array, types.int64), generate


@intrinsic
def address(typing: Any, array: types.Array) -> Any:
    """As `array.ctypes.data`, which would count a reference."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, I64)

    return types.int64(array), generate
