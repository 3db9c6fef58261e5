"""Has Numba compile a user's function whole, and calls it on views of one row."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Container, Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import errors
from numba.extending import intrinsic, overload
from numba.np.numpy_support import as_dtype

from gufunc.backend.listing import Listing
from gufunc.backend.rows import THAWED, RowFunction, Typing
from gufunc.backend.stores import stores_through
from gufunc.frontend import Captured
from gufunc.frontend.interface import Parameter
from gufunc.interrupts import load_module
from gufunc.ir import ops
from gufunc.options import Options

Jit = Callable[[Callable[..., Any]], Any]

# LLVM's intrinsics, Numba's allocator, its helpers but for those of random numbers and of Python, and C's mathematics.
STATELESS = re.compile(rf"llvm\..*|NRT_.*|numba_(?!.*(random|rnd|gil)).*|({'|'.join(sorted(ops.MATH))}|pow|fabs)f?")
RANDOM = re.compile("numba_get_(py|np)_random_state")  # a third state only serves to hash NaN


def jitted(captured: Captured, options: Options) -> Any:
    """The function as one that compiled code on the CPU can call."""
    return _Jitter(_cpu_jit(options), captured.digest[:16]).convert(captured.function)


def infer(row: RowFunction, options: Options) -> Typing:
    """An input is written if the function cannot be typed with that input read-only."""
    load_module("gufunc.backend.cpu")  # finishes the import of Numba
    inputs, outputs = row.interface.inputs, row.interface.outputs
    parameters = inputs if row.returns else inputs + outputs
    function = jitted(row.captured, options)

    def kinds(read_only: Container[int]) -> tuple[types.Type, ...]:
        return tuple(_numba_type(each, k in read_only) for k, each in enumerate(parameters))

    def result(read_only: Container[int]) -> types.Type:
        return function.typingctx.resolve_function_type(numba.typeof(function), kinds(read_only), {}).return_type

    def writes(positions: Container[int]) -> bool:
        with contextlib.suppress(Exception):  # `a += 1` fails with an AttributeError
            result(positions)
            return False
        return True

    with _refusing(row, "Numba"):
        function.typingctx.refresh()
        function.targetctx.refresh()
        arrays = [k for k, each in enumerate(inputs) if not each.scalar or np.dtype(each.dtype).names]
        read_only = () if writes(arrays) else arrays
        returned = result(read_only)
        positions = frozenset(
            k for k in arrays if (not read_only and writes([k])) or stores_through(function, kinds(read_only), k)
        )
    if not row.returns and returned != types.none:
        raise row.refusal("it returns a value, which would be lost", "Store the value in the output: out[0] = ...")
    found = _returned_dtypes(row, returned) if row.returns else [None] * len(outputs)
    dtypes = [each.dtype for each in inputs] + [d if o.dtype is None else o.dtype for o, d in zip(outputs, found)]
    return Typing(tuple(map(np.dtype, dtypes)), positions, _shares_nothing(function), _is_random(function))


def _shares_nothing(function: Any) -> bool:
    """Whether the compiled function calls only what is known to keep no state, so that threads may share its rows."""
    has_globals = any(result.library.has_dynamic_globals for result in function.overloads.values())
    return all(map(STATELESS.fullmatch, _called(function))) and not has_globals


def _is_random(function: Any) -> bool:
    return any(map(RANDOM.fullmatch, _called(function)))


def _called(function: Any) -> list[str]:
    libraries = [result.library for result in function.overloads.values()]
    return [each.name for library in libraries for each in library._final_module.functions if each.is_declaration]


def for_cpu(row: RowFunction, options: Options, tag: str) -> Any:
    """The `run_row` of a listing, compiled."""
    run_row = _row_runner(row, _Jitter(_cpu_jit(options), tag))
    parameters = row.interface.inputs + row.interface.outputs
    kinds = [
        kind for each in parameters for kind in (_pointer_type(each), *[types.int64] * (1 + 2 * len(each.dimensions)))
    ]
    with _refusing(row, "Numba"):
        run_row.compile(tuple(kinds))
    return run_row


def cubin(row: RowFunction, listing: Listing, capability: tuple[int, int], fastmath: bool) -> bytes:
    cuda = load_module("gufunc.backend.cuda")
    jit = functools.partial(load_module("gufunc.backend.numba_cuda").device_function, fastmath=fastmath)
    with _refusing(row, "Numba's CUDA target", "Rewrite that line as a plain loop, or run on the host: target='cpu'."):
        run_row = _row_runner(row, _Jitter(jit, "device", {id(max): _extreme(">"), id(min): _extreme("<")}))
        return cuda.compile_listing(listing, capability, fastmath, run_row)  # type: ignore[no-any-return]


@functools.cache
def _extreme(beats: str) -> Callable[..., Any]:
    """Python's `max` or `min`. Those of numba-cuda drop a NaN."""

    def extreme(*values: Any) -> Any:
        raise NotImplementedError("only compiled code calls this")

    @overload(extreme)
    def implement(*values):  # type: ignore[no-untyped-def]
        step = f"best = {{0}} if {{0}} {beats} best else best"
        if len(values) == 1 and not isinstance(values[0], types.BaseTuple):
            lines = ["best = values[0][0]", f"for each in values[0]: {step.format('each')}"]
        else:
            items, count = ("values[0]", len(values[0])) if len(values) == 1 else ("values", len(values))
            lines = [f"best = {items}[0]", *(step.format(f"{items}[{k}]") for k in range(1, count))]
        names: dict[str, Any] = {}
        exec("\n    ".join(["def extreme(*values):", *lines, "return best"]), names)
        return names["extreme"]

    return extreme


