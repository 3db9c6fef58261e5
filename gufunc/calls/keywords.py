"""Checks the arguments and keywords of a call, and puts them in one hashable form."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from gufunc.buffers.operand import fingerprint, is_array
from gufunc.calls.layout import Layout, is_name

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")


class Keywords(NamedTuple):
    """The keywords that shape a plan."""

    axis: int | None = None
    axes: tuple[tuple[int, ...], ...] | None = None
    keepdims: bool = False
    dtype: np.dtype | None = None
    signature: tuple[np.dtype | None, ...] | None = None
    casting: Casting = "same_kind"
    order: str = "K"
    sizes: tuple[tuple[str, int], ...] = ()
    schedule: Hashable = None
    tile: int | None = None
    blank: bool = False  # the given outputs were allocated for this call, and count as zero


DEFAULTS = Keywords()


class Arguments(NamedTuple):
    """The arguments of one call, checked."""

    inputs: tuple[Any, ...]
    outs: tuple[Any, ...]
    keywords: Keywords
    stream: Any = None
    subok: bool = True
    progress: bool = False


def split_operands(layout: Layout, args: tuple[Any, ...], out: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The inputs, and an array or None for each output."""
    nin, nout = len(layout.inputs), len(layout.outputs)
    if not nin <= len(args) <= nin + nout:
        raise TypeError(f"takes {nin} inputs and up to {nout} outputs, but {len(args)} arguments were given")
    if out is None or out is ...:
        return args[:nin], args[nin:] + (None,) * (nin + nout - len(args))
    if len(args) > nin:
        raise TypeError("outputs were given both by position and as out=; use one of the two")
    if not isinstance(out, tuple):
        if nout != 1:
            raise TypeError(f"out= must be a tuple with an array or None for each of the {nout} outputs")
        return args, (out,)
    if len(out) != nout:
        raise ValueError(f"out= has {len(out)} entries, but there are {nout} outputs; give an array or None for each")
    return args, out


def quick_key(nin: int, args: tuple[Any, ...], given: Mapping[str, Any]) -> tuple[Any, tuple[Any, ...]]:
    """A key for a call with keywords, made without checking them, or None; and the operands in their order."""
    key: tuple[Any, ...] = ()
    for name, value in given.items():
        kind = type(value)
        if kind is int or kind is bool or kind is str:
            key += (name, kind, value)  # the type too, since True equals 1
        elif name == "out" and len(args) == nin and is_array(value):
            key += (name,)
            args += (value,)
        else:
            return None, args
    operands = fingerprint(args)
    return key + operands if operands and args[-1] is not None else None, args  # a runner takes no None at the end


def parse_keywords(layout: Layout, given: Mapping[str, Any]) -> Keywords:
    if not given:
        return DEFAULTS
    for name in given:
        if name not in _READERS:
            known = ", ".join(["out", *_READERS, "subok", "stream", "progress"])
            raise TypeError(f"unexpected keyword argument {name!r}; the keywords are {known}")
    for one, other in (("axis", "axes"), ("dtype", "signature")):
        if given.get(one) is not None and given.get(other) is not None:
            raise TypeError(f"{one}= and {other}= were both given; use one of the two")
    return Keywords(**{name: _READERS[name](layout, value) for name, value in given.items()})


def boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name}= must be True or False, not {value!r}")
    return bool(value)


def _integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return operator.index(value)


def _axis(layout: Layout, value: Any) -> int:
    # A formula follows the dimension that it is computed from, so `(n)->(n-1)` has one axis to move.
    independent = [dimension for dimension in layout.dimensions if is_name(dimension) or isinstance(dimension, int)]
    if len(independent) != 1 or any(len(core) > 1 for core in layout.operands):
        raise TypeError("axis= needs a layout with a single shared core dimension; use axes=")
    return _integer("axis=", value)


def _axes(layout: Layout, value: Any) -> tuple[tuple[int, ...], ...]:
    if not isinstance(value, list):
        raise TypeError(f"axes= must be a list with a tuple of axes for each operand, not {value!r}")
    entries = (entry if isinstance(entry, tuple) else (entry,) for entry in value)
    return tuple(tuple(_integer("an axis in axes=", axis) for axis in entry) for entry in entries)


def _keepdims(layout: Layout, value: Any) -> bool:
    if any(layout.outputs) or len({len(core) for core in layout.inputs}) > 1:
        raise TypeError("keepdims= needs inputs with equally many core dimensions, and outputs with none")
    return boolean("keepdims", value)


def _dtype(layout: Layout, value: Any) -> np.dtype | None:
    return None if value is None else np.dtype(value).newbyteorder("=")


def _signature(layout: Layout, value: Any) -> tuple[np.dtype | None, ...] | None:
    if value is None:
        return None
    if isinstance(value, str):
        left, arrow, right = "".join(value.split()).partition("->")
        if not arrow or len(left) != len(layout.inputs):
            raise ValueError(f"signature= needs a type code for each operand, as in 'dd->d', not {value!r}")
        value = tuple(left + right)
    if not isinstance(value, tuple):
        raise TypeError(f"signature= must be a string such as 'dd->d' or a tuple of dtypes, not {value!r}")
    if len(value) != len(layout.operands):
        raise ValueError(f"signature= has {len(value)} types, but there are {len(layout.operands)} operands")
    return tuple(_dtype(layout, entry) for entry in value)


def _choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name}= must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def _order(layout: Layout, value: Any) -> str:
    if value is None:
        return DEFAULTS.order
    return _choice("order", value.upper() if isinstance(value, str) else value, ("C", "F", "A", "K"))


def _sizes(layout: Layout, value: Any) -> tuple[tuple[str, int], ...]:
    if value is None:
        return ()
    if not isinstance(value, Mapping):
        raise TypeError(f"sizes= must map names of dimensions to lengths, as in {{'m': 5}}, not {value!r}")
    sizes = tuple((name, _integer(f"the size of {name!r}", size)) for name, size in value.items())
    for name, size in sizes:
        if not is_name(name) or name not in layout.dimensions:
            raise ValueError(f"sizes= names {name!r}, which is not a named dimension of the layout")
        if size < 0:
            raise ValueError(f"sizes= gives {name!r} the negative length {size}")
    return sizes


def _schedule(layout: Layout, value: Any) -> Hashable:
    if not isinstance(value, Hashable):
        raise TypeError(f"schedule= takes what tune() returned, not {value!r}")
    return value


_READERS: dict[str, Callable[[Layout, Any], Any]] = {
    "axis": _axis,
    "axes": _axes,
    "keepdims": _keepdims,
    "dtype": _dtype,
    "signature": _signature,
    "casting": lambda layout, value: _choice("casting", value, _CASTINGS),
    "order": _order,
    "sizes": _sizes,
    "schedule": _schedule,
    "tile": lambda layout, value: None if value is None else _integer("tile=", value),
}
