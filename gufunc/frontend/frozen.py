"""What a kernel refers to, in a form that no longer changes and that pickles without the user's module."""

from __future__ import annotations

import builtins
import marshal
import pickle
import sys
import uuid
import weakref
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from gufunc.frontend.source import Source
from gufunc.interrupts import load_module
from gufunc.ir.nodes import Line


@dataclass(eq=False)
class Function:
    """A Python function. `names` holds the globals, builtins and closure cells that it reads."""

    code: CodeType
    source: Source | None
    names: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    wrapped: Function | None = None  # what a decorator wrapped in this function
    library: bool = False

    @property
    def line(self) -> Line:
        if self.source is None:
            return Line(self.code.co_filename, self.code.co_firstlineno, f"def {self.code.co_name}(...):")
        return self.source.line(self.source.tree)

    def __getstate__(self) -> dict[str, Any]:
        code = self.code
        return {**vars(self), "code": (sys.version_info[:2], marshal.dumps(code), code.co_name, code.co_freevars)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        (major, minor), marshalled, name, free = state["code"]
        if (major, minor) == sys.version_info[:2]:
            code = marshal.loads(marshalled)
        elif state["source"]:
            code = state["source"].code(free)
        else:
            raise pickle.UnpicklingError(
                f"this ufunc was pickled by Python {major}.{minor}, without the source of `{name}`; "
                "load it with that version of Python"
            )
        vars(self).update(state, code=code)


@dataclass(eq=False)
class Module:
    """A module, with the attributes that are read from it. One that is `installed` is imported again by name."""

    name: str
    installed: bool
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Foreign:
    """Any other object. Lowering sees only its `attributes` and `meaning`, so it is unpickled only to run as Python."""

    name: str
    live: Any
    meaning: Any = None
    attributes: dict[str, Any] = field(default_factory=dict)
    version: str = ""  # stands in the digest for state that cannot be described
    pickled: bytes | None = None

    def __getstate__(self) -> dict[str, Any]:
        if self.live is None:
            return vars(self)
        try:
            pickled = pickle.dumps(self.live)
        except (pickle.PicklingError, AttributeError, TypeError):
            if self.meaning is None and not self.attributes:
                raise
            pickled = None
        return {**vars(self), "live": None, "pickled": pickled}


@dataclass(frozen=True, eq=False)
class Typed:
    """A jitted helper that declares types. An overload lists (dtype, dimensions) for the result and each argument."""

    function: Function
    overloads: tuple[tuple[tuple[np.dtype | None, int], ...], ...]
    locals: dict[str, np.dtype]


@dataclass(frozen=True, eq=False)
class Ufunc:
    """Another ufunc. `layout` is None if it is element-wise; an overload lists the dtype of every operand."""

    function: Function
    layout: str | None
    overloads: tuple[tuple[np.dtype, ...], ...]


@dataclass(frozen=True, eq=False)
class Partial:
    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


_ERROR_TOKENS: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Error:
    """An exception class. Where a pickle cannot find it again, a class of the same name and bases stands in."""

    exception: type[BaseException]

    def __reduce__(self) -> tuple[Any, ...]:
        cls = self.exception
        if cls.__module__ == "builtins":
            return Error, (cls,)
        bases = tuple(Error(base) for base in cls.__bases__ if issubclass(base, BaseException))
        return _find_error, (cls.__module__, cls.__qualname__, bases, _ERROR_TOKENS.setdefault(cls, uuid.uuid4().hex))


def _find_error(module: str, name: str, bases: tuple[Error, ...], token: str) -> Error:
    for known, its_token in list(_ERROR_TOKENS.items()):
        if its_token == token:
            return Error(known)
    try:
        found: Any = load_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    except (ImportError, AttributeError):
        namespace = {"__module__": module, "__qualname__": name}
        found = type(name.rpartition(".")[2], tuple(base.exception for base in bases), namespace)
    _ERROR_TOKENS[found] = token
    return Error(found)


def thaw(value: Any, made: dict[int, Any]) -> Any:
    """The plain Python object for a frozen one. `made` holds those already built, by id."""
    if id(value) in made:
        return made[id(value)]
    match value:
        case Function():
            return _thaw_function(value, made)
        case Module(installed=True):
            return load_module(value.name)
        case Module():
            module = made[id(value)] = ModuleType(value.name)
            vars(module).update({name: thaw(each, made) for name, each in value.attributes.items()})
            vars(module)["__getattr__"] = lambda name: getattr(sys.modules.get(value.name), name)
            return module
        case Foreign():
            return made.setdefault(id(value), _thaw_foreign(value, made))
        case Error():
            return value.exception
        case tuple():
            return tuple(thaw(each, made) for each in value)
    return value


def _thaw_function(frozen: Function, made: dict[int, Any]) -> FunctionType:
    code = frozen.code
    cells = {name: CellType() for name in code.co_freevars}
    namespace: dict[str, Any] = {"__builtins__": builtins, "__name__": "gufunc.captured"}
    function = made[id(frozen)] = FunctionType(code, namespace, code.co_name, None, tuple(cells.values()))
    for name, value in frozen.names.items():
        if name in cells:
            cells[name].cell_contents = thaw(value, made)
        else:
            namespace[name] = thaw(value, made)
    defaults = {name: thaw(value, made) for name, value in frozen.defaults.items()}
    positional = [name for name in code.co_varnames[: code.co_argcount] if name in defaults]
    function.__defaults__ = tuple(defaults.pop(name) for name in positional) or None
    function.__kwdefaults__ = defaults or None
    return function


def _thaw_foreign(frozen: Foreign, made: dict[int, Any]) -> Any:
    if frozen.live is not None:
        return frozen.live
    if frozen.pickled is not None:
        return pickle.loads(frozen.pickled)
    if frozen.meaning is not None:
        return thaw(frozen.meaning, made)
    return SimpleNamespace(**{name: thaw(each, made) for name, each in frozen.attributes.items()})
