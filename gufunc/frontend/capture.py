"""Freezes a function with its source, its helpers and the constants that they read."""

from __future__ import annotations

import builtins
import dataclasses
import dis
import enum
import functools
import hashlib
import sys
import uuid
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gufunc.frontend import jitted, methods
from gufunc.frontend.frozen import Error, Foreign, Function, Module, Partial, Ufunc, thaw
from gufunc.frontend.source import find_source, fingerprint, inner_code
from gufunc.properties import cached_property
from gufunc.recursion import within_the_stack

# Their functions are known by name and never inlined.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "numba", "ml_dtypes", "cupy", "pandas", "torch", "jax"}
_LANGUAGE = frozenset({"numpy", "math", "cmath", "builtins", "operator", "_operator", "ml_dtypes"})
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))


@dataclasses.dataclass(frozen=True, eq=False)
class Captured:
    """A kernel as it was at one moment."""

    root: Function
    name: str
    doc: str | None
    parameters: tuple[str, ...]  # the positional ones
    required: int
    digest: str

    @cached_property
    def function(self) -> FunctionType:
        """A plain Python function that sees the frozen globals."""
        return thaw(self.root, {})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "function"}


def capture(function: Callable[..., Any]) -> Captured:
    kernel, name = as_kernel(function), name_of(function)
    with within_the_stack(name):
        root = _Freezer().kernel(kernel)
        digest = hashlib.sha256(repr(_describe(root, {})).encode()).hexdigest()
    parameters = methods.signature_of(kernel).parameters.values()
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    required = sum(each.default is each.empty for each in positional)
    return Captured(root, name, kernel.__doc__, tuple(each.name for each in positional), required, digest)


def as_kernel(given: Any) -> FunctionType | MethodType:
    """A function, or a bound method, which for a callable object is its `__call__`."""
    found = given if isinstance(given, MethodType) else methods.function_of(given) or _call_of(given)
    if found is None or methods.function_of(found) is None:
        raise TypeError(f"a kernel is a Python function, a bound method or an object with `__call__`, not {given!r}")
    return found


def name_of(kernel: Any) -> str:
    name = getattr(kernel, "__name__", None)
    return name if isinstance(name, str) else type(kernel).__name__


def _call_of(value: Any) -> FunctionType | MethodType | None:
    """The `__call__` of an instance of one of the user's classes."""
    method = value.__call__ if callable(value) and not isinstance(value, type) else None
    if not _is_the_users(method):
        return None
    return method if isinstance(method, MethodType) else methods.function_of(method)


def _is_the_users(method: Any) -> bool:
    function = methods.function_of(method)
    return not (function is None or is_library(_module_of(function)) or str(function.__module__).startswith("gufunc."))