def _cpu_jit(options: Options) -> Jit:
    fastmath = set(options.fastmath) if isinstance(options.fastmath, frozenset) else options.fastmath
    return numba.njit(  # type: ignore[no-any-return]
        error_model="numpy",
        fastmath=fastmath,
        boundscheck=options.boundscheck,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )


@contextlib.contextmanager
def _refusing(row: RowFunction, compiler: str, fix: str = "") -> Iterator[None]:
    """Numba fails with errors of many classes, and messages of many pages."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", errors.NumbaPerformanceWarning)
            yield
    except Exception as error:
        lines = (line.strip() for line in re.sub(r"\x1b\[\d+m", "", str(error)).splitlines())
        cause = next((line for line in lines if line and not line.startswith("Failed in ")), "")
        cause = cause if isinstance(error, errors.NumbaError) else f"{type(error).__name__}: {cause}"
        raise row.refusal(f"{compiler} says: {cause[:200]}", fix) from None


class _Jitter:
    """Copies a captured function, with itself and each of its helpers made callable from compiled code."""

    def __init__(self, jit: Jit, tag: str, replacements: dict[int, Any] | None = None) -> None:
        self.jit, self.tag, self.made = jit, tag, dict(replacements or {})

    def convert(self, value: Any) -> Any:
        if id(value) in self.made:
            return self.made[id(value)]
        if isinstance(value, FunctionType) and value.__module__ == THAWED:
            return self._function(value)
        if isinstance(value, ModuleType) and value.__spec__ is None:
            module = self.made[id(value)] = ModuleType(value.__name__)
            vars(module).update({name: self.convert(each) for name, each in vars(value).items()})
            return module
        return tuple(map(self.convert, value)) if type(value) is tuple else value

    def _function(self, function: FunctionType) -> Any:
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(function.__code__, {"__name__": THAWED}, None, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        # Numba's symbols are unique only within a process, and cached code comes from others.
        copy.__qualname__ = f"{function.__name__}_{self.tag}"
        jitted = self.made[id(function)] = self.jit(copy)
        copy.__globals__.update({name: self.convert(each) for name, each in function.__globals__.items()})
        for cell, original in zip(cells, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # an empty cell
                cell.cell_contents = self.convert(original.cell_contents)
        return jitted


def _row_runner(row: RowFunction, jitter: _Jitter) -> Any:
    """`run_row` takes, for each operand, a pointer, the row's offset, its sizes and its strides."""
    names: dict[str, Any] = {"__name__": THAWED, "function": row.captured.function}
    nin, given, views = len(row.interface.inputs), [], []
    for k, each in enumerate(row.interface.inputs + row.interface.outputs):
        sizes, strides = ([f"{letter}{k}_{axis}" for axis in range(len(each.dimensions))] for letter in "ns")
        given += [f"p{k}", f"o{k}", *sizes, *strides]
        names[f"view{k}"] = _view(_numba_type(each, contiguous=row.contiguous[k], scalar=False))
        view = f"view{k}(p{k}, o{k}, ({', '.join(sizes or '1')},), ({', '.join(strides or '1')},))"
        views.append(view + ("[0]" if each.scalar or (k >= nin and row.returns and not each.dimensions) else ""))
    if row.returns:
        targets = [view if view.endswith("]") else f"{view}[...]" for view in views[nin:]]
        body = f"{', '.join(targets)} = function({', '.join(views[:nin])})"
    else:
        body = f"function({', '.join(views)})"
    exec(f"def run_row({', '.join(given)}):\n    {body}\n", names)
    return jitter.convert(names.pop("run_row"))


def _view(kind: types.Array) -> Any:
    @intrinsic
    def view(typing: Any, pointer: Any, offset: Any, sizes: Any, strides: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
            itemsize = context.get_constant(types.intp, as_dtype(kind.dtype).itemsize)
            data = builder.bitcast(builder.gep(values[0], [values[1]]), element.as_pointer())
            steps = [builder.mul(builder.extract_value(values[3], axis), itemsize) for axis in range(kind.ndim)]
            context.populate_array(array, data=data, shape=values[2], strides=steps, itemsize=itemsize, meminfo=None)
            return array._getvalue()

        integers = types.UniTuple(types.intp, kind.ndim)
        return kind(pointer, types.intp, integers, integers), generate

    return view


def _pointer_type(parameter: Parameter) -> types.CPointer:
    return types.CPointer(types.uint8 if parameter.dtype == np.bool_ else numba.from_dtype(parameter.dtype))


def _numba_type(each: Parameter, read_only: bool = False, contiguous: bool = True, scalar: bool = True) -> types.Type:
    element = numba.from_dtype(each.dtype)
    if scalar and each.scalar:
        return element
    return types.Array(element, len(each.dimensions) or 1, "C" if contiguous else "A", readonly=read_only)


def _returned_dtypes(row: RowFunction, returned: types.Type) -> list[np.dtype | None]:
    count = len(row.interface.outputs)
    results = list(returned) if count > 1 and isinstance(returned, types.BaseTuple) else [returned]
    with contextlib.suppress(errors.NumbaError, NotImplementedError):
        if len(results) == count:
            return [as_dtype(types.unliteral(getattr(result, "dtype", result))) for result in results]
    raise row.refusal(f"it returns {returned}, where the layout has {count} output{'s' * (count > 1)}")
