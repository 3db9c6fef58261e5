"""Takes a call on plain arguments to its routine and its plan, and remembers the way."""

from __future__ import annotations

import dataclasses
import functools
import os
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from gufunc.buffers.operand import Operand, describe, fingerprint
from gufunc.calls.broadcast import match_shapes
from gufunc.calls.call import Request, ResolvedCall
from gufunc.calls.keywords import DEFAULTS, Keywords
from gufunc.calls.layout import Layout
from gufunc.calls.numbers import PrivateCopies, changed_numbers
from gufunc.calls.overloads import check_casts, choose, infer
from gufunc.calls.pieces import needs_pieces, run_in_pieces
from gufunc.calls.shortcuts import Runner, runner_for
from gufunc.calls.signatures import Overload
from gufunc.calls.targets import choose_location, device_of
from gufunc.frontend import Captured, capture
from gufunc.frontend.interface import Interface
from gufunc.options import Options
from gufunc.runtime import Routine

MOST_RUNNERS = 1024  # kinds of call that one ufunc remembers; compiled code outlives them
MOST_UNPICKLED = 64

_unpickled: dict[str, Dispatcher] = {}
_dispatchers: weakref.WeakSet[Dispatcher] = weakref.WeakSet()


class Dispatcher:
    """Threads share one without a lock: each table is only read, or changed in a single step."""

    def __init__(
        self,
        name: str,
        kernel: Captured | Callable[..., Any],
        layout: Layout,
        overloads: tuple[Overload, ...],
        options: Options,
    ) -> None:
        self.name, self.layout, self.overloads, self.options = name, layout, overloads, options
        self.runners: dict[tuple[Any, ...], Runner] = {}
        self.routines: dict[Overload, Routine] = {}
        self.token = uuid.uuid4().hex  # the same in every copy that is unpickled
        self._kernel = kernel
        self._widened: dict[tuple[Any, ...], Routine | None] = {}
        _dispatchers.add(self)

    @property
    def captured(self) -> Captured:
        if isinstance(self._kernel, Captured):
            return self._kernel
        return vars(self).get("_frozen") or vars(self).setdefault("_frozen", capture(self._kernel))

    def run(
        self, values: tuple[Any, ...], keywords: Keywords = DEFAULTS, stream: bool = False, alias: Any = None
    ) -> Any:
        """`values` has a plain argument for each operand, and `stream` tells that the caller chose a stream.

        `alias` is another key under which to keep the runner.
        """
        while values[-1] is None:
            values = values[:-1]
        key = fingerprint(values) if keywords is DEFAULTS and not stream else (keywords, stream, *fingerprint(values))
        runner = self.runners.get(key)
        if runner is None:
            self._remember(key, runner := self._runner(values, keywords, stream))
        if alias is not None:
            self._remember(alias, runner)
        return runner(values)

    def call_on(
        self, values: tuple[Any, ...], keywords: Keywords, stream: bool
    ) -> tuple[ResolvedCall, tuple[Any, ...]]:
        """The call, and the values to run it on."""
        if copies := self._private_copies(values, keywords):
            values, keywords = copies.of(values), copies.keywords
        return self.call(values, keywords, stream), values

    def call(self, values: Sequence[Any], keywords: Keywords, stream: bool = False) -> ResolvedCall:
        request = self.request(self.described(values), keywords, stream)
        call = ResolvedCall(self._with_aligned_records(request) if request.location.cuda else request)
        if wider := call.wider_outputs():
            key = call.request.routine, wider
            if key not in self._widened:
                self._widened[key] = call.request.routine.widened(dict(wider))
            if routine := self._widened[key]:
                return ResolvedCall(dataclasses.replace(call.request, routine=routine))
        return call

    def written_inputs(self, values: Sequence[Any], keywords: Keywords) -> frozenset[int]:
        return self.inputs_written_for(self.described(values), keywords)

    def inputs_written_for(self, operands: Sequence[Operand | None], keywords: Keywords) -> frozenset[int]:
        try:
            return self.routine_for(operands, keywords).written_inputs
        except (TypeError, ValueError) as error:
            raise self.in_context(error) from error.__cause__

    def request(self, operands: tuple[Operand | None, ...], keywords: Keywords, stream: bool = False) -> Request:
        try:
            device = device_of(self.layout, operands, self.options)
            routine = self.routine_for(operands, keywords)
            broadcast = match_shapes(self.layout, [None if op is None else op.shape for op in operands], keywords)
            location = choose_location(self.options, routine, broadcast, device, stream)
            request = Request(self.name, self.layout, routine, operands, broadcast, keywords, location)
            request.check_writes()
        except (TypeError, ValueError) as error:
            raise self.in_context(error) from error.__cause__
        return request

    def routine_for(self, operands: Sequence[Operand | None], keywords: Keywords) -> Routine:
        if self.overloads:
            overload = choose(self.overloads, self.layout, operands, keywords)
        else:
            overload = infer(self.layout, operands, keywords, self.captured.required == len(self.layout.inputs))
            self._check_inferred(overload)
        routine = self.routine(overload)
        check_casts(self.layout, operands, routine.dtypes, keywords.casting)
        return routine

    def routine(self, overload: Overload) -> Routine:
        if overload not in self.routines:
            nin, options = len(self.layout.inputs), self.options
            interface = Interface(overload[:nin], overload[nin:], options.weak_scalars, options.boundscheck)
            self.routines.setdefault(overload, Routine(self.captured, interface, options))
        return self.routines[overload]

    def dtypes(self, overload: Overload) -> tuple[np.dtype, ...]:
        """Lowers the kernel only if the overload leaves a type to it."""
        declared = tuple(parameter.dtype for parameter in overload if parameter.dtype is not None)
        return declared if len(declared) == len(overload) else tuple(self.routine(overload).dtypes)

    def checked(self, read: Callable[..., Any], *given: Any) -> Any:
        """`read(layout, *given)`, with its errors put in context."""
        try:
            return read(self.layout, *given)
        except (TypeError, ValueError) as error:
            raise self.in_context(error) from None

    def in_context(self, error: Exception) -> Exception:
        """An error about the arguments, with the ufunc's name and layout. Any other error is left as it is."""
        if type(error) not in (TypeError, ValueError, AxisError):
            return error
        return type(error)(f"{self.name}: {error}; layout {self.layout.text}").with_traceback(error.__traceback__)

    def described(self, values: Sequence[Any]) -> tuple[Operand | None, ...]:
        missing = (None,) * (len(self.layout.operands) - len(values))
        return (*(None if value is None else describe(value) for value in values), *missing)

    def _runner(self, values: tuple[Any, ...], keywords: Keywords, stream: bool) -> Runner:
        if copies := self._private_copies(values, keywords):
            return lambda values: self.run(copies.of(values), copies.keywords, stream)
        call = self.call(values, keywords, stream)
        return functools.partial(run_in_pieces, call) if needs_pieces(call) else runner_for(call)

    def _private_copies(self, values: Sequence[Any], keywords: Keywords) -> PrivateCopies | None:
        operands = self.described(values)
        if not (self.overloads and any(operand and operand.number for operand in operands)):
            return None  # without signatures, a number arrives as a scalar
        try:
            device = device_of(self.layout, operands, self.options)
            routine = self.routine_for(operands, keywords)
            broadcast = match_shapes(self.layout, [operand and operand.shape for operand in operands], keywords)
        except (TypeError, ValueError) as error:
            raise self.in_context(error) from error.__cause__
        dtypes = {position: routine.dtypes[position] for position in changed_numbers(routine, operands)}
        fixed = keywords._replace(signature=tuple(routine.dtypes), dtype=None)
        return PrivateCopies(dtypes, broadcast.loop_shape, device, fixed) if dtypes else None

    def _with_aligned_records(self, request: Request) -> Request:
        """A GPU cannot read the fields of a packed record, so host records are padded on their way to it."""
        interface = request.routine.interface
        declared = interface.inputs + interface.outputs
        overload = tuple(
            dataclasses.replace(parameter, dtype=_aligned(dtype))
            if dtype.names and operand is not None and operand.device is None
            else parameter
            for parameter, operand, dtype in zip(declared, request.operands, request.routine.dtypes)
        )
        return request if overload == declared else dataclasses.replace(request, routine=self.routine(overload))

    def _remember(self, key: tuple[Any, ...], runner: Runner) -> None:
        if len(self.runners) >= MOST_RUNNERS:
            self.runners.clear()
        self.runners[key] = runner

    def _check_inferred(self, overload: Overload) -> None:
        if self.options.forceobj:
            return
        for position, parameter in enumerate(overload):
            dtype = parameter.dtype
            if dtype is not None and (
                dtype.hasobject or (dtype.char in "gG" and dtype.alignment > np.dtype("d").alignment)
            ):
                raise TypeError(
                    f"{self.layout.role(position)} has dtype {dtype}, which cannot be compiled; "
                    "convert it with astype, or build with forceobj=True"
                )


def shared(dispatcher: Dispatcher, token: str) -> Dispatcher:
    """The dispatcher for an unpickled ufunc. A worker gets the same one with every task, and so compiles once."""
    dispatcher.token = token
    if token not in _unpickled and len(_unpickled) >= MOST_UNPICKLED:
        _unpickled.clear()
    return _unpickled.setdefault(token, dispatcher)


def _aligned(dtype: np.dtype) -> np.dtype:
    if dtype.subdtype:
        return np.dtype((_aligned(dtype.base), dtype.shape))
    return np.dtype([(name, _aligned(dtype[name])) for name in dtype.names], align=True) if dtype.names else dtype


def _forget_runners() -> None:
    """A forked child cannot use its parent's GPU, so each call must choose its location again."""
    for dispatcher in _dispatchers:
        dispatcher.runners.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_runners)
