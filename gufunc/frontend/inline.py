"""Lowers a call: finds what is called, binds its arguments, and writes its body in place."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from gufunc.frontend import constants, helpers, joins, library
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.expressions import Closure, CollectedKeywords
from gufunc.frontend.frozen import Error, Foreign, Function, Partial, Typed, Ufunc
from gufunc.frontend.library.registry import Intrinsic, Method, implementation
from gufunc.frontend.loops import Frame
from gufunc.frontend.values import Element, Raised, Scalar, Unusable, Value, describe
from gufunc.ir.nodes import Block, Var

# A function may be passed to itself a few levels deep without being recursive.
_DEEPEST = 5
MOST_NESTED_CALLS = 40  # each takes about 15 of Python's 1,000 frames
MOST_CALLS = 2000  # inlined into one kernel; this many compile in seconds, and the time grows faster than the number


def call(code: Emitter, callee: Value, /, *arguments: Value, **keywords: Value) -> Value:
    match callee:
        case Function():
            return inline(_frame(code, callee), _defaults(code, callee), arguments, keywords)
        case Closure(tree, scope, defaults):
            return inline(Frame(code, scope.function, tree, scope), defaults, arguments, keywords)
        case Typed():
            return _typed(code, callee, arguments, keywords)
        case Ufunc():
            return helpers.call_ufunc(code, callee, arguments, keywords)
        case Partial():
            given = {name: constants.lift(code, each) for name, each in callee.keywords.items()}
            function, *first = constants.lift(code, (callee.function, *callee.arguments))
            return call(code, function, *first, *arguments, **given | keywords)
        case Method(function, owner):
            return call(code, function, owner, *arguments, **keywords)
        case Element():
            return call(code, library.convert, callee, *arguments, **keywords)
        case Error(exception) if not keywords:
            return Raised(exception, code.hold(arguments))
        case Intrinsic():
            return _intrinsic(code, callee, arguments, keywords)
        case FunctionType() if callee.__module__.startswith(library.__name__):
            return call(code, constants.library_function(callee), *arguments, **keywords)
    if found := implementation(callee):
        return call(code, found, *arguments, **keywords)
    if name := _library_name(callee):
        raise code.outside(f"`{name}` is not implemented for kernels")
    raise code.outside(f"{describe(callee)} cannot be called in a kernel")


def _library_name(callee: Value) -> str | None:
    """How a user would name a function of NumPy or SciPy."""
    if isinstance(callee, Foreign):
        name = callee.name.replace("ufunc.", "scipy.special.")
    else:
        module = "numpy" if isinstance(callee, np.ufunc) else getattr(callee, "__module__", "")
        name = f"{module}.{getattr(callee, '__name__', '')}"
    public = ".".join(part for part in name.split(".") if not part.startswith("_"))
    return public.replace("numpy.", "np.", 1) if public.startswith(("numpy.", "scipy.")) else None


def _intrinsic(code: Emitter, callee: Intrinsic, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    try:
        callee.signature.bind(code, *arguments, **keywords)
    except TypeError as error:
        raise code.outside(f"this call is not supported in a kernel: {error}") from None
    return callee.function(code, *arguments, **keywords)


def _frame(code: Emitter, function: Function) -> Frame:
    name = function.code.co_name
    if function.code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE):
        raise code.outside(f"`{name}` is a generator, which cannot be used in a kernel")
    if function.source is None:
        fix = "Define it in a file or a notebook cell, and import it again if the file has changed."
        raise code.outside(f"the source of `{name}` is not available, and cannot be recovered from its bytecode", fix)
    return Frame(code, function, function.source.tree, None)


def _defaults(code: Emitter, function: Function) -> dict[str, Value]:
    return {name: constants.lift(code, value) for name, value in function.defaults.items()}


def _typed(code: Emitter, callee: Typed, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    frame = _frame(code, callee.function)
    frame.declared = callee.locals
    bound = _bound(frame, _defaults(code, callee.function), arguments, keywords)
    if not callee.overloads:
        return inline(frame, {}, (), bound)
    result, converted = helpers.match_signature(code, callee, tuple(bound.values()))
    return helpers.declared_as(code, inline(frame, {}, converted, {}), result)


def inline(frame: Frame, defaults: dict[str, Value], arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    code, tree = frame.code, frame.tree
    if code.active.count(tree) >= _DEEPEST:
        raise code.outside("a kernel cannot call a recursive function", "Rewrite it as a loop.")
    if not frame.function.library:
        _count_call(code)
    for name, value in _bound(frame, defaults, arguments, keywords).items():
        if isinstance(value, Scalar) and isinstance(value.expr, Var) and name not in frame.declared:
            frame.names[name] = value  # the caller's variables stand still during the call
        else:
            frame.bind(name, value)
    code.active.append(tree)
    with code.into() as body:
        if isinstance(tree, ast.Lambda):
            frame.leave(frame.evaluate(tree.body))
        else:
            frame.run(tree.body)
        if frame.reachable:
            frame.leave(None)
    code.active.pop()
    code.emit(Block, frame.label, body)
    if not frame.returns:
        return Unusable(f"this call has no result, since it always raises {code.last_error}", raised=True)
    return joins.join_values(code, "result", frame.returns)


def _count_call(code: Emitter) -> None:
    code.inlined.add(code.site)
    if len(code.active) > MOST_NESTED_CALLS:
        raise code.wrong(f"helpers are nested more than {MOST_NESTED_CALLS} deep", "Merge some of them.")
    if len(code.inlined) - 1 > MOST_CALLS:
        fix = "Call a helper in a loop, where it is inlined once."
        raise code.wrong(f"the kernel needs more than {MOST_CALLS:,} calls of helpers to be inlined", fix)


def _bound(
    frame: Frame, defaults: dict[str, Value], arguments: tuple[Value, ...], keywords: dict[str, Value]
) -> dict[str, Value]:
    declared, kinds = frame.tree.args, inspect.Parameter
    groups: list[tuple[Any, Sequence[ast.arg | None]]] = [
        (kinds.POSITIONAL_ONLY, declared.posonlyargs),
        (kinds.POSITIONAL_OR_KEYWORD, declared.args),
        (kinds.VAR_POSITIONAL, [declared.vararg]),
        (kinds.KEYWORD_ONLY, declared.kwonlyargs),
        (kinds.VAR_KEYWORD, [declared.kwarg]),
    ]
    parameters = [
        inspect.Parameter(each.arg, kind, default=defaults.get(each.arg, kinds.empty))
        for kind, group in groups
        for each in group
        if each
    ]
    try:
        bound = inspect.Signature(parameters).bind(*arguments, **keywords)
    except TypeError as error:
        if frame.function.library:
            raise frame.code.outside(f"this call is not supported in a kernel: {error}") from None
        raise frame.code.wrong(f"`{getattr(frame.tree, 'name', 'lambda')}` is called wrongly: {error}") from None
    bound.apply_defaults()
    if declared.kwarg:
        extra = bound.arguments[declared.kwarg.arg]
        bound.arguments[declared.kwarg.arg] = CollectedKeywords(
            {name: frame.code.hold(each) for name, each in extra.items()}
        )
    return dict(bound.arguments)
