"""xarray's objects: core dimensions go by name, and results keep their names and coordinates."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.lib.array_utils import normalize_axis_index

from gufunc.calls.broadcast import absent_dimensions
from gufunc.calls.call import packed, unpacked
from gufunc.calls.keywords import parse_keywords
from gufunc.calls.layout import Dimension, Layout, is_name
from gufunc.ufunc import GeneralizedUFunc, dispatcher_of

Names = tuple[Hashable, ...]
LABELLED = (xr.DataArray, xr.Dataset, xr.Variable)


def call(ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], outs: tuple[Any, ...], given: dict[str, Any]) -> Any:
    if any(out is not None for out in outs):
        raise TypeError(f"{ufunc.__name__}: out= does not apply to xarray's objects; assign the result instead")
    dispatcher = dispatcher_of(ufunc)
    entries, keepdims = dispatcher.checked(_read_axes, given)
    cores, input_names = dispatcher.checked(_input_names, inputs, entries)
    output_names, resized = dispatcher.checked(_output_names, cores, input_names, entries, "axis" in given)
    results = xr.apply_ufunc(
        ufunc,
        *inputs,
        input_core_dims=input_names,
        output_core_dims=output_names or [()],
        exclude_dims=resized,
        dask="allowed",
        kwargs={name: value for name, value in given.items() if name not in ("axis", "axes", "keepdims")},
        on_missing_core_dim="drop",
    )
    kept = next((names for names in input_names if names), ()) if keepdims else ()
    return packed([_arranged(result, kept, inputs) for result in unpacked(results, ufunc.nout)])


def _read_axes(layout: Layout, given: dict[str, Any]) -> tuple[list[Names | None], bool]:
    """For each operand, the names or numbers of its core dimensions, if the call gives them."""
    # With numbers in place of the names, the usual checks apply.
    numbered: dict[str, Any] = {name: given[name] for name in ("axis", "axes", "keepdims") if name in given}
    if "axis" in given and given["axis"] is not None:
        numbered["axis"] = 0
    if isinstance(given.get("axes"), list):
        numbered["axes"] = []
        if len(given["axes"]) not in (len(layout.inputs), len(layout.operands)):
            raise ValueError(f"axes= has {len(given['axes'])} entries, but needs one for each input or each operand")
    keepdims = parse_keywords(layout, numbered).keepdims
    entries: list[Names | None] = [None] * len(layout.operands)
    if "axis" in given:
        entries[: len(layout.inputs)] = [(given["axis"],) * len(core) for core in layout.inputs]
    for position, entry in enumerate(given.get("axes", ())):
        entries[position] = tuple(entry) if isinstance(entry, tuple | list) else (entry,)
    return entries, keepdims


def _input_names(
    layout: Layout, inputs: Sequence[Any], entries: Sequence[Names | None]
) -> tuple[list[list[Dimension]], list[Names]]:
    """The core dimensions that each operand has in this call, and the names of the inputs' ones."""
    ranks = (
        len(entry) if entry is not None else len(value.dims) if isinstance(value, LABELLED) else np.ndim(value)
        for value, entry in zip(inputs, entries)
    )
    absent = absent_dimensions(layout, [(1,) * rank for rank in ranks])
    cores = [[dimension for dimension in core if dimension not in absent] for core in layout.operands]
    return cores, [_named(layout.role(k), value, len(cores[k]), entries[k]) for k, value in enumerate(inputs)]


def _named(role: str, value: Any, count: int, entry: Names | None) -> Names:
    if not isinstance(value, LABELLED):
        if entry and any(isinstance(axis, int) for axis in entry):
            raise TypeError(f"{role} has no names; give axes by name, and its core dimensions are then its last")
        return ()
    dims = tuple(value.dims)
    entry = tuple(range(-count, 0)) if entry is None else entry
    if len(entry) != count:
        raise ValueError(f"{role} has {count} core dimensions, but axes= gives it {len(entry)}")
    if isinstance(value, xr.Dataset) and len(dims) > 1 and any(isinstance(axis, int) for axis in entry):
        raise TypeError(f"{role} is a Dataset, whose dimensions {dims} have no order; name them with axis= or axes=")
    names = tuple(dims[normalize_axis_index(axis, len(dims))] if isinstance(axis, int) else axis for axis in entry)
    for name in names:
        if name not in dims:
            raise ValueError(f"{role} has no dimension {name!r}; its dimensions are {dims}")
    return names


def _output_names(
    layout: Layout, cores: list[list[Dimension]], inputs: list[Names], entries: list[Names | None], one_axis: bool
) -> tuple[list[Names], set[Hashable]]:
    """Those of each output's core dimensions, and the names that stand for more than one dimension of the layout."""
    pairs = [pair for core, names in zip(cores, inputs) for pair in zip(core, names)]
    known = dict(reversed(pairs))
    outputs = []
    for core, entry in zip(cores[len(inputs) :], entries[len(inputs) :]):
        names = tuple(known.get(dimension) or _new_name(dimension, known, one_axis) for dimension in core)
        if entry and not any(isinstance(axis, int) for axis in entry) and len(entry) == len(core):
            names = entry
        if len(set(names)) < len(names):
            raise ValueError(f"an output would have the dimensions {names}; name them in its entry of axes=")
        outputs.append(names)
        pairs += zip(core, names)
    meanings = {name: {dimension for dimension, other in pairs if other == name} for _, name in pairs}
    return outputs, {name for name, dimensions in meanings.items() if len(dimensions) > 1}


def _new_name(dimension: Dimension, known: dict[Dimension, Hashable], one_axis: bool) -> Hashable:
    if is_name(dimension):
        return dimension
    # A formula of the one axis, such as `n-1`, is still that axis.
    same = isinstance(dimension, str) and len(set(known.values())) == 1
    return next(iter(known.values())) if same else f"dim_{dimension}"


def _arranged(result: Any, kept: Names, inputs: Sequence[Any]) -> Any:
    """`result` with the dimensions that `keepdims` keeps, and with its dimensions in the inputs' order if it can be."""
    if isinstance(result, xr.Dataset):
        source = next(value for value in inputs if isinstance(value, xr.Dataset))
        for name, variable in source.data_vars.items():
            # A variable without the core dimensions passes through, as in xarray's own reductions.
            like = [variable, *inputs]
            result[name] = _arranged(result[name].variable, kept, like) if name in result else variable
        return result
    if kept:
        result = result.set_dims([*kept, *result.dims]) if isinstance(result, xr.Variable) else result.expand_dims(kept)
    order = list(dict.fromkeys(name for value in inputs if isinstance(value, LABELLED) for name in value.dims))
    return result.transpose(*(name for name in order if name in result.dims)) if {*result.dims} <= {*order} else result