def defaults_of(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    positional = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
    return {**dict(positional), **(function.__kwdefaults__ or {})}


class _Freezer:
    def __init__(self) -> None:
        self.seen: dict[int, tuple[Any, Any]] = {}  # keeps the original alive, so that its id is not reused
        self.methods: dict[tuple[int, int], Function] = {}  # by function and instance, since each access binds anew

    def freeze(self, value: Any) -> Any:
        if id(value) in self.seen:
            return self.seen[id(value)][1]
        if type(value) in _PLAIN or isinstance(value, np.generic | np.dtype):
            return value
        if type(value) is tuple:
            return tuple(map(self.freeze, value))
        if isinstance(value, type) and issubclass(value, BaseException):
            return Error(value)
        if isinstance(value, ModuleType):
            return self.remember(value, Module(value.__name__, is_library(value)))
        if type(value) is np.ndarray:
            return self.remember(value, value.copy())
        if _is_of_the_language(value):
            return value
        if isinstance(value, FunctionType) and not is_library(_module_of(value)) and not jitted.is_overloaded(value):
            return self.function(value)
        return self.foreign(value)

    def remember(self, value: Any, frozen: Any) -> Any:
        self.seen[id(value)] = value, frozen
        return frozen

    def function(self, function: FunctionType) -> Function:
        if isinstance(known := self.seen.get(id(function), (None, None))[1], Function):
            return known
        return self.fill(self.remember(function, Function(function.__code__, find_source(function))), function)

    def kernel(self, kernel: FunctionType | MethodType) -> Function:
        if (frozen := self.method(kernel) if isinstance(kernel, MethodType) else self.function(kernel)) is None:
            raise TypeError(
                f"the method `{kernel.__name__}` cannot be a kernel, since its source is not available or it has no "
                "parameter for `self`; define it in a file, without a decorator that takes `*args`"
            )
        return frozen

    def method(self, method: MethodType) -> Function | None:
        key = id(method.__func__), id(method.__self__)
        if key not in self.methods and (found := methods.closure_of(method)):
            closure, source = found
            self.methods[key] = self.remember(closure, Function(closure.__code__, source))
            self.fill(self.methods[key], closure)
        return self.methods.get(key)

    def fill(self, frozen: Function, function: FunctionType) -> Function:
        """Freezes all that the function reads. It may lead back to the function, which must be known by then."""
        frozen.defaults = {name: self.freeze(value) for name, value in defaults_of(function).items()}
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        for name, *attributes in _references(function.__code__, frozenset(cells)):
            try:
                scope = function.__globals__ if name in function.__globals__ else vars(builtins)
                value = cells[name].cell_contents if name in cells else scope[name]
            except (KeyError, ValueError):
                continue  # not defined: an error only if the kernel reaches it
            frozen.names[name] = self.freeze(value)
            self.follow(value, frozen.names[name], attributes)
        if isinstance(wrapped := getattr(function, "__wrapped__", None), FunctionType):
            frozen.wrapped = self.function(wrapped)
        return frozen

    def follow(self, value: Any, frozen: Any, attributes: list[str]) -> None:
        for name in attributes:
            if not isinstance(frozen, Module | Foreign) or not hasattr(value, name):
                return
            value = getattr(value, name)
            if name not in frozen.attributes:
                frozen.attributes[name] = self.freeze(value)
            frozen = frozen.attributes[name]

    def foreign(self, value: Any) -> Foreign | Function:
        named = value if isinstance(getattr(value, "__name__", None), str) else type(value)
        module = "ufunc" if isinstance(value, np.ufunc) else getattr(named, "__module__", "")
        frozen = self.remember(value, Foreign(_name_in_random(value) or f"{module}.{named.__name__}", value))
        frozen.meaning = self.meaning(value)
        if isinstance(frozen.meaning, Function):
            return self.remember(value, frozen.meaning)
        if isinstance(value, tuple):
            frozen.attributes = dict(zip(getattr(value, "_fields", ()), frozen.meaning))
        if frozen.meaning is None and not (named is value and (module == "ufunc" or is_library(_module_of(value)))):
            frozen.version = uuid.uuid4().hex
        return frozen

    def meaning(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return self.freeze(value.value)
        if isinstance(value, list | tuple):
            return tuple(map(self.freeze, value))
        if isinstance(value, dict):
            return {key: self.freeze(each) for key, each in value.items() if type(key) in (str, int)}
        if isinstance(value, functools.partial):
            keywords = {name: self.freeze(each) for name, each in value.keywords.items()}
            return Partial(self.freeze(value.func), self.freeze(value.args), keywords)
        # Only a kernel that is a method leads on to others. A plain one may call a whole library's, as Python.
        if isinstance(value, MethodType) and self.methods and _is_the_users(value):
            return self.method(value)
        if jitted.is_numbas(value):
            return jitted.meaning(value, self.function)
        if any(cls.__name__ == "GeneralizedUFunc" for cls in type(value).__mro__):
            return self.ufunc(value)
        return None

    def ufunc(self, ufunc: Any) -> Ufunc:
        return Ufunc(ufunc._captured.root, ufunc.signature, ufunc._declared)


def _module_of(value: Any) -> ModuleType | None:
    name = value.__globals__.get("__name__") if isinstance(value, FunctionType) else getattr(value, "__module__", None)
    return sys.modules.get(str(name))


def _name_in_random(value: Any) -> str | None:
    """The functions of `np.random` are methods of one generator, and only identity tells them from another's."""
    if (random := sys.modules.get("numpy.random")) is None or not callable(value):
        return None
    if isinstance(name := getattr(value, "__name__", None), str) and getattr(random, name, None) is value:
        return f"numpy.random.{name}"
    is_method = isinstance(getattr(value, "__self__", None), random.Generator | random.RandomState)
    return "numpy.random.method" if is_method else None


def is_library(module: ModuleType | None) -> bool:
    name = getattr(module, "__name__", "__main__").partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None)
    if name in sys.stdlib_module_names and file:
        # A user's module may have the name of a standard one.
        return file.startswith((sys.base_prefix, sys.base_exec_prefix))
    return name in _LIBRARIES


def _is_of_the_language(value: Any) -> bool:
    """Whether `value` is a function or class of Python's or NumPy's own, which pickles by name."""
    if isinstance(value, np.ufunc):
        return getattr(np, value.__name__, None) is value
    if not isinstance(value, type | FunctionType | BuiltinFunctionType | type(np.sum)):
        return False
    module = _module_of(value)
    found = module is not None and getattr(module, getattr(value, "__name__", ""), None) is value
    return found and str(value.__module__).partition(".")[0] in _LANGUAGE


def _references(code: CodeType, free: frozenset[str]) -> Iterator[list[str]]:
    """Each outside name that `code` reads, followed by the attributes that it takes from it."""
    chain: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "EXTENDED_ARG":
            continue
        if chain and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(instruction.argval)
            continue
        if chain:
            yield chain
        outside = instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        outside |= instruction.opname == "LOAD_DEREF" and instruction.argval in free
        chain = [instruction.argval] if outside else []
    for inner in inner_code(code):
        yield from _references(inner, free & frozenset(inner.co_freevars))


def _describe(value: Any, seen: dict[int, int]) -> Any:
    """Nested tuples whose text is equal for equal code and constants, in any process."""
    if isinstance(value, Function | Module | Foreign):
        if id(value) in seen:
            return "again", seen[id(value)]
        seen[id(value)] = len(seen)
    match value:
        case Function():
            return fingerprint(value.code), _describe((value.names, value.defaults), seen)
        case Foreign():
            return value.name, value.version, _describe((value.meaning, value.attributes), seen)
        case Error():
            return value.exception.__module__, value.exception.__qualname__
        case np.ndarray() | np.generic():
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        case tuple():
            return tuple(_describe(each, seen) for each in value)
        case dict():
            return _describe(tuple(value.items()), seen)
    if dataclasses.is_dataclass(value):
        return type(value).__name__, _describe(vars(value), seen)
    return f"{getattr(value, '__module__', '')}.{value.__name__}" if callable(value) else repr(value)
