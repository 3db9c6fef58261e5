"""`GeneralizedUFunc`: the protocol of NumPy's ufuncs, pickling, and the route that each kind of argument takes."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gufunc import registry, wrapping
from gufunc.buffers import foreign, jax_arrays
from gufunc.buffers.exchange import Work, exchange, viewed
from gufunc.buffers.operand import fingerprint, is_array, is_plain
from gufunc.calls import masked
from gufunc.calls.call import ResolvedCall, packed, unpacked
from gufunc.calls.derived import Derivative, dispatcher_for
from gufunc.calls.dispatcher import Dispatcher, shared
from gufunc.calls.keywords import DEFAULTS, Arguments, boolean, parse_keywords, quick_key, split_operands
from gufunc.calls.layout import Layout
from gufunc.calls.overloads import spell
from gufunc.calls.pieces import run_in_pieces
from gufunc.calls.signatures import Overload
from gufunc.derive.derivation import Derivation
from gufunc.frontend import Captured
from gufunc.frontend.frozen import thaw
from gufunc.interrupts import load_module
from gufunc.options import Options
from gufunc.runtime import Routine
from gufunc.tools.check import check_call
from gufunc.tools.tune import tune_call

PICKLE_FORMAT = 1

_LIVE: weakref.WeakValueDictionary[str, GeneralizedUFunc] = weakref.WeakValueDictionary()  # by handle
_ABOUT_ARRAYS = frozenset({"stream", "subok", "progress"})  # the keywords that are no part of a plan


class Definition(NamedTuple):
    """All that a ufunc is made from."""

    name: str
    doc: str | None
    kernel: Captured | Derivative | Callable[..., Any]
    layout: Layout
    overloads: tuple[Overload, ...]
    options: Options
    identity: Any = None


class GeneralizedUFunc:
    """A kernel over one row that is called like a NumPy gufunc. `guvectorize` and `GUFuncVectorize` make one."""

    def __init__(self, definition: Definition, wrapped: Callable[..., Any] | None = None) -> None:
        name, doc, kernel, layout, overloads, options, _ = self._definition = definition
        self.__name__ = self.__qualname__ = name
        self.__doc__ = doc
        self._dispatcher = dispatcher_for(name, kernel, layout, overloads, options)
        self._runners, self._nin = self._dispatcher.runners, len(layout.inputs)
        self._rule: Callable[..., Any] | None = None
        self._derivatives: dict[Derivation, GeneralizedUFunc] = {}
        self._handle = self._dispatcher.token
        _LIVE[self._handle] = self
        self._metadata = {} if wrapped is None else wrapping.metadata(wrapped)
        wrapping.adopt(self, self._metadata)
        if wrapped is not None:
            vars(self)["__wrapped__"] = wrapped

    @wrapping.OnDemand
    def __wrapped__(self) -> Callable[..., Any]:
        """The kernel. A pickle does not hold the function itself, so it is rebuilt with the globals that it had."""
        if isinstance(self._definition.kernel, Derivative):
            raise AttributeError("a derivative wraps no function")
        function = thaw(self._captured.root, {})
        wrapping.adopt(function, self._metadata)
        return function

    @property
    def nin(self) -> int:
        return self._nin

    @property
    def nout(self) -> int:
        return len(self._definition.layout.outputs)

    @property
    def nargs(self) -> int:
        return self.nin + self.nout

    @property
    def signature(self) -> str | None:
        return self._definition.layout.text

    @property
    def types(self) -> list[str]:
        """The overloads in the order given, as in `"ff->f"`. Without signatures, those that calls have made so far."""
        made = dict.fromkeys(tuple(routine.dtypes) for routine in list(self._dispatcher.routines.values()))
        codes = ("".join(dtype.char for dtype in dtypes) for dtypes in self._declared or made)
        return [f"{each[: self.nin]}->{each[self.nin :]}" for each in codes]

    @property
    def ntypes(self) -> int:
        return len(self.types)

    @property
    def identity(self) -> Any:
        identity = self._definition.identity
        return None if isinstance(identity, str) else identity

    @property
    def vjp(self) -> GeneralizedUFunc:
        """The ufunc from the inputs, the outputs and their cotangents to a cotangent for each input, row by row."""
        return derivative_of(self, Derivation(True, tuple(range(self.nin)), tuple(range(self.nout))))

    @property
    def jvp(self) -> GeneralizedUFunc:
        """The ufunc from the inputs and a tangent for each to the tangents of the outputs."""
        return derivative_of(self, Derivation(False, tuple(range(self.nin)), tuple(range(self.nout))))

    def __repr__(self) -> str:
        name, _, _, layout, overloads, options, _ = self._definition
        types = ", ".join(spell(overload, self.nin) for overload in overloads) or "types inferred"
        return f"<gufunc {name!r} {layout.text}, target={options.target!r}, {types}>"

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if not keywords and (key := fingerprint(args)) and (runner := self._runners.get(key)):
            return runner(args)
        if (torch := sys.modules.get("torch")) is not None and torch.compiler.is_dynamo_compiling():
            return registry.libraries.call_while_compiling(self, args, keywords)
        alias, values = quick_key(self._nin, args, keywords)
        if runner := self._runners.get(alias):
            return runner(values)
        return self._route(args, keywords)

    def explain(self, *args: Any, source: bool = True, **keywords: Any) -> str:
        """What a call with these arguments would run, and why. Nothing is run, and no array is changed.

        `source=False` gives a short text without the generated code, and does not compile that code.
        """
        source = boolean("source", source)
        return inspect_call(self, args, keywords, lambda call, values: call.explain(source))

    def tune(self, *args: Any, **keywords: Any) -> Any:
        """Times each schedule on these arguments, and returns the fastest for `schedule=`. No array is changed."""
        return inspect_call(self, args, keywords, tune_call)

    def check(self, *args: Any, rows: int | None = None, **keywords: Any) -> str:
        """Compares this call with a serial, bounds-checked run of some of its rows. No array is changed.

        Returns a summary if they agree. The first difference is an `AssertionError`, and a bad index an `IndexError`.
        """
        return inspect_call(self, args, keywords, lambda call, values: check_call(call, values, rows))

    def defvjp(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """Sets the gradient: `rule(*inputs, *outputs, *cotangents)` returns a cotangent for each input."""
        if not callable(rule):
            raise TypeError(f"defvjp takes a function of the inputs, outputs and cotangents, not {rule!r}")
        self._rule = rule
        return rule

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (PICKLE_FORMAT, type(self)), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        definition = self._definition._replace(kernel=self._captured)
        metadata = wrapping.pickled(self._metadata)
        return {"definition": definition, "token": self._dispatcher.token, "rule": self._rule, "metadata": metadata}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, state["definition"])
        self._dispatcher = shared(self._dispatcher, state["token"])
        self._runners, self._rule = self._dispatcher.runners, state["rule"]
        self._metadata = wrapping.unpickled(state.get("metadata", {}))  # which a pickle of 0.1.0 lacks
        wrapping.adopt(self, self._metadata)

    def __dask_tokenize__(self) -> tuple[str, ...]:
        return type(self).__name__, self._captured.digest, repr(self._definition._replace(kernel=str))

    @property
    def _captured(self) -> Captured:
        return self._dispatcher.captured

    @property
    def _numba_type_(self) -> Any:
        """What lets `numba.njit` code call this ufunc."""
        return load_module("gufunc.backend.njit").type_of(self)

    @property
    def _declared(self) -> tuple[tuple[np.dtype, ...], ...]:
        """The dtype of every operand, for each signature."""
        return tuple(map(self._dispatcher.dtypes, self._definition.overloads))

    def _routine_for(self, *values: Any) -> Routine:
        """The overload for plain arguments of these dtypes, whatever their shapes."""
        return self._dispatcher.routine_for(self._dispatcher.described(values), DEFAULTS)

    def _schedules(self, *args: Any, **keywords: Any) -> tuple[Any, ...]:
        """Every schedule that applies to this call, so that tests can force each."""
        return inspect_call(self, args, keywords, lambda call, values: call.schedules())

    def _route(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if keywords.get("out") is ...:  # NumPy's way to ask for arrays in place of scalars
            results = unpacked(self._route(args, keywords | {"out": None}), self.nout)
            return packed([np.asarray(result) if isinstance(result, np.generic) else result for result in results])
        spelled = dict(keywords)
        inputs, outs = self._dispatcher.checked(split_operands, args, keywords.pop("out", None))
        if all(map(is_plain, inputs)) and all(out is None or is_array(out) for out in outs):
            if _ABOUT_ARRAYS.isdisjoint(keywords):
                key, _ = quick_key(self._nin, args, spelled)
                parsed = self._dispatcher.checked(parse_keywords, keywords)
                return self._dispatcher.run(inputs + outs, parsed, alias=key)
        if caller := registry.libraries.caller_for(inputs, outs):
            return caller(self, inputs, outs, keywords)
        return call_with(self, read_arguments(self, inputs, outs, keywords))


# The functions below are all that the array libraries and fusion may use of a ufunc, beside its public members.
# They are not methods, since users would then see them.


def definition_of(ufunc: GeneralizedUFunc) -> Definition:
    return ufunc._definition


def dispatcher_of(ufunc: GeneralizedUFunc) -> Dispatcher:
    return ufunc._dispatcher


def derivative_of(ufunc: GeneralizedUFunc, derivation: Derivation) -> GeneralizedUFunc:
    """Nothing is derived before its first call."""
    if derivation not in ufunc._derivatives:
        kernel = Derivative(ufunc._dispatcher, derivation)
        overloads = tuple(map(kernel.overload, ufunc._definition.overloads))
        doc = f"The {'vector-Jacobian' if derivation.reverse else 'Jacobian-vector'} product of `{ufunc.__name__}`."
        definition = Definition(kernel.name, doc, kernel, kernel.layout, overloads, ufunc._definition.options)
        ufunc._derivatives.setdefault(derivation, GeneralizedUFunc(definition))
    return ufunc._derivatives[derivation]


def gradient_rule_of(ufunc: GeneralizedUFunc) -> Callable[..., Any] | None:
    """What `defvjp` was last given."""
    return ufunc._rule


def handle_of(ufunc: GeneralizedUFunc) -> str:
    """What a graph that holds only constants can keep of a ufunc. `from_handle` finds it again while it lives."""
    return ufunc._handle


def from_handle(handle: str) -> GeneralizedUFunc:
    return _LIVE[handle]


def read_arguments(
    ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], outs: tuple[Any, ...], keywords: dict[str, Any]
) -> Arguments:
    """Checks the keywords, and takes those about the arrays out of `keywords`."""
    stream, subok = keywords.pop("stream", None), boolean("subok", keywords.pop("subok", True))
    if type(stream) is int and stream == 0 and not any(map(foreign.is_on_device, inputs + outs)):
        stream = None  # Numba's spelling of "no stream"
    progress = boolean("progress", keywords.pop("progress", False))
    return Arguments(inputs, outs, ufunc._dispatcher.checked(parse_keywords, keywords), stream, subok, progress)


def call_with(ufunc: GeneralizedUFunc, arguments: Arguments) -> Any:
    """Makes a call at once, on arrays that hold their data. No library takes it over."""
    has_mask = any(map(masked.is_masked_array, arguments.inputs + arguments.outs))
    return packed(_run_masked(ufunc, arguments) if has_mask else _run(ufunc, arguments))


def inspect_call(
    ufunc: GeneralizedUFunc, args: tuple[Any, ...], keywords: dict[str, Any], ask: Callable[[ResolvedCall, Any], Any]
) -> Any:
    """What `ask` says of the call that these arguments would make, and of their plain views."""
    inputs, outs = ufunc._dispatcher.checked(split_operands, args, keywords.pop("out", None))
    if {"dask", "jax", "xarray"} & set(map(registry.libraries.library_of, inputs)):
        raise TypeError(f"{ufunc.__name__}: pass arrays that hold their data, such as one chunk or `.values`")
    return _examine(ufunc, read_arguments(ufunc, inputs, outs, keywords), ask)


def _examine(ufunc: GeneralizedUFunc, arguments: Arguments, ask: Callable[[ResolvedCall, Any], Any]) -> Any:
    inputs, outs, keywords, stream, *_ = arguments
    with viewed(ufunc.__name__, inputs, outs, stream) as (views, _):
        values = tuple(view.array for view in views)
        return ask(*ufunc._dispatcher.call_on(values, keywords, stream is not None))


def _run(ufunc: GeneralizedUFunc, arguments: Arguments) -> list[Any]:
    inputs, outs, keywords, stream, subok, progress = arguments
    dispatcher = ufunc._dispatcher
    if any(jax_arrays.is_jax_array(value) for value in inputs):
        if (results := registry.libraries.run_in_xla(dispatcher, arguments)) is not None:
            return results
        keywords = keywords._replace(order="C")  # XLA's own order

    def run(values: tuple[Any, ...]) -> Sequence[Any]:
        if progress:
            call, values = dispatcher.call_on(values, keywords, stream is not None)
            return unpacked(run_in_pieces(call, values, progress=True), ufunc.nout)
        return unpacked(dispatcher.run(values, keywords, stream is not None), ufunc.nout)

    work = Work(run, lambda values: dispatcher.written_inputs(values, keywords))
    return exchange(ufunc.__name__, work, inputs, outs, stream, subok, ufunc)


def _run_masked(ufunc: GeneralizedUFunc, arguments: Arguments) -> list[Any]:
    inputs, outs = arguments.inputs, arguments.outs
    broadcast = _examine(ufunc, arguments, lambda call, values: call.request.broadcast)
    on_device = any(map(foreign.is_on_device, inputs + outs))
    bare = arguments._replace(subok=False)
    return masked.call_masked(ufunc.__name__, inputs, outs, broadcast, on_device, lambda: _run(ufunc, bare))


def _unpickle(version: int, kind: type[GeneralizedUFunc]) -> GeneralizedUFunc:
    """Runs before the state is read, so that a pickle of another format fails here."""
    if version != PICKLE_FORMAT:
        raise ValueError(
            f"this ufunc was pickled in format {version}, but this gufunc reads format {PICKLE_FORMAT}; "
            "install the same version of gufunc on both sides, or pickle it again"
        )
    return kind.__new__(kind)
