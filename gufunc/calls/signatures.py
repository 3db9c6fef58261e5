"""Reads type signatures, as text or as Numba's objects, and checks them against a layout. Numba is never imported."""

from __future__ import annotations

import ast
import difflib
from typing import Any, NamedTuple

import numpy as np

from gufunc.calls.layout import MOST_OPERANDS, Dimension, Layout, expression, quoted
from gufunc.frontend.interface import Parameter
from gufunc.interrupts import load_module

Overload = tuple[Parameter, ...]  # the inputs, then the outputs

# Numba's names for scalar types, and NumPy's for each.
_NAMES = {
    **{name: name for name in "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()},
    **{name: name for name in "complex64 complex128 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 b1 bfloat16".split()},
    **{name: name for name in "intp uintp intc uintc int_ uint short ushort longlong ulonglong ulong double".split()},
    **{"bool": "bool", "bool_": "bool", "boolean": "bool", "byte": "uint8", "char": "int8", "uchar": "uint8"},
    **{"long_": "long", "size_t": "uintp", "ssize_t": "intp", "float_": "float32", "pyobject": "object"},
}
_TIMES = {"NPDatetime": "datetime64", "NPTimedelta": "timedelta64"}
_NOTHING = ("void", "none", "None")


class Declared(NamedTuple):
    dtype: np.dtype
    ndim: int = 0


class Signature(NamedTuple):
    text: str
    arguments: tuple[Declared, ...]
    results: tuple[Declared, ...]  # what the kernel is declared to return


def parse_signature(given: Any) -> Signature:
    try:
        if isinstance(given, str):
            return Signature(given, *_read_text(given))
        if isinstance(given, tuple | list):
            return Signature(str(given), tuple(map(_from_object, given)), ())
        if hasattr(given, "return_type"):
            return Signature(str(given), tuple(map(_from_object, given.args)), _object_results(given.return_type))
        raise TypeError("it is neither a string nor a tuple of types")
    except (TypeError, SyntaxError, RecursionError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise TypeError(
            f"bad signature {quoted(given)}: {reason}. "
            "Give one type for each operand, as in 'void(float32[:], float32[:])'"
        ) from None


def fit(signature: Signature, layout: Layout, returns: bool) -> Overload:
    """The overload that `signature` declares. `returns` tells whether the kernel returns its results."""
    problem = f"signature {quoted(signature.text)} does not fit layout {layout.text}"
    nin, nargs = len(layout.inputs), len(layout.operands)
    declared: tuple[Declared | None, ...] = signature.arguments
    if returns and len(declared) == nin:
        declared += signature.results or (None,) * (nargs - nin)
    elif signature.results:
        raise TypeError(f"{problem}: a kernel that writes to its outputs returns nothing; declare it as void(...)")
    if len(declared) != nargs:
        raise TypeError(
            f"{problem}: it has {len(declared)} types for {nin} inputs and {nargs - nin} outputs; give one for each"
        )
    for position, (given, core) in enumerate(zip(declared, layout.operands)):
        if given is not None and given.ndim != len(core) and (given.ndim, core) != (1, ()):
            raise TypeError(
                f"{problem}: {layout.role(position)} has {len(core)} core dimensions but its type has {given.ndim}; "
                f"write {_spelling(given.dtype, core)}"
            )
    return tuple(
        Parameter(None, core) if given is None else Parameter(given.dtype, core, position < nin and given.ndim == 0)
        for position, (given, core) in enumerate(zip(declared, layout.operands))
    )


def _spelling(dtype: np.dtype, core: tuple[Dimension, ...]) -> str:
    return f"{dtype}[{', '.join(':' * max(len(core), 1))}]"


def _read_text(text: str) -> tuple[tuple[Declared, ...], tuple[Declared, ...]]:
    node = expression(text)
    if isinstance(node, ast.Call) and not node.keywords and _name(node.func) not in (*_TIMES, "Array"):
        return tuple(map(_from_node, node.args)), _node_results(node.func)
    return tuple(map(_from_node, _items(node))), ()


def _items(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def _name(node: ast.expr) -> str:
    """The last part of a name such as `numba.types.float32`."""
    return node.attr if isinstance(node, ast.Attribute) else ast.unparse(node)


def _node_results(node: ast.expr) -> tuple[Declared, ...]:
    match node:
        case ast.Call(func=func, args=[item, ast.Constant(value=int(count))]) if _name(func) == "UniTuple":
            if count > MOST_OPERANDS:
                raise TypeError(f"it has more results than the limit of {MOST_OPERANDS} operands")
            return (_from_node(item),) * count
        case ast.Call(func=func, args=[items]) if _name(func) == "Tuple":
            return tuple(map(_from_node, _items(items)))
    return () if _name(node) in _NOTHING else tuple(map(_from_node, _items(node)))


def _from_node(node: ast.expr) -> Declared:
    match node:
        case ast.Subscript(value=item, slice=index) if all(isinstance(part, ast.Slice) for part in _items(index)):
            if not isinstance(item, ast.Subscript):
                return Declared(_from_node(item).dtype, len(_items(index)))
        case ast.Call(func=func, args=[item, ast.Constant(value=int(ndim)), *_]) if _name(func) == "Array":
            return Declared(_from_node(item).dtype, ndim)
        case ast.Call(func=func, args=[ast.Constant(value=str(unit))]) if _name(func) in _TIMES:
            return Declared(np.dtype(_TIMES[_name(func)] + (f"[{unit}]" if unit else "")))
        case ast.Name() | ast.Attribute():
            return Declared(_named(_name(node)))
    raise TypeError(f"{quoted(ast.unparse(node))} is not a type")


def _named(name: str) -> np.dtype:
    if name not in _NAMES:
        close = difflib.get_close_matches(name, [known for known in _NAMES if known != "float_"], 1)
        raise TypeError(f"{quoted(name)} is not a type" + "".join(f" (did you mean {known!r}?)" for known in close))
    if name == "bfloat16":
        try:
            load_module("ml_dtypes")  # registers the dtype with NumPy
        except ImportError:
            raise TypeError("bfloat16 needs `pip install ml_dtypes`") from None
    return np.dtype(_NAMES[name])


def _object_results(declared: Any) -> tuple[Declared, ...]:
    if str(declared) in _NOTHING:
        return ()
    return tuple(map(_from_object, getattr(declared, "types", [declared])))


def _from_object(declared: Any) -> Declared:
    """A Numba type, a NumPy dtype, or the text of one type."""
    if isinstance(declared, str):
        return _from_node(expression(declared))
    if isinstance(declared, np.dtype) or (isinstance(declared, type) and issubclass(declared, np.generic)):
        return Declared(np.dtype(declared).newbyteorder("="))
    if hasattr(declared, "layout"):
        return Declared(_from_object(declared.dtype).dtype, declared.ndim)
    if hasattr(declared, "fields"):
        return Declared(declared.dtype)
    if hasattr(declared, "unit"):
        return Declared(np.dtype(str(declared).removesuffix("[]")))
    return Declared(_named(str(declared)))
