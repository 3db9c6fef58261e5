"""Chooses the overload of a call, or makes one from its types where the ufunc has no signatures."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gufunc.buffers.operand import Operand
from gufunc.calls.keywords import Casting, Keywords
from gufunc.calls.layout import Layout
from gufunc.calls.signatures import Overload
from gufunc.frontend.interface import Parameter

Rule = Callable[[Operand, np.dtype], bool]

_RANKS = {"b": 0, "u": 1, "i": 1, "m": 1, "f": 2, "c": 3}
_WEAK_NAMES = {"i": "int", "f": "float", "c": "complex"}


def choose(
    overloads: Sequence[Overload], layout: Layout, operands: Sequence[Operand | None], keywords: Keywords
) -> Overload:
    """The first overload that passes the strictest rule that any passes."""
    nin = len(layout.inputs)
    inputs = [operand for operand in operands[:nin] if operand is not None]
    asked = _asked_types(layout, keywords)
    allowed = [overload for overload in overloads if all(map(_agrees, overload, asked))]
    outs = [None if operand is None else _native(operand.dtype) for operand in operands[nin:]]
    fitting: list[Overload] = []
    for step, rule in enumerate(_rules(inputs, keywords)):
        found = [overload for overload in allowed if all(map(rule, inputs, _dtypes(overload)))]
        if step == 0:
            found.sort(key=lambda overload: not all(map(_agrees, overload[nin:], outs)))
        for overload in found:
            if all(_storable(parameter, out, keywords.casting) for parameter, out in zip(overload[nin:], outs)):
                return overload
        fitting += found
    if fitting:
        return fitting[0]  # `check_casts` then names the output at fault
    given = ", ".join(_WEAK_NAMES[operand.dtype.kind] if operand.weak else str(operand.dtype) for operand in inputs)
    wanted = " with the types that dtype= or signature= asks for" if any(dtype is not None for dtype in asked) else ""
    raise TypeError(
        f"no overload takes ({given}){wanted}; the overloads are {', '.join(spell(o, nin) for o in overloads)}. "
        "Convert the arguments with astype, or add a signature"
    )


def infer(layout: Layout, operands: Sequence[Operand | None], keywords: Keywords, returns: bool) -> Overload:
    """The overload that these very types make. An output with no dtype is typed by the kernel."""
    parameters = []
    for position, (operand, dtype) in enumerate(zip(operands, _asked_types(layout, keywords))):
        core, is_input = layout.operands[position], position < len(layout.inputs)
        weak = dtype is None and operand is not None and operand.weak
        if dtype is None and operand is not None and (is_input or not returns):
            dtype = _native(operand.dtype)
            if keywords.dtype is not None and not weak:
                dtype = _widened(dtype, keywords.dtype)
        parameters.append(Parameter(dtype, core, scalar=is_input and not core, weak=weak))
    return tuple(parameters)


def _asked_types(layout: Layout, keywords: Keywords) -> tuple[np.dtype | None, ...]:
    """The dtype that `signature=` or `dtype=` fixes for each operand."""
    return keywords.signature or (None,) * len(layout.inputs) + (keywords.dtype,) * len(layout.outputs)


def check_casts(
    layout: Layout, operands: Sequence[Operand | None], dtypes: Sequence[np.dtype], casting: Casting
) -> None:
    for position, (operand, dtype) in enumerate(zip(operands, dtypes)):
        if operand is None or (operand.weak and _holds(operand, dtype)):
            continue
        source, target = (operand.dtype, dtype) if position < len(layout.inputs) else (dtype, operand.dtype)
        if not np.can_cast(source, target, casting):
            raise TypeError(
                f"cannot cast {layout.role(position)} from {source} to {target} with casting={casting!r}; "
                f"pass an array of {dtype}, or a casting= that allows it"
            )


def spell(overload: Overload, nin: int) -> str:
    names = ["inferred" if parameter.dtype is None else str(parameter.dtype) for parameter in overload]
    return f"({', '.join(names[:nin])})" + (f" -> ({', '.join(names[nin:])})" if names[nin:] else "")


def _rules(inputs: Sequence[Operand], keywords: Keywords) -> Iterator[Rule]:
    """The tests that every input must pass against its parameter, strictest first."""
    strong = [_native(operand.dtype) for operand in inputs if not operand.weak]

    def exact(operand: Operand, dtype: np.dtype) -> bool:
        peers = [other for other in strong if operand.weak and other.kind in "uifc"]
        peers = [other for other in peers if _rank(other) == _rank(operand.dtype)]
        return dtype == (np.result_type(*peers) if peers else _native(operand.dtype))

    def casts(casting: Casting) -> Rule:
        return lambda operand, dtype: (
            (operand.weak and _holds(operand, dtype)) or np.can_cast(operand.dtype, dtype, casting)
        )

    yield exact
    # As in NumPy, a Python scalar of a higher kind than every array counts as its 64-bit type.
    if max(map(_rank, strong), default=-1) < max(_rank(operand.dtype) for operand in inputs):
        yield lambda operand, dtype: bool(np.can_cast(operand.dtype, dtype))
    yield casts("equiv")
    yield casts("safe")
    if keywords.dtype is not None or keywords.signature is not None:
        yield casts("same_kind")
        yield casts("unsafe")


def _rank(dtype: np.dtype) -> int:
    return _RANKS["f"] if dtype.name == "bfloat16" else _RANKS.get(dtype.kind, -1)


def _holds(weak: Operand, dtype: np.dtype) -> bool:
    return _rank(weak.dtype) <= _rank(dtype)


def _native(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _widened(dtype: np.dtype, asked: np.dtype) -> np.dtype:
    """`dtype=` sets the precision of the arithmetic too, but must not turn an index into a float."""
    return asked if _rank(dtype) == _rank(asked) and dtype.kind != "m" and np.can_cast(dtype, asked) else dtype


def _dtypes(overload: Overload) -> Iterator[np.dtype]:
    return (parameter.dtype for parameter in overload if parameter.dtype is not None)


def _agrees(parameter: Parameter, dtype: np.dtype | None) -> bool:
    if dtype is None or parameter.dtype is None:
        return True
    if dtype.kind in "mM" and np.datetime_data(dtype)[0] == "generic":
        return parameter.dtype.kind == dtype.kind
    return parameter.dtype == dtype


def _storable(parameter: Parameter, out: np.dtype | None, casting: Casting) -> bool:
    return out is None or parameter.dtype is None or bool(np.can_cast(parameter.dtype, out, casting))
